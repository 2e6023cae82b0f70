{{- if and .Values.enabled .Values.wholeCluster }}
{{- $setup := print .Values.name "-setup" }}
{{- $values := .Values.wholeCluster }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $setup }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
data:
  rbac.yaml: |
    {{- .Files.Get "virtual-rbac.yaml" | trim | nindent 4 }}
    {{- range $user, $role := dict "admin" "cluster-admin" "kube-apiserver-kubelet-client" "system:kubelet-api-admin" }}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "whole-cluster:{{ $user }}"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
    subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ $user }}}]
    {{- end }}
  coredns.yaml: |
    {{- $coredns := .Files.Get "examples/coredns.yaml" | replace "cluster.local" (include "whole-cluster.domain" .) }}
    {{- regexReplaceAllLiteral "image: .*" $coredns (print "image: " $values.coredns.image) | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $setup }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $setup }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [{{ .Values.name | quote }}], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $setup }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $setup }}}
subjects: [{kind: ServiceAccount, name: {{ $setup }}, namespace: {{ .Release.Namespace | quote }}}]
---
# This is not a hook, since `helm --wait` runs those after the syncer is ready, which needs this Job's work.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $setup }}-{{ .Release.Revision }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  backoffLimit: 30
  template:
    spec:
      serviceAccountName: {{ $setup }}
      restartPolicy: OnFailure
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.standalone.imagePullSecrets }}
      securityContext: {{ include "whole-cluster.podSecurity" . }}
      {{- /* Each step is a container, since the stock image need have no shell. Only the first talks to the host. */}}
      {{- $virtual := "--kubeconfig=/keys/setup.kubeconfig" }}
      {{- range $field, $steps := dict
        "initContainers" (list
          (list "wait-for-api-server" "rollout" "status" (print "statefulset/" .Values.name))
          (list "grant-rights" $virtual "apply" "--filename=/setup/rbac.yaml")
          (list "wait-for-syncer" $virtual "wait" "--for=create" "--timeout=10m" "mutatingwebhookconfiguration/pod-syncer"))
        "containers" (list
          (list "start-dns" $virtual "apply" "--filename=/setup/coredns.yaml"))
      }}
      {{ $field }}:
        {{- range $steps }}
        - name: {{ first . }}
          {{- include "whole-cluster.container" $values.kubectl | nindent 10 }}
          args: {{ rest . | toJson }}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: setup, mountPath: /setup, readOnly: true}
        {{- end }}
      {{- end }}
      volumes:
        - {name: setup, configMap: {name: {{ $setup }}}}
        - name: keys
          secret:
            secretName: {{ .Values.name }}-keys
            defaultMode: 0440
            items: [{key: setup.kubeconfig, path: setup.kubeconfig}]
{{- end }}
