kind: Story
covers:
  a Job completes, also when its containers are restarted in place: 1
  an indexed Job's pods have their index as a host name: 1
  a failure policy ends a Job or an index by exit code, and ignores an eviction: 3
  indexes fail each by their own limit, until too many have: 2
  a success policy, by all indexes, a count or named ones: 3
  a Job adopts and releases pods, is patched, and is deleted with them: 4
steps:
- run: kubectl wait job/restarts job/indexed job/by-count job/by-index --for=condition=Complete --timeout=3m
- run: kubectl wait job/fatal job/per-index job/too-many --for=condition=Failed --timeout=3m
- run: |
    kubectl wait job/evicted --for=jsonpath='{.status.ready}'=1 --timeout=2m >/dev/null
    pod=$(kubectl get pods -l job-name=evicted -o jsonpath='{..metadata.name}')
    echo '{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"'$pod'"}}' |
      kubectl create --raw /api/v1/namespaces/$(kubectl get job evicted -o jsonpath='{.metadata.namespace}')/pods/$pod/eviction -f -
    kubectl wait pod/$pod --for=delete --timeout=2m >/dev/null
- run: kubectl get job evicted -o jsonpath='{.status.ready} {.status.failed}'
  prints: "1"
- run: |
    pod=$(kubectl get pods -l job-name=evicted -o name)
    kubectl patch $pod --type=merge -p '{"metadata":{"ownerReferences":null}}'
    kubectl wait $pod --for=jsonpath='{.metadata.ownerReferences[0].name}'=evicted --timeout=2m
    kubectl label job evicted patched=yes
  look: true
- run: kubectl delete job evicted --cascade=foreground
---
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata: {name: restarts}
  spec:
    template:
      spec:
        restartPolicy: OnFailure
        volumes: [{name: state, emptyDir: {}}]
        containers:
        - {name: app, image: "app:1", args: ["rm /state/ran 2>&- || { touch /state/ran; exit 7; }"], volumeMounts: [{name: state, mountPath: /state}]}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: indexed}
  spec:
    <<: &two {completionMode: Indexed, completions: 2, parallelism: 2}
    successPolicy: {rules: [{succeededCount: 2}]}
    template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1", args: [hostname; echo $JOB_COMPLETION_INDEX]}]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: by-count}
  spec:
    <<: &in-turn {completionMode: Indexed, completions: 2, parallelism: 1}
    successPolicy: {rules: [{succeededCount: 1}]}
    template: &exits-with-index {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1", args: [exit $JOB_COMPLETION_INDEX]}]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: by-index}
  spec: {<<: *in-turn, successPolicy: {rules: [{succeededIndexes: "0"}]}, template: *exits-with-index}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: fatal}
  spec:
    podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]}
    template: &fails {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1", args: [exit 42]}]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: per-index}
  spec:
    <<: *two
    backoffLimitPerIndex: 3
    podFailurePolicy: {rules: [{action: FailIndex, onExitCodes: {operator: In, values: [1]}}]}
    template: *exits-with-index
- apiVersion: batch/v1
  kind: Job
  metadata: {name: too-many}
  spec: {<<: *in-turn, backoffLimitPerIndex: 0, maxFailedIndexes: 0, template: *fails}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: evicted}
  spec:
    backoffLimit: 0
    podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
    template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}
