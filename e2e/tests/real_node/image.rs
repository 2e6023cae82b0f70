//! The Dockerfile's contents, run from the chart. Every other scenario goes through this pod too.

use e2e::helm::Helm;
use e2e::object::{name, text};
use e2e::real_node::RealNode;
use serde_json::{Value, json};

use crate::app;

#[tokio::test]
async fn the_image_has_no_shell_and_runs_as_the_chart_confines_it() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;

    tenant.running_pod("web").await;

    let version = syncer.exec(&["pod-syncer", "--version"]).await.unwrap();
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");
    let no_shell = syncer.exec(&["/bin/sh", "-c", "true"]).await.unwrap_err();
    assert!(no_shell.to_string().contains("no such file"), "{no_shell}");
    let pod = syncer.pod().await;
    assert!(text(&app(&pod)["image"]).contains("pod-syncer:"), "{pod}");
    assert_eq!(app(&pod)["restartCount"], 0);
}

#[tokio::test]
async fn explain_needs_no_flags_in_the_charts_container() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;
    let pod = tenant.running_pod("web").await;

    let virtual_name = format!("{}/web", tenant.namespace());
    let answer = syncer.exec(&["pod-syncer", "explain", &virtual_name]).await;

    let answer = answer.unwrap();
    assert!(answer.contains(name(&pod.on_host().await)), "{answer}");
    assert!(answer.contains("Running"), "{answer}");
}

/// A kubelet changes a mounted ConfigMap by swapping a link to its folder.
#[tokio::test]
async fn rules_from_a_helm_upgrade_take_effect_with_no_restart() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;
    let billed = json!({"metadata": {"labels": {"billed": "yes"}}});
    let pod = tenant.pod_with("web", billed).await;
    pod.runs().await;
    let rules = r#"
version: 1
rules:
  - name: cost-centre
    kind: Pod
    to: host
    when: [{path: metadata.labels.billed, exists: true}]
    set: {path: metadata.labels.centre, value: research}
"#;

    let helm = Helm::on(tenant.host()).await.unwrap();
    let upgrade = [
        "upgrade",
        "pod-syncer",
        Helm::CHART,
        "-nkube-system",
        "--reuse-values",
    ];
    helm.run(&upgrade, &json!({"rules": rules})).await.unwrap();

    let is_labelled = |pod: &Value| pod["metadata"]["labels"]["centre"] == "research";
    pod.host_until("has the rule's label", is_labelled).await;
    assert_eq!(app(&syncer.pod().await)["restartCount"], 0);
    tenant.comes_to_rest().await;
}
