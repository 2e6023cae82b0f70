{{- if .Values.enabled }}
{{- if eq .Values.mode "standalone" }}
{{- $standalone := .Values.standalone }}
{{- $kubeletApi := .Values.kubeletApi | default dict }}
{{- $selector := include "pod-syncer.podSelector" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "pod-syncer.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pod-syncer.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  replicas: {{ $standalone.replicas }}
  strategy:
    type: {{ .Values.leaderElection.enabled | ternary "RollingUpdate" "Recreate" }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector (include "pod-syncer.labels" . | fromYaml) $standalone.podLabels | toYaml | nindent 8 }}
      {{- with $standalone.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "pod-syncer.serviceAccount" . }}
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $standalone $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with $standalone.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        {{- $container := .Files.Get "files/container.yaml" | fromYaml }}
        {{- if $kubeletApi.certificateSecret }}
        {{- $mount := dict "name" "pod-syncer-tls" "mountPath" "/etc/pod-syncer/tls" "readOnly" true }}
        {{- $_ := set $container "volumeMounts" (append $container.volumeMounts $mount) }}
        {{- end }}
        - {{ omit $container "env" | toYaml | indent 10 | trim }}
          {{- with .Values.image }}
          image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          env: {{- concat $container.env (include "pod-syncer.env" . | fromYamlArray) (.Values.extraEnv | default list) | toYaml | nindent 12 }}
          ports:
            - {name: pod-syncer, containerPort: {{ .Values.port }}}
            {{- if $kubeletApi.enabled }}
            - {name: kubelet-api, containerPort: {{ $kubeletApi.port }}}
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
      # The volumes are optional, so the pod starts without them. The syncer is not ready until it has their files.
      volumes:
        - name: pod-syncer-virtual
          secret:
            secretName: {{ $standalone.kubeconfig.secret | quote }}
            optional: true
            items:
              - {key: {{ $standalone.kubeconfig.key | quote }}, path: kubeconfig}
        - name: pod-syncer-rules
          configMap:
            name: {{ include "pod-syncer.fullname" . }}.rules
            optional: true
        {{- with $kubeletApi.certificateSecret }}
        - name: pod-syncer-tls
          secret:
            secretName: {{ . | quote }}
            optional: true
        {{- end }}
{{- if $standalone.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "pod-syncer.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A syncer that waits for its virtual cluster must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
