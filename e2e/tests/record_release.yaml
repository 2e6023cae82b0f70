# What record_release.rs gives a release to sync.

hostPatches:
  /api/v1/nodes/node-a:
    metadata: {labels: {host.example.com/pool: shared}}
    spec: {taints: [{key: host.example.com/spot, effect: PreferNoSchedule}]}
  /apis/storage.k8s.io/v1/csinodes/node-a:
    spec: {drivers: [{name: disk.example.com, nodeID: i-1}]}

virtual:
  - {apiVersion: v1, kind: Service, metadata: {name: cart}, spec: {ports: [{name: http, port: 80}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red}, binaryData: {logo: AAEC}}
  - {apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {password: sample}}
  - apiVersion: v1
    kind: Secret
    metadata: {name: registry}
    type: kubernetes.io/dockerconfigjson
    stringData: {.dockerconfigjson: '{"auths": {}}'}

  - apiVersion: v1
    kind: Pod
    metadata:
      name: web
      labels: {app: web, tier: front, release: stable}
      annotations: {example.com/note: first}
    spec:
      readinessGates: [{conditionType: example.com/registered}]
      imagePullSecrets: [{name: registry}]
      nodeSelector: {kubernetes.io/os: linux}
      activeDeadlineSeconds: 2000000000
      containers:
        - name: app
          image: app:1
          resources: {requests: {cpu: 100m}}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: password, key: password}}}
          volumeMounts: [{name: settings, mountPath: /settings}, {name: about, mountPath: /about}]
      volumes:
        - {name: settings, configMap: {name: settings}}
        - name: about
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: vault}
              - downwardAPI: {items: [{path: annotations, fieldRef: {fieldPath: metadata.annotations}}]}

  - apiVersion: v1
    kind: Pod
    metadata: {name: db-with-a-name-so-long-that-its-host-name-is-shortened-0}
    spec:
      hostname: db-0
      subdomain: db
      containers: [{name: app, image: "db:1"}]

  - apiVersion: v1
    kind: Pod
    metadata: {name: finished, annotations: {kubelet.e2e/exit-code: "0"}}
    spec: &plain
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers: [{name: app, image: "app:1"}]

  - {apiVersion: v1, kind: Pod, metadata: {name: gated}, spec: {<<: *plain, schedulingGates: [{name: example.com/queue}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: refused}, spec: {<<: *plain, schedulerName: unknown}}
  - {apiVersion: v1, kind: Pod, metadata: {name: compact, labels: {tier: back}, annotations: {example.com/long: FILLER}}, spec: *plain}
  - apiVersion: v1
    kind: Pod
    metadata: {name: replaced}
    spec: {<<: *plain, nodeSelector: {tenant.example.com/rack: "7"}, schedulingGates: [{name: example.com/queue}]}
