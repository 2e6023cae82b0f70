kind: Story
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
---
apiVersion: v1
kind: Pod
metadata: {name: collector}
spec:
  volumes:
  - {name: logs, hostPath: {path: /var/log/pods}}
  - {name: other, hostPath: {path: /var/lib/twin, type: DirectoryOrCreate}}
  containers:
  - name: app
    image: app:1
    volumeMounts: [{name: logs, mountPath: /logs, readOnly: true}, {name: other, mountPath: /other}]
