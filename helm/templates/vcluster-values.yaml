{{- if include "pod-syncer.enabled" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pod-syncer.fullname" . }}.vcluster
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
data:
  values: |
    # Values for vcluster's chart that hand its pods and nodes to pod-syncer.
    sync:
      toHost:
        pods:
          enabled: false
      fromHost:
        csiNodes:
          enabled: false
        # Its node syncer has no off switch, so it gets a selector that matches nothing.
        nodes:
          enabled: true
          syncBackChanges: false
          selector:
            all: false
            labels:
              pod-syncer: never
    # The kubelet proxy is granted nodes/proxy on the host, and works only with addresses from the syncer.
    networking:
      advanced:
        proxyKubelets:
          byHostname: {{ (include "pod-syncer.kubeletProxy" . | fromJson).byHostname }}
          byIP: {{ (include "pod-syncer.kubeletProxy" . | fromJson).byIP }}
    {{- if eq .Values.mode "sidecar" }}
    # Helm replaces lists: add any volumes and sidecars of your own to these two.
    controlPlane:
      statefulSet:
        persistence:
          addVolumes: {{- include "pod-syncer.volumes" . | nindent 12 }}
        sidecarContainers:
          - {{ include "pod-syncer.container" . | indent 12 | trim }}
      {{- with .Values.sidecar.imagePullSecrets }}
      advanced:
        serviceAccount:
          enabled: false
    experimental:
      deploy:
        host:
          manifestsTemplate: {{ $.Files.Get "files/account.tpl" | replace "SECRETS" (toJson . | toJson) | trim | toJson }}
      {{- end }}
    {{- end }}
{{- end }}
