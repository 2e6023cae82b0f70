//! While writes are held, events tell the tenant and the operator why.

use e2e::object::text;
use e2e::proxy::{Fault, Proxy};
use e2e::{Api, Permissions, Request, Stage, eventually};
use serde_json::{Value, json};

const REASON: &str = "WritesHeld";
const BROKEN: &str = "version: 1\nrules: [{name: private-name, remvoe: a}]";

async fn events(api: &Api, namespace: &str) -> Vec<Value> {
    let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector=reason={REASON}");
    api.list(&path).await
}

async fn message_on_host(stage: &Stage) -> String {
    let event = eventually("the operator has an event", async || {
        events(stage.host(), stage.host_namespace()).await.pop()
    });
    text(&event.await["message"]).into()
}

#[tokio::test]
async fn each_side_is_told_once_and_the_tenant_nothing_private() {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_leases()).await;
    let tenant = stage.tenant().await;
    let own_node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "own"}});
    tenant.api().create(&own_node).await;
    let on_own_node = json!({"spec": {"nodeName": "own"}});
    let elsewhere = tenant.pod_with("elsewhere", on_own_node).await;
    let waiting = tenant.pod("waiting").await;
    let launch = |flag| stage.launch().rules("site.yaml", BROKEN).flags(&[flag]);
    let dry_run = launch("--dry-run").spawn();

    // Both replicas are held, so neither takes the Lease.
    let replicas = [(); 2].map(|()| launch("--leader-elect").spawn());

    let event = waiting.event(REASON).await;
    assert_eq!(event["involvedObject"]["uid"], waiting.uid());
    assert!(text(&event["message"]).contains("its rules do not load"));
    for private in ["site.yaml", "remvoe", stage.host_namespace()] {
        assert!(!event.to_string().contains(private), "{event}");
    }
    let for_all = events(tenant.api(), "default").await;
    assert!(for_all.iter().any(|it| it["message"] == event["message"]));
    let message = message_on_host(&stage).await;
    assert!(
        message.contains("check rules") && message.contains("site.yaml"),
        "{message}"
    );
    tenant.pod("late").await.event(REASON).await;
    tenant.is_quiet().await;
    let writes = stage.writes();
    assert!(writes.iter().all(Request::tells_of_a_hold), "{writes:#?}");
    // Each replica says it of two pods, the virtual cluster and the host namespace.
    assert!(writes.len() <= 2 * 4, "{writes:#?}");
    assert!(elsewhere.events(REASON).await.is_empty());
    assert_eq!(
        dry_run
            .metric("pod_syncer_requests_total", &[("verb", "create")])
            .await,
        0.0
    );

    for replica in &replicas {
        let rules = replica.launch().file("site.yaml");
        std::fs::write(rules, "version: 1\nrules: []").unwrap();
    }
    waiting.runs().await;
    let after = tenant.running_pod("after").await;
    tenant.comes_to_rest().await;
    assert!(after.events(REASON).await.is_empty());
}

#[tokio::test]
async fn the_tenant_hears_of_an_unreachable_host_and_nothing_from_a_standby() {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_leases()).await;
    let tenant = stage.tenant().await;
    let replica = || stage.launch().flags(&["--leader-elect"]);
    let leader = replica().start().await;
    let scheduler = json!({"spec": {"schedulerName": "not-allowed"}});
    let refused = tenant.pod_with("refused", scheduler).await;
    refused.event("PodRefused").await;
    let proxy = Proxy::before(stage.host()).await.unwrap();
    proxy.inject(|_| Some(Fault::Fail(503)));
    let mut cut_off = replica();
    cut_off.host.server = proxy.url();

    let misconfigured = replica().rules("site.yaml", BROKEN).spawn();
    cut_off.spawn();

    eventually("the hold has outlasted its grace", async || {
        (proxy.calls(|call| call.is_write() && call.path.contains("/events"))).pop()
    })
    .await;
    tenant.is_quiet().await;
    assert!(!stage.writes().iter().any(Request::tells_of_a_hold));

    misconfigured.kill();
    leader.kill();
    let event = tenant.pod("waiting").await.event(REASON).await;
    assert!(text(&event["message"]).contains("cannot reach the host cluster"));
    assert!(refused.events(REASON).await.is_empty());
}
