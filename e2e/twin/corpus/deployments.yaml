kind: Story
covers:
  a Deployment is scaled, rolled or recreated, and prunes its old ReplicaSets: 6
  a rollout that is stuck is scaled in proportion, and then overtaken: 2
  a disruption budget counts pods, and holds an eviction until it is changed: 3
  a Deployment's ReplicaSets go with it, or are orphaned: 2
steps:
- run: &done kubectl rollout status deployment --timeout=3m >/dev/null
  look: true
- run: |
    kubectl wait pdb/rolling --for=jsonpath='{.status.currentHealthy}'=1 --timeout=2m
    drain="kubectl drain real-node --dry-run=server --pod-selector=app=rolling-in-twin --timeout=2s"
    $drain 2>&1 | grep -o -m1 'would violate.*budget'
    kubectl patch pdb rolling -p '{"spec":{"minAvailable":0}}'
    kubectl wait pdb/rolling --for=jsonpath='{.status.disruptionsAllowed}'=1 --timeout=2m
    $drain >/dev/null
- run: kubectl set image deployment/recreate app=app:2
- run: |
    kubectl patch deployment rolling -p '{"spec":{"template":{"spec":{"schedulingGates":[{"name":"example.com/stuck"}]}}}}'
    kubectl wait deployment/rolling --for=jsonpath='{.status.replicas}'=2 --timeout=2m
    kubectl scale deployment rolling --replicas=2
    kubectl wait deployment/rolling --for=jsonpath='{.status.replicas}'=3 --timeout=2m
    kubectl rollout status deployment/recreate --timeout=3m >/dev/null
  look: true
- run: kubectl patch deployment rolling -p '{"spec":{"template":{"metadata":{"labels":{"v":"3"}},"spec":{"schedulingGates":null}}}}'
- run: *done
- run: kubectl get replicasets -o name | wc -l
  prints: "2"
  look: true
- run: kubectl delete deployment/rolling --cascade=foreground; kubectl delete deployment/recreate --cascade=orphan
- run: kubectl get replicasets,pods -o name
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: rolling}
  spec:
    revisionHistoryLimit: 0
    selector: &selector {matchLabels: {app: rolling-in-twin}}
    template: {metadata: {labels: {app: rolling-in-twin}}, spec: &pod {containers: [{name: app, image: "app:1"}]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: recreate}
  spec:
    revisionHistoryLimit: 0
    strategy: {type: Recreate}
    selector: {matchLabels: {app: recreate}}
    template: {metadata: {labels: {app: recreate}}, spec: *pod}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: rolling}, spec: {minAvailable: 1, selector: *selector}}
