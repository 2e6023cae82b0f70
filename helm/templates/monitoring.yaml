{{- if .Values.enabled }}
{{- $name := include "pod-syncer.fullname" . }}
{{- $labels := include "pod-syncer.labels" . | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict "release" $.Release.Name) $labels | toYaml | nindent 4 }}
spec:
  clusterIP: None
  # An unready syncer must be scraped too, because its metrics say which check fails.
  publishNotReadyAddresses: true
  selector: {{- include "pod-syncer.podSelector" $ | nindent 4 }}
  ports:
    - name: metrics
      port: {{ $.Values.port }}
      targetPort: pod-syncer
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) .labels $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-syncer
      release: {{ $.Release.Name | quote }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) .labels $labels | toYaml | nindent 4 }}
spec:
  {{- $tenant := printf "%s/%s" (include "pod-syncer.hostNamespace" $) $.Values.name }}
  {{- $runbooks := .runbooksURL | default "docs/runbooks.md" }}
  {{- $.Files.Get "files/alerts.yaml" | replace "TENANT" $tenant | replace "RUNBOOKS" $runbooks | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}.dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) .labels $labels | toYaml | nindent 4 }}
data:
  pod-syncer.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
{{- end }}
