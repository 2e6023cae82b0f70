kind: Story
covers:
  variables from a ConfigMap, by key, whole, and with prefixes: 3
  variables from a Secret, by key, whole, and with prefixes: 3
  variables from the pod's fields, its resources and its node's: 6
  variables expanded in other variables, a command and arguments: 3
  an image's command and arguments, kept or replaced: 4
  variables for the namespace's Services: 1
  a container's output is its log: 1
  a LimitRange's defaults: 1
  a pod has its node's address: 1
  equal requests and limits make a pod Guaranteed: 1
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
---
{apiVersion: v1, kind: Service, metadata: {name: my-db}, spec: {ports: [{name: sql, port: 5432}, {name: dns, port: 53, protocol: UDP}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {cpu: 5m, memory: 8Mi}}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: red, odd.key-1: "two\nlines", MY_DB_SERVICE_HOST: mine}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: other-server}
data: {KUBERNETES_SERVICE_HOST: elsewhere}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {password: hunter2}}
---
apiVersion: v1
kind: Pod
metadata:
  name: variables
  labels: {app: shop, release: stable}
  annotations: {note: "a \"quoted\" word"}
spec:
  containers:
  - name: fields
    image: app:1
    args: ["echo $(JOINED) $(MY_DB_SERVICE_PORT) $(KUBERNETES_SERVICE_PORT) '$$(NAME)'; exec sleep inf"]
    resources: {requests: {cpu: 15m, memory: 20Mi}, limits: {cpu: 1250m, memory: 64Mi}}
    env:
    - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
    - {name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    - {name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
    - {name: RELEASE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['release']"}}}
    - {name: NOTE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['note']"}}}
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}}
    - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
    - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
    - {name: HOST_IPS, valueFrom: {fieldRef: {fieldPath: status.hostIPs}}}
    - &cpu {name: CPU_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
    - &memory {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
    - {name: CPU_REQUEST, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
    - {name: MEMORY_REQUEST, valueFrom: {resourceFieldRef: {resource: requests.memory}}}
    - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
    - {name: PASSWORD, valueFrom: {secretKeyRef: {name: keys, key: password}}}
    - {name: MISSING, valueFrom: {secretKeyRef: {name: none, key: x, optional: true}}}
    - {name: JOINED, value: "$(NAME)/$(COLOUR)"}
  - name: whole
    image: app:1
    command: [tini-static, --, sleep, "$(LONG)"]
    env: [*cpu, *memory, {name: LONG, value: inf}]
    envFrom:
    - configMapRef: {name: settings}
    - {prefix: "1.a-", configMapRef: {name: settings}}
    - secretRef: {name: keys}
    - {prefix: P_, secretRef: {name: keys}}
    - configMapRef: {name: none, optional: true}
  - {name: defaults, image: "app:1", envFrom: [{configMapRef: {name: other-server}}]}
  - {name: both, image: "app:1", command: [tini-static, --], args: [sleep, inf]}
---
apiVersion: v1
kind: Pod
metadata: {name: no.links}
spec:
  enableServiceLinks: false
  containers:
  - {name: app, image: "app:1", resources: {requests: &equal {cpu: 100m, memory: 32Mi}, limits: *equal}}
