# Each of these makes one pod.
apiVersion: apps/v1
kind: Deployment
metadata: {name: deployment}
spec:
  selector: {matchLabels: {app: deployment}}
  template:
    metadata: {name: unused, labels: {app: deployment}, annotations: {note: kept}, finalizers: [example.com/kept]}
    spec:
      containers: [{name: app, image: app, resources: {limits: {memory: 1Gi, cpu: "2"}, requests: {cpu: "1"}}}]
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: a-replica-set-whose-name-is-so-long-that-its-pods-get-only-a-part-of-it}
spec:
  selector: {matchLabels: {app: replica-set}}
  template:
    metadata: {labels: {app: replica-set}}
    spec: {containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: replication-controller}
spec:
  template:
    metadata: {labels: {app: replication-controller}}
    spec: {containers: [{name: app, image: app}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: stateful-set}
spec:
  serviceName: peers
  ordinals: {start: 3}
  selector: {matchLabels: {app: stateful-set}}
  template:
    metadata: {labels: {app: stateful-set}}
    spec:
      containers: [{name: app, image: app}]
      volumes: [{name: scratch, emptyDir: {}}, {name: data, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon-set}
spec:
  selector: {matchLabels: {app: daemon-set}}
  template:
    metadata: {labels: {app: daemon-set}}
    spec:
      hostNetwork: true
      containers: [{name: app, image: app}]
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
        - {operator: Exists}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: an-indexed-job-whose-name-is-so-long-that-it-must-be-cut-off}
spec:
  completionMode: Indexed
  completions: 1
  backoffLimitPerIndex: 1
  template:
    metadata: {labels: {app: indexed-job}}
    spec:
      restartPolicy: Never
      initContainers: [{name: init, image: app, env: [{name: A, value: a}]}]
      containers: [{name: app, image: app}, {name: own, image: app, env: [{name: JOB_COMPLETION_INDEX, value: "7"}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual-job}
spec:
  manualSelector: true
  selector: {matchLabels: {app: manual-job}}
  template:
    metadata: {labels: {app: manual-job}}
    spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cron-job}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate:
    metadata: {labels: {only: job}}
    spec:
      template:
        metadata: {labels: {app: cron-job}}
        spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
