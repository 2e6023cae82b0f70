# Beside a vcluster, `pod-syncer migrate` writes these values from vcluster's.

# Set this to false to leave the chart out when it is a subchart.
enabled: true

# With `sidecar`, the chart makes only the RBAC and the rules, and `pod-syncer migrate` adds the container
# to vcluster's values. Install the chart in vcluster's namespace.
# With `standalone`, the chart runs a Deployment against any virtual API server.
mode: sidecar

# You must give the virtual cluster's name. For vcluster, that is the name of its Helm release.
name: ""

# Host pods run in this namespace, or by default in the release's. Only a standalone syncer can use another.
hostNamespace: ""

# This names the chart's objects. By default they are named after the release.
fullnameOverride: ""

# If this is true, the host Service NAME owns all that the syncer makes on the host, so deleting the
# Service deletes those objects too.
setOwner: true

image:
  repository: pod-syncer
  # The default is the chart's appVersion.
  tag: ""
  # A digest, written as sha256:HEX, pins the image.
  digest: ""
  pullPolicy: IfNotPresent

# These rule files are added to the built-in rules. Each entry is a name and the text of a file, as from
# --set-file ruleFiles.fleet=fleet.yaml. Helm merges the entries of several values files, and null removes one.
# The file named `migrate` is that command's, and acts first. The others act in the order of their names.
# A change takes effect with no restart.
ruleFiles: {}

# This one rule file acts after those. You can give it with --set-file rules=rules.yaml.
rules: |
  version: 1
  rules: []

# Below, an empty string leaves the flag at the binary's default.
nodes:
  # `used` mirrors the nodes that run the tenant's pods, and `all` mirrors every node.
  # `placeholder` shows made-up nodes, and needs no cluster-wide permission.
  mode: used
  # With a label selector, the syncer mirrors all matching nodes and confines pods to them.
  selector: ""
  # If this is true, mirrored nodes show the images that they hold, which include other tenants'.
  images: false
  # A mirrored node stays this long after its last pod has gone. The default is 60s.
  linger: ""
  # Each node's Lease is renewed this often. Use half the virtual cluster's node-monitor-grace-period, or 0s
  # for no Leases. The default is 20s. `migrate` uses 0s, or 30m with the virtual scheduler, as vcluster needs.
  leaseInterval: ""
  # The tenant's node labels and taints are written to host nodes if their key has one of these prefixes.
  # Any entry grants `patch` on all host nodes.
  writeBack: []
  # These give nodes the addresses of vcluster's kubelet proxy, through which a tenant's metrics-server and
  # Prometheus reach them. `migrate` copies both from vcluster's networking.advanced.proxyKubelets, and without
  # it `auto` means false. byIP grants `create` on host Services.
  kubeletProxy:
    byHostname: auto
    byIP: auto
  # A Node or CSINode that a conformance test made is deleted after this time. The default is 60s.
  testNodeGrace: ""

pods:
  # This says whose scheduler places pods: `host`, the default, or `virtual`. `virtual` needs nodes.selector
  # or `nodes.mode: all`, and grants reading every pod of the host.
  scheduler: ""
  # With `shared`, the default, all host pods run as one service account. With `synced`, each runs as
  # vcluster's copy of its own.
  hostServiceAccounts: ""
  # With `allowed`, the default, a pod keeps only a priority class that is listed under `allow`. With `synced`,
  # it gets vcluster's copy of any other.
  hostPriorityClasses: ""
  # `baseline` and `restricted` refuse the tenant's pods and edits that break that Pod Security Standard.
  # `privileged` refuses none, so a tenant can take over a node.
  security: baseline
  # A stricter standard here only warns: the pod runs, and an event and a metric count it.
  securityWarn: ""
  # Host pods run as this service account, and wait until it exists. The default is vc-workload-NAME.
  workloadServiceAccount: ""
  # Pods reach the virtual API server at this IP[:PORT]. The default is that of the host Service NAME.
  apiAddress: ""
  # Create no pod until that address is known. With false, pods get the address of the host's API server meanwhile.
  waitForApi: true
  # Pods reach the tenant's DNS server at this IP. The default is that of the host Service kube-dns-x-kube-system-x-NAME.
  dnsAddress: ""
  # Create no pod that uses cluster DNS until its address is known. With false, pods get the host's DNS meanwhile.
  waitForDns: true
  # This is the virtual cluster's DNS domain. The default is cluster.local.
  clusterDomain: ""
  # If this is true, an init container writes the full name of a pod that has a subdomain to its /etc/hosts.
  rewriteHosts: true
  # That init container runs this image, which needs sh and sed. The default is the image that vcluster uses.
  hostsImage: ""
  # The tenant sees these annotations of host pods, such as k8s.v1.cni.cncf.io/network-status.
  hostAnnotations: []
  # Set this if vcluster's controlPlane.hostPathMapper is enabled, and not central.
  hostPathMapper: false
  # A tenant may name these classes, schedulers and inline CSI drivers of the host. '*' allows any.
  allow:
    priorityClasses: []
    runtimeClasses: []
    schedulers: []
    csiDrivers: []
    # With `sync.claims`, the tenant sees these as its own. The default is the host's, or else the first.
    storageClasses: []
    # A volume that names storage by its address, such as nfs or iscsi, is refused unless its type is listed.
    # With one, a tenant can mount whatever a node can reach, a neighbour's disk included.
    volumeTypes: []
    # A pod may name these queues of the host's Kueue or Volcano.
    queues: []
    # These pod groups keep their names on the host. All others get names that no neighbour's can have.
    podGroups: []
    # With `sync.resourceClaims`, the tenant sees these device classes of the host, and may claim their devices.
    deviceClasses: []
    # A claim may pass parameters to these device drivers. Some drivers take the names of host objects.
    deviceConfigs: []

