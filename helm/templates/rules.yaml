{{- if .Values.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  # The dot keeps this name from ever being that of the syncer's own ConfigMap, pod-syncer-NAME.
  name: {{ include "pod-syncer.fullname" . }}.rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
data: {{- dict "rules.yaml" .Values.rules | toYaml | nindent 2 }}
{{- end }}
