# Runs every pod in a sandbox, on a pool of nodes that is tainted against other workloads.
#
# There is no `when`: tenants choose their own labels and namespaces, so any exception by those
# would be theirs to take.
version: 1

rules:
  - name: sandbox
    reason: Tenants share nodes, so they must not share a kernel.
    kind: Pod
    to: host
    set: {path: spec.runtimeClassName, value: gvisor}

  - name: tenant-pool
    reason: Only this pool has the sandbox installed.
    kind: Pod
    to: host
    set:
      - path: spec.nodeSelector["example.com/pool"]
        value: tenants
      # A path that ends in [key=value] replaces that item, or appends it.
      - path: spec.tolerations[key=example.com/tenants]
        value: {key: example.com/tenants, operator: Exists, effect: NoSchedule}

tests:
  - name: a tenant's own choice is overruled, and the rest of it kept
    kind: Pod
    to: host
    desired:
      spec:
        runtimeClassName: runc
        nodeSelector: {example.com/pool: system, kubernetes.io/arch: arm64}
        tolerations: [{key: gpu, operator: Exists}]
    result:
      spec:
        runtimeClassName: gvisor
        nodeSelector: {example.com/pool: tenants, kubernetes.io/arch: arm64}
        tolerations: [{key: gpu}, {key: example.com/tenants, effect: NoSchedule}]

  # The built-in rules hold back what the server would refuse.
  - name: a pod from before the rules gets only the toleration
    kind: Pod
    to: host
    current: &running
      spec: {nodeName: node-1}
    desired: *running
    patch:
      spec:
        tolerations: [{key: example.com/tenants, operator: Exists, effect: NoSchedule}]
