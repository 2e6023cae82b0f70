{{- if include "pod-syncer.enabled" . }}
{{- if eq .Values.mode "standalone" }}
{{- $standalone := .Values.standalone }}
{{- $selector := include "pod-syncer.podSelector" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "pod-syncer.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pod-syncer.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  replicas: {{ $standalone.replicas }}
  strategy:
    type: {{ .Values.leaderElection.enabled | ternary "RollingUpdate" "Recreate" }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector (include "pod-syncer.labels" . | fromYaml) $standalone.podLabels | toYaml | nindent 8 }}
      {{- with $standalone.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "pod-syncer.serviceAccount" . }}
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $standalone $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - {{ include "pod-syncer.container" . | indent 10 | trim }}
      volumes: {{- include "pod-syncer.volumes" . | nindent 8 }}
{{- if $standalone.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "pod-syncer.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A syncer that waits for its virtual cluster must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
