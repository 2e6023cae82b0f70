# Denies a pod whose containers together request too much memory.
version: 1

rules:
  - name: at-most-16gi
    reason: Init containers count in full, since a sidecar runs beside the other containers.
    kind: Pod
    to: host
    when:
      - expression: |
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([]))
            .map(c, quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat())
            .sum() > quantity('16Gi').asApproximateFloat()
    deny: The containers of a pod may request 16Gi of memory together.

tests:
  - name: exactly the limit
    pod:
      spec:
        containers:
          - {name: app, image: "example.com/app:1", resources: {requests: {memory: 15.5Gi}}}
          - {name: log, image: "example.com/log:1", resources: {requests: {memory: 512Mi}}}
    denied: false

  - name: a sidecar takes the pod past the limit
    pod:
      spec:
        initContainers: [{name: proxy, image: "example.com/proxy:1", restartPolicy: Always, resources: {requests: {memory: 1Mi}}}]
        containers: [{name: app, image: "example.com/app:1", resources: {requests: {memory: 16Gi}}}]
    denied: at-most-16gi

  - name: no requests
    pod: {spec: {containers: [{name: app, image: "example.com/app:1"}]}}
    denied: false
