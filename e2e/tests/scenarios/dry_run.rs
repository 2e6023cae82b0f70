//! `run --dry-run` says what it would do, and writes nothing.

use e2e::object::conformance_objects;
use e2e::{Stage, eventually};
use serde_json::json;

#[tokio::test]
async fn it_names_each_write_and_makes_none_even_beside_a_live_vcluster() {
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant().await;
    let real = stage.launch().start().await;
    let (ends, leaves) = (
        tenant.running_pod("ends").await,
        tenant.running_pod("leaves").await,
    );
    tenant.comes_to_rest().await;
    real.stop().await;
    let before = stage.writes().len();

    crate::vcluster_hold::set_config(&stage, "sync: {toHost: {pods: {enabled: true}}}").await;
    ends.exit(0).await;
    leaves.delete().await;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "key"},
        "stringData": {"key": "hunter2"},
    });
    tenant.create_object(secret).await;
    tenant
        .pod_with(
            "new",
            json!({"spec": {"volumes": [{"name": "a", "secret": {"secretName": "key"}}]}}),
        )
        .await;
    let [test_node, _] = conformance_objects("dry");
    stage.virtual_cluster().create(&test_node).await;

    let flags = [
        "--dry-run",
        "--leader-elect",
        "--test-node-grace=1s",
        "--node-mode=all",
    ];
    let dry = stage.launch().flags(&flags).start().await;

    for words in [
        ["create", &tenant.host_name("new")],
        ["status", &tenant.host_name("ends")],
        ["delete", &tenant.host_name("leaves")],
        ["create", "Secret"],
        ["delete", "e2e-fake-node-dry"],
    ] {
        let says = |line: &str| {
            line.contains("dry run: would") && words.iter().all(|word| line.contains(word))
        };
        eventually(&format!("it would {words:?}"), async || {
            dry.log().lines().any(says).then_some(())
        })
        .await;
    }
    tenant.is_quiet().await;
    dry.stop().await;
    assert_eq!(
        stage.writes().len(),
        before,
        "{:#?}",
        &stage.writes()[before..]
    );
    assert!(!dry.log().contains("hunter2") && !dry.log().contains("aHVudGVyMg"));
}