# A standalone syncer can serve the kubelet's API for the mirrored nodes: logs, exec, port-forward and stats.
kubeletApi:
  enabled: false
  port: 10250
  # The virtual API server reaches that port at this IP. The default is the IP of the syncer's pod.
  advertiseAddress: ""
  # The port serves the certificate in this Secret of type kubernetes.io/tls, instead of one that the syncer
  # makes. With `sync.services` it must name `advertiseAddress`.
  certificateSecret: ""
  # If this is true, nodes keep their own first InternalIP, and give the port's address only as their Hostname.
  # The virtual API server and metrics-server must then prefer Hostname.
  keepNodeIP: false
  # Stats come from the host's metrics-server. If this is true, they come from its kubelets instead. That grants
  # `get` on nodes/proxy, with which the syncer's account could run commands in every pod of the host.
  statsFromNodeProxy: false

# Besides pods and nodes, the syncer can sync these kinds. Switch off vcluster's own syncer for each that you enable.
sync:
  # This copies the tenant's PodDisruptionBudgets to the host, so that a drain there keeps to them.
  # vcluster's own setting is sync.toHost.podDisruptionBudgets.enabled.
  disruptionBudgets: false
  # This gives the tenant's Services their addresses on the host. It needs `kubeletApi.enabled`, and is for a
  # cluster with no vcluster.
  services: false
  # This copies the tenant's NetworkPolicies to the host, whose network plugin enforces them.
  # vcluster's own setting is sync.toHost.networkPolicies.enabled.
  networkPolicies: false
  # This gives the tenant's PersistentVolumeClaims volumes of the classes in `pods.allow.storageClasses`. It grants
  # reading the host's volumes and storage classes, and is for a cluster with no vcluster.
  claims: false
  # This gives pods the host's devices, such as GPUs, through their resource claims. Both clusters need Kubernetes 1.34.
  # vcluster's own settings are sync.toHost.resourceClaims, sync.toHost.resourceClaimTemplates and sync.fromHost.deviceClasses.
  resourceClaims: false

services:
  # With `sync.services`, the tenant may use these. Each reaches outside its own cluster, so none is allowed by default.
  allow:
    # NodePort and LoadBalancer are the types that need to be listed.
    types: []
    # A Service may take its externalIPs and its loadBalancerIP from these ranges, and so get their traffic.
    externalIPs: []
    # A Service's endpoints may lead to these ranges, besides the tenant's own pods.
    endpointRanges: []
    # These annotations are sent to the host, for its load balancers. A final * stands for any ending.
    annotations: []

networkPolicies:
  allow:
    # With `sync.networkPolicies`, a tenant's policy may open these ranges, besides the tenant's own pods.
    ranges: []

# Leader election lets only one replica write at a time, also during a rolling update.
leaderElection:
  enabled: true
  # Write this in minutes and seconds, such as 1m30s. The default is 15s.
  leaseDuration: ""

# If the `pairing` check fails and you are sure of both clusters, give its token here with --set-string.
acceptPairing: ""

# Set this for a virtual cluster with no persistent store, which is a new cluster after each restart. The
# syncer then pairs with each new cluster, and deletes the host pods of the one before.
acceptNewCluster: false

log:
  format: json
  level: info

# This port serves /healthz, /readyz and /metrics, over IPv4 and IPv6.
port: 9090

# The syncer keeps within the memory limit, or within 256Mi if there is none. Raise it for more than 10,000 pods.
# `migrate` fits `resources` and `securityContext` to those of vcluster's container.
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

# These variables are added to the container's `env`.
extraEnv: []

# Set `create` to false if you grant the syncer's permissions on the host yourself.
rbac:
  create: true

sidecar:
  # The chart grants its permissions to this service account of vcluster's pod. The default is vc-NAME.
  serviceAccount: ""
  # This is off by default, because an unready sidecar takes the tenant's API server out of its Service.
  readinessProbe: false
  # `migrate` adds these to vcluster's service account, in such a way that tenants' pods do not inherit them.
  imagePullSecrets: []

standalone:
  # The virtual cluster's kubeconfig is in this Secret in the release's namespace. It may appear late, and be rotated.
  # virtual-rbac.yaml has the permissions that its user needs.
  kubeconfig:
    secret: ""
    key: config
    # This URL replaces the server in the kubeconfig.
    server: ""
  replicas: 1
  imagePullSecrets: []
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  podDisruptionBudget:
    enabled: false

monitoring:
  # `serviceMonitor` and `alerts` need the Prometheus Operator's CustomResourceDefinitions.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    # Each alert links to its section of this page. Give the address at which your team reads docs/runbooks.md.
    runbooksURL: docs/runbooks.md
    labels: {}
  # This makes a ConfigMap for Grafana's sidecar. One dashboard shows every tenant, so enable it once.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# This adds an example control plane and DNS to a standalone syncer. examples/whole-cluster.yaml has its values.
wholeCluster: {}

# `migrate` records here which values it derived from vcluster's. The chart does not read this.
migrated: {}
