---
# Source: pod-syncer/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pod-syncer
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
spec:
  maxUnavailable: 1
  # A syncer that waits for its virtual cluster must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-syncer
      release: pod-syncer
---
# Source: pod-syncer/templates/deployment.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pod-syncer
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
---
# Source: pod-syncer/templates/monitoring.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: pod-syncer.dashboard
  namespace: "host-001"
  labels:
    app.kubernetes.io/instance: pod-syncer
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/version: 0.1.0
    example.com/for: dashboard-label
    grafana_dashboard: "1"
    helm.sh/chart: pod-syncer-0.1.0
data:
  pod-syncer.json: "{}"
---
# Source: pod-syncer/templates/rules.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  # The dot keeps it apart from the syncer's own ConfigMap, pod-syncer-NAME.
  name: pod-syncer.rules
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
data:
  rules.yaml: '{version: 1, disable: [conformance-nodes]}'
---
# Source: pod-syncer/templates/vcluster-values.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: pod-syncer.vcluster
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
data:
  values: |
    # Values for vcluster's chart that hand its pods and nodes to pod-syncer.
    sync:
      toHost:
        pods:
          enabled: false
      fromHost:
        csiNodes:
          enabled: false
        # Its node syncer has no off switch, so it gets a selector that matches nothing.
        nodes:
          enabled: true
          selector:
            all: false
            labels:
              pod-syncer: never
    # Mirrored nodes bypass the kubelet proxy, which would be granted nodes/proxy on the host.
    networking:
      advanced:
        proxyKubelets:
          byHostname: false
          byIP: false
---
# Source: pod-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pod-syncer:host-001:vc
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
---
# Source: pod-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pod-syncer:host-001:vc
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pod-syncer:host-001:vc
subjects:
  - kind: ServiceAccount
    name: pod-syncer
    namespace: host-001
---
# Source: pod-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-syncer:host-001:vc
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/status, pods/resize, pods/ephemeralcontainers]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [services, serviceaccounts, persistentvolumeclaims, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["host-001"]
    verbs: [get]
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [pod-syncer-vc]
    verbs: [get, update]
---
# Source: pod-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pod-syncer:host-001:vc
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pod-syncer:host-001:vc
subjects:
  - kind: ServiceAccount
    name: pod-syncer
    namespace: host-001
---
# Source: pod-syncer/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: pod-syncer
  namespace: "host-001"
  labels:
    app.kubernetes.io/instance: pod-syncer
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/version: 0.1.0
    helm.sh/chart: pod-syncer-0.1.0
    release: pod-syncer
spec:
  clusterIP: None
  # An unready syncer's metrics say why it is unready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: pod-syncer
    release: "pod-syncer"
  ports:
    - name: metrics
      port: 9191
      targetPort: pod-syncer
---
# Source: pod-syncer/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pod-syncer
  namespace: "host-001"
  labels:
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/instance: "pod-syncer"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: pod-syncer-0.1.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-syncer
      release: pod-syncer
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: pod-syncer
        app.kubernetes.io/managed-by: Helm
        app.kubernetes.io/name: pod-syncer
        app.kubernetes.io/version: 0.1.0
        example.com/team: pod-label
        helm.sh/chart: pod-syncer-0.1.0
        release: pod-syncer
      annotations:
        example.com/note: pod-annotation
    spec:
      serviceAccountName: pod-syncer
      enableServiceLinks: false
      imagePullSecrets:
      - name: pull-secret
      priorityClassName: platform
      nodeSelector:
        example.com/pool: system-pool
      tolerations:
      - key: example.com/tolerated
        operator: Exists
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: example.com/rack
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: example.com/zone
        whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: pod-syncer
          image: "registry.example.com/syncer:pinned-tag@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
          imagePullPolicy: Always
          args: [run]
          env:
            - name: POD_SYNCER_ACCEPT_PAIRING
              value: "0123456789ab"
            - name: POD_SYNCER_ALLOW_CSI_DRIVER
              value: "secrets.example.com"
            - name: POD_SYNCER_ALLOW_PRIORITY_CLASS
              value: "urgent,idle"
            - name: POD_SYNCER_ALLOW_RUNTIME_CLASS
              value: "gvisor,kata"
            - name: POD_SYNCER_ALLOW_SCHEDULER
              value: "batch-scheduler"
            - name: POD_SYNCER_API_ADDRESS
              value: "10.96.0.20:6443"
            - name: POD_SYNCER_CLUSTER_DOMAIN
              value: "shop.example"
            - name: POD_SYNCER_DNS_ADDRESS
              value: "10.96.0.21"
            - name: POD_SYNCER_HOSTS_IMAGE
              value: "registry.example.com/shell:1"
            - name: POD_SYNCER_HOST_NAMESPACE
              value: "host-001"
            - name: POD_SYNCER_LEADER_ELECT
              value: "true"
            - name: POD_SYNCER_LEASE_DURATION
              value: "1m10s"
            - name: POD_SYNCER_LISTEN
              value: "0.0.0.0:9191"
            - name: POD_SYNCER_LOG_FORMAT
              value: "text"
            - name: POD_SYNCER_LOG_LEVEL
              value: "debug"
            - name: POD_SYNCER_NAME
              value: "vc"
            - name: POD_SYNCER_NODE_IMAGES
              value: "true"
            - name: POD_SYNCER_NODE_LINGER
              value: "1m30s"
            - name: POD_SYNCER_NODE_MODE
              value: "all"
            - name: POD_SYNCER_NODE_SELECTOR
              value: "kubernetes.io/os=linux"
            - name: POD_SYNCER_NODE_WRITE_BACK
              value: "a.example.com/,b.example.com/"
            - name: POD_SYNCER_RULES
              value: "/etc/pod-syncer/rules/rules.yaml"
            - name: POD_SYNCER_TEST_NODE_GRACE
              value: "45s"
            - name: POD_SYNCER_VIRTUAL_KUBECONFIG
              value: "/etc/pod-syncer/virtual/kubeconfig"
            - name: POD_SYNCER_WAIT_FOR_DNS
              value: "true"
            - name: POD_SYNCER_WORKLOAD_SERVICE_ACCOUNT
              value: "workloads"
            - name: TZ
              value: Europe/Oslo
          ports:
            - name: pod-syncer
              containerPort: 9191
          livenessProbe:
            httpGet: {path: /healthz, port: pod-syncer}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: pod-syncer}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 300Mi
            requests:
              cpu: 25m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 4343
            runAsNonRoot: true
            runAsUser: 4242
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: pod-syncer-virtual, mountPath: /etc/pod-syncer/virtual, readOnly: true}
            - {name: pod-syncer-rules, mountPath: /etc/pod-syncer/rules, readOnly: true}
      volumes:
        - name: pod-syncer-virtual
          secret:
            secretName: "virtual-access"
            optional: true
            items:
              - {key: "admin.yaml", path: kubeconfig}
        - name: pod-syncer-rules
          configMap:
            name: pod-syncer.rules
            optional: true
