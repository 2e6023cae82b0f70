# Every value, and each away from its default but for `rbac.create` and `leaderElection.enabled`.
mode: standalone
name: vc
hostNamespace: host-001
image:
  repository: registry.example.com/syncer
  tag: pinned-tag
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
rules: "{version: 1, disable: [conformance-nodes]}"
nodes:
  mode: all
  selector: kubernetes.io/os=linux
  images: true
  linger: 1m30s
  writeBack: [a.example.com/, b.example.com/]
  testNodeGrace: 45s
pods:
  workloadServiceAccount: workloads
  apiAddress: 10.96.0.20:6443
  dnsAddress: 10.96.0.21
  waitForDns: true
  clusterDomain: shop.example
  hostsImage: registry.example.com/shell:1
  allow:
    priorityClasses: [urgent, idle]
    runtimeClasses: [gvisor, kata]
    schedulers: [batch-scheduler]
    csiDrivers: [secrets.example.com]
leaderElection: {enabled: true, leaseDuration: 1m10s}
acceptPairing: 0123456789ab
log: {format: text, level: debug}
port: 9191
resources: {requests: {cpu: 25m, memory: 48Mi}, limits: {memory: 300Mi}}
securityContext: {runAsUser: 4242, runAsGroup: 4343}
extraEnv: [{name: TZ, value: Europe/Oslo}]
rbac: {create: true}
sidecar: {serviceAccount: control-plane, readinessProbe: true}
standalone:
  kubeconfig: {secret: virtual-access, key: admin.yaml}
  replicas: 2
  imagePullSecrets: [{name: pull-secret}]
  podAnnotations: {example.com/note: pod-annotation}
  podLabels: {example.com/team: pod-label}
  priorityClassName: platform
  nodeSelector: {example.com/pool: system-pool}
  tolerations: [{key: example.com/tolerated, operator: Exists}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: example.com/rack}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: example.com/zone, whenUnsatisfiable: ScheduleAnyway}
  podDisruptionBudget: {enabled: true}
monitoring:
  serviceMonitor: {enabled: true, interval: 17s, labels: {example.com/for: monitor-label}}
  alerts: {enabled: true, labels: {example.com/for: alerts-label}}
  dashboard: {enabled: true, labels: {example.com/for: dashboard-label}}
