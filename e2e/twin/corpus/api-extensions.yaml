kind: Story
covers:
  a webhook converts a custom resource, and a list that is stored in two versions: 2
  an aggregated API is discovered, and creates, lists and deletes its objects: 1
prelude: |
  # Usage: create API_VERSION KIND NAME FIELD [FLAG]
  create() {
    printf '%s\n' "apiVersion: $1" "kind: $2" "metadata: {name: $3}" "$4" | kubectl create --validate=false -f - $5
  }
steps:
# While an aggregated API or a conversion is down, the whole cluster's controllers are held up. So
# both come only once their Service answers.
- run: kubectl wait pod/server --for=condition=Ready --timeout=2m
- run: timeout 10 busybox wget -qO- $(kubectl get service server -o jsonpath='{.spec.clusterIP}')
  prints: server 8080 GET /
- create:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: timers.conversion.example.com}
    spec:
      group: conversion.example.com
      scope: Cluster
      names: {kind: Timer, plural: timers}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {minutes: {type: integer}}}}}
      - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {seconds: {type: integer}}}}}
      conversion:
        strategy: Webhook
        webhook:
          conversionReviewVersions: [v1]
          clientConfig: {caBundle: $TWIN_CERTIFICATE, service: {namespace: $TWIN_NAMESPACE, name: server, path: /convert}}
  - apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: {name: v1.notes.example.com}
    spec:
      group: notes.example.com
      version: v1
      groupPriorityMinimum: 1000
      versionPriority: 10
      caBundle: $TWIN_CERTIFICATE
      service: {namespace: $TWIN_NAMESPACE, name: server}
  run: kubectl api-resources --no-headers | grep -E '(conversion|notes).example.com' | xargs
  prints: timers conversion.example.com/v2 false Timer notes notes.example.com/v1 false Note

- run: |
    create conversion.example.com/v1 Timer egg 'minutes: 5'
    kubectl patch crd timers.conversion.example.com --type=json -p '[
      {"op": "replace", "path": "/spec/versions/0/storage", "value": false},
      {"op": "replace", "path": "/spec/versions/1/storage", "value": true}]'
- run: kubectl get timers.v2.conversion.example.com egg -o jsonpath='{.seconds}'
  prints: "300"
- run: "create conversion.example.com/v2 Timer tea 'seconds: 180'"
- run: |
    for version in v1 v2; do
      kubectl get timers.$version.conversion.example.com -o jsonpath='{range .items[*]}{.metadata.name} {.minutes}m {.seconds}s, {end}'
    done
  prints: egg 5m s, tea 3m s, egg m 300s, tea m 180s,

- run: "create notes.example.com/v1 Note shopping 'text: milk' --as=writer"
  prints: note.notes.example.com/shopping created
- run: kubectl get notes -o jsonpath='{range .items[*]}{.metadata.name} {.text} {.author}{end}'
  prints: shopping milk writer
- run: kubectl patch apiservice v1.notes.example.com --type=merge -p '{"spec":{"versionPriority":20}}'
- run: |
    kubectl delete note shopping --wait=false --ignore-not-found >/dev/null
    kubectl get notes -o jsonpath='{.items}{"\n"}'
    kubectl get apiservices -o jsonpath='{range .items[?(@.spec.group=="notes.example.com")]}{.spec.versionPriority} {..message}{end}'
  prints: |
    []
    20 all checks passed
# To delete a timer, its server must still be there.
- run: kubectl delete timers --all
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {tls.crt: $TWIN_CERTIFICATE, tls.key: $TWIN_KEY}}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Service
  metadata: {name: server}
  spec: {selector: {app: server}, ports: [{name: https, port: 443, targetPort: 8443}, {name: http, port: 80, targetPort: 8080}]}
- apiVersion: &rbac rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: notes-server}
  roleRef: {kind: ClusterRole, name: "system:auth-delegator"}
  subjects: [{kind: ServiceAccount, name: default, namespace: $TWIN_NAMESPACE}]
- {apiVersion: *rbac, kind: ClusterRole, metadata: {name: notes-writer}, rules: [{apiGroups: [notes.example.com], resources: [notes], verbs: [create]}]}
- {apiVersion: *rbac, kind: ClusterRoleBinding, metadata: {name: notes-writer}, roleRef: {kind: ClusterRole, name: notes-writer}, subjects: [{kind: User, name: writer}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: server, labels: {app: server}}
  spec:
    enableServiceLinks: false
    volumes: [{name: tls, secret: {secretName: tls}}]
    containers:
    - name: app
      image: e2e:1
      args: [--tls=/tls]
      volumeMounts: [{name: tls, mountPath: /tls}]
      readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 2, timeoutSeconds: 30}
