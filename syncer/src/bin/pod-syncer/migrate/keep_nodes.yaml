# pod-syncer: this webhook keeps vcluster from deleting its nodes before pod-syncer has adopted them.
# Its Service does not exist, so each matching request is refused. A node stops matching a minute after its adoption.
# A ValidatingAdmissionPolicy would take a second to come into force, and vcluster's controllers do not wait for that.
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
    matchConditions:
      - name: made-by-vcluster
        expression: >-
          has(oldObject.metadata.annotations) && 'pod-syncer/adopted-at' in oldObject.metadata.annotations
          || has(oldObject.metadata.labels) && !('vcluster.loft.sh/controlled-by' in oldObject.metadata.labels)
          && ['fake-node', 'managed-by'].exists(key, ('vcluster.loft.sh/' + key) in oldObject.metadata.labels)
      - name: not-asked-by-pod-syncer
        expression: "!has(request.options.preconditions)"
