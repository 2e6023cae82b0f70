{{- if include "pod-syncer.enabled" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  # The dot keeps it apart from the syncer's own ConfigMap, pod-syncer-NAME.
  name: {{ include "pod-syncer.fullname" . }}.rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
data: {{- dict "rules.yaml" .Values.rules | toYaml | nindent 2 }}
{{- end }}
