# These are the built-in rules. A rule in your own file replaces the rule of the same name here, and
# `disable: [name]` turns a rule off.
version: 1

rules:
  # These rules apply to a pod's status.

  - name: qos-class-is-per-cluster
    reason: >-
      Each API server derives it. From 1.32 a change is refused; before that it is stored, and
      makes later edits of the pod fail.
    kind: Pod
    to: virtual
    subresource: status
    keep: [status.qosClass]

  - name: nominated-node-is-the-hosts
    reason: It names a node that may not be mirrored, and from 1.35 a bound pod refuses it.
    kind: Pod
    to: virtual
    subresource: status
    ignore: [status.nominatedNodeName]

  - name: pod-status-before-1.30
    reason: &dropped The server drops these fields, so a status with them would never be at rest.
    kind: Pod
    to: virtual
    subresource: status
    server: "<1.30"
    ignore:
      - status.containerStatuses[*].volumeMounts
      - status.initContainerStatuses[*].volumeMounts
      - status.ephemeralContainerStatuses[*].volumeMounts

  - name: pod-status-before-1.31
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: "<1.31"
    ignore:
      - status.containerStatuses[*].allocatedResourcesStatus
      - status.initContainerStatuses[*].allocatedResourcesStatus
      - status.ephemeralContainerStatuses[*].allocatedResourcesStatus
      - status.containerStatuses[*].user
      - status.initContainerStatuses[*].user
      - status.ephemeralContainerStatuses[*].user

  - name: pod-status-before-1.33
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: "<1.33"
    ignore:
      - status.containerStatuses[*].stopSignal
      - status.initContainerStatuses[*].stopSignal
      - status.ephemeralContainerStatuses[*].stopSignal

  - name: device-health-is-gated
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: ">=1.33, <1.35"
    ignore:
      - status.containerStatuses[*].allocatedResourcesStatus
      - status.initContainerStatuses[*].allocatedResourcesStatus
      - status.ephemeralContainerStatuses[*].allocatedResourcesStatus

  - name: pod-status-before-1.34
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: "<1.34"
    ignore:
      - status.observedGeneration
      - status.conditions[*].observedGeneration
      - status.resourceClaimStatuses

  - name: pod-status-before-1.35
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: "<1.35"
    ignore:
      - status.allocatedResources
      - status.extendedResourceClaimStatus
      - status.nodeAllocatableResourceClaimStatuses
      - status.resources
      - status.volumeHealth
      - status.containerStatuses[*].volumeMounts[*].volumeStatus
      - status.initContainerStatuses[*].volumeMounts[*].volumeStatus
      - status.ephemeralContainerStatuses[*].volumeMounts[*].volumeStatus

  - name: pod-status-in-1.35
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: ">=1.35, <1.36"
    ignore:
      - status.allocatedResources
      - status.resources
      - status.containerStatuses[*].allocatedResourcesStatus
      - status.initContainerStatuses[*].allocatedResourcesStatus
      - status.ephemeralContainerStatuses[*].allocatedResourcesStatus

  - name: pod-status-in-1.35-and-1.36
    reason: *dropped
    kind: Pod
    to: virtual
    subresource: status
    server: ">=1.35, <1.37"
    ignore:
      - status.nodeAllocatableResourceClaimStatuses
      - status.volumeHealth
      - status.containerStatuses[*].volumeMounts[*].volumeStatus
      - status.initContainerStatuses[*].volumeMounts[*].volumeStatus
      - status.ephemeralContainerStatuses[*].volumeMounts[*].volumeStatus

  - name: extended-resource-claim-is-the-hosts
    reason: It names a claim on the host, and may name an injected container, which the server refuses.
    kind: Pod
    to: virtual
    subresource: status
    server: ">=1.35"
    ignore: [status.extendedResourceClaimStatus]

  - name: host-conditions-before-1.34
    reason: *dropped
    kind: Pod
    to: host
    subresource: status
    server: "<1.34"
    ignore: ["status.conditions[*].observedGeneration"]

  # These rules apply to a pod's spec.

  - name: admission-fills-these-in
    reason: Each server's admission derives them from its own classes, and refuses a copy.
    kind: Pod
    to: host
    ignore: [spec.overhead, spec.preemptionPolicy, spec.priority]

  - name: pod-spec-is-immutable
    reason: The server refuses the whole write if one of these changes.
    kind: Pod
    to: host
    subresource: [none, resize, ephemeralcontainers]
    keep:
      - spec.affinity.podAffinity
      - spec.affinity.podAntiAffinity
      - spec.automountServiceAccountToken
      - spec.dnsConfig
      - spec.dnsPolicy
      - spec.enableServiceLinks
      - spec.hostAliases
      - spec.hostIPC
      - spec.hostNetwork
      - spec.hostPID
      - spec.hostUsers
      - spec.hostname
      - spec.hostnameOverride
      - spec.imagePullSecrets
      - spec.nodeName
      - spec.os
      - spec.priorityClassName
      - spec.readinessGates
      - spec.resourceClaims
      - spec.restartPolicy
      - spec.runtimeClassName
      - spec.schedulerName
      - spec.securityContext
      - spec.serviceAccount
      - spec.serviceAccountName
      - spec.setHostnameAsFQDN
      - spec.shareProcessNamespace
      - spec.subdomain
      - spec.terminationGracePeriodSeconds
      - spec.topologySpreadConstraints
      - spec.volumes
      - spec.containers[*].args
      - spec.containers[*].command
      - spec.containers[*].env
      - spec.containers[*].envFrom
      - spec.containers[*].imagePullPolicy
      - spec.containers[*].lifecycle
      - spec.containers[*].livenessProbe
      - spec.containers[*].ports
      - spec.containers[*].readinessProbe
      - spec.containers[*].restartPolicy
      - spec.containers[*].restartPolicyRules
      - spec.containers[*].securityContext
      - spec.containers[*].startupProbe
      - spec.containers[*].stdin
      - spec.containers[*].stdinOnce
      - spec.containers[*].terminationMessagePath
      - spec.containers[*].terminationMessagePolicy
      - spec.containers[*].tty
      - spec.containers[*].volumeDevices
      - spec.containers[*].volumeMounts
      - spec.containers[*].workingDir
      - spec.initContainers[*].args
      - spec.initContainers[*].command
      - spec.initContainers[*].env
      - spec.initContainers[*].envFrom
      - spec.initContainers[*].imagePullPolicy
      - spec.initContainers[*].lifecycle
      - spec.initContainers[*].livenessProbe
      - spec.initContainers[*].ports
      - spec.initContainers[*].readinessProbe
      - spec.initContainers[*].restartPolicy
      - spec.initContainers[*].restartPolicyRules
      - spec.initContainers[*].securityContext
      - spec.initContainers[*].startupProbe
      - spec.initContainers[*].stdin
      - spec.initContainers[*].stdinOnce
      - spec.initContainers[*].terminationMessagePath
      - spec.initContainers[*].terminationMessagePolicy
      - spec.initContainers[*].tty
      - spec.initContainers[*].volumeDevices
      - spec.initContainers[*].volumeMounts
      - spec.initContainers[*].workingDir

  - name: resources-change-by-resize
    reason: Only the `resize` subresource may change them.
    kind: Pod
    to: host
    subresource: none
    keep:
      - spec.resources
      - spec.containers[*].resizePolicy
      - spec.containers[*].resources
      - spec.initContainers[*].resizePolicy
      - spec.initContainers[*].resources

  - name: ephemeral-containers-have-a-subresource
    reason: Only the `ephemeralcontainers` subresource may add them, and no create may have them.
    kind: Pod
    to: host
    subresource: none
    ignore: [spec.ephemeralContainers]

  - name: placement-is-fixed-once-ungated
    reason: A pod's nodes may be narrowed only while it has a scheduling gate.
    kind: Pod
    to: host
    subresource: none
    when: [{path: "spec.schedulingGates[*]", of: current, exists: false}]
    keep: [spec.nodeSelector, spec.affinity.nodeAffinity]

  - name: node-selector-only-grows
    reason: While a pod is gated its node selector may gain keys, but not change or lose them.
    kind: Pod
    to: host
    subresource: none
    once: ['spec.nodeSelector["*"]']

  - name: apparmor-annotations-are-immutable
    reason: The server refuses to add, change or remove one.
    kind: Pod
    to: host
    keep: ['metadata.annotations["container.apparmor.security.beta.kubernetes.io/*"]']

  - name: resource-claim-spec-is-immutable
    reason: The server refuses the whole write if it changes, as it would after the host's admission has added to it.
    kind: ResourceClaim
    to: host
    keep: [spec]

  # With these keys a pod could ask the host's add-ons for another tenant's resources. Only a new value
  # that the tenant has set is denied. A privileged pod could take all this anyway.

  - name: operator-chooses-networks
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - expression: |
          [
            'k8s.v1.cni.cncf.io/networks', 'v1.multus-cni.io/default-network',
            'cni.projectcalico.org/ipAddrs', 'cni.projectcalico.org/ipAddrsNoIpam',
            'cni.projectcalico.org/floatingIPs', 'cni.projectcalico.org/allowedSourcePrefixes',
            'cni.projectcalico.org/ipv4pools', 'cni.projectcalico.org/ipv6pools',
            'k8s.ovn.org/routing-namespaces'
          ].exists(key, key in source.metadata.annotations
            && source.metadata.annotations[?key] == object.metadata.annotations[?key]
            && (oldObject == null
              || oldObject.metadata.annotations[?key] != object.metadata.annotations[?key]))
    deny: Do not ask Multus, Calico or OVN-Kubernetes for a network, an address or a route by annotation.

  - name: operator-chooses-cloud-roles
    kind: Pod
    to: host
    podSecurity: baseline
    when:
      - expression: |
          ['iam.amazonaws.com/role'].exists(key, key in source.metadata.annotations
            && source.metadata.annotations[?key] == object.metadata.annotations[?key]
            && (oldObject == null
              || oldObject.metadata.annotations[?key] != object.metadata.annotations[?key]))
          || ['aadpodidbinding'].exists(key, key in source.metadata.labels
            && source.metadata.labels[?key] == object.metadata.labels[?key]
            && (oldObject == null || oldObject.metadata.labels[?key] != object.metadata.labels[?key]))
    deny: Do not name a cloud role by the annotation iam.amazonaws.com/role or the label aadpodidbinding.

  # The host's operators act on the labels and annotations of any ConfigMap or Secret, so a copy has
  # only those that a rule gives it.

  - name: secrets-store-driver-finds-its-secret
    reason: >-
      Before its version 1.6, the Secrets Store CSI driver rotates a volume only if the Secret of its
      nodePublishSecretRef has this label.
    kind: Secret
    to: host
    pass: ['metadata.labels["secrets-store.csi.k8s.io/used"]']

  # These rules apply to nodes.

  - name: node-range-and-provider-are-set-once
    reason: The server accepts a first value, and refuses a change.
    kind: Node
    to: virtual
    once: [spec.podCIDR, spec.podCIDRs, spec.providerID]

  - name: node-external-id-is-immutable
    reason: The server refuses a change.
    kind: Node
    to: virtual
    keep: [spec.externalID]

  - name: node-config-is-retired
    reason: Dynamic kubelet configuration is gone, and the server drops its fields.
    kind: Node
    to: virtual
    ignore: [spec.configSource, status.config]

  - name: node-status-before-1.30
    reason: *dropped
    kind: Node
    to: virtual
    subresource: status
    server: "<1.30"
    ignore: [status.runtimeHandlers]

  - name: node-status-before-1.31
    reason: *dropped
    kind: Node
    to: virtual
    subresource: status
    server: "<1.31"
    ignore: [status.features, "status.runtimeHandlers[*].features.userNamespaces"]

  - name: node-status-before-1.33
    reason: *dropped
    kind: Node
    to: virtual
    subresource: status
    server: "<1.33"
    ignore: [status.nodeInfo.swap]

  - name: node-status-before-1.35
    reason: *dropped
    kind: Node
    to: virtual
    subresource: status
    server: "<1.35"
    ignore: [status.declaredFeatures, status.nodeInfo.runningInUserNamespace]

  - name: node-spec-before-1.35
    reason: The server drops this field, so a node with it would never be at rest.
    kind: Node
    to: virtual
    server: "<1.35"
    ignore: [spec.podPreemptionPolicy]

  - name: node-status-in-1.35
    reason: *dropped
    kind: Node
    to: virtual
    subresource: status
    server: ">=1.35, <1.36"
    ignore: [status.declaredFeatures]

  - name: node-status-in-1.35-and-1.36
    reason: *dropped
    kind: Node
    to: virtual
    subresource: status
    server: ">=1.35, <1.37"
    ignore: [status.nodeInfo.runningInUserNamespace]

  - name: node-spec-in-1.35-and-1.36
    reason: The server drops this field, so a node with it would never be at rest.
    kind: Node
    to: virtual
    server: ">=1.35, <1.37"
    ignore: [spec.podPreemptionPolicy]

  - name: csi-driver-entries-are-immutable
    reason: The server refuses a change. An entry may be removed in one write, and added in the next.
    kind: CSINode
    to: virtual
    keep:
      - spec.drivers[*].allocatable
      - spec.drivers[*].nodeID
      - spec.drivers[*].topologyKeys

