# Refuses pods and edits. The tenant sees the message in a Warning event on the pod.
version: 1

rules:
  - name: pinned-images
    kind: Pod
    to: host
    when:
      - expression: |
          ['containers', 'initContainers', 'ephemeralContainers'].exists(list,
            object.spec[?list].orValue([]).exists(c, c.image.endsWith(':latest')))
    deny: Pin the image to a version.

  - name: no-growth-beyond-8gi
    reason: A large pod must go through the scheduler, and not grow in place.
    kind: Pod
    to: host
    subresource: resize
    when:
      - expression: |
          object.spec.containers.exists(c,
            quantity(c.?resources.?requests.?memory.orValue('0')).isGreaterThan(quantity('8Gi'))
              && oldObject.spec.containers.exists(old, old.name == c.name && old.?resources != c.?resources))
    deny: Replace the pod to give a container more than 8Gi.

tests:
  - name: a moving tag
    pod: {spec: {containers: [{name: app, image: "example.com/app:latest"}]}}
    denied: pinned-images

  - name: a version
    pod: {spec: {containers: [{name: app, image: "example.com/app:1.2"}]}}
    denied: false

  - name: a resize beyond the limit
    kind: Pod
    to: host
    subresource: resize
    current: {spec: {containers: [{name: app, image: "example.com/app:1", resources: {requests: {memory: 4Gi}}}]}}
    desired: {spec: {containers: [{name: app, image: "example.com/app:1", resources: {requests: {memory: 9Gi}}}]}}
    denied: no-growth-beyond-8gi