---
# Source: pod-syncer/templates/monitoring.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pod-syncer
  namespace: "host-001"
  labels:
    app.kubernetes.io/instance: pod-syncer
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/version: 0.1.0
    example.com/for: alerts-label
    helm.sh/chart: pod-syncer-0.1.0
spec:
  groups:
  - name: pod-syncer
    rules:
    - alert: PodSyncerHasNoLeader
      annotations:
        description: No replica is up and leading. Read the container's log, and run
          `pod-syncer doctor` in it.
        summary: Nothing syncs the pods of host-001/vc.
      expr: absent(pod_syncer_leader{tenant="host-001/vc"} == 1)
      for: 5m
      labels:
        severity: critical
        tenant: host-001/vc
    - alert: PodSyncerCheckFailing
      annotations:
        description: /readyz says why, and `pod-syncer doctor` says how to mend it.
        summary: The syncer of host-001/vc fails its {{ $labels.check }} check.
      expr: max by (tenant, check) (pod_syncer_check_failing{tenant="host-001/vc"})
        == 1
      for: 5m
      labels:
        severity: critical
    - alert: PodSyncerRulesNotLoaded
      annotations:
        description: The log names the file, line and column. `pod-syncer rules check`
          finds the same.
        summary: The syncer of host-001/vc cannot load its rule files.
      expr: max by (tenant) (pod_syncer_rules_load_failed{tenant="host-001/vc"}) ==
        1
      for: 5m
      labels:
        severity: warning
    - alert: PodSyncerLagging
      annotations:
        description: Look for a slow or throttling API server, or a CPU limit on the
          syncer.
        summary: Changes in host-001/vc take over 5 s to cross ({{ $labels.direction
          }}).
      expr: histogram_quantile(0.99, sum by (tenant, direction, le) (rate(pod_syncer_sync_lag_seconds_bucket{tenant="host-001/vc"}[5m])))
        > 5
      for: 15m
      labels:
        severity: warning
    - alert: PodSyncerQueueStuck
      annotations:
        description: Look for a slow or throttling API server, or a CPU limit on the
          syncer.
        summary: Work in host-001/vc has waited over two minutes.
      expr: max by (tenant) (pod_syncer_queue_oldest_seconds{tenant="host-001/vc"} and
        on (instance) pod_syncer_leader{tenant="host-001/vc"} == 1) > 120
      for: 10m
      labels:
        severity: warning
    - alert: PodSyncerRequestsFailing
      annotations:
        description: The server is down, overloaded or rejects the credentials. The
          log has its answers.
        summary: Over a tenth of the requests to the {{ $labels.side }} API server of
          host-001/vc fail.
      expr: |
        sum by (tenant, side) (rate(pod_syncer_requests_total{tenant="host-001/vc", code!~"2..|400|403|404|409|410|422"}[5m]))
          / sum by (tenant, side) (rate(pod_syncer_requests_total{tenant="host-001/vc"}[5m])) > 0.1
      for: 10m
      labels:
        severity: warning
    - alert: PodSyncerFieldRefused
      annotations:
        description: A `keep` rule for that field ends the refusals.
        summary: An API server of host-001/vc refuses {{ $labels.field }} on a {{ $labels.kind
          }}.
      expr: |
        sum by (tenant, kind, field) (
          increase(pod_syncer_refused_fields_total{tenant="host-001/vc"}[30m]) > 0
          or (pod_syncer_refused_fields_total{tenant="host-001/vc"} unless pod_syncer_refused_fields_total{tenant="host-001/vc"} offset 30m)
        )
      for: 5m
      labels:
        severity: info
    - alert: PodSyncerLosingPods
      annotations:
        description: Their virtual pods were marked Failed. Look for lost nodes, or
          something that force-deletes host pods.
        summary: Host pods of host-001/vc vanish with no final status.
      expr: sum by (tenant) (increase(pod_syncer_synthesised_failures_total{tenant="host-001/vc"}[30m]))
        > 10
      labels:
        severity: warning
---
# Source: pod-syncer/templates/monitoring.yaml
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: pod-syncer
  namespace: "host-001"
  labels:
    app.kubernetes.io/instance: pod-syncer
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: pod-syncer
    app.kubernetes.io/version: 0.1.0
    example.com/for: monitor-label
    helm.sh/chart: pod-syncer-0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-syncer
      release: "pod-syncer"
  endpoints:
    - port: metrics
      interval: 17s
