kind: Story
covers:
  a StatefulSet scales in order and halts at an unready pod, or all at once and does not: 2
  a StatefulSet is scaled, patched, rolled in part and whole, and rolled back: 5
steps:
- run: kubectl wait sts/burst --for=jsonpath='{.status.currentReplicas}'=2 --timeout=2m
- run: kubectl wait pod/ordered-0 --for=jsonpath='{.status.phase}'=Running --timeout=2m
  look: true
- run: |
    kubectl delete sts burst --cascade=foreground
    for pod in ordered-0 ordered-1; do
      kubectl wait pod/$pod --for=create --timeout=2m >/dev/null
      kubectl patch pod $pod --subresource=status -p '{"status":{"conditions":[{"type":"example.com/go","status":"True"}]}}'
    done
    kubectl wait sts/ordered --for=jsonpath='{.status.readyReplicas}'=2 --timeout=2m
    kubectl patch sts ordered -p '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}},"template":{"spec":{"readinessGates":null}}}}'
    kubectl rollout status sts/ordered --timeout=3m >/dev/null
  look: true
- run: |
    kubectl patch sts ordered -p '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}'
    kubectl rollout status sts/ordered --timeout=3m >/dev/null
    kubectl scale sts ordered --replicas=1
    kubectl wait pod/ordered-1 --for=delete --timeout=2m >/dev/null
    kubectl rollout undo sts/ordered
    kubectl wait sts/ordered --for=jsonpath='{.status.availableReplicas}'=0 --timeout=2m
- run: kubectl get pod ordered-0 -o jsonpath='{.status.phase} {.spec.readinessGates[0].conditionType}'
  prints: Running example.com/go
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {app: ordered}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: ordered}
  spec:
    serviceName: db
    replicas: 2
    selector: {matchLabels: {app: ordered}}
    template:
      metadata: {labels: {app: ordered}}
      spec: &pod
        readinessGates: [{conditionType: example.com/go}]
        resources: {requests: {cpu: 15m}}
        containers: [{name: app, image: "app:1", resources: {requests: {cpu: 12m}}}]
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: burst}
  spec:
    serviceName: db
    replicas: 2
    podManagementPolicy: Parallel
    selector: {matchLabels: {app: burst}}
    template: {metadata: {labels: {app: burst}}, spec: *pod}
