# pod-syncer: this is vcluster's service account, with pull secrets that tenants' pods do not inherit.
{{- $advanced := .Values.controlPlane.advanced }}
{{- $own := $advanced.serviceAccount }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $own.name | default (print "vc-" .Release.Name) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "app" "vcluster" "release" .Release.Name) ($own.labels | default dict) | toJson }}
  annotations: {{ merge (dict) ($own.annotations | default dict) ($advanced.globalMetadata.annotations | default dict) | toJson }}
imagePullSecrets: {{ concat ($own.imagePullSecrets | default list) (fromJsonArray SECRETS) | toJson }}
