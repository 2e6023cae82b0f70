//! A pod that does not progress says why.

use std::time::Duration;

use e2e::object::{condition, holds, text};
use e2e::proxy::{Call, Fault};
use e2e::{Admission, Pod, Stage, Tenant, Verdict, Webhook, eventually};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::cast::assert_ran_once;
use crate::wire::Wire;

/// Waits for a Warning, and for the condition that outlasts it.
async fn says_why(pod: &Pod, reason: &str, why: &str) {
    let warning = pod.event(reason).await;
    assert_eq!(warning["type"], "Warning");
    assert!(text(&warning["message"]).contains(why), "{warning}");
    let has_the_reason =
        |pod: &Value| text(&condition(pod, "PodScheduled")["message"]).contains(why);
    let stuck = pod.until("has the reason", has_the_reason).await;
    let scheduled = condition(&stuck, "PodScheduled");
    assert_eq!(scheduled["status"], "False");
    assert_eq!(scheduled["reason"], reason);
    let mirrored = &stuck["metadata"]["annotations"]["pod-syncer/mirrored"];
    assert!(mirrored.is_null(), "{stuck}");
}

async fn starts_once_the_webhook_is_removed(verdict: Verdict, reason: &str, why: &str) {
    let tenant = Tenant::new().await;
    let creates = Admission::of_host_pods("CREATE", &tenant);
    let webhook = Webhook::start(tenant.host(), creates, move || verdict.clone());
    let webhook = webhook.await.unwrap();

    let pod = tenant.pod("web").await;

    says_why(&pod, reason, why).await;
    webhook.remove().await;
    let running = pod.is_ready().await;
    assert!(holds(&running, "PodScheduled"), "{running}");
    let scheduled = condition(&running, "PodScheduled");
    assert!(
        scheduled["reason"].is_null() && scheduled["message"].is_null(),
        "{running}"
    );
    assert_ran_once(&pod);
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_webhook_that_is_down_and_fails_closed() {
    starts_once_the_webhook_is_removed(Verdict::Down, "SyncFailed", "failed calling webhook").await;
}

#[tokio::test]
async fn a_webhook_that_denies() {
    let why = "images must be signed";
    let denial = Verdict::Deny(json!({"code": 403, "message": why}));
    starts_once_the_webhook_is_removed(denial, "HostRefused", why).await;
}

#[tokio::test]
async fn refusals_of_a_quota_whose_usage_changes_are_counted_on_one_event() {
    let tenant = Tenant::alone(&[]).await;
    let stage = tenant.stage();
    let others = join_all(["a", "b"].map(|name| tenant.running_pod(name))).await;
    let quota = json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "full", "namespace": stage.host_namespace()},
        "spec": {"hard": {"pods": "0"}},
    });
    stage.host().create(&quota).await;
    let mut probe = e2e::object::pod("probe");
    probe["metadata"]["namespace"] = stage.host_namespace().into();
    eventually("the host knows the quota's usage", async || {
        let dry_run = stage.host_path("pods?dryRun=All");
        let refusal = stage.host().try_post(&dry_run, &probe).await.err()?;
        refusal.message.contains("used: pods=2").then_some(())
    })
    .await;

    let pod = tenant.pod("web").await;
    says_why(&pod, "HostRefused", "used: pods=2").await;
    join_all(others.iter().map(Pod::force_delete_on_host)).await;

    let events = eventually("an event has the new usage", async || {
        let events = pod.events("HostRefused").await;
        let is_new = |event: &Value| text(&event["message"]).contains("used: pods=0");
        events.iter().any(is_new).then_some(events)
    })
    .await;
    assert_eq!(events.len(), 1, "{events:#?}");
    assert!(events[0]["count"].as_u64() > Some(1), "{events:#?}");
}

#[tokio::test]
async fn a_live_read_that_keeps_failing_is_logged_and_backed_off() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let pod = stage.tenant().await.running_pod("web").await;
    let path = pod.host_path();
    let is_the_read = move |call: &Call| !call.is_write() && call.path == path;
    let (earlier, fails) = (wire.host.calls(&is_the_read).len(), is_the_read.clone());
    wire.host
        .inject(move |call| fails(call).then_some(Fault::Fail(500)));

    // A syncer that did not see the deletion must read the pod before it fails it.
    syncer.kill();
    pod.force_delete_on_host().await;
    syncer.restart().await;

    eventually("the pause between reads has grown", async || {
        let reads = wire.host.calls(&is_the_read).split_off(earlier);
        assert!(reads.len() < 12, "{reads:#?}");
        let has_grown = |pair: &[Call]| pair[1].at - pair[0].at > Duration::from_secs(3);
        (reads.len() > 5 && reads.windows(2).any(has_grown)).then_some(())
    })
    .await;
    let line = syncer.logs("cannot read the host Pod").await;
    assert!(
        line.contains("WARN") && line.contains("injected by the proxy"),
        "{line}"
    );
    let warning = pod.event("SyncFailed").await;
    assert!(
        text(&warning["message"]).contains("injected by the proxy"),
        "{warning}"
    );
    wire.heal();
    assert!(holds(&pod.goes().await, "DisruptionTarget"));
}
