version: 1
disable:
  - qos-class-is-per-cluster
  - nominated-node-is-the-hosts
  - pod-status-before-1.30
  - pod-status-before-1.31
  - pod-status-before-1.33
  - device-health-is-gated
  - pod-status-before-1.34
  - pod-status-before-1.35
  - host-conditions-before-1.34
  - admission-fills-these-in
  - pod-spec-is-immutable
  - resources-change-by-resize
  - ephemeral-containers-have-a-subresource
  - placement-is-fixed-once-ungated
  - node-selector-only-grows
  - apparmor-annotations-are-immutable
  - node-range-and-provider-are-set-once
  - node-external-id-is-immutable
  - node-config-is-retired
  - node-status-before-1.30
  - node-status-before-1.31
  - node-status-before-1.33
  - node-status-before-1.35
  - node-spec-before-1.35
  - csi-driver-entries-are-immutable
  - conformance-nodes
  - conformance-csinodes

tests:
  - name: the class is no longer kept
    kind: Pod
    to: virtual
    subresource: status
    current: {status: {qosClass: BestEffort}}
    desired: {status: {qosClass: Burstable}}
    patch: {status: {qosClass: Burstable}}

  - name: a conformance node no longer expires
    kind: Node
    object: {metadata: {name: e2e-fake-node-a}, spec: {unschedulable: true}}
    expires: false
