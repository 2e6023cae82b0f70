# With --pod-security, allows host ports from 30000 up, as game servers need.
version: 1

disable: [pod-security-host-ports]

rules:
  - name: only-high-host-ports
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - expression: |
          (source.spec.containers + source.spec.?initContainers.orValue([])).exists(c,
            c.?ports.orValue([]).exists(port, has(port.hostPort) && port.hostPort < 30000))
    deny: A hostPort must be 30000 or higher.

tests:
  - name: a high port
    podSecurity: baseline
    pod:
      spec:
        containers: &game
          - {name: game, image: "example.com/game:1", ports: [{containerPort: 7777, hostPort: 30777}]}
    denied: false

  - name: a low port
    podSecurity: baseline
    pod:
      spec:
        containers:
          - {name: game, image: "example.com/game:1", ports: [{containerPort: 22, hostPort: 22}]}
    denied: only-high-host-ports

  - name: the other checks stand
    podSecurity: baseline
    pod:
      spec: {containers: *game, hostPID: true}
    denied: pod-security-host-namespaces
