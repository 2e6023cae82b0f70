//! The conformance suite's Node and CSINode, which no host has.

use std::time::Duration;

use e2e::object::{self, collection_path, name, text, uid};
use e2e::{Stage, Tenant, eventually};
use jiff::Timestamp;
use serde_json::json;

#[tokio::test]
async fn a_test_node_and_csi_node_survive_the_suites_steps() {
    let tenant = Tenant::alone(&["--test-node-grace=1h"]).await;
    let api = tenant.api();

    for (n, test_object) in object::conformance_objects("steps").iter().enumerate() {
        let path = object::path(test_object);
        let created = api.create(test_object).await;
        // By the time that a later pod runs, the syncer has had its chance to delete it.
        tenant.running_pod(&format!("witness-{n}")).await;
        assert_eq!(api.get(&path).await, created);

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
        assert_eq!(api.get(&path).await, updated);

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

        let writes = async || {
            let mut writes = stage.writes();
            writes.retain(|write| write.name == name(&created));
            (!writes.is_empty()).then_some(writes)
        };
        let writes = eventually("the audit log has the syncer's delete", writes).await;
        let [delete] = &writes[..] else {
            panic!("{writes:#?}")
        };
        let born: Timestamp = text(&created["metadata"]["creationTimestamp"])
            .parse()
            .unwrap();
        assert_eq!((delete.verb.as_str(), delete.code), ("delete", 200));
        assert!(
            delete.at >= born + Duration::from_secs(Stage::SHARED_TEST_NODE_GRACE),
            "born {born}; {delete}"
        );
        api.event(&created, "Expired").await;
    }
}
