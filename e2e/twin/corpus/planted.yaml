# The test of the twin test. Each rule makes the syncer get one thing wrong, and the comparison must
# then find a difference in a `fact` whose `virtual` value matches.
kind: Story
steps:
- run: kubectl wait pod/planted --for=jsonpath='{.status.containerStatuses[1].restartCount}'=1 --timeout=2m
- run: kubectl wait pod/planted --for=condition=Ready --timeout=2m
planted:
# A running container shows these.
- rule: {name: variable, to: host, set: {path: "spec.containers[name=app].env[name=EXTRA]", value: {name: EXTRA, value: x}}}
  fact: container app env EXTRA$
  virtual: ^x$
- rule: {name: folder, to: host, set: {path: "spec.containers[name=app].workingDir", value: /bin}}
  fact: container app folder$
  virtual: ^/bin$
- rule: {name: alias, to: host, add: {path: spec.hostAliases, value: {ip: 192.0.2.9, hostnames: [extra]}}}
  fact: container app /etc/hosts$
  virtual: extra
# It shows these too, but they look like what is normalised.
- rule: {name: label-like-a-date, to: host, set: {path: metadata.labels.build, value: nightly-20240102}}
  fact: container app env BUILD$
  virtual: ^nightly-20240102$
- rule: {name: annotation-like-a-time, to: host, set: {path: metadata.annotations.built, value: "2024-01-02T00:00:00Z"}}
  fact: container first stdout$
  virtual: ^2024-01-02T
- rule: {name: name-like-a-volumes, to: host, set: {path: "spec.containers[name=app].env[name=VOLUME].value", value: kube-api-access-bbbbb}}
  fact: container app env VOLUME$
  virtual: bbbbb
# Only the host pod shows these.
- rule: {name: liveness-probe, to: host, remove: "spec.containers[*].livenessProbe"}
  fact: host pod\..*livenessProbe
  virtual: absent
- rule: {name: pre-stop-hook, to: host, remove: "spec.containers[*].lifecycle"}
  fact: host pod\..*preStop
  virtual: absent
- rule: {name: shared-processes, to: host, remove: spec.shareProcessNamespace}
  fact: host pod\.spec\.shareProcessNamespace
  virtual: absent
- rule: {name: variable-after-exit, to: host, set: {path: "spec.initContainers[*].env[name=LATE]", value: {name: LATE, value: x}}}
  fact: host pod\.spec\.initContainers
  virtual: ^LATE$
- rule: {name: api-server-after-exit, to: host, remove: "spec.initContainers[*].env[name=KUBERNETES_PORT].value"}
  fact: host pod\.spec\.initContainers\[0\]\.env\[0\]\.value
  virtual: absent
- rule: {name: grace, to: host, set: {path: spec.terminationGracePeriodSeconds, value: 7}}
  fact: host pod\.spec\.terminationGracePeriodSeconds
  virtual: ^7$
- rule: {name: toleration, to: host, add: {path: spec.tolerations, value: {key: extra, operator: Exists}}}
  fact: host pod\.spec\.tolerations
  virtual: ^extra$
- rule: {name: size-limit, to: host, remove: "spec.volumes[name=state].emptyDir.sizeLimit"}
  fact: host pod\..*sizeLimit
  virtual: absent
- rule: {name: unread-label, to: host, remove: metadata.labels.tier}
  fact: host pod\.metadata\.labels\.tier
  virtual: absent
# These are in the virtual pod's status.
- rule: {name: last-state, to: virtual, subresource: status, remove: "status.containerStatuses[*].lastState"}
  fact: misreports container restarts\.last\.terminated\.exitCode
  virtual: absent.* 7$
- rule: {name: start-in-1999, to: virtual, subresource: status, set: {path: status.startTime, value: "1999-01-01T00:00:00Z"}}
  fact: planted\.status\.startTime$
  virtual: ^1999
- rule:
    name: ready-too-early
    to: virtual
    subresource: status
    set: {path: "status.conditions[type=Ready].lastTransitionTime", expression: source.metadata.creationTimestamp}
  fact: misreports the time of Ready
  virtual: where its kubelet reported
- rule:
    name: container-id
    to: virtual
    subresource: status
    set: {path: "status.initContainerStatuses[*].containerID", value: "containerd://0000000000000000000000000000000000000000000000000000000000000000"}
  fact: misreports container first\.containerID
  virtual: //0{64},
---
apiVersion: v1
kind: Pod
metadata:
  name: planted
  labels: {build: nightly-20240101, tier: front}
  annotations: {built: "2024-01-01T00:00:00Z"}
spec:
  shareProcessNamespace: true
  volumes: [{name: state, emptyDir: {sizeLimit: 8Mi}}]
  initContainers:
  - name: first
    image: app:1
    args: [echo $BUILT]
    env: [{name: BUILT, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['built']"}}}]
  containers:
  - name: app
    image: app:1
    env:
    - {name: BUILD, valueFrom: {fieldRef: {fieldPath: "metadata.labels['build']"}}}
    - {name: VOLUME, value: kube-api-access-aaaaa}
    livenessProbe: {exec: {command: ["true"]}, timeoutSeconds: 30}
    lifecycle: {preStop: {exec: {command: ["true"]}}}
  - name: restarts
    image: app:1
    args: ["[ -e /state/ran ] && exec sleep inf; touch /state/ran; exit 7"]
    volumeMounts: [{name: state, mountPath: /state}]
