# These values give a whole virtual cluster with no vcluster: a stock control plane, CoreDNS and the syncer.
# Give each such cluster a host namespace of its own. docs/whole-cluster.md says how to use it.
name: shop
mode: standalone
standalone:
  kubeconfig:
    secret: pod-syncer-kubeconfig
kubeletApi:
  enabled: true
sync:
  services: true
  networkPolicies: true
  disruptionBudgets: true
# To give the tenant volumes, uncomment these lines, and name the host's storage classes.
#   claims: true
# pods:
#   allow:
#     storageClasses: [standard]

# The templates in templates/whole-cluster read the rest, and make nothing without it.
wholeCluster:
  # The tenant's kubeconfig has this URL, and the API server's certificate has its host.
  url: https://localhost:8443
  # This is the type of the API server's Service on the host.
  serviceType: ClusterIP
  # This is the host's Service range, with a comma between two. From 1.33 the host says it, if this is empty.
  serviceRange: ""
  # The API server's Service gets this address. If it is empty, the chart picks a free IPv4 address.
  clusterIP: ""
  storage:
    size: 5Gi
    # The default is the host's default class.
    className: ""
  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    extraArgs: []
    resources: {requests: {cpu: 20m, memory: 128Mi}, limits: {memory: 1Gi}}
  apiServer:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    extraArgs: []
    resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 2Gi}}
  controllerManager:
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    extraArgs: []
    resources: {requests: {cpu: 20m, memory: 96Mi}, limits: {memory: 1Gi}}
  kubectl:
    image: registry.k8s.io/kubectl:v1.34.3
    resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 256Mi}}
  coredns:
    image: registry.k8s.io/coredns/coredns:v1.12.1