expire:
  - name: conformance-nodes
    reason: The conformance suite makes and deletes them. One that outlives its test is litter.
    kind: Node
    namePrefix: e2e-fake-node-
    when: [{path: spec.unschedulable, equals: true}]

  - name: conformance-csinodes
    reason: The conformance suite makes and deletes them. One that outlives its test is litter.
    kind: CSINode
    namePrefix: e2e-csinode-

tests:
  - name: a differing class is not patched
    kind: Pod
    to: virtual
    subresource: status
    current: {status: {phase: Pending, qosClass: BestEffort}}
    desired: {status: {phase: Running, qosClass: Burstable}}
    patch: {status: {phase: Running}}

  - name: an older server is not sent what it would drop
    kind: Pod
    to: virtual
    subresource: status
    server: 1.29
    current: {status: {containerStatuses: [{name: app}]}}
    desired:
      status:
        observedGeneration: 1
        containerStatuses: [{name: app, volumeMounts: [{name: data, mountPath: /data}]}]
    patch: {}

  - name: an image is edited, and a command is not
    kind: Pod
    to: host
    current: {spec: {containers: [{name: injected, image: proxy}, {name: app, image: v1, command: [a]}]}}
    desired: {spec: {containers: [{name: injected, image: proxy}, {name: app, image: v2, command: [b]}]}}
    patch: {spec: {containers: [{name: injected, image: proxy}, {name: app, image: v2, command: [a]}]}}

  - name: a selector may be added in the write that lifts the last gate
    kind: Pod
    to: host
    current: {spec: {schedulingGates: [{name: queue}]}}
    desired: {spec: {nodeSelector: {pool: gpu}}}
    patch: {spec: {schedulingGates: null, nodeSelector: {pool: gpu}}}

  - name: a node gets its first provider ID, and no second range
    kind: Node
    to: virtual
    current: {spec: {podCIDR: 10.0.1.0/24}}
    desired: {spec: {podCIDR: 10.0.2.0/24, providerID: "aws:///i-1"}}
    patch: {spec: {providerID: "aws:///i-1"}}

  - name: a driver's entry may go, and another come
    kind: CSINode
    to: virtual
    current: {spec: {drivers: [{name: a, nodeID: old}]}}
    desired: {spec: {drivers: [{name: b, nodeID: new}]}}
    patch: {spec: {drivers: [{name: b, nodeID: new}]}}

  - name: a conformance node expires
    kind: Node
    object: {metadata: {name: e2e-fake-node-x7k2p}, spec: {unschedulable: true}}
    expires: conformance-nodes

  - name: a tenant's own node does not
    kind: Node
    object: {metadata: {name: edge-1}, spec: {unschedulable: true}}
    expires: false

  - name: 1.35 is not sent what its gates drop
    kind: Pod
    to: virtual
    subresource: status
    server: 1.35
    current: {status: {phase: Pending}}
    desired: &newer
      status:
        phase: Running
        resources: {limits: {cpu: "1"}}
        extendedResourceClaimStatus: {resourceClaimName: hosts}
        containerStatuses:
          - name: app
            allocatedResourcesStatus: [{name: example.com/gpu}]
            volumeMounts: [{name: v, volumeStatus: {image: {imageRef: a}}}]
    patch: {status: {phase: Running, containerStatuses: [{name: app, volumeMounts: [{name: v}]}]}}

  - name: 1.36 gets the pod's own resources and its devices' health
    kind: Pod
    to: virtual
    subresource: status
    server: 1.36
    current: {status: {phase: Pending}}
    desired: *newer
    patch:
      status:
        phase: Running
        resources: {limits: {cpu: "1"}}
        containerStatuses:
          - {name: app, allocatedResourcesStatus: [{name: example.com/gpu}], volumeMounts: [{name: v}]}

  - name: a node declares no features to 1.35
    kind: Node
    to: virtual
    subresource: status
    server: 1.35
    current: {status: {phase: Pending}}
    desired: &declares {status: {phase: Running, declaredFeatures: [A]}}
    patch: {status: {phase: Running}}

  - name: a node declares its features to 1.36
    kind: Node
    to: virtual
    subresource: status
    server: 1.36
    current: {status: {phase: Pending}}
    desired: *declares
    patch: *declares
