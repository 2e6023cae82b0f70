# Gives each container a default where the tenant wrote no value.
version: 1

rules:
  - name: container-defaults
    reason: The scheduler counts a container that requests no memory as if it used none.
    kind: Pod
    to: host
    set:
      - {path: 'spec.containers[*].resources.requests.memory', value: 64Mi, ifAbsent: true}
      - {path: 'spec.initContainers[*].resources.requests.memory', value: 64Mi, ifAbsent: true}
      - {path: 'spec.containers[*].securityContext.runAsNonRoot', value: true, ifAbsent: true}

tests:
  - name: only what is absent is filled in
    pod:
      spec:
        containers:
          - {name: app, image: "example.com/app:1", resources: {requests: {memory: 1Gi}}}
          - {name: log, image: "example.com/log:1", securityContext: {runAsNonRoot: false}}
    result:
      spec:
        initContainers: null
        containers:
          - {resources: {requests: {memory: 1Gi}}, securityContext: {runAsNonRoot: true}}
          - {resources: {requests: {memory: 64Mi}}, securityContext: {runAsNonRoot: false}}

  - name: a container with only a limit requests that much
    pod: {spec: {containers: [{name: app, image: "example.com/app:1", resources: {limits: {memory: 32Mi}}}]}}
    result: {spec: {containers: [{resources: {requests: {memory: 32Mi}}}]}}
