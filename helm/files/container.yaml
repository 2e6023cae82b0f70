# These fields of the syncer's container depend on no value. The chart's Deployment and the sidecar that
# `migrate` writes both start from them.
name: pod-syncer
args: [run]
env:
  - {name: POD_SYNCER_RULES, value: /etc/pod-syncer/rules/rules.yaml}
  - {name: POD_SYNCER_VIRTUAL_KUBECONFIG, value: /etc/pod-syncer/virtual/kubeconfig}
livenessProbe:
  httpGet: {path: /healthz, port: pod-syncer}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: pod-syncer}
  periodSeconds: 5
  timeoutSeconds: 5
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: pod-syncer-virtual, mountPath: /etc/pod-syncer/virtual, readOnly: true}
  - {name: pod-syncer-rules, mountPath: /etc/pod-syncer/rules, readOnly: true}
