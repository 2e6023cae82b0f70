//! Last word: a virtual pod gets its final status before it is removed, so no Job hangs.

use e2e::object::{exit_code, holds, phase};
use e2e::{Job, Pod, Tenant, script};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::json;

/// Returns the exit code that the tenant saw.
async fn job_gets_over(job: &Job, disrupted: &Pod) -> Option<i64> {
    let last = disrupted.goes().await;
    assert_eq!(phase(&last), "Failed", "{last}");
    assert!(holds(&last, "DisruptionTarget"), "{last}");
    job.running_pod_other_than(disrupted).await.exit(0).await;
    job.succeeds().await;
    exit_code(&last)
}

#[tokio::test]
async fn job_survives_eviction_in_the_virtual_cluster() {
    let tenant = Tenant::new().await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;

    first.evict().await;

    assert_eq!(job_gets_over(&job, &first).await, Some(143));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn job_survives_eviction_of_its_host_pod() {
    let tenant = Tenant::new().await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;

    first.evict_on_host().await;

    assert_eq!(job_gets_over(&job, &first).await, Some(143));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn job_survives_forced_deletion_of_its_host_pod() {
    let tenant = Tenant::new().await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;

    first.force_delete_on_host().await;

    assert!(
        job_gets_over(&job, &first).await.is_some(),
        "its container still seems to run"
    );
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn job_survives_eviction_by_the_kubelet() {
    let tenant = Tenant::new().await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;

    tenant
        .stage()
        .kubelet()
        .evict_under_pressure(&first.host_path())
        .await;

    assert_eq!(first.finishes().await["status"]["reason"], "Evicted");
    job.running_pod_other_than(&first).await.exit(0).await;
    job.succeeds().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn job_survives_a_drain_while_the_syncer_is_stopped() {
    let tenant = Tenant::alone(&[]).await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;
    tenant.syncer().stop().await;

    first.evict_on_host().await;
    first.goes_from_host().await;
    tenant.syncer().restart().await;

    assert_eq!(job_gets_over(&job, &first).await, Some(143));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_job_that_finished_and_was_drained_while_the_syncer_was_stopped_does_not_run_again() {
    let tenant = Tenant::alone(&[]).await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let pod = job.running_pod().await;
    tenant.syncer().stop().await;

    pod.exit(0).await;
    pod.evict_on_host().await;
    pod.goes_from_host().await;
    tenant.syncer().restart().await;

    let last = pod.goes().await;
    assert_eq!((phase(&last), exit_code(&last)), ("Succeeded", Some(0)));
    job.succeeds().await;
    assert!(tenant.pods().await.is_empty());
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pod_that_is_removed_between_its_exit_code_and_its_phase_has_succeeded() {
    let tenant = Tenant::new().await;
    let pod = tenant.running_pod("quick").await;
    let mut containers = pod.on_host().await["status"]["containerStatuses"].take();
    containers[0]["state"] = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
    let status = json!({"status": {"containerStatuses": containers}});
    (tenant
        .host()
        .patch(&format!("{}/status", pod.host_path()), &status))
    .await;

    pod.force_delete_on_host().await;

    let last = pod.goes().await;
    assert_eq!((phase(&last), exit_code(&last)), ("Succeeded", Some(0)));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pod_whose_annotations_leave_no_room_for_our_mark_is_failed_and_removed() {
    let tenant = Tenant::new().await;
    let full = json!({"a": "x".repeat((256 << 10) - 10)});
    let pod = json!({"metadata": {"annotations": full}, "spec": {"nodeName": "missing"}});
    let pod = tenant.pod_with("full", pod).await;

    pod.delete().await;

    assert_eq!(phase(&pod.goes().await), "Failed");
    tenant.comes_to_rest().await;
}

/// Losing `DisruptionTarget` is a race, which one eviction seldom shows.
#[tokio::test]
async fn thirty_jobs_survive_eviction_at_once() {
    let tenant = Tenant::new().await;
    let started = (0..30).map(async |n| {
        let job = tenant
            .job_ignoring_disruptions(&format!("report-{n}"))
            .await;
        let first = job.running_pod().await;
        (job, first)
    });
    let jobs = join_all(started).await;

    join_all(jobs.iter().enumerate().map(async |(n, (job, first))| {
        if n % 2 == 0 {
            first.evict().await
        } else {
            first.evict_on_host().await
        }
        assert_eq!(job_gets_over(job, first).await, Some(143));
    }))
    .await;

    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_real_failure_is_not_passed_off_as_a_disruption() {
    let tenant = Tenant::new().await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let pod = job.running_pod().await;

    pod.exit(1).await;
    pod.force_delete_on_host().await;

    assert!(!holds(&pod.goes().await, "DisruptionTarget"));
    assert!(holds(&job.ends().await, "Failed"));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pod_that_stops_cleanly_when_evicted_has_succeeded() {
    let tenant = Tenant::new().await;
    let pod = tenant.scripted_pod("tidy", script::ON_STOP, "0").await;
    pod.runs().await;

    pod.evict_on_host().await;

    let last = pod.goes().await;
    assert_eq!((phase(&last), exit_code(&last)), ("Succeeded", Some(0)));
    tenant.comes_to_rest().await;
}

async fn running_pods(tenant: &Tenant, count: usize) -> Vec<Pod> {
    join_all((0..count).map(async |n| tenant.running_pod(&format!("worker-{n}")).await)).await
}

async fn exit_with_42_and_vanish(pods: &[Pod]) {
    join_all(pods.iter().map(async |pod| {
        pod.exit(42).await;
        pod.force_delete_on_host().await;
    }))
    .await;
}

async fn all_show_42(pods: &[Pod]) {
    for pod in pods {
        let last = pod.goes().await;
        assert_eq!(
            (phase(&last), exit_code(&last)),
            ("Failed", Some(42)),
            "{last}"
        );
    }
}

#[tokio::test]
async fn fifty_exit_codes_arrive_although_the_host_pods_go_at_once() {
    let tenant = Tenant::new().await;
    let pods = running_pods(&tenant, 50).await;

    exit_with_42_and_vanish(&pods).await;

    all_show_42(&pods).await;
    tenant.comes_to_rest().await;
}

/// The syncer cannot win this race: only the watch still has the codes.
#[tokio::test]
async fn exit_codes_arrive_although_the_host_pods_went_while_the_syncer_was_frozen() {
    let tenant = Tenant::alone(&[]).await;
    let pods = running_pods(&tenant, 5).await;

    tenant.syncer().process().signal(Signal::STOP);
    exit_with_42_and_vanish(&pods).await;
    tenant.syncer().process().signal(Signal::CONT);

    all_show_42(&pods).await;
    tenant.comes_to_rest().await;
}
