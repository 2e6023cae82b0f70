# Values for vcluster's chart, which leave its pods and nodes to pod-syncer.
# To upgrade, or after an edit of this file or of pod-syncer.yaml, run `pod-syncer migrate` on this file.
controlPlane:
  advanced:
    defaultImageRegistry: r.test
  statefulSet:
    persistence:
      addVolumes:
      - name: pod-syncer-virtual
        secret:
          items:
          - key: admin.conf
            path: kubeconfig
          optional: true
          secretName: vc-certs
      - configMap:
          name: pod-syncer.rules
          optional: true
        name: pod-syncer-rules
    pods:
      annotations:
        pod-syncer/switched: "true"
    sidecarContainers:
    - args:
      - run
      env:
      - name: POD_SYNCER_ALLOW_CSI_DRIVER
        value: "*"
      - name: POD_SYNCER_ALLOW_RUNTIME_CLASS
        value: "*"
      - name: POD_SYNCER_ALLOW_SCHEDULER
        value: "*"
      - name: POD_SYNCER_CLUSTER_DOMAIN
        value: a.local
      - name: POD_SYNCER_HOSTS_IMAGE
        value: r.test/alpine:3.20
      - name: POD_SYNCER_HOST_NAMESPACE
        value: team
      - name: POD_SYNCER_KUBELET_PROXY_BY_HOSTNAME
        value: "true"
      - name: POD_SYNCER_KUBELET_PROXY_BY_IP
        value: "true"
      - name: POD_SYNCER_LEADER_ELECT
        value: "true"
      - name: POD_SYNCER_LISTEN
        value: 0.0.0.0:9090
      - name: POD_SYNCER_LOG_FORMAT
        value: json
      - name: POD_SYNCER_LOG_LEVEL
        value: info
      - name: POD_SYNCER_NAME
        value: vc
      - name: POD_SYNCER_NODE_LEASE_INTERVAL
        value: 0s
      - name: POD_SYNCER_NODE_MODE
        value: placeholder
      - name: POD_SYNCER_RULES
        value: /etc/pod-syncer/rules/rules.yaml
      - name: POD_SYNCER_VIRTUAL_KUBECONFIG
        value: /etc/pod-syncer/virtual/kubeconfig
      - name: POD_SYNCER_WAIT_FOR_DNS
        value: "true"
      image: a:1
      imagePullPolicy: IfNotPresent
      livenessProbe:
        failureThreshold: 6
        httpGet:
          path: /healthz
          port: pod-syncer
        timeoutSeconds: 5
      name: pod-syncer
      ports:
      - containerPort: 9090
        name: pod-syncer
      resources:
        limits:
          memory: 256Mi
        requests:
          cpu: 10m
          memory: 32Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
      - mountPath: /etc/pod-syncer/virtual
        name: pod-syncer-virtual
        readOnly: true
      - mountPath: /etc/pod-syncer/rules
        name: pod-syncer-rules
        readOnly: true
experimental:
  deploy:
    vcluster:
      manifests: |-
        # pod-syncer: keeps vcluster from deleting its nodes before pod-syncer has adopted them.
        # No such Service exists, so each matching request is refused. A node stops matching a minute after its adoption.
        # A policy would take a second to come into force, and vcluster's controllers do not wait for that.
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata:
          name: pod-syncer-keep-nodes
        webhooks:
          - name: keep-nodes.pod-syncer.invalid
            admissionReviewVersions: [v1]
            sideEffects: None
            failurePolicy: Fail
            clientConfig:
              service: {namespace: kube-system, name: node-awaits-pod-syncer}
            rules:
              - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
            matchConditions:
              - name: made-by-vcluster
                expression: >-
                  has(oldObject.metadata.annotations) && 'pod-syncer/adopted-at' in oldObject.metadata.annotations
                  || has(oldObject.metadata.labels) && !('vcluster.loft.sh/controlled-by' in oldObject.metadata.labels)
                  && ['fake-node', 'managed-by'].exists(key, ('vcluster.loft.sh/' + key) in oldObject.metadata.labels)
              - name: not-asked-by-pod-syncer
                expression: "!has(request.options.preconditions)"
networking:
  advanced:
    clusterDomain: a.local
sync:
  fromHost:
    csiNodes:
      enabled: false
    nodes:
      enabled: true
      selector:
        all: false
        labels:
          pod-syncer: never
      syncBackChanges: false
  toHost:
    pods:
      enabled: false
      enforceTolerations:
      - a:NoSchedule
      - b:NoSchedule
      rewriteHosts:
        initContainer:
          image:
            repository: alpine
