kind: Story
prelude: |
  claims() { kubectl get pvc "$@" -o jsonpath='{range .items[*]}{.metadata.name}:{.status.phase}:{.status.capacity.storage} {end}'; }
  volumes() { kubectl get pv -o jsonpath="{range .items[?(@.spec.claimRef.namespace=='$TWIN_NAMESPACE')]}{.spec.claimRef.name}:{.status.phase}{'\n'}{end}" | sort | xargs; }
steps:
- run: claims
  prints: "data:Bound:1Gi huge:Pending: kept:Bound:1Gi late:Pending: unused:Pending:"
- run: kubectl get events --field-selector involvedObject.name=huge,reason=ProvisioningFailed -o jsonpath='{.items[0].message}' | sed "s/$TWIN_NAMESPACE/NAMESPACE/"
  prints: no room for NAMESPACE/huge
- run: kubectl get storageclasses -o custom-columns=:metadata.name,:reclaimPolicy,:volumeBindingMode,:allowVolumeExpansion,:metadata.annotations
- create:
  - apiVersion: v1
    kind: Pod
    metadata: {name: writer}
    spec:
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: data}}
      - {name: late, persistentVolumeClaim: {claimName: late}}
      - name: scratch
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {use: scratch}}
            spec: &small {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      containers:
      - name: app
        image: "app:1"
        volumeMounts: [{name: data, mountPath: /data}, {name: late, mountPath: /late, subPath: part}, {name: scratch, mountPath: /scratch}]
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      replicas: 2
      podManagementPolicy: Parallel
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Delete}
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: {containers: [{name: app, image: "app:1", volumeMounts: [{name: disk, mountPath: /disk}]}]}
      volumeClaimTemplates: [{metadata: {name: disk}, spec: *small}]
  run: kubectl get pods -o jsonpath='{.items[*].status.containerStatuses[*].ready}'
  prints: true true true
- {in: writer/app, run: "for folder in data late scratch; do echo in $folder > /$folder/note; done"}
- {in: db-0/app, run: echo of the first > /disk/note}
# One claim grows, and another is deleted while its pod runs.
- run: |
    kubectl patch pvc data -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'
    kubectl delete pvc late --wait=false
- run: kubectl get pvc data -o jsonpath='{.status.capacity.storage}'
  prints: 2Gi
  look: true
- {in: writer/app, run: cat /late/note, prints: in late}
- run: |
    kubectl scale sts db --replicas=1
    kubectl delete pod writer
    kubectl delete pvc kept
- run: volumes
  prints: data:Bound disk-db-0:Bound kept:Released
- run: kubectl delete sts db --cascade=foreground
- create:
  - apiVersion: v1
    kind: Pod
    metadata: {name: reader}
    spec:
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}
      - {name: disk, persistentVolumeClaim: {claimName: disk-db-0}}
      containers: [{name: app, image: "app:1", volumeMounts: [{name: data, mountPath: /data}, {name: disk, mountPath: /disk}]}]
  in: reader/app
  run: cat /data/note /disk/note
  prints: |
    in data
    of the first
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, labels: {tier: gold}, annotations: {note: mine}}
  spec: &claim {storageClassName: immediate, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: kept}, spec: {<<: *claim, storageClassName: retained}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: late}, spec: {<<: *claim, storageClassName: standard}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: unused}, spec: {<<: *claim, storageClassName: null}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: huge}, spec: {<<: *claim, resources: {requests: {storage: 1Pi}}}}
