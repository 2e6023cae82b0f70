{{/*
`nodes.kubeletProxy`, as JSON with two booleans. For a sidecar, `auto` is what the installed vcluster
has. Where nothing can be looked up, as in `helm template`, it is false.
*/}}
{{- define "pod-syncer.kubeletProxy" -}}
{{- $asked := .Values.nodes.kubeletProxy | default dict -}}
{{- $installed := dict -}}
{{- if and (eq .Values.mode "sidecar") (has "auto" (values $asked)) -}}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (print "vc-config-" .Values.name) | default dict -}}
{{- $config := dig "data" "config.yaml" "" $secret | b64dec | fromYaml -}}
{{- $installed = dig "networking" "advanced" "proxyKubelets" dict $config -}}
{{- end -}}
{{- $ways := dict -}}
{{- range $way := list "byHostname" "byIP" -}}
{{- $value := toString (get $asked $way) -}}
{{- $_ := set $ways $way (eq (eq $value "auto" | ternary (toString (get $installed $way)) $value) "true") -}}
{{- end -}}
{{- toJson $ways -}}
{{- end -}}
