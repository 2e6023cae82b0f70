{{- define "pod-syncer.fullname" -}}
{{- .Values.fullnameOverride | default (contains "pod-syncer" .Release.Name | ternary .Release.Name (print .Release.Name "-pod-syncer")) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "pod-syncer.hostNamespace" -}}
{{- .Values.hostNamespace | default .Release.Namespace -}}
{{- end -}}

{{- define "pod-syncer.serviceAccount" -}}
{{- if eq .Values.mode "sidecar" -}}
{{- .Values.sidecar.serviceAccount | default (print "vc-" .Values.name) -}}
{{- else -}}
{{- include "pod-syncer.fullname" . -}}
{{- end -}}
{{- end -}}

{{- define "pod-syncer.labels" -}}
app.kubernetes.io/name: pod-syncer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The selector uses `release`, because a tenant's pods may share the namespace and cannot have that label there. */}}
{{- define "pod-syncer.podSelector" -}}
{{- if eq .Values.mode "sidecar" -}}
app: vcluster
release: {{ .Values.name | quote }}
{{- else -}}
app.kubernetes.io/name: pod-syncer
release: {{ .Release.Name | quote }}
{{- end -}}
{{- end -}}
