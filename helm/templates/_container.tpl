{{/* Flags go in as variables, so that `kubectl exec ... pod-syncer doctor` has them too. */}}
{{- define "pod-syncer.container" -}}
{{- $sidecar := eq .Values.mode "sidecar" -}}
{{- $nodes := .Values.nodes -}}
{{- $pods := .Values.pods -}}
{{- $besideVcluster := eq (toString $pods.scheduler) "virtual" | ternary "30m" "0s" -}}
{{- $flags := dict
  "NAME" .Values.name
  "HOST_NAMESPACE" (include "pod-syncer.hostNamespace" .)
  "VIRTUAL_KUBECONFIG" "/etc/pod-syncer/virtual/kubeconfig"
  "VIRTUAL_SERVER" (ternary "" .Values.standalone.kubeconfig.server $sidecar)
  "RULES" "/etc/pod-syncer/rules/rules.yaml"
  "LISTEN" (printf "0.0.0.0:%d" (int .Values.port))
  "LOG_FORMAT" .Values.log.format
  "LOG_LEVEL" .Values.log.level
  "LEADER_ELECT" .Values.leaderElection.enabled
  "LEASE_DURATION" .Values.leaderElection.leaseDuration
  "ACCEPT_PAIRING" .Values.acceptPairing
  "ACCEPT_NEW_CLUSTER" .Values.acceptNewCluster
  "MEMORY_LIMIT" (dig "limits" "memory" "" (.Values.resources | default dict))
  "NO_OWNER" (eq (toString .Values.setOwner) "false")
  "NODE_MODE" $nodes.mode
  "NODE_SELECTOR" $nodes.selector
  "NODE_IMAGES" $nodes.images
  "NODE_LINGER" $nodes.linger
  "NODE_LEASE_INTERVAL" ($nodes.leaseInterval | default (ternary $besideVcluster "" $sidecar))
  "KUBELET_PROXY_BY_HOSTNAME" (include "pod-syncer.kubeletProxy" . | fromJson).byHostname
  "KUBELET_PROXY_BY_IP" (include "pod-syncer.kubeletProxy" . | fromJson).byIP
  "NODE_WRITE_BACK" (join "," $nodes.writeBack)
  "TEST_NODE_GRACE" $nodes.testNodeGrace
  "SCHEDULER" $pods.scheduler
  "HOST_SERVICE_ACCOUNTS" $pods.hostServiceAccounts
  "HOST_PRIORITY_CLASSES" $pods.hostPriorityClasses
  "POD_SECURITY" $pods.security
  "WORKLOAD_SERVICE_ACCOUNT" $pods.workloadServiceAccount
  "API_ADDRESS" $pods.apiAddress
  "DNS_ADDRESS" $pods.dnsAddress
  "NO_WAIT_FOR_API" (eq (toString $pods.waitForApi) "false")
  "WAIT_FOR_DNS" (ne (toString $pods.waitForDns) "false")
  "NO_WAIT_FOR_DNS" (eq (toString $pods.waitForDns) "false")
  "CLUSTER_DOMAIN" $pods.clusterDomain
  "HOSTS_IMAGE" $pods.hostsImage
  "NO_HOSTS_REWRITE" (eq (toString $pods.rewriteHosts) "false")
  "HOST_ANNOTATION" (join "," $pods.hostAnnotations)
  "HOST_PATH_MAPPER" $pods.hostPathMapper
  "ALLOW_PRIORITY_CLASS" (join "," $pods.allow.priorityClasses)
  "ALLOW_RUNTIME_CLASS" (join "," $pods.allow.runtimeClasses)
  "ALLOW_SCHEDULER" (join "," $pods.allow.schedulers)
  "ALLOW_CSI_DRIVER" (join "," $pods.allow.csiDrivers)
  "ALLOW_VOLUME_TYPE" (join "," $pods.allow.volumeTypes)
-}}
name: pod-syncer
{{- with .Values.image }}
image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
args: [run]
env:
  {{- range $flag, $value := $flags }}
  {{- if $value }}
  - name: POD_SYNCER_{{ $flag }}
    value: {{ $value | quote }}
  {{- end }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - name: pod-syncer
    containerPort: {{ .Values.port }}
livenessProbe:
  httpGet: {path: /healthz, port: pod-syncer}
  timeoutSeconds: 5
  failureThreshold: 6
{{- if or (not $sidecar) .Values.sidecar.readinessProbe }}
readinessProbe:
  httpGet: {path: /readyz, port: pod-syncer}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: pod-syncer-virtual, mountPath: /etc/pod-syncer/virtual, readOnly: true}
  - {name: pod-syncer-rules, mountPath: /etc/pod-syncer/rules, readOnly: true}
{{- end -}}

{{/*
Both are optional, so that neither keeps vcluster's pod from starting. The
syncer holds its writes until each file is there.
*/}}
{{- define "pod-syncer.volumes" -}}
{{- $kubeconfig := eq .Values.mode "sidecar" | ternary (dict "secret" (print .Values.name "-certs") "key" "admin.conf") .Values.standalone.kubeconfig -}}
- name: pod-syncer-virtual
  secret:
    secretName: {{ $kubeconfig.secret | quote }}
    optional: true
    items:
      - {key: {{ $kubeconfig.key | quote }}, path: kubeconfig}
- name: pod-syncer-rules
  configMap:
    name: {{ include "pod-syncer.fullname" . }}.rules
    optional: true
{{- end -}}
