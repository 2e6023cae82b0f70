# A standalone syncer needs these permissions in the virtual cluster. Apply this file there, and put a
# token of the service account in the kubeconfig. A sidecar uses vcluster's own kubeconfig instead.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pod-syncer
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pod-syncer
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/status, nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/binding, serviceaccounts/token]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, secrets, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create, patch]
  # Only `sync.networkPolicies` needs this rule.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  # Only `sync.claims` needs these four rules.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch, create, patch, delete]
  # Only `sync.services` needs these six rules.
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [pod-syncer]
    verbs: [patch]
  # Only `kubeletApi.enabled` needs these two rules.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Only `sync.resourceClaims` needs these four rules.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/driver]
    verbs: ["arbitrary-node:patch"]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch, create, patch, delete]
  # Only `sync.disruptionBudgets` needs this rule.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pod-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pod-syncer
subjects:
  - {kind: ServiceAccount, name: pod-syncer, namespace: kube-system}
---
# This role is for the ConfigMap that records which host namespace this cluster is paired with.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-syncer
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [pod-syncer]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pod-syncer
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pod-syncer
subjects:
  - {kind: ServiceAccount, name: pod-syncer, namespace: kube-system}
---
# This role is for the Leases of mirrored nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-syncer
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pod-syncer
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pod-syncer
subjects:
  - {kind: ServiceAccount, name: pod-syncer, namespace: kube-system}
---
# Only `sync.services` needs this role, with which the syncer gives the Service `kubernetes` an address that works.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-syncer
  namespace: default
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pod-syncer
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pod-syncer
subjects:
  - {kind: ServiceAccount, name: pod-syncer, namespace: kube-system}
