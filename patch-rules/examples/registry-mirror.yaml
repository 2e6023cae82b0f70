# Pulls Docker Hub's images through a mirror, while tenants go on seeing the names that they wrote.
version: 1

rules:
  - name: registry-mirror
    reason: The host's nodes cannot reach Docker Hub.
    kind: Pod
    to: host
    rewrite:
      path: &images
        - spec.containers[*].image
        - spec.initContainers[*].image
        - spec.ephemeralContainers[*].image
      prefix: {from: docker.io/, to: mirror.example.com/}
      # The reverse, in the status that goes to the tenant.
      back:
        - status.containerStatuses[*].image
        - status.initContainerStatuses[*].image
        - status.ephemeralContainerStatuses[*].image

  # A name with no registry means Docker Hub too. A registry has a dot or a port.
  - name: registry-mirror-user-images
    kind: Pod
    to: host
    rewrite:
      path: *images
      regex: {from: '^([^./:]+/.+)$', to: 'mirror.example.com/${1}'}

  - name: registry-mirror-official-images
    kind: Pod
    to: host
    rewrite:
      path: *images
      regex: {from: '^([^/]+)$', to: 'mirror.example.com/library/${1}'}

tests:
  # With no `current`, a test is of a create.
  - name: every spelling of a Docker Hub image goes to the mirror
    kind: Pod
    to: host
    desired:
      spec:
        initContainers:
          - {name: full, image: "docker.io/library/busybox:1.37"}
        containers:
          - {name: user, image: "grafana/grafana:12.0.0"}
          - {name: official, image: "nginx:1.29"}
    result:
      spec:
        initContainers:
          - image: mirror.example.com/library/busybox:1.37
        containers:
          - image: mirror.example.com/grafana/grafana:12.0.0
          - image: mirror.example.com/library/nginx:1.29

  - name: other registries are left alone
    kind: Pod
    to: host
    desired: &others
      spec:
        containers:
          - {name: dotted, image: "registry.k8s.io/pause:3.10"}
          - {name: with-port, image: "registry:5000/app"}
    result: *others

  - name: the tenant does not see the mirror
    kind: Pod
    to: virtual
    subresource: status
    current: {status: {containerStatuses: [{name: app, image: "docker.io/library/nginx:1.29"}]}}
    desired: {status: {containerStatuses: [{name: app, image: "mirror.example.com/library/nginx:1.29"}]}}
    patch: {}
