# Values for pod-syncer's chart. Install it in vcluster's namespace.
# After an edit of anything but `rules`, run `pod-syncer migrate` on vcluster.yaml.

fullnameOverride: pod-syncer

image:
  digest: ""
  repository: a
  tag: "1"

mode: sidecar

name: vc

# With kubeletProxy on, vcluster's chart grants it nodes/proxy on the host, also for placeholder nodes.
# If tenants need no node metrics, switch off networking.advanced.proxyKubelets in vcluster.yaml.
nodes:
  kubeletProxy:
    byHostname: true
    byIP: true
  mode: placeholder

# Under `allow`, '*' lets a tenant name any of the host's classes, schedulers or inline CSI drivers, as
# vcluster did. To tighten a list, replace '*' with the names that tenants need, or make it [].
# `pod-syncer doctor` then names each workload that would be refused.
pods:
  allow:
    csiDrivers:
    - "*"
    runtimeClasses:
    - "*"
    schedulers:
    - "*"
  clusterDomain: a.local
  hostsImage: r.test/alpine:3.20

rules: |
  version: 1
  rules:
  - add:
      path: spec.tolerations
      value:
        effect: NoSchedule
        key: a
        operator: Exists
    kind: Pod
    name: vcluster-ad1abd79
    reason: It replaces sync.toHost.pods.enforceTolerations.
    to: host
  - add:
      path: spec.tolerations
      value:
        effect: NoSchedule
        key: b
        operator: Exists
    kind: Pod
    name: vcluster-d2799925
    reason: It replaces sync.toHost.pods.enforceTolerations.
    to: host
