# This policy has the host store tenants' pods without `managedFields`, which makes their statuses cheaper.
# performance.md says what it saves, and what it needs.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: clear-managed-fields
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: vcluster.loft.sh/managed-by, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "remove", path: "/metadata/managedFields"}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: clear-managed-fields
spec:
  policyName: clear-managed-fields
