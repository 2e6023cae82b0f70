# Run these tests with `promtool test rules helm/tests/alerts.yaml`.
rule_files: [../files/alerts.yaml]
tests:
  - name: a healthy leader with a standby raises nothing, whatever another tenant does
    interval: 1m
    input_series:
      - {series: 'pod_syncer_leader{tenant="TENANT", instance="a"}', values: 1+0x60}
      - {series: 'pod_syncer_leader{tenant="TENANT", instance="b"}', values: 0+0x60}
      - {series: 'pod_syncer_queue_oldest_seconds{tenant="TENANT", instance="b"}', values: 0+60x60}
      - {series: 'pod_syncer_check_failing{tenant="TENANT", check="host"}', values: 0+0x60}
      - {series: 'pod_syncer_pods_waiting_oldest_seconds{tenant="TENANT", reason="HostRefused"}', values: 200+0x60}
      - {series: 'pod_syncer_memory_budget_used_ratio{tenant="TENANT"}', values: 0.9+0x60}
      - {series: 'pod_syncer_check_failing{tenant="other", check="host"}', values: 1+0x60}
      - {series: 'pod_syncer_requests_total{tenant="TENANT", side="host", code="200"}', values: 0+10x60}
      - {series: 'pod_syncer_requests_total{tenant="TENANT", side="host", code="404"}', values: 0+10x60}
      - {series: 'pod_syncer_sync_lag_seconds_bucket{tenant="TENANT", direction="to_host", le="1"}', values: 0+10x60}
      - {series: 'pod_syncer_sync_lag_seconds_bucket{tenant="TENANT", direction="to_host", le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: standbys alone are an outage
    interval: 1m
    input_series:
      - {series: 'pod_syncer_leader{tenant="TENANT"}', values: 0+0x60}
    promql_expr_test:
      - expr: count by (alertname, tenant) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PodSyncerHasNoLeader", tenant="TENANT"}', value: 1}

  - name: each fault of a leader raises its alert
    interval: 1m
    input_series:
      - {series: 'pod_syncer_leader{tenant="TENANT", instance="a"}', values: 1+0x60}
      - {series: 'pod_syncer_queue_oldest_seconds{tenant="TENANT", instance="a"}', values: 0+60x60}
      - {series: 'pod_syncer_check_failing{tenant="TENANT", check="host"}', values: 1+0x60}
      - {series: 'pod_syncer_rules_load_failed{tenant="TENANT"}', values: 1+0x60}
      - {series: 'pod_syncer_requests_total{tenant="TENANT", side="host", code="200"}', values: 0+10x60}
      - {series: 'pod_syncer_requests_total{tenant="TENANT", side="host", code="503"}', values: 0+10x60}
      - {series: 'pod_syncer_sync_lag_seconds_bucket{tenant="TENANT", direction="to_host", le="10"}', values: 0+0x60}
      - {series: 'pod_syncer_sync_lag_seconds_bucket{tenant="TENANT", direction="to_host", le="+Inf"}', values: 0+10x60}
      - {series: 'pod_syncer_refused_fields_total{tenant="TENANT", kind="Pod", field="status.x"}', values: _x20 1+0x40}
      - {series: 'pod_syncer_synthesised_failures_total{tenant="TENANT"}', values: 0+1x60}
      - {series: 'pod_syncer_pods_waiting_oldest_seconds{tenant="TENANT", reason="HostRefused"}', values: 0+60x60}
      - {series: 'pod_syncer_objects_waiting_oldest_seconds{tenant="TENANT", kind="Service", reason="SyncRefused"}', values: 0+60x60}
      - {series: 'pod_syncer_memory_budget_used_ratio{tenant="TENANT"}', values: 1.1+0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", tenant="TENANT"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PodSyncerCheckFailing"}', value: 1}
          - {labels: '{alertname="PodSyncerRulesNotLoaded"}', value: 1}
          - {labels: '{alertname="PodSyncerLagging"}', value: 1}
          - {labels: '{alertname="PodSyncerQueueStuck"}', value: 1}
          - {labels: '{alertname="PodSyncerRequestsFailing"}', value: 1}
          - {labels: '{alertname="PodSyncerFieldRefused"}', value: 1}
          - {labels: '{alertname="PodSyncerLosingPods"}', value: 1}
          - {labels: '{alertname="PodSyncerPodsWaiting"}', value: 1}
          - {labels: '{alertname="PodSyncerObjectsWaiting"}', value: 1}
          - {labels: '{alertname="PodSyncerOutOfMemory"}', value: 1}
