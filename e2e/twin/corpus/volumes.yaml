kind: Story
covers:
  a ConfigMap as files, with modes, chosen keys, binary data, twice, and not as root: 8
  a Secret as files, with modes, chosen keys, twice, and with fsGroup: 6
  a Secret's namesake in another namespace is not mounted: 1
  the pod's name and resources as files, with modes: 9
  projected ConfigMaps, Secrets and fields, apart and together: 23
  files follow a ConfigMap, a Secret, labels and annotations, and optional ones come and go: 10
  one file of a volume by subPath, also over a file of the image: 5
  many ConfigMap and Secret volumes in one pod: 2
steps:
- run: |
    kubectl create namespace namesakes
    kubectl -n namesakes create secret generic keys --from-literal=a=another
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
  look: true
- run: |
    kubectl patch configmap settings -p '{"data":{"a":"changed"}}'
    kubectl patch secret keys -p '{"stringData":{"a":"changed"}}'
    kubectl create configmap late --from-literal=a=here
    kubectl create secret generic late --from-literal=a=here
    kubectl delete configmap/brief secret/brief
    kubectl label pod root tier=back
    kubectl annotate pod root --overwrite note=changed
- in: root/app
  run: cat /config/a /secret/a /late-config/a /late-secret/a; ls /brief; grep -c back /fields/labels
  prints: changedchangedherehere1
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {a: one, b: "two\n"}
binaryData: {raw: 3q2+7w==}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: first, b: second}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: brief}, data: {c: soon gone}}
---
{apiVersion: v1, kind: Secret, metadata: {name: brief}, stringData: {s: soon gone}}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: root
    labels: {app: shop, release: stable}
    annotations: {note: "tab\there, \"quotes\", é, <b> and \a"}
  spec: &spec
    containers:
    - name: app
      image: app:1
      args: [exec sleep inf]
      resources: {requests: {cpu: 15m, memory: 20Mi}, limits: {cpu: 1250m, memory: 64Mi}}
      volumeMounts:
      - {name: config, mountPath: /config}
      - {name: config-again, mountPath: /config-again, readOnly: true}
      - {name: secret, mountPath: /secret}
      - {name: secret-again, mountPath: /secret-again}
      - {name: fields, mountPath: /fields}
      - {name: projected, mountPath: /projected}
      - {name: projected-again, mountPath: /projected-again}
      - {name: late-config, mountPath: /late-config}
      - {name: late-secret, mountPath: /late-secret}
      - {name: late-projected, mountPath: /late-projected}
      - {name: brief, mountPath: /brief}
      - {name: config, mountPath: /one/config, subPath: a}
      - {name: config, mountPath: /bin/kubectl, subPath: b}
      - {name: secret, mountPath: /one/secret, subPath: a}
      - {name: fields, mountPath: /one/name, subPath: name}
      - {name: projected, mountPath: /one/projected, subPath: raw}
    - {name: unlimited, image: "app:1", args: [exec sleep inf], resources: {requests: {cpu: 5m}}}
    volumes:
    - {name: config, configMap: {name: settings}}
    - name: config-again
      configMap:
        name: settings
        defaultMode: 0o400
        items: &chosen [{key: a, path: deep/er/a}, {key: b, path: b2, mode: 0o440}]
    - {name: secret, secret: {secretName: keys}}
    - {name: secret-again, secret: {secretName: keys, defaultMode: 0o400, items: *chosen}}
    - name: fields
      downwardAPI:
        defaultMode: 0o440
        items: &fields
        - {path: name, mode: 0o400, fieldRef: {fieldPath: metadata.name}}
        - {path: labels, fieldRef: {fieldPath: metadata.labels}}
        - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
        - {path: cpu-limit, resourceFieldRef: {containerName: app, resource: limits.cpu}}
        - {path: cpu-request, resourceFieldRef: {containerName: app, resource: requests.cpu}}
        - {path: memory-limit, resourceFieldRef: {containerName: app, resource: limits.memory}}
        - {path: memory-request, resourceFieldRef: {containerName: app, resource: requests.memory}}
        - {path: node-cpu, resourceFieldRef: {containerName: unlimited, resource: limits.cpu}}
        - {path: node-memory, resourceFieldRef: {containerName: unlimited, resource: limits.memory}}
    - name: projected
      projected:
        sources:
        - configMap: {name: settings}
        - secret: {name: keys, items: *chosen}
        - downwardAPI: {items: *fields}
    - name: projected-again
      projected:
        defaultMode: 0o400
        sources:
        - configMap: {name: settings, items: *chosen}
        - secret: {name: keys}
        - downwardAPI: {items: *fields}
    - {name: late-config, configMap: {name: late, optional: true}}
    - {name: late-secret, secret: {secretName: late, optional: true}}
    - name: late-projected
      projected:
        sources:
        - configMap: {name: late, optional: true}
        - secret: {name: late, optional: true, items: [{key: a, path: s}]}
    - name: brief
      projected: {sources: [{configMap: {name: brief, optional: true}}, {secret: {name: brief, optional: true}}]}
- {apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {<<: *spec, securityContext: {runAsUser: 1000}}}
- {apiVersion: v1, kind: Pod, metadata: {name: group}, spec: {<<: *spec, securityContext: {runAsUser: 1000, fsGroup: 2000}}}
