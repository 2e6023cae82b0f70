//! An admission webhook that hangs delays only what it is asked about.

use std::time::Duration;

use e2e::object::{exit_code, holds, is_terminal, phase};
use e2e::{Admission, Permissions, Pod, Stage, Tenant, Verdict, Webhook, eventually};
use futures::future::join_all;
use rustix::process::Signal;

use crate::cast::assert_ran_once;

async fn running_pods(tenant: &Tenant, count: usize) -> Vec<Pod> {
    let names: Vec<_> = (0..count).map(|n| format!("held-{n}")).collect();
    join_all(names.iter().map(|name| tenant.running_pod(name))).await
}

/// Asserts that `work` needs none of the webhook's requests to end. It is done again, with the next
/// number, if the server gave one up meanwhile: it does so after 30 s, however slow the machine is.
async fn while_held(webhook: &Webhook, what: &str, work: impl AsyncFn(usize)) {
    let mut round = 0;
    eventually(&format!("{what} while all requests are held"), async || {
        let ended = webhook.ended();
        webhook.holds_one().await;
        work(round).await;
        round += 1;
        (webhook.ended() == ended).then_some(())
    })
    .await;
}

/// Changes the pod's readiness on the host, and waits until the tenant sees that.
async fn status_flows(pod: &Pod) {
    let ready = !holds(&pod.get().await, "Ready");
    pod.probe(ready).await;
    let shows = |pod: &_| holds(pod, "Ready") == ready;
    pod.until("shows its readiness", shows).await;
}

#[tokio::test]
async fn a_hung_status_webhook_holds_no_status_of_another_namespace() {
    let (tenant, other) = (Tenant::new().await, Tenant::new().await);
    let bystander = other.running_pod("bystander").await;
    bystander.is_ready().await;
    let pods = running_pods(&tenant, 40).await;
    let statuses = Admission::of("UPDATE", "pods/status", tenant.namespace());
    let webhook = Webhook::start(tenant.api(), statuses, || Verdict::Hang);
    let webhook = webhook.await.unwrap();

    join_all(pods.iter().map(|pod| pod.exit(7))).await;

    let arrives = async |_| status_flows(&bystander).await;
    while_held(&webhook, "the bystander's status arrives", arrives).await;
    assert!(tenant.history().states(is_terminal).is_empty());
    webhook.heal();
    for pod in &pods {
        assert_eq!(exit_code(&pod.finishes().await), Some(7));
    }
    webhook.remove().await;
}

#[tokio::test]
async fn a_hung_delete_webhook_on_the_host_holds_no_status_and_no_create() {
    let tenant = Tenant::new().await;
    let bystander = tenant.running_pod("bystander").await;
    bystander.is_ready().await;
    let pods = running_pods(&tenant, 20).await;
    let deletes = Admission::of_host_pods("DELETE", &tenant);
    let webhook = Webhook::start(tenant.host(), deletes, || Verdict::Hang);
    let webhook = webhook.await.unwrap();

    join_all(pods.iter().map(Pod::delete)).await;

    while_held(&webhook, "a status and a pod arrive", async |round| {
        status_flows(&bystander).await;
        tenant.running_pod(&format!("new-{round}")).await;
    })
    .await;
    webhook.heal();
    for pod in &pods {
        assert!(is_terminal(&pod.goes().await));
    }
    webhook.remove().await;
}

#[tokio::test]
async fn a_pod_is_created_once_behind_webhooks_that_take_24_seconds() {
    let tenant = Tenant::new().await;
    let creates = Admission::of_host_pods("CREATE", &tenant);
    let hung = creates.clone().failing_open_after(12);
    let hung = Webhook::start(tenant.host(), hung, || Verdict::Hang);
    let late = || Verdict::Delay(Duration::from_secs(12));
    let webhooks = [
        hung.await,
        Webhook::start(tenant.host(), creates, late).await,
    ];

    let pod = tenant.running_pod("patient").await;

    for webhook in webhooks.map(Result::unwrap) {
        assert_eq!(webhook.begun(), 1);
        webhook.remove().await;
    }
    assert_ran_once(&pod);
}

/// A frozen process does not hang up, so the host may still store its create when another leads.
#[tokio::test]
async fn at_most_once_holds_when_the_leader_changes_during_a_slow_create() {
    const FLAGS: &[&str] = &["--leader-elect", "--lease-duration=6s"];
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_leases()).await;
    let old = stage.launch().flags(FLAGS).start().await;
    old.shows("pod_syncer_leader", true).await;
    let new = stage.launch().flags(FLAGS).start().await;
    let tenant = stage.tenant().await;
    let creates = Admission::of_host_pods("CREATE", &tenant).failing_open_after(30);
    let mut first = Some(Verdict::Hang);
    let holds_the_first = move || first.take().unwrap_or(Verdict::Allow);
    let webhook = Webhook::start(stage.host(), creates, holds_the_first);
    let webhook = webhook.await.unwrap();
    let pod = tenant.pod("once").await;
    webhook.holds_one().await;

    old.process().signal(Signal::STOP);
    new.shows("pod_syncer_leader", true).await;

    // If the new leader made this host pod, its name is free again when the old create arrives.
    pod.exit(0).await;
    assert_eq!(phase(&pod.finishes().await), "Succeeded");
    pod.force_delete_on_host().await;
    webhook.heal();
    let creates = eventually("the host has answered every create", async || {
        let mut creates = stage.host_requests();
        creates.retain(|request| request.verb == "create" && request.resource == "pods");
        (creates.len() >= webhook.begun()).then_some(creates)
    })
    .await;
    let stored = creates.iter().filter(|create| create.code == 201);
    assert_eq!(stored.count(), 1, "{creates:#?}");
    webhook.remove().await;
}
