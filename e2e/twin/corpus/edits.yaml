kind: Story
covers:
  a pod is made, labelled, annotated, tried with a dry run, described and deleted: 7
  pods are deleted together: 1
  a pod's status is patched: 1
  a new image: 1
  a new deadline ends a pod: 1
  ephemeral containers are added, one after another: 2
  a quota counts a pod until it ends: 1
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
- run: kubectl create quota pods --hard=pods=9
- run: |
    kubectl label pod edited colour=red tier-
    kubectl annotate pod edited note=new
    kubectl set image pod/edited app=app:9 --dry-run=server
    kubectl set image pod/edited app=app:2
    kubectl wait pod/edited --for=jsonpath='{.status.containerStatuses[0].restartCount}'=1 --timeout=2m
    kubectl debug debugged --image=app:1 --container=first --profile=baseline -- tini-static sleep inf
    kubectl debug debugged --image=app:1 --container=second --profile=baseline -- echo seen
    kubectl wait pod/debugged --for=jsonpath='{.status.ephemeralContainerStatuses[?(@.name=="second")].state.terminated}' --timeout=2m
    kubectl patch pod resized --subresource=resize -p '{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"30m"}}}]}}'
    kubectl wait pod/resized --for=jsonpath='{.status.containerStatuses[0].resources.requests.cpu}'=30m --timeout=2m
    kubectl patch pod resized --subresource=status -p '{"status":{"conditions":[{"type":"example.com/mine","status":"True"}]}}'
    kubectl patch pod late -p '{"spec":{"activeDeadlineSeconds":1}}'
    kubectl wait pod/late --for=jsonpath='{.status.containerStatuses[0].state.terminated}' --timeout=2m
  look: true
- run: kubectl describe pod resized | sed '/^Events/,$d; /Start Time\|Started\|^Annotations/d'
- run: kubectl get quota pods -o jsonpath='{.status.used.pods}'
  prints: "3"
- run: kubectl delete pods -l batch=1
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Pod, metadata: {name: edited, labels: {tier: front, batch: "1"}}, spec: &spec {containers: [{name: app, image: "app:1"}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: debugged, labels: {batch: "1"}}, spec: *spec}
- {apiVersion: v1, kind: Pod, metadata: {name: late}, spec: *spec}
- {apiVersion: v1, kind: Pod, metadata: {name: resized}, spec: {containers: [{name: app, image: "app:1", resources: {requests: {cpu: 20m}}}]}}
