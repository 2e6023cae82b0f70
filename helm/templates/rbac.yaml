{{- if .Values.enabled }}
{{- if .Values.rbac.create }}
{{- $hostNamespace := include "pod-syncer.hostNamespace" . }}
{{- $name := printf "pod-syncer:%s:%s" $hostNamespace .Values.name }}
{{- $kubeletApi := .Values.kubeletApi | default dict }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "pod-syncer.serviceAccount" .) "namespace" .Release.Namespace) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $hostNamespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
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
    resources: [services, serviceaccounts, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ $hostNamespace | quote }}]
    verbs: [get]
  {{- if eq (toString .Values.nodes.kubeletProxy.byIP) "true" }}
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  {{- end }}
  {{- if .Values.sync.networkPolicies }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  {{- if .Values.sync.claims }}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, patch, delete]
  {{- end }}
  {{- if .Values.sync.services }}
  - apiGroups: [""]
    resources: [services]
    verbs: [create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  {{- if .Values.sync.resourceClaims }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  {{- if .Values.sync.disruptionBudgets }}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  {{- if $kubeletApi.enabled }}
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
  {{- if not $kubeletApi.statsFromNodeProxy }}
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  {{- end }}
  {{- end }}
  {{- if .Values.leaderElection.enabled }}
  # This rule names no Lease, because RBAC cannot limit `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [pod-syncer-{{ .Values.name }}]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $hostNamespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- $readsNodes := ne .Values.nodes.mode "placeholder" }}
{{- $readsClasses := eq .Values.pods.hostPriorityClasses "synced" }}
{{- if or $readsNodes $readsClasses .Values.sync.claims .Values.sync.resourceClaims $kubeletApi.statsFromNodeProxy }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
rules:
  {{- if $readsNodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch{{ if .Values.nodes.writeBack }}, patch{{ end }}]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  {{- end }}
  {{- if eq .Values.pods.scheduler "virtual" }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if $kubeletApi.statsFromNodeProxy }}
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  {{- end }}
  {{- if .Values.sync.claims }}
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.sync.resourceClaims }}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  {{- end }}
  {{- if $readsClasses }}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
