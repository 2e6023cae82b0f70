kind: Story
covers:
  a pod that fits on no node, by its requests or its selector, says why: 2
  a pod with an inline CSI volume is made and deleted: 1
  a runtime class, with and without overhead: 2
neverStart: [nowhere, no-image]
steps:
- run: kubectl wait pod/too-large pod/nowhere --for=condition=PodScheduled=False --timeout=2m
- run: kubectl wait pod/in-class pod/with-overhead --for=condition=Ready --timeout=2m
  look: true
- run: kubectl create configmap missing --from-literal=a=b
- run: kubectl patch pod gated -p '{"spec":{"schedulingGates":null}}'
- run: kubectl wait pod/gated pod/no-volume pod/no-variable --for=condition=Ready --timeout=3m
- run: kubectl delete pod too-large no-driver
---
apiVersion: v1
kind: List
items:
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: plain}, handler: runc}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: runc, overhead: {podFixed: {cpu: 10m}}}
- {apiVersion: v1, kind: Pod, metadata: {name: nowhere}, spec: {nodeSelector: {disk: gold}, containers: [&app {name: app, image: "app:1"}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: too-large}, spec: {containers: [{<<: *app, resources: {requests: {cpu: "9999"}}}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: gated}, spec: {schedulingGates: [{name: example.com/wait}], containers: [*app]}}
- {apiVersion: v1, kind: Pod, metadata: {name: no-image}, spec: {containers: [{name: app, image: "none:1", imagePullPolicy: Never}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: no-variable}, spec: {containers: [{<<: *app, envFrom: [{configMapRef: {name: missing}}]}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: no-volume}
  spec: {volumes: [{name: v, configMap: {name: missing}}], containers: [&mounts {<<: *app, volumeMounts: [{name: v, mountPath: /v}]}]}
- {apiVersion: v1, kind: Pod, metadata: {name: no-driver}, spec: {volumes: [{name: v, csi: {driver: example.com}}], containers: [*mounts]}}
- {apiVersion: v1, kind: Pod, metadata: {name: in-class}, spec: {runtimeClassName: plain, containers: [*app]}}
- {apiVersion: v1, kind: Pod, metadata: {name: with-overhead}, spec: {runtimeClassName: heavy, containers: [*app]}}
