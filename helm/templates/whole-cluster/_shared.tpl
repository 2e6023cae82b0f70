{{/* This folder is an example of a control plane around the syncer. examples/whole-cluster.yaml has its values. */}}

{{/* The virtual cluster's Services get the host's addresses, so its API server needs the host's range. */}}
{{- define "whole-cluster.serviceRange" -}}
{{- $range := .Values.wholeCluster.serviceRange }}
{{- if and (not $range) (.Capabilities.APIVersions.Has "networking.k8s.io/v1/ServiceCIDR") }}
  {{- $range = lookup "networking.k8s.io/v1" "ServiceCIDR" "" "kubernetes" | dig "spec" "cidrs" list | join "," }}
{{- end }}
{{- required "set `wholeCluster.serviceRange` to the host's --service-cluster-ip-range, such as 10.96.0.0/12" $range }}
{{- end -}}

{{/*
Pods reach the API server by its Service's address, so the certificate must name that address before the
Service exists. This picks one near the start of the range, which the host hands out last.
*/}}
{{- define "whole-cluster.clusterIP" -}}
{{- $ip := .Values.wholeCluster.clusterIP | default (lookup "v1" "Service" .Release.Namespace .Values.name | dig "spec" "clusterIP" "") }}
{{- $first := lookup "v1" "Service" "default" "kubernetes" | dig "spec" "clusterIP" "" | splitList "." }}
{{- if and (not $ip) (eq (len $first) 4) }}
  {{- $taken := dict }}
  {{- range (lookup "v1" "Service" "" "").items }}
    {{- range .spec.clusterIPs }}{{ $_ := set $taken . true }}{{ end }}
  {{- end }}
  {{- /* The search starts past the tenth address, which by custom is that of the host's DNS. */}}
  {{- range untilStep (add (last $first) 10 | int) 255 1 }}
    {{- $next := append (initial $first) . | join "." }}
    {{- if not (or $ip (hasKey $taken $next)) }}{{ $ip = $next }}{{ end }}
  {{- end }}
{{- end }}
{{- required "set `wholeCluster.clusterIP` to a free address in the host's Service range" $ip }}
{{- end -}}

{{- define "whole-cluster.domain" -}}
{{- .Values.pods.clusterDomain | default "cluster.local" -}}
{{- end -}}

{{/* These two meet the `restricted` Pod Security Standard. */}}
{{- define "whole-cluster.podSecurity" -}}
{runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
{{- end -}}

{{- define "whole-cluster.container" -}}
image: {{ .image | quote }}
resources: {{ .resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL], add: {{ .capabilities | default list | toJson }}}
{{- end -}}

{{/* The argument is a list of the server's URL, the authority's certificate, and the user's credentials. */}}
{{- define "whole-cluster.kubeconfig" -}}
apiVersion: v1
kind: Config
current-context: virtual
contexts: [{name: virtual, context: {cluster: virtual, user: virtual}}]
clusters: [{name: virtual, cluster: {server: {{ index . 0 | quote }}, certificate-authority-data: {{ index . 1 | b64enc }}}}]
users: [{name: virtual, user: {{ index . 2 | toJson }}}]
{{ end -}}
