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
  rules.yaml: |
    version: 1
    rules: []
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
          syncBackChanges: false
          selector:
            all: false
            labels:
              pod-syncer: never
    # The kubelet proxy is granted nodes/proxy on the host, and works only with addresses from the syncer.
    networking:
      advanced:
        proxyKubelets:
          byHostname: false
          byIP: false
    # Helm replaces lists: add any volumes and sidecars of your own to these two.
    controlPlane:
      statefulSet:
        persistence:
          addVolumes:
            - name: pod-syncer-virtual
              secret:
                secretName: "vc-certs"
                optional: true
                items:
                  - {key: "admin.conf", path: kubeconfig}
            - name: pod-syncer-rules
              configMap:
                name: pod-syncer.rules
                optional: true
        sidecarContainers:
          - name: pod-syncer
            image: "pod-syncer:0.1.0"
            imagePullPolicy: IfNotPresent
            args: [run]
            env:
              - name: POD_SYNCER_HOSTS_IMAGE
                value: "mirror.gcr.io/library/alpine:3.20"
              - name: POD_SYNCER_HOST_NAMESPACE
                value: "host-001"
              - name: POD_SYNCER_LEADER_ELECT
                value: "true"
              - name: POD_SYNCER_LISTEN
                value: "0.0.0.0:9090"
              - name: POD_SYNCER_LOG_FORMAT
                value: "json"
              - name: POD_SYNCER_LOG_LEVEL
                value: "info"
              - name: POD_SYNCER_NAME
                value: "vc"
              - name: POD_SYNCER_NODE_LEASE_INTERVAL
                value: "0s"
              - name: POD_SYNCER_NODE_MODE
                value: "used"
              - name: POD_SYNCER_RULES
                value: "/etc/pod-syncer/rules/rules.yaml"
              - name: POD_SYNCER_VIRTUAL_KUBECONFIG
                value: "/etc/pod-syncer/virtual/kubeconfig"
              - name: POD_SYNCER_WAIT_FOR_DNS
                value: "true"
            ports:
              - name: pod-syncer
                containerPort: 9090
            livenessProbe:
              httpGet: {path: /healthz, port: pod-syncer}
              timeoutSeconds: 5
              failureThreshold: 6
            resources:
              limits:
                memory: 256Mi
              requests:
                cpu: 10m
                memory: 32Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
              readOnlyRootFilesystem: true
              runAsGroup: 65532
              runAsNonRoot: true
              runAsUser: 65532
              seccompProfile:
                type: RuntimeDefault
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
              - {name: pod-syncer-virtual, mountPath: /etc/pod-syncer/virtual, readOnly: true}
              - {name: pod-syncer-rules, mountPath: /etc/pod-syncer/rules, readOnly: true}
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
    verbs: [list, watch]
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
    name: vc-vc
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
    name: vc-vc
    namespace: host-001
