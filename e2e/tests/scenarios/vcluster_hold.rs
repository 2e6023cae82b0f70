//! While vcluster's config shows its pod syncer on, nothing is written but the events that say so.

use e2e::Stage;
use e2e::object::text;
use serde_json::json;

const ON: &str = "sync: {toHost: {pods: {enabled: true}}}";
const OFF: &str = "sync: {toHost: {pods: {enabled: false}}}";

pub async fn set_config(stage: &Stage, yaml: &str) {
    let metadata = json!({"name": "vc-config-vc", "namespace": stage.host_namespace()});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "stringData": {"config.yaml": yaml},
    });
    stage.host().apply(&secret).await;
}

#[tokio::test]
async fn writes_wait_for_the_switch_and_end_with_the_way_back() {
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant().await;
    set_config(&stage, ON).await;
    let early = tenant.pod("early").await;

    let syncer = stage.launch().spawn();

    let why = syncer.unready("sync.toHost.pods.enabled").await;
    assert!(why.starts_with("vcluster: "), "{why}");
    syncer.logs("vcluster still syncs pods").await;
    assert_eq!(
        syncer
            .metric("pod_syncer_check_failing", &[("check", "vcluster")])
            .await,
        1.0
    );
    let event = early.event("WritesHeld").await;
    assert!(text(&event["message"]).contains("vcluster's own pod syncer"));
    tenant.is_quiet().await;
    let writes = stage.writes_but_hold_events();
    assert!(writes.is_empty(), "{writes:#?}");

    set_config(&stage, OFF).await;
    early.is_ready().await;
    tenant.comes_to_rest().await;

    set_config(&stage, ON).await;
    syncer.unready("vcluster still syncs pods").await;
    let before = stage.writes_but_hold_events().len();
    let late = tenant.pod("late").await;
    early.exit(0).await;
    tenant.is_quiet().await;
    assert_eq!(stage.writes_but_hold_events().len(), before);

    stage
        .host()
        .delete(&stage.host_path("secrets/vc-config-vc"))
        .await;
    late.runs().await;
    early.finishes().await;
}

#[tokio::test]
async fn a_config_that_cannot_be_parsed_holds_and_is_not_quoted() {
    let stage = Stage::exclusive().await;
    set_config(&stage, "sync: {}\npassword: [hunter2\n").await;

    let syncer = stage.launch().spawn();

    let why = syncer.unready("not valid YAML").await;
    syncer.logs("not valid YAML").await;
    assert!(!why.contains("hunter2") && !syncer.log().contains("hunter2"));
    set_config(&stage, &format!("[{}]", "{a: 1},".repeat(20_000))).await;
    syncer.unready("is too large").await;
    set_config(&stage, OFF).await;
    syncer.ready().await;
}
