//! Rules give the copies of ConfigMaps and Secrets their labels and annotations, and may deny a copy.

use std::fs;

use e2e::object::{self, condition, text, uid};
use e2e::{Pod, Tenant};
use serde_json::{Value, json};

use super::{is_warned, stage_with};

/// This is a password, and its form in a Secret.
const PASSWORD: [&str; 2] = ["sesame", "c2VzYW1l"];

const RULES: &str = r#"
rules:
  - {name: teams, kind: ConfigMap, to: host, pass: 'metadata.labels["team/*"]'}
  - {name: notes, kind: Secret, to: host, pass: 'metadata.annotations["*"]'}
  - name: restricted
    kind: Secret
    to: host
    when: {path: metadata.labels.restricted, of: source, exists: true}
    deny: It is restricted.
"#;

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

async fn mounting(tenant: &Tenant, name: &str, volume: Value) -> Pod {
    let volume = object::merged(json!({"name": "data"}), &volume);
    (tenant.pod_with(name, json!({"spec": {"volumes": [volume]}}))).await
}

async fn copy_for(tenant: &Tenant, pod: &Pod, kind: &str, pointer: &str) -> String {
    let volume = &pod.on_host().await["spec"]["volumes"][0];
    let name = text(volume.pointer(pointer).unwrap());
    tenant.stage().host_path(&format!("{kind}/{name}"))
}

#[tokio::test]
async fn a_copy_follows_its_source_and_the_rules_and_keeps_what_the_host_adds() {
    let tenant = stage_with(&[], RULES).await.tenant().await;
    let metadata = json!({"name": "app", "labels": {"team/a": "1", "grafana_dashboard": "1"}});
    let source = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let source = object::path(&tenant.create_object(source).await);
    let pod = mounting(&tenant, "web", json!({"configMap": {"name": "app"}})).await;
    pod.runs().await;
    let copy = copy_for(&tenant, &pod, "configmaps", "/configMap/name").await;
    let comes_to_have = async |mut labels: Value| {
        labels["pod-syncer/owner"] = "vc".into();
        let has_them = |copy: &Value| copy["metadata"]["labels"] == labels;
        (tenant
            .host()
            .until(&copy, &format!("has {labels}"), has_them))
        .await
    };
    let first = comes_to_have(json!({"team/a": "1"})).await;
    let by_the_host = labelled(json!({"team/host": "1"}));
    tenant.host().patch(&copy, &by_the_host).await;

    let edit = labelled(json!({"team/a": null, "team/b": "2"}));
    tenant.api().patch(&source, &edit).await;
    comes_to_have(json!({"team/b": "2", "team/host": "1"})).await;

    // What was sent is recorded on the copy, so a new process can take it away too.
    tenant.syncer().restart().await;
    tenant.comes_to_rest().await;
    let set = "set: {path: metadata.labels.tier, value: gold}";
    let rules = format!("{{version: 1, rules: [{{name: a, kind: ConfigMap, to: host, {set}}}]}}");
    fs::write(tenant.syncer().launch().file("rules.yaml"), rules).unwrap();
    let last = comes_to_have(json!({"tier": "gold", "team/host": "1"})).await;

    assert_eq!(uid(&last), uid(&first));
    tenant.comes_to_rest().await;
    assert_eq!(pod.host_pod_count(), 1);
}

#[tokio::test]
async fn a_denied_copy_holds_back_new_pods_only_and_its_data_shows_nowhere() {
    let tenant = stage_with(&[], RULES).await.tenant().await;
    let [password, encoded] = PASSWORD;
    let applied = json!({"stringData": {"key": password}}).to_string();
    let annotations =
        json!({"note": "a", "kubectl.kubernetes.io/last-applied-configuration": applied});
    let metadata = json!({"name": "db", "labels": {"restricted": ""}, "annotations": annotations});
    let source = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": encoded}});
    let source = object::path(&tenant.create_object(source).await);
    let why = r#"Secret "db" is not copied to the host. The rule restricted denies this: It is restricted."#;
    let waiting = async |name| {
        let pod = mounting(&tenant, name, json!({"secret": {"secretName": "db"}})).await;
        let says_why = |pod: &Value| condition(pod, "PodScheduled")["message"] == why;
        pod.until("says why it waits", says_why).await;
        assert_eq!(pod.host_pod_count(), 0);
        pod
    };

    let first = waiting("first").await;
    let secrets = tenant
        .host()
        .list(&tenant.stage().host_path("secrets"))
        .await;
    assert!(secrets.iter().all(|it| it["data"]["key"] != encoded));

    let allow = labelled(json!({"restricted": null}));
    tenant.api().patch(&source, &allow).await;
    first.runs().await;
    let path = copy_for(&tenant, &first, "secrets", "/secret/secretName").await;
    let copy = tenant.host().get(&path).await;
    assert_eq!(copy["metadata"]["annotations"]["note"], "a");

    let deny = json!({"metadata": {"labels": {"restricted": ""}}, "data": {"key": "bmV3"}});
    tenant.api().patch(&source, &deny).await;
    tenant.syncer().restart().await;
    let second = waiting("second").await;
    is_warned(&second, "RuleDenied", why).await;
    tenant.comes_to_rest().await;
    assert_eq!(tenant.host().get(&path).await, copy);

    let events = json!(tenant.api().list(&tenant.path("events")).await);
    let (_, metrics) = tenant.syncer().get("/metrics").await;
    let shown = format!(
        "{}{events}{metrics}{}",
        tenant.syncer().log(),
        copy["metadata"]
    );
    assert!(PASSWORD.iter().all(|secret| !shown.contains(secret)));
}
