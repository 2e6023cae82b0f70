{{/*
This lists one variable for each flag, by the table in files/flags.yaml. Flags are passed as variables, so
that `kubectl exec ... pod-syncer doctor` gets them too.
*/}}
{{- define "pod-syncer.env" -}}
{{- $flags := dict
  "host-namespace" (include "pod-syncer.hostNamespace" .)
  "listen" (printf "0.0.0.0:%d" (int .Values.port))
  "virtual-server" .Values.standalone.kubeconfig.server
-}}
{{- $kubeletApi := .Values.kubeletApi | default dict }}
{{- if $kubeletApi.enabled }}
  {{- $_ := set $flags "tls-listen" (printf "0.0.0.0:%d" (int $kubeletApi.port)) }}
  {{- if $kubeletApi.certificateSecret }}
    {{- $_ := set $flags "tls-cert-file" "/etc/pod-syncer/tls/tls.crt" }}
    {{- $_ := set $flags "tls-private-key-file" "/etc/pod-syncer/tls/tls.key" }}
  {{- end }}
  {{- if not $kubeletApi.advertiseAddress }}
- name: POD_SYNCER_ADVERTISE_ADDRESS
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- end }}
{{- end }}
{{- range $row := .Files.Get "files/flags.yaml" | fromYamlArray }}
  {{- $value := $.Values }}
  {{- range $key := splitList "." $row.value }}
    {{- $value = get ($value | default dict) $key }}
  {{- end }}
  {{- if hasKey $row "when" }}
    {{- $value = eq (toString $value) (toString $row.when) | ternary ($row.text | default "true") "" }}
  {{- end }}
  {{- $_ := list (get $flags $row.flag) (join "," $value) | compact | join "," | set $flags $row.flag }}
{{- end }}
{{- range $flag, $argument := $flags }}
{{- if $argument }}
- name: POD_SYNCER_{{ $flag | upper | replace "-" "_" }}
  value: {{ $argument | quote }}
{{- end }}
{{- end }}
{{- end -}}
