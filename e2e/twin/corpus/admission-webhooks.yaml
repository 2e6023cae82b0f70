# Webhook configurations belong to the whole cluster. Each of these acts only on this namespace, or on a
# label or a kind that no other case has.
kind: Story
covers:
  a webhook denies pods, ConfigMaps, custom resources, their definitions, and attaching: 4
  a webhook that is slow, or that cannot be trusted, fails the request or is ignored: 2
  webhooks change a ConfigMap in their order, and a pod, which then gets its defaults: 2
  webhooks change a custom resource, which is then pruned, also after its stored version has changed: 3
  webhooks of both kinds are discovered, listed, replaced, patched and deleted together: 5
  match conditions are stored and changed, spare an object, and must compile: 5
  no webhook has a say over webhook configurations: 1
prelude: |
  group=/apis/admissionregistration.k8s.io/v1
  kinds=validatingwebhookconfigurations,mutatingwebhookconfigurations

  # Runs kubectl, and shortens a webhook's refusal.
  ask() {
    kubectl "$@" 2>&1 | sed -E '
      s/.*admission webhook "([a-z]*)[^"]*" denied the request:/\1 denies/
      s/.*calling webhook "([a-z]*).*x509.*/\1 is not trusted/
      s/.*calling webhook "([a-z]*).*(deadline exceeded|Client.Timeout|(i.o|handshake) timeout).*/\1 takes too long/'
  }

  # Usage: object API_VERSION KIND HOOK VALUE [NAME]
  object() {
    echo "{apiVersion: $1, kind: $2, metadata: {name: '$5', generateName: try-, labels: {hook: $3}}, data: {given: $4}}"
  }
  data='--output=jsonpath={.data}{"\n"}'
  config_map() { { echo ---; object v1 ConfigMap "$@"; } | ask create -f - "$data"; }
  widget() { { echo ---; object admission.example.com/v1 Widget "$@"; } | ask create -f - "$data"; }

  # Usage: pair LABEL NAME OPERATION CONDITION. It prints a configuration of each kind.
  pair() {
    for each in Validating:deny Mutating:add/$2; do cat <<END
  ---
  apiVersion: admissionregistration.k8s.io/v1
  kind: ${each%:*}WebhookConfiguration
  metadata: {name: $2, labels: {hook: $1}}
  webhooks:
  - name: $1.example.com
    clientConfig: {caBundle: $TWIN_CERTIFICATE, service: {namespace: $TWIN_NAMESPACE, name: hooks, path: /admit/${each#*:}}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $TWIN_NAMESPACE}}
    objectSelector: {matchLabels: {hook: $1-${each%:*}}}
    matchConditions: [{name: only, expression: "$4"}]
    rules: [{operations: [$3], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
    admissionReviewVersions: [v1]
    sideEffects: None
  END
    done
  }
  try_pair() { config_map $1-Validating $2; config_map $1-Mutating $2; }
steps:
- run: kubectl wait pod/hooks --for=condition=Ready --timeout=2m
- create:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: denying}
    webhooks:
    - &hook
      name: content.example.com
      clientConfig:
        caBundle: &trust $TWIN_CERTIFICATE
        service: &service {namespace: $TWIN_NAMESPACE, name: hooks, path: /admit/deny-if-it-has/forbidden}
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $TWIN_NAMESPACE}}
      rules:
      - &written {operations: [CREATE, UPDATE], apiGroups: ["", admission.example.com], apiVersions: ["*"], resources: [configmaps, widgets]}
      - &pods {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      timeoutSeconds: 30
      admissionReviewVersions: [v1]
      sideEffects: None
    - <<: *hook
      name: keeper.example.com
      clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/deny-if-it-has/precious}}
      rules: [{<<: *written, operations: [DELETE], resources: [widgets]}]
    - <<: *hook
      name: attach.example.com
      clientConfig: &deny {caBundle: *trust, service: {<<: *service, path: /admit/deny}}
      rules: [{<<: *pods, operations: [CONNECT], resources: [pods/attach]}]
    - <<: *hook
      name: definitions.example.com
      clientConfig: *deny
      objectSelector: {matchLabels: {hook: definitions}}
      rules: [{<<: *pods, apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]
    - &guard
      <<: *hook
      name: guard.example.com
      clientConfig: *deny
      objectSelector: {matchLabels: {hook: guarded}}
      rules:
      - *written
      - {operations: [CREATE, DELETE], apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: ["*"]}
    - &slow
      <<: *hook
      name: patient.example.com
      clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/wait/3}}
      objectSelector: {matchLabels: {hook: patient}}
    - {<<: *slow, name: impatient.example.com, objectSelector: {matchLabels: {hook: impatient}}, timeoutSeconds: 1}
    - {<<: *slow, name: optional.example.com, objectSelector: {matchLabels: {hook: optional}}, timeoutSeconds: 1, failurePolicy: Ignore}
    - {<<: *hook, name: stranger.example.com, objectSelector: {matchLabels: {hook: stranger}}, clientConfig: {service: *service}}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: {name: changing}
    webhooks:
    - &add
      <<: *hook
      name: first.example.com
      clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/add/first}}
      objectSelector: {matchLabels: {hook: add}}
      rules: [*written]
    - {<<: *add, name: extra.example.com, clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/add/extra}}}
    - {<<: *add, name: last.example.com, clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/add/last}}}
    - <<: *hook
      name: init.example.com
      clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/add-init-container}}
      objectSelector: {matchLabels: {hook: init}}
      rules: [*pods]
    # If it were asked about a configuration, which has no `data`, its patch would fail the request.
    - {<<: *guard, clientConfig: {caBundle: *trust, service: {<<: *service, path: /admit/add/guard}}}
  run: config_map none forbidden; config_map add plain; widget add plain
  prints: |
    content denies CREATE ConfigMap
    {"extra":"after first given","first":"after given","given":"plain","last":"after extra first given"}
    {"first":"after given","given":"plain","last":"after extra first given"}

