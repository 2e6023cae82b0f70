//! Nodes and CSINodes that an `expire` rule matches.

use std::time::Duration;

use e2e::object::{self, conformance_objects, name, text, uid};
use e2e::{Stage, Tenant, eventually};
use serde_json::json;

use super::{csi_node, labelled, mirrored, node, own_node};
use crate::conformance::age_at_deletion;

#[tokio::test]
async fn neither_restarts_nor_edits_extend_the_grace() {
    const GRACE: Duration = Duration::from_secs(6);
    let tenant = Tenant::alone(&["--test-node-grace=6s"]).await;
    let (api, syncer) = (tenant.api(), tenant.syncer());
    let [test_node, test_csi_node] = conformance_objects("edited");
    let litter = [
        api.create(&test_node).await,
        api.create(&test_csi_node).await,
    ];

    // Were the grace counted from a start or an edit, it would never end.
    let mut edits = 0;
    eventually("both are gone", async || {
        edits += 1;
        let edit = labelled(json!({"edit": edits.to_string()}));
        let mut left = false;
        for object in &litter {
            left |= api.try_patch(&object::path(object), &edit).await.is_ok();
        }
        if left {
            syncer.restart().await;
            tokio::time::sleep(GRACE / 3).await;
        }
        (!left).then_some(())
    })
    .await;

    for object in &litter {
        assert!(age_at_deletion(tenant.stage(), object).await >= GRACE);
    }
}

#[tokio::test]
async fn one_rule_expires_every_node_that_is_not_mirrored_and_says_so() {
    let stage = Stage::exclusive().await;
    let rules = r#"
version: 1
expire:
  - {name: as-vcluster-does, kind: Node, after: 2s}
  - {name: their-csi-nodes, kind: CSINode, after: 2s}
"#;
    // A real node with all that marks a test node.
    let [lookalike, _] = conformance_objects("real");
    let real = name(&lookalike);
    stage.kubelet().add_node_with(real, &lookalike).await;
    let flags = ["--node-mode=all", "--test-node-grace=1s"];
    let launch = stage.launch().flags(&flags).rules("expire.yaml", rules);
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let shown = mirrored(&tenant, real).await;
    let api = tenant.api();

    let [_, test_csi_node] = conformance_objects("announced");
    let litter = [
        (own_node("left-over"), "as-vcluster-does", 2),
        (test_csi_node, "conformance-csinodes", 1),
    ];
    for (object, rule, seconds) in litter {
        let created = api.create(&object).await;

        let age = age_at_deletion(&stage, &created).await;
        assert!(age >= Duration::from_secs(seconds), "{age:?}");
        let event = api.event(&created, "Expired").await;
        assert_eq!(event["involvedObject"]["uid"], uid(&created));
        assert!(text(&event["message"]).contains(rule), "{event}");
        assert!(syncer.logs(rule).await.contains(name(&created)));
        let series = [("kind", text(&object["kind"])), ("rule", rule)];
        let metrics = syncer.metrics().await;
        assert_eq!(metrics.sum("pod_syncer_expired_total", &series), 1.0);
    }

    tenant.comes_to_rest().await;
    assert_eq!(uid(&api.get(&node(real)).await), uid(&shown));
    api.get(&csi_node(real)).await;
    let mut deletes = tenant.writes();
    deletes.retain(|write| write.verb == "delete");
    assert_eq!(deletes.len(), 2, "{deletes:#?}");
}
