# pod-syncer: keeps vcluster from deleting its nodes before pod-syncer has adopted them.
# No such Service exists, so each matching request is refused. An adopted node does not match.
# A policy would take a second to come into force, and vcluster's controllers do not wait for that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: pod-syncer-keep-nodes
webhooks:
  - name: keep-nodes.pod-syncer.invalid
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: kube-system, name: node-awaits-pod-syncer}
    rules:
      - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
    objectSelector:
      matchExpressions:
        - {key: vcluster.loft.sh/controlled-by, operator: DoesNotExist}
    matchConditions:
      - name: made-by-vcluster
        expression: >-
          has(oldObject.metadata.labels) && ['fake-node', 'managed-by'].exists(
          key, ('vcluster.loft.sh/' + key) in oldObject.metadata.labels)
      - name: not-asked-by-pod-syncer
        expression: "!has(request.options.preconditions)"
