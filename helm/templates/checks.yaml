{{- if .Values.enabled }}
{{- /* These checks are not in the schema, which could only report them as a failed `anyOf`. */ -}}
{{- if not .Values.name }}
{{- fail "set `name` to the virtual cluster's name: for vcluster, its Helm release" }}
{{- end }}
{{- if eq .Values.mode "sidecar" }}
  {{- if ne (include "pod-syncer.hostNamespace" .) .Release.Namespace }}
  {{- fail "`hostNamespace` is for standalone mode: install a sidecar's release in vcluster's namespace" }}
  {{- end }}
  {{- if .Values.standalone.podDisruptionBudget.enabled }}
  {{- fail "a sidecar shares vcluster's pod: use vcluster's controlPlane.advanced.podDisruptionBudget" }}
  {{- end }}
{{- else }}
  {{- if not .Values.standalone.kubeconfig.secret }}
  {{- fail "set `standalone.kubeconfig.secret` to the Secret that holds the virtual cluster's kubeconfig" }}
  {{- end }}
  {{- if and (gt (int .Values.standalone.replicas) 1) (not .Values.leaderElection.enabled) }}
  {{- fail "more than one replica needs `leaderElection.enabled`" }}
  {{- end }}
{{- end }}
{{- with .Values.kubeletApi }}
  {{- if and .enabled (eq $.Values.mode "sidecar") }}
  {{- fail "`kubeletApi` is for standalone mode: vcluster serves logs and exec itself" }}
  {{- end }}
  {{- if and .enabled (eq (int .port) (int $.Values.port)) }}
  {{- fail "`kubeletApi.port` must differ from `port`" }}
  {{- end }}
  {{- if and (not .enabled) (or .advertiseAddress .certificateSecret .keepNodeIP .statsFromNodeProxy $.Values.sync.services) }}
  {{- fail "`sync.services` and the settings under `kubeletApi` need `kubeletApi.enabled`" }}
  {{- end }}
  {{- if and .certificateSecret $.Values.sync.services (not .advertiseAddress) }}
  {{- fail "a given certificate cannot name the pod's IP, which changes: set `kubeletApi.advertiseAddress` to an IP that it names" }}
  {{- end }}
{{- end }}
{{- with .Values.nodes }}
  {{- if and (eq $.Values.pods.scheduler "virtual") (ne .mode "all") (or (eq .mode "placeholder") (not .selector)) }}
  {{- fail "a virtual scheduler must see real nodes that run no pod yet: set `nodes.mode` to all, or `nodes.selector`" }}
  {{- end }}
  {{- if and (eq .mode "placeholder") .writeBack }}
  {{- fail "`nodes.writeBack` needs real nodes: set `nodes.mode` to used or all" }}
  {{- end }}
{{- end }}
{{- end }}
