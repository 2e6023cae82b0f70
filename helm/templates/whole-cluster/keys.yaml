{{- if and .Values.enabled .Values.wholeCluster }}
{{- if or (ne .Values.mode "standalone") (ne (include "pod-syncer.hostNamespace" .) .Release.Namespace) (not .Values.sync.services) }}
{{- fail "`wholeCluster` needs `mode: standalone`, `sync.services`, and no `hostNamespace`" }}
{{- end }}
{{- $name := .Values.name }}
{{- $days := 3650 }}
{{- $ip := include "whole-cluster.clusterIP" . }}

{{- /* An upgrade finds the keys in their Secret, so only the first install makes them. */}}
{{- $keys := dict }}
{{- range $file, $content := (lookup "v1" "Secret" .Release.Namespace (print $name "-keys")).data }}
  {{- $_ := set $keys $file (b64dec $content) }}
{{- end }}
{{- if not $keys }}
  {{- $ca := genCA $name $days }}
  {{- /* The tenant can have certificates signed by the cluster's authority, so these two have their own. */}}
  {{- $etcdCa := genCA "etcd-ca" $days }}
  {{- $frontProxyCa := genCA "front-proxy-ca" $days }}
  {{- $made := dict
    "ca" $ca
    "etcd" (genSignedCert "etcd" (list "127.0.0.1") nil $days $etcdCa)
    "front-proxy" (genSignedCert "front-proxy-client" nil nil $days $frontProxyCa)
  }}
  {{- range $file, $user := dict
    "admin" "admin"
    "controller-manager" "system:kube-controller-manager"
    "kubelet-client" "kube-apiserver-kubelet-client"
    "syncer" "system:serviceaccount:kube-system:pod-syncer"
  }}
    {{- $_ := set $made $file (genSignedCert $user nil nil $days $ca) }}
  {{- end }}
  {{- $keys = dict
    "etcd-ca.crt" $etcdCa.Cert
    "front-proxy-ca.crt" $frontProxyCa.Cert
    "accounts.key" (genPrivateKey "ecdsa")
    "setup.token" (randAlphaNum 43)
  }}
  {{- range $file, $pair := $made }}
    {{- $_ := merge $keys (dict (print $file ".crt") $pair.Cert (print $file ".key") $pair.Key) }}
  {{- end }}
{{- end }}

{{- /* The serving certificate is made again if its names change. The API server takes it up with no restart. */}}
{{- $ips := list $ip "127.0.0.1" }}
{{- $hosts := list "localhost" $name (print $name "." .Release.Namespace) (print $name "." .Release.Namespace ".svc")
  "kubernetes" "kubernetes.default" "kubernetes.default.svc" (print "kubernetes.default.svc." (include "whole-cluster.domain" .)) }}
{{- with (urlParse .Values.wholeCluster.url).hostname }}
  {{- if regexMatch "^[0-9.]+$|:" . }}{{ $ips = append $ips . | uniq }}{{ else }}{{ $hosts = append $hosts . | uniq }}{{ end }}
{{- end }}
{{- $names := concat $ips $hosts | join " " }}
{{- $authority := get $keys "ca.crt" }}
{{- if ne $names (get $keys "server.names") }}
  {{- $server := genSignedCert "kube-apiserver" $ips $hosts $days (buildCustomCert (b64enc $authority) (get $keys "ca.key" | b64enc)) }}
  {{- $keys = merge (dict "server.names" $names "server.crt" $server.Cert "server.key" $server.Key) $keys }}
{{- end }}

{{- /* The syncer and the setup Job use the Service's address, so they do not depend on the host's DNS. */}}
{{- $inside := printf (contains ":" $ip | ternary "https://[%s]" "https://%s") $ip }}
{{- $kubeconfigs := dict }}
{{- range $user, $url := dict "admin" .Values.wholeCluster.url "syncer" $inside "controller-manager" "https://127.0.0.1:6443" }}
  {{- $credentials := dict "client-certificate-data" (get $keys (print $user ".crt") | b64enc) "client-key-data" (get $keys (print $user ".key") | b64enc) }}
  {{- $_ := include "whole-cluster.kubeconfig" (list $url $authority $credentials) | set $kubeconfigs $user }}
{{- end }}

{{- /* Helm cannot put a group in a certificate, so the user that grants the others' rights has a token. */}}
{{- $token := get $keys "setup.token" }}
{{- $keys = merge (dict
  "tokens.csv" (print $token ",setup,setup,system:masters\n")
  "setup.kubeconfig" (include "whole-cluster.kubeconfig" (list $inside $authority (dict "token" $token)))
  "controller-manager.kubeconfig" (get $kubeconfigs "controller-manager")
) $keys }}

{{- range $secret, $files := dict
  (print $name "-keys") $keys
  (print $name "-kubeconfig") (dict "config" $kubeconfigs.admin)
  .Values.standalone.kubeconfig.secret (dict .Values.standalone.kubeconfig.key $kubeconfigs.syncer)
}}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" $ | nindent 4 }}
data:
  {{- range $file, $content := $files }}
  {{ $file | quote }}: {{ b64enc $content }}
  {{- end }}
{{- end }}
{{- end }}
