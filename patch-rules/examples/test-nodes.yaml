# Clears away the fake nodes that a load test leaves in the virtual cluster.
#
# The syncer never deletes a node that it did not make, unless an `expire` rule matches it.
version: 1

expire:
  - name: kwok-nodes
    reason: A load test takes at most an hour.
    kind: Node
    namePrefix: kwok-node-
    when:
      - path: metadata.annotations["kwok.x-k8s.io/node"]
        equals: fake
    after: 90m

  # With no `after`, --test-node-grace decides.
  - name: storage-suite-csinodes
    kind: CSINode
    namePrefix: storage-suite-

tests:
  - name: a fake node expires
    kind: Node
    object: {metadata: {name: kwok-node-17, annotations: {kwok.x-k8s.io/node: fake}}}
    expires: kwok-nodes

  - name: the name alone is not enough
    kind: Node
    object: {metadata: {name: kwok-node-17}}
    expires: false

  - name: the storage suite's CSINode expires
    kind: CSINode
    object: {metadata: {name: storage-suite-1}}
    expires: storage-suite-csinodes

  - name: the conformance suite's nodes still expire
    kind: Node
    object: {metadata: {name: e2e-fake-node-abcde}, spec: {unschedulable: true}}
    expires: conformance-nodes
