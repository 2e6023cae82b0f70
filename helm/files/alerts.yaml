# The chart fills in the tenant, HOST_NAMESPACE/NAME, so that each release alerts for its own.
# It also fills in the address of the runbooks.
groups:
  - name: pod-syncer
    rules:
      - alert: PodSyncerHasNoLeader
        expr: absent(pod_syncer_leader{tenant="TENANT"} == 1)
        for: 5m
        labels: {severity: critical, tenant: TENANT}
        annotations:
          summary: Nothing syncs the pods of TENANT.
          description: No replica is up and leading. Read the container's log, and run `pod-syncer doctor` in it.
          runbook_url: RUNBOOKS#podsyncerhasnoleader
      - alert: PodSyncerCheckFailing
        expr: max by (tenant, check) (pod_syncer_check_failing{tenant="TENANT"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The syncer of TENANT fails its {{ $labels.check }} check.
          description: /readyz says why, and `pod-syncer doctor` says how to mend it.
          runbook_url: RUNBOOKS#podsyncercheckfailing
      - alert: PodSyncerRulesNotLoaded
        expr: max by (tenant) (pod_syncer_rules_load_failed{tenant="TENANT"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The syncer of TENANT cannot load its rule files.
          description: The log names the file, line and column. `pod-syncer rules check` finds the same.
          runbook_url: RUNBOOKS#podsyncerrulesnotloaded
      - alert: PodSyncerPodsWaiting
        expr: max by (tenant, reason) (pod_syncer_pods_waiting_oldest_seconds{tenant="TENANT", reason!="WritesHeld"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods of TENANT wait for the host ({{ $labels.reason }}).
          description: "`pod-syncer doctor` names the pods and the cause."
          runbook_url: RUNBOOKS#podsyncerpodswaiting
      - alert: PodSyncerObjectsWaiting
        expr: max by (tenant, kind, reason) (pod_syncer_objects_waiting_oldest_seconds{tenant="TENANT"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} of TENANT cannot be synced ({{ $labels.reason }}).
          description: "`pod-syncer doctor` names the objects and the cause."
          runbook_url: RUNBOOKS#podsyncerobjectswaiting
      - alert: PodSyncerOutOfMemory
        expr: max by (tenant) (pod_syncer_memory_budget_used_ratio{tenant="TENANT"}) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The syncer of TENANT has no memory for more pods.
          description: New pods wait until the tenant deletes objects, or you raise the syncer's memory limit.
          runbook_url: RUNBOOKS#podsynceroutofmemory
      - alert: PodSyncerLagging
        expr: histogram_quantile(0.99, sum by (tenant, direction, le) (rate(pod_syncer_sync_lag_seconds_bucket{tenant="TENANT"}[5m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Changes in TENANT take over 5 s to cross ({{ $labels.direction }}).
          description: Look for a slow or throttling API server, or a CPU limit on the syncer.
          runbook_url: RUNBOOKS#podsyncerlagging
      - alert: PodSyncerQueueStuck
        expr: max by (tenant) (pod_syncer_queue_oldest_seconds{tenant="TENANT"} and on (instance) pod_syncer_leader{tenant="TENANT"} == 1) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work in TENANT has waited over two minutes.
          description: Look for a slow or throttling API server, or a CPU limit on the syncer.
          runbook_url: RUNBOOKS#podsyncerqueuestuck
      - alert: PodSyncerRequestsFailing
        expr: |
          sum by (tenant, side) (rate(pod_syncer_requests_total{tenant="TENANT", code!~"2..|400|403|404|409|410|422"}[5m]))
            / sum by (tenant, side) (rate(pod_syncer_requests_total{tenant="TENANT"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the requests to the {{ $labels.side }} API server of TENANT fail.
          description: The server is down, overloaded or rejects the credentials. The log has its answers.
          runbook_url: RUNBOOKS#podsyncerrequestsfailing
      - alert: PodSyncerFieldRefused
        # A field's series begins at 1, which `increase` does not count, so the `or` also finds new series.
        expr: |
          sum by (tenant, kind, field) (
            increase(pod_syncer_refused_fields_total{tenant="TENANT"}[30m]) > 0
            or (pod_syncer_refused_fields_total{tenant="TENANT"} unless pod_syncer_refused_fields_total{tenant="TENANT"} offset 30m)
          )
        for: 5m
        labels: {severity: info}
        annotations:
          summary: An API server of TENANT refuses {{ $labels.field }} on a {{ $labels.kind }}.
          description: A `keep` rule for that field ends the refusals.
          runbook_url: RUNBOOKS#podsyncerfieldrefused
      - alert: PodSyncerLosingPods
        expr: sum by (tenant) (increase(pod_syncer_synthesised_failures_total{tenant="TENANT"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Host pods of TENANT vanish with no final status.
          description: Their virtual pods were marked Failed. Look for lost nodes, or something that force-deletes host pods.
          runbook_url: RUNBOOKS#podsyncerlosingpods
