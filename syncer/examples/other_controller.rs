//! `patch-rules` with no syncer: a controller that labels nodes passes its patch through rules, so
//! that its operator decides which labels it may touch.
//!
//! `cargo run --example other_controller -- KUBECONFIG`

mod connect;

use connect::{Error, connect};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::Patch};
use patch_rules::{Desired, Inputs, Kind, Rules, Side, Target};
use serde_json::json;

const RULES: &str = r#"
version: 1
rules:
  - name: the-host-name-is-not-ours
    kind: Node
    to: host
    ignore: ['metadata.labels["kubernetes.io/*"]']
"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let kubeconfig = std::env::args()
        .nth(1)
        .ok_or("usage: other_controller KUBECONFIG")?;
    let nodes: Api<Node> = Api::all(connect(&kubeconfig).await?);
    let rules = Rules::parse("rules.yaml", RULES)?;
    let wish = json!({"metadata": {"labels": {"rack": "r1", "kubernetes.io/hostname": "renamed"}}});

    for node in nodes.list(&Default::default()).await? {
        let current = serde_json::to_value(&node)?;
        let (target, desired) = (
            Target::new(Kind::Node, Side::Host),
            Desired::MergePatch(&wish),
        );
        let plan = rules.plan_with(&target, Inputs::default(), &current, desired)?;
        if let Some(patch) = plan.merge_patch() {
            println!("{}: {patch}", node.name_any());
            nodes
                .patch(&node.name_any(), &Default::default(), &Patch::Merge(patch))
                .await?;
        }
    }
    Ok(())
}