- run: |
    kubectl create configmap kept --from-literal=given=plain
    kubectl create configmap elsewhere --from-literal=given=forbidden --namespace=default --dry-run=server
    object v1 ConfigMap none forbidden kept | sed '1i---' >"$HOME/forbidden.yaml"
- run: |
    ask replace -f "$HOME/forbidden.yaml"
    ask patch configmap kept -p '{"data":{"given":"forbidden"}}'
    ask run unwanted --image=app:1 --labels=word=forbidden
    ask attach hooks --quiet
    kubectl get crd widgets.admission.example.com -o json | sed 's/idget/adget/g; s/"hook": "none"/"hook": "definitions"/' | ask create -f -
    widget none forbidden
  prints: |
    content denies UPDATE ConfigMap
    content denies UPDATE ConfigMap
    content denies CREATE Pod
    attach denies CONNECT PodAttachOptions
    definitions denies CREATE CustomResourceDefinition
    content denies CREATE Widget
- run: |
    for hook in patient impatient optional stranger; do config_map $hook plain; done
    ask run late --image=app:1 --labels=hook=impatient
  prints: |
    {"given":"plain"}
    impatient takes too long
    {"given":"plain"}
    stranger is not trusted
    impatient takes too long

- run: |
    widget add precious kept
    kubectl patch crd widgets.admission.example.com --type=json -p '[
      {"op": "replace", "path": "/spec/versions/0/storage", "value": false},
      {"op": "replace", "path": "/spec/versions/1/storage", "value": true}]'
- run: |
    ask patch widget kept --type=merge -p '{"data":{"given":"forbidden"}}'
    ask delete widget kept
  prints: |
    content denies UPDATE Widget
    keeper denies DELETE Widget
- run: ask patch widgets.v2.admission.example.com kept --type=merge -p '{"data":{"given":"cheap","first":null,"last":null}}' "$data"
  prints: '{"first":"after given","given":"cheap","last":"after extra first given"}'
- run: kubectl delete widget kept

- run: kubectl run grown --image=app:1 --labels=hook=init --overrides='{"spec":{"enableServiceLinks":false}}'
- run: |
    kubectl get pod grown -o jsonpath='{.status.phase} {.spec.initContainers[0].terminationMessagePolicy} '
    kubectl logs grown --container=added
  prints: Running File added

- run: config_map guarded plain
  prints: guard denies CREATE ConfigMap
- run: |
    pair guarded guarded CREATE true | kubectl create -f -
    kubectl delete $kinds guarded

- run: kubectl get --raw $group | grep -oE '"name":"[a-z]+webhookconfigurations"' | sort
  prints: |
    "name":"mutatingwebhookconfigurations"
    "name":"validatingwebhookconfigurations"
- run: for name in one two; do pair many $name CREATE true; done | kubectl create -f -
- run: &list-many kubectl get $kinds --selector=hook=many -o name | wc -l; try_pair many plain
  prints: |
    4
    many denies CREATE ConfigMap
    {"given":"plain","one":"after given","two":"after given one"}
- run: for kind in validating mutating; do kubectl delete --raw "$group/${kind}webhookconfigurations?labelSelector=hook%3Dmany" >/dev/null; done
- run: *list-many
  prints: |
    0
    {"given":"plain"}
    {"given":"plain"}

- run: pair edited edited CREATE true | kubectl create -f -
- &acts
  run: try_pair edited plain
  prints: |
    edited denies CREATE ConfigMap
    {"edited":"after given","given":"plain"}
- run: pair edited edited UPDATE true | kubectl replace -f -
- run: try_pair edited plain
  prints: |
    {"given":"plain"}
    {"given":"plain"}
- run: |
    kubectl patch $kinds edited --type=json -p '[{"op": "replace", "path": "/webhooks/0/rules/0/operations", "value": ["CREATE"]}]'
- *acts
- run: pair edited edited CREATE "object.data.given != 'spared'" | kubectl replace -f -
- run: kubectl get $kinds edited -o jsonpath='{range .items[*]}{..expression}{"\n"}{end}'; try_pair edited spared
  prints: |
    object.data.given != 'spared'
    object.data.given != 'spared'
    {"given":"spared"}
    {"given":"spared"}
- *acts
- run: pair broken broken CREATE 'no such (' | kubectl create -f - 2>&1 | grep -c 'compilation failed'
  prints: "2"
- run: kubectl delete $kinds edited
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {tls.crt: $TWIN_CERTIFICATE, tls.key: $TWIN_KEY}}
---
{apiVersion: v1, kind: Service, metadata: {name: hooks}, spec: {selector: {app: hooks}, ports: [{port: 443, targetPort: 8443}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: hooks, labels: {app: hooks}}
spec:
  enableServiceLinks: false
  volumes: [{name: tls, secret: {secretName: tls}}]
  containers:
  - name: app
    image: e2e:1
    args: [--tls=/tls]
    volumeMounts: [{name: tls, mountPath: /tls}]
    readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 2, timeoutSeconds: 30}
---
# A kind in namespaces would make the quota controller, which other cases wait for, stop and look.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.admission.example.com, labels: {hook: none}}
spec:
  group: admission.example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - &version
    name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          data: {type: object, properties: {given: {type: string}, first: {type: string}, last: {type: string}}}
  - {<<: *version, name: v2, storage: false}
