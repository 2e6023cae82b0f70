# Beside a vcluster, `pod-syncer migrate` writes these values from vcluster's.

# As a subchart, false leaves it out.
enabled: true

# sidecar: the chart makes the RBAC and the rules for a container in
# vcluster's own pod. Install it in vcluster's namespace.
# standalone: the chart runs a Deployment against any virtual API server.
mode: sidecar

# The virtual cluster's name, which for vcluster is its Helm release. Required.
name: ""

# Where host pods run. Default: the release's namespace. Standalone only.
hostNamespace: ""

# The name of the chart's objects. Default: from the release's.
fullnameOverride: ""

# The host Service NAME owns all that the syncer makes on the host, which then goes with it.
setOwner: true

image:
  repository: pod-syncer
  # Default: the chart's appVersion.
  tag: ""
  # Pins the image: sha256:...
  digest: ""
  pullPolicy: IfNotPresent

# A rule file, added to the built-in rules: --set-file rules=rules.yaml.
# A change takes effect with no restart.
rules: |
  version: 1
  rules: []

# Below, an empty string leaves the flag at the binary's default.
nodes:
  # used: mirror the nodes that run the tenant's pods. all: mirror every node.
  # placeholder: show made-up nodes, and need no cluster-wide permission.
  mode: used
  # Mirrors all matching nodes, and confines pods to them.
  selector: ""
  # Show the images that each node holds.
  images: false
  # How long a node outlives its last pod. Default: 60s.
  linger: ""
  # How often each node's Lease is renewed: half the virtual cluster's node-monitor-grace-period.
  # 0s keeps none. Default: 20s. For a sidecar it is 0s, or 30m with the virtual scheduler, as vcluster needs.
  leaseInterval: ""
  # Prefixes of the keys that the tenant may write to host nodes.
  # Any entry grants `patch` on all host nodes.
  writeBack: []
  # vcluster's kubelet proxy, through which a tenant's metrics-server and Prometheus reach nodes.
  # These also set vcluster's networking.advanced.proxyKubelets. byIP grants `create` on host Services.
  # auto: for a sidecar, as the installed vcluster has them; false standalone, and in `helm template`.
  kubeletProxy:
    byHostname: auto
    byIP: auto
  # How long a conformance test's Node or CSINode may stay. Default: 60s.
  testNodeGrace: ""

pods:
  # host or virtual: whose scheduler places pods. virtual needs nodes.mode all, or nodes.selector, and
  # grants reading every pod of the host. Default: host.
  scheduler: ""
  # shared, or synced: each pod runs as vcluster's copy of its own service account. Default: shared.
  hostServiceAccounts: ""
  # allowed, or synced: a pod also gets vcluster's copy of its own priority class. Default: allowed.
  hostPriorityClasses: ""
  # baseline or restricted: refuse the tenant's pods and edits that break this Pod Security Standard.
  # privileged refuses none, so a tenant can take over a node.
  security: baseline
  # The host service account of all pods, which they wait for. Default: vc-workload-NAME.
  workloadServiceAccount: ""
  # IP[:PORT] at which pods reach the virtual API server. Default: the host Service NAME.
  apiAddress: ""
  # Create no pod until that address is known. With false, pods get the address of the host's API server meanwhile.
  waitForApi: true
  # The IP of the tenant's DNS server. Default: the host Service kube-dns-x-kube-system-x-NAME.
  dnsAddress: ""
  # Create no pod that uses cluster DNS until its address is known. With false, pods get the host's DNS meanwhile.
  waitForDns: true
  # Default: cluster.local.
  clusterDomain: ""
  # Give a pod that has a subdomain its full name in /etc/hosts.
  rewriteHosts: true
  # Has sh and sed; rewrites /etc/hosts in pods that have a subdomain. vcluster uses the same.
  hostsImage: mirror.gcr.io/library/alpine:3.20
  # Annotations of host pods that the tenant sees, such as k8s.v1.cni.cncf.io/network-status.
  hostAnnotations: []
  # Set this if vcluster's controlPlane.hostPathMapper is enabled, and not central.
  hostPathMapper: false
  # The host's classes, schedulers and inline CSI drivers that a tenant may name. '*' is any.
  allow:
    priorityClasses: []
    runtimeClasses: []
    schedulers: []
    csiDrivers: []
    # The types of volume that name storage by its address, such as nfs, iscsi or awsElasticBlockStore.
    # With one, a tenant can mount whatever a node can reach, a neighbour's disk included.
    volumeTypes: []

# Keeps to one writer across replicas and rolling updates.
leaderElection:
  enabled: true
  # In minutes and seconds, such as 1m30s. Default: 15s.
  leaseDuration: ""

# The token from a `pairing` failure, once you are sure of both clusters. Give it with --set-string.
acceptPairing: ""

# For a virtual cluster with no persistent store, which is a new one after each restart: pair with each new
# cluster, and delete the host pods of the one before.
acceptNewCluster: false

log:
  format: json
  level: info

# Serves /healthz, /readyz and /metrics.
port: 9090

# The syncer keeps within the memory limit, or within 256Mi if there is none. Raise it for more than 10,000 pods.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 256Mi

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

# More variables for the container, as in a pod's `env`.
extraEnv: []

# The syncer's permissions on the host.
rbac:
  create: true

sidecar:
  # The service account of vcluster's pod. Default: vc-NAME.
  serviceAccount: ""
  # An unready sidecar takes the tenant's API server out of its Service.
  readinessProbe: false
  # For vcluster's service account. Tenants' pods do not inherit them.
  imagePullSecrets: []

standalone:
  # A Secret in the release's namespace. It may appear late, and be rotated.
  # virtual-rbac.yaml has the permissions that its user needs.
  kubeconfig:
    secret: ""
    key: config
    # The virtual API server's URL, in place of the kubeconfig's.
    server: ""
  replicas: 1
  imagePullSecrets: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  podDisruptionBudget:
    enabled: false

monitoring:
  # The first two need the Prometheus Operator's resource definitions.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar. One dashboard shows every tenant, so enable it once.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
