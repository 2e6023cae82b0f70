kind: Story
covers:
  a ReplicaSet is scaled, patched and deleted, and adopts and releases pods: 6
  a ReplicationController likewise, also by kubectl: 7
  a controller says that a quota stops its pods: 1
  pods go with their owner, before it, or are orphaned: 3
  a pod stays while one of its owners does, and a circle of owners is collected: 2
  a namespace's pods go with it, and first: 2
steps:
- run: kubectl wait rs/set rc/controller --for=jsonpath='{.status.readyReplicas}'=1 --timeout=2m
  look: true
- run: |
    kubectl label pod for-set for-controller app-
    kubectl wait pod/for-set pod/for-controller --for=condition=Ready --timeout=2m
    kubectl scale rs/set --replicas=2
    kubectl wait rs/set --for=jsonpath='{.status.readyReplicas}'=2 --timeout=2m
- run: kubectl get pods --no-headers | grep -c Running
  prints: "5"
- run: |
    kubectl create quota pods --hard=pods=5
    kubectl wait quota/pods --for=jsonpath='{.status.used.pods}'=5 --timeout=2m
    kubectl scale rc/controller --replicas=2
    kubectl wait rc/controller --for=condition=ReplicaFailure --timeout=2m
    kubectl scale rc/controller --replicas=1
  look: true
- run: |
    owner() { kubectl get $1 -o jsonpath='{"{"}"apiVersion":"{.apiVersion}","kind":"{.kind}","name":"{.metadata.name}","uid":"{.metadata.uid}"{"}"}'; }
    own() { kubectl patch $1 --type=merge -p '{"metadata":{"ownerReferences":['$2']}}'; }
    own pod/for-set $(owner pod/for-controller),$(owner rs/set)
    kubectl delete rs/set --cascade=foreground
    kubectl delete rc/controller --cascade=orphan
    kubectl get pods -o name
    own pod/for-controller $(owner pod/for-set)
    kubectl delete pod/for-set
    kubectl wait pod/for-controller --for=delete --timeout=2m >/dev/null
- run: kubectl delete namespace $(kubectl get quota pods -o jsonpath='{.metadata.namespace}')
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Pod, metadata: {name: for-set, labels: {app: set}}, spec: &pod {containers: [{name: app, image: "app:1"}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: for-controller, labels: {app: controller}}, spec: *pod}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: set}
  spec: {selector: {matchLabels: {app: set}}, template: {metadata: {labels: {app: set}}, spec: *pod}}
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: controller}
  spec: {selector: {app: controller}, template: {metadata: {labels: {app: controller}}, spec: *pod}}
