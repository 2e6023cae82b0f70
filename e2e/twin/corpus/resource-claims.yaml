# The node has no driver for these devices, so its kubelet takes each pod as far as preparing them.
kind: Story
neverStart: [first, second, own, too-many]
needsHostScheduler: true
steps:
- run: kubectl wait pod/first pod/own --for=condition=PodScheduled --timeout=2m
- run: kubectl get resourceclaim shared -o jsonpath='{.status.reservedFor[*].name}'
  prints: first
- create:
  - apiVersion: v1
    kind: Pod
    metadata: {name: second}
    spec:
      resourceClaims: [{name: device, resourceClaimName: shared}]
      containers: [{name: app, image: "app:1", resources: {claims: [{name: device}]}}]
  run: kubectl get resourceclaim shared -o jsonpath='{.status.reservedFor[*].name}'
  prints: first second
- run: kubectl get deviceclass accelerator -o jsonpath='{.spec}'
- run: |
    claim=$(kubectl get pod own -o jsonpath='{.status.resourceClaimStatuses[0].resourceClaimName}')
    kubectl wait "resourceclaim/$claim" --for=jsonpath='{.status.reservedFor[0].name}'=own --timeout=2m
    kubectl get "resourceclaim/$claim" -o jsonpath='{.metadata.finalizers} {.spec} {.status}'
  look: true
- run: kubectl delete pod first own --grace-period=1
- run: kubectl get resourceclaims -o jsonpath='{range .items[*]}{.metadata.name}:{.status.reservedFor[*].name};{end}'
  prints: "shared:second;too-many:;"
- run: kubectl delete pod second --grace-period=1
- run: kubectl get resourceclaim shared -o jsonpath='free{.metadata.finalizers}{.status.allocation}'
  prints: free
---
apiVersion: v1
kind: List
items:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: shared}
  spec: {devices: {requests: [{name: device, exactly: {deviceClassName: accelerator}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: too-many}
  spec: {devices: {requests: [{name: device, exactly: {deviceClassName: accelerator, count: 30}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: fallback}
  spec:
    spec:
      devices:
        requests:
        - name: device
          firstAvailable:
          - {name: many, deviceClassName: accelerator, count: 30}
          - {name: one, deviceClassName: accelerator}
- apiVersion: v1
  kind: Pod
  metadata: {name: first}
  spec:
    resourceClaims: [{name: device, resourceClaimName: shared}]
    containers: &uses [{name: app, image: "app:1", resources: {claims: [{name: device}]}}]
- {apiVersion: v1, kind: Pod, metadata: {name: own}, spec: {resourceClaims: [{name: device, resourceClaimTemplateName: fallback}], containers: *uses}}
- {apiVersion: v1, kind: Pod, metadata: {name: too-many}, spec: {resourceClaims: [{name: device, resourceClaimName: too-many}], containers: *uses}}
