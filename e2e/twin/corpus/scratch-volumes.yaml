kind: Story
covers:
  an emptyDir's own mode and its files', on disk and in memory, as root and not: 14
  containers share an emptyDir: 1
  a subPath from a variable, written to: 2
  a subPath that is absolute or has backticks, and one that an annotation then mends: 3
steps:
- run: kubectl wait pod/scratch --for=condition=Ready --timeout=2m
- run: kubectl get pod bad-path -o jsonpath='{..waiting.reason}'
  prints: CreateContainerConfigError
  look: true
- run: kubectl annotate pod bad-path --overwrite folder=fine
- run: kubectl wait pod/bad-path --for=condition=Ready --timeout=2m
---
apiVersion: v1
kind: Pod
metadata: {name: scratch}
spec:
  volumes: [{name: disk, emptyDir: {}}, {name: memory, emptyDir: {medium: Memory}}]
  containers:
  - &writer
    name: root
    image: app:1
    env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
    args:
    - |
      for folder in /disk /memory; do for mode in 644 666 777; do
        file=$folder/$mode-by-`id -u`; echo $mode > $file; chmod $mode $file
      done; stat -f -c %T $folder; done
      echo written > /named/`id -u`; exec sleep inf
    volumeMounts:
    - {name: disk, mountPath: /disk}
    - {name: memory, mountPath: /memory}
    - {name: disk, mountPath: /named, subPathExpr: "$(POD)/`id`"}
  - {<<: *writer, name: user, securityContext: {runAsUser: 1001}}
---
apiVersion: v1
kind: Pod
metadata: {name: bad-path, annotations: {folder: /absolute}}
spec:
  volumes: [{name: disk, emptyDir: {}}]
  containers:
  - name: app
    image: app:1
    env: [{name: FOLDER, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['folder']"}}}]
    volumeMounts: [{name: disk, mountPath: /named, subPathExpr: $(FOLDER)}]
