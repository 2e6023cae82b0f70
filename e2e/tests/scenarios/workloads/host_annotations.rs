//! The annotations that `--host-annotation` names are the host's, and the tenant sees them.

use e2e::Tenant;
use serde_json::{Value, json};

const STATUS: &str = "k8s.v1.cni.cncf.io/network-status";

fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

#[tokio::test]
async fn a_named_key_flows_up_and_never_down() {
    let tenant = Tenant::alone(&[&format!("--host-annotation={STATUS}")]).await;
    let pod = tenant
        .pod_with("web", annotated(json!({STATUS: "forged"})))
        .await;
    pod.is_ready().await;
    let shows = async |value: Value| {
        let has_it = |pod: &Value| pod["metadata"]["annotations"][STATUS] == value;
        pod.until(&format!("shows {value}"), has_it).await
    };

    for value in [json!("[\"net1\"]"), json!("[]"), Value::Null, json!("last")] {
        let plugins = annotated(json!({STATUS: value, "example.com/private": "yes"}));
        tenant.host().patch(&pod.host_path(), &plugins).await;

        let shown = shows(value).await;
        assert!(shown["metadata"]["annotations"]["example.com/private"].is_null());
    }

    pod.edit(annotated(json!({STATUS: "forged"}))).await;
    shows(json!("last")).await;
    tenant.comes_to_rest().await;
    let on_host = pod.host_states();
    assert!(
        on_host
            .iter()
            .all(|pod| !pod["metadata"].to_string().contains("forged"))
    );
}
