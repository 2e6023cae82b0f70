kind: Story
covers:
  the user and group, of the pod or a container: 3
  no privileges, and no way to gain any: 2
  a root file system that is read-only, or not: 2
  a safe sysctl: 1
steps:
- run: kubectl wait pods --all --for=condition=Ready --timeout=2m
---
apiVersion: v1
kind: Pod
metadata: {name: privileges}
spec:
  securityContext:
    runAsUser: 1001
    runAsGroup: 2002
    supplementalGroups: [3003]
    seccompProfile: {type: RuntimeDefault}
    sysctls: [{name: net.ipv4.ip_local_port_range, value: 40000 50000}]
  containers:
  - &app
    name: inherits
    image: app:1
    args: ["id; cat /proc/sys/net/ipv4/ip_local_port_range; touch /file 2>&1; ip link set lo up 2>&1; exec sleep inf"]
  - {<<: *app, name: nobody, securityContext: {runAsUser: 65534, runAsGroup: 7, allowPrivilegeEscalation: false}}
  - {<<: *app, name: writes, securityContext: {runAsUser: 0, privileged: false, readOnlyRootFilesystem: false}}
  - {<<: *app, name: reads, securityContext: {runAsUser: 0, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}}
