{{- if and .Values.enabled .Values.wholeCluster }}
{{- $name := .Values.name }}
{{- $values := .Values.wholeCluster }}
{{- $issuer := print "https://kubernetes.default.svc." (include "whole-cluster.domain" .) }}
{{- /* A tenant's pod cannot have the label `release` on the host, so it cannot draw the API server's traffic. */}}
{{- $selector := dict "app.kubernetes.io/name" "control-plane" "release" .Release.Name | toJson }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  type: {{ $values.serviceType }}
  clusterIP: {{ include "whole-cluster.clusterIP" . | quote }}
  selector: {{ $selector }}
  ports: [{name: https, port: 443, targetPort: 6443}]
---
# The tenant's pods run as this account on the host. It has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.pods.workloadServiceAccount | default (print "vc-workload-" $name) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-etcd
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ $values.storage.size | quote }}}}
  {{- with $values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pod-syncer.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name | quote }}
  # Under the default policy, an upgrade would not replace a pod that never became ready.
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata: {labels: {{ $selector }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.standalone.imagePullSecrets }}
      securityContext: {{ include "whole-cluster.podSecurity" . }}
      # As sidecars, the servers start in this order and stop in the opposite one.
      initContainers:
        - name: etcd
          {{- include "whole-cluster.container" $values.etcd | nindent 10 }}
          restartPolicy: Always
          workingDir: /keys
          command:
            - etcd
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://127.0.0.1:2379
            - --advertise-client-urls=https://127.0.0.1:2379
            - --listen-peer-urls=https://127.0.0.1:2380
            - --initial-advertise-peer-urls=https://127.0.0.1:2380
            - --initial-cluster=default=https://127.0.0.1:2380
            # Loopback alone would not do, since a tenant's webhook can make the API server call any address.
            {{- range list "--" "--peer-" }}
            - {{ . }}client-cert-auth
            - {{ . }}trusted-ca-file=etcd-ca.crt
            - {{ . }}cert-file=etcd.crt
            - {{ . }}key-file=etcd.key
            {{- end }}
          args: {{ $values.etcd.extraArgs | default list | toJson }}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
        - name: kube-apiserver
          {{- /* The stock program is marked with this capability, and the kernel refuses to run it without. */}}
          {{- include "whole-cluster.container" (merge (dict "capabilities" (list "NET_BIND_SERVICE")) $values.apiServer) | nindent 10 }}
          restartPolicy: Always
          workingDir: /keys
          command:
            - kube-apiserver
            - --etcd-servers=https://127.0.0.1:2379
            - --etcd-cafile=etcd-ca.crt
            - --etcd-certfile=etcd.crt
            - --etcd-keyfile=etcd.key
            - --advertise-address=$(POD_IP)
            - --service-cluster-ip-range={{ include "whole-cluster.serviceRange" . }}
            - --authorization-mode=RBAC
            - --tls-cert-file=server.crt
            - --tls-private-key-file=server.key
            - --client-ca-file=ca.crt
            - --token-auth-file=tokens.csv
            - --kubelet-client-certificate=kubelet-client.crt
            - --kubelet-client-key=kubelet-client.key
            - --kubelet-certificate-authority=/kubelet/ca.crt
            - --service-account-issuer={{ $issuer }}
            - --service-account-jwks-uri={{ $issuer }}/openid/v1/jwks
            - --service-account-key-file=accounts.key
            - --service-account-signing-key-file=accounts.key
            - --proxy-client-cert-file=front-proxy.crt
            - --proxy-client-key-file=front-proxy.key
            - --requestheader-client-ca-file=front-proxy-ca.crt
            - --requestheader-allowed-names=front-proxy-client
            - --requestheader-username-headers=X-Remote-User
            - --requestheader-group-headers=X-Remote-Group
            - --requestheader-extra-headers-prefix=X-Remote-Extra-
            # `pods.security` says what a pod may do, and the syncer enforces it.
            - --allow-privileged
            - --profiling=false
            # Without this, open watches would keep a stopping server up until it is killed.
            - --shutdown-send-retry-after
          args: {{ $values.apiServer.extraArgs | default list | toJson }}
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          startupProbe: {httpGet: {path: /livez, port: 6443, scheme: HTTPS}, periodSeconds: 1, timeoutSeconds: 15, failureThreshold: 600}
          livenessProbe: {httpGet: {path: /livez, port: 6443, scheme: HTTPS}, timeoutSeconds: 15, failureThreshold: 12}
          readinessProbe: {httpGet: {path: /readyz, port: 6443, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 15, failureThreshold: 15}
          volumeMounts:
            - {name: kubelet, mountPath: /kubelet, readOnly: true}
            - {name: keys, mountPath: /keys, readOnly: true}
      containers:
        - name: kube-controller-manager
          {{- include "whole-cluster.container" $values.controllerManager | nindent 10 }}
          workingDir: /keys
          command:
            - kube-controller-manager
            - --kubeconfig=controller-manager.kubeconfig
            - --use-service-account-credentials
            - --leader-elect=false
            - --secure-port=0
            - --root-ca-file=ca.crt
            - --cluster-signing-cert-file=ca.crt
            - --cluster-signing-key-file=ca.key
            - --service-account-private-key-file=accounts.key
          args: {{ $values.controllerManager.extraArgs | default list | toJson }}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - {name: keys, secret: {secretName: {{ $name }}-keys, defaultMode: 0440}}
        # The pod waits for this Secret, which the syncer makes as it starts unless it is given a certificate.
        - name: kubelet
          secret:
            secretName: {{ .Values.kubeletApi.certificateSecret | default (printf "pod-syncer-%s-ca" $name) | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}-etcd}}
{{- end }}
