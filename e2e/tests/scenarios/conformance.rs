//! The conformance suite's Node and CSINode, which no host has.

use std::time::Duration;

use e2e::object::{self, collection_path, created_at, name, uid};
use e2e::{Stage, Tenant, eventually};
use serde_json::{Value, json};

/// Waits for the syncer's one write to `object`, a delete, and returns the object's age at that time.
pub async fn age_at_deletion(stage: &Stage, object: &Value) -> Duration {
    let delete = eventually("the syncer has deleted it", async || {
        let mut writes = stage.writes();
        writes.retain(|write| write.name == name(object));
        assert!(writes.len() <= 1, "{writes:#?}");
        writes.pop()
    })
    .await;
    assert_eq!((delete.verb.as_str(), delete.code), ("delete", 200));
    let age = delete.at.duration_since(created_at(object));
    age.try_into().expect("it went before it was made")
}

#[tokio::test]
async fn a_test_node_and_csi_node_survive_the_suites_steps() {
    let tenant = Tenant::alone(&["--test-node-grace=1h"]).await;
    let api = tenant.api();

    for (n, test_object) in object::conformance_objects("steps").iter().enumerate() {
        let path = object::path(test_object);
        let created = api.create(test_object).await;
        // By the time that a later pod runs, the syncer has had its chance to delete it.
        tenant.running_pod(&format!("witness-{n}")).await;
        // Kubernetes' own controllers may taint and annotate it. The audit log shows the syncer's writes.
        assert_eq!(uid(&api.get(&path).await), uid(&created));

        api.patch(&path, &json!({"metadata": {"labels": {"step": "patched"}}}))
            .await;
        let listed = api
            .list(&format!(
                "{}?labelSelector=step=patched",
                collection_path(&created)
            ))
            .await;
        assert_eq!(listed.iter().map(uid).collect::<Vec<_>>(), [uid(&created)]);
        let updated = api
            .update(&path, |object| {
                object["metadata"]["labels"]["step"] = "updated".into()
            })
            .await;
        tenant.comes_to_rest().await;
        let now = api.get(&path).await;
        assert_eq!(uid(&now), uid(&created));
        assert_eq!(now["metadata"]["labels"], updated["metadata"]["labels"]);

        assert!(api.delete(&path).await);
        assert!(
            tenant
                .writes()
                .iter()
                .all(|write| write.name != name(&created))
        );
    }
}

#[tokio::test]
async fn left_behind_they_go_after_the_grace_period_and_not_before() {
    let stage = Stage::shared().await;
    let api = stage.virtual_cluster();
    let [node, csi_node] = object::conformance_objects("stale");

    for created in [api.create(&node).await, api.create(&csi_node).await] {
        api.until_gone(&object::path(&created)).await;

        let age = age_at_deletion(&stage, &created).await;
        let grace = Duration::from_secs(Stage::SHARED_TEST_NODE_GRACE);
        assert!(age >= grace, "{age:?}");
        api.event(&created, "Expired").await;
    }
}
