{{- if .Values.enabled }}
{{- /*
All rule files are joined into the one file that the syncer's container names, so a new file needs no restart.
The binary's `helm/rule_files.rs` has the same order and the same checks, for `migrate` and `doctor --values`.
*/ -}}
{{- $files := dict }}
{{- range $name, $text := .Values.ruleFiles }}
  {{- if eq $name "rules" }}
  {{- fail "`ruleFiles.rules` needs another name: `rules` is the name of the text in the value `rules`" }}
  {{- end }}
  {{- if not (regexMatch "^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$" $name) }}
  {{- fail (printf "%q cannot be a name under `ruleFiles`: use up to 63 letters, digits, `-` and `_`, with no `.yaml`, and begin with a letter or a digit" $name) }}
  {{- end }}
  {{- if $text }}
  {{- $_ := set $files $name $text }}
  {{- end }}
{{- end }}
{{- $joined := .Values.rules | default "version: 1\n" }}
{{- if $files }}
  {{- $names := concat (list "migrate") (without (keys $files | sortAlpha) "migrate") (list "rules") }}
  {{- $_ := set $files "rules" $joined }}
  {{- $parts := list }}
  {{- range $name := $names }}
    {{- with get $files $name }}
    {{- $parts = printf "--- # rule file: %s\n%s" $name (trimPrefix "\ufeff" .) | append $parts }}
    {{- end }}
  {{- end }}
  {{- $joined = join "\n" $parts }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  # The dot keeps this name from ever being that of the syncer's own ConfigMap, pod-syncer-NAME.
  name: {{ include "pod-syncer.fullname" . }}.rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
data: {{- dict "rules.yaml" $joined | toYaml | nindent 2 }}
{{- end }}
