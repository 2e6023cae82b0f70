kind: Story
covers:
  a termination message, from the usual file, another, the log, or none: 4
  the phase, state and restart count after an exit, for each restart policy: 1
  a container that always fails has a reason, and can be deleted: 2
  init containers run in order, and a failed one holds up the rest: 4
  a pod that is not restarted runs to its end: 1
neverStart: [init-fails]
steps:
- run: kubectl wait pod/messages pod/init-fails --for=jsonpath='{.status.phase}'=Failed --timeout=2m
- run: kubectl wait pod/on-failure pod/in-order --for=jsonpath='{.status.phase}'=Succeeded --timeout=2m
- run: kubectl wait pod/always --for=jsonpath='{.status.containerStatuses[0].restartCount}'=1 --timeout=2m
- run: kubectl wait pod/init-loops --for=jsonpath='{.status.initContainerStatuses[0].state.waiting.reason}'=CrashLoopBackOff --timeout=2m
- run: kubectl get pod init-loops -o jsonpath='{.status.phase} {.status.containerStatuses[0].state}'
- run: kubectl delete pod init-loops
---
apiVersion: v1
kind: Pod
metadata: {name: messages}
spec:
  restartPolicy: Never
  containers:
  - {name: file, image: "app:1", args: [echo done > /dev/termination-log], terminationMessagePolicy: FallbackToLogsOnError}
  - {name: none, image: "app:1", args: [echo fine], terminationMessagePolicy: FallbackToLogsOnError}
  - {name: log, image: "app:1", args: [echo broken; exit 3], terminationMessagePolicy: FallbackToLogsOnError}
  - {name: other, image: "app:1", args: [echo here > /dev/last], terminationMessagePath: /dev/last, securityContext: {runAsUser: 1000}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-failure}
spec:
  restartPolicy: OnFailure
  volumes: [{name: state, emptyDir: {}}]
  containers:
  - {name: app, image: "app:1", args: ["rm /state/ran 2>&- || { touch /state/ran; exit 7; }"], volumeMounts: [{name: state, mountPath: /state}]}
---
apiVersion: v1
kind: Pod
metadata: {name: always}
spec:
  volumes: [{name: state, emptyDir: {}}]
  initContainers:
  - {name: first, image: "app:1", args: [echo first]}
  - {name: sidecar, image: "app:1", restartPolicy: Always}
  containers:
  - {name: app, image: "app:1", args: ["[ -e /state/ran ] && exec sleep inf; touch /state/ran"], volumeMounts: [{name: state, mountPath: /state}]}
---
apiVersion: v1
kind: Pod
metadata: {name: in-order}
spec:
  restartPolicy: Never
  volumes: [{name: state, emptyDir: {}}]
  initContainers:
  - &counts {name: first, image: "app:1", args: [echo x >> /state/n; wc -l /state/n], volumeMounts: [{name: state, mountPath: /state}]}
  - {<<: *counts, name: second}
  containers: [{<<: *counts, name: app}]
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: init-loops}
  spec: &fails
    initContainers: [{name: first, image: "app:1", args: [exit 2]}, {name: second, image: "app:1", args: ["true"]}]
    containers: [{name: app, image: "app:1"}]
- {apiVersion: v1, kind: Pod, metadata: {name: init-fails}, spec: {<<: *fails, restartPolicy: Never}}
