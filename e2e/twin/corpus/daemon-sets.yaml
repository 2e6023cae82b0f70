kind: Story
covers:
  a DaemonSet runs on each node, is patched, rolled, rolled back and deleted, and keeps revisions: 6
  a DaemonSet replaces a pod that has failed: 1
steps:
- run: &done kubectl rollout status daemonset/agent --timeout=3m >/dev/null
  look: true
- run: kubectl set image daemonset/agent app=app:2
- run: *done
  look: true
- run: kubectl rollout undo daemonset/agent
- run: *done
- run: |
    pod=$(kubectl get pods -o name)
    kubectl patch $pod -p '{"spec":{"activeDeadlineSeconds":1}}'
    kubectl wait $pod --for=delete --timeout=2m >/dev/null
- run: kubectl get pods --no-headers | grep -c 1/1
  prints: "1"
  look: true
- run: kubectl get controllerrevisions -o name; kubectl delete daemonset agent --cascade=foreground
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers: [{name: app, image: "app:1"}]
