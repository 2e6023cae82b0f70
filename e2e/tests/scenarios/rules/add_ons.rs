//! A tenant's pod cannot ask the host's add-ons for a network, an address or a cloud role.

use e2e::Tenant;
use serde_json::{Value, json};

use super::{is_warned, stage_with};

const NETWORKS: &str = "k8s.v1.cni.cncf.io/networks";
const ROLE: &str = "iam.amazonaws.com/role";

fn with_key(map: &str, key: &str, value: &str) -> Value {
    json!({"metadata": {map: {key: value}}})
}

#[tokio::test]
async fn by_default_neither_a_new_pod_nor_an_edit_can() {
    let tenant = Tenant::new().await;
    let cases = [
        ("annotations", NETWORKS, "networks"),
        ("annotations", "cni.projectcalico.org/ipAddrs", "networks"),
        ("annotations", ROLE, "cloud-roles"),
        ("labels", "aadpodidbinding", "cloud-roles"),
    ];
    for (number, (map, key, rule)) in cases.into_iter().enumerate() {
        let (asks, rule) = (with_key(map, key, "theirs"), format!("chooses-{rule}"));
        let new = tenant
            .pod_with(&format!("new-{number}"), asks.clone())
            .await;
        let edited = tenant.running_pod(&format!("edited-{number}")).await;
        edited.edit(asks).await;

        is_warned(&new, "RuleDenied", &rule).await;
        is_warned(&edited, "RuleDenied", &rule).await;
        assert_eq!(new.host_pod_count(), 0);
        assert!(edited.on_host().await["metadata"][map][key].is_null());
    }
}

#[tokio::test]
async fn the_operator_can_and_a_pod_that_has_such_a_key_still_takes_edits() {
    let rules = format!(
        "disable: [operator-chooses-cloud-roles]\nrules:\n- {{name: ours, kind: Pod, to: host, \
         set: {{path: 'metadata.annotations[\"{NETWORKS}\"]', value: tenants}}}}"
    );
    let stage = stage_with(&[], &rules).await;
    let tenant = stage.tenant().await;
    let pod = tenant
        .pod_with("web", with_key("annotations", ROLE, "own"))
        .await;
    let annotations = &pod.on_host().await["metadata"]["annotations"];
    assert!(annotations[NETWORKS] == "tenants" && annotations[ROLE] == "own");
    stage.syncer().kill();

    stage.launch().start().await;

    pod.edit(with_key("labels", "a", "b")).await;
    let has_label = |pod: &Value| pod["metadata"]["labels"]["a"] == "b";
    let edited = pod.host_until("has the label", has_label).await;
    assert_eq!(edited["metadata"]["annotations"][ROLE], "own");
}
