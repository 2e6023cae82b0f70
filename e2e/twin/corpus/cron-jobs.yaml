kind: Story
covers:
  a CronJob allows, forbids or replaces a Job that overlaps: 3
steps:
- run: kubectl wait cronjob/allow --for=jsonpath='{.status.active}' --timeout=2m
- run: kubectl get cronjob allow -o jsonpath='{.status.active[*].kind}'
  prints: Job Job
- run: kubectl get cronjobs -o name | xargs kubectl patch -p '{"spec":{"suspend":true}}'
- run: kubectl get pods --no-headers | awk '{sub(/-.*/, "", $1); print $1, $3}'
  prints: |
    allow Running
    allow Running
    forbid Running
    replace Running
- run: kubectl delete cronjobs --all --cascade=foreground
---
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: forbid}
  spec: &spec
    concurrencyPolicy: Forbid
    schedule: "* * * * *"
    jobTemplate:
      spec:
        template:
          spec:
            restartPolicy: Never
            containers: [{name: app, image: "app:1", args: [exec sleep inf]}]
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: replace}, spec: {<<: *spec, concurrencyPolicy: Replace}}
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: allow}, spec: {<<: *spec, concurrencyPolicy: Allow}}
