//! A computed value follows its inputs, and a rule that fails stops no status.

use e2e::object::{phase, text, uid};
use serde_json::{Value, json};

use super::{is_warned, stage_with};

const COMPUTING: &str = r#"
rules:
  - name: team
    kind: Pod
    to: host
    when: {path: metadata.name, of: source, equals: web}
    set:
      - {path: metadata.annotations.team, expression: "source.metadata.labels[?'team']"}
      - {path: metadata.labels.tier, expression: "namespaceObject.metadata.labels[?'tier']"}
      - {path: metadata.annotations.owner, expression: "namespaceObject.metadata.annotations[?'owner']"}
      - {path: metadata.labels.phase, expression: source.status.phase}
      - {path: metadata.annotations.node, expression: source.spec.?nodeName}
      - {path: 'spec.containers[0].image', expression: "'app:' + source.metadata.labels[?'build'].orValue('1')"}
      - {path: metadata.labels.size, value: small, ifAbsent: true}
      - {path: 'spec.containers[*].resources.requests.memory', value: 64Mi, ifAbsent: true}
  - name: message
    kind: Pod
    to: virtual
    set:
      path: status.message
      expression: source.spec.hostname + ' of ' + namespaceObject.metadata.annotations[?'owner'].orValue('nobody')
  - name: zone
    kind: Node
    to: virtual
    set: {path: metadata.annotations.zone, expression: "source.metadata.labels[?'zone']"}
"#;

fn metadata(map: &str, keys: Value) -> Value {
    json!({"metadata": {map: keys}})
}

#[tokio::test]
async fn values_follow_the_pod_its_namespace_and_its_node_and_then_rest() {
    let tenant = stage_with(&[], COMPUTING).await.tenant().await;
    let namespace = format!("/api/v1/namespaces/{}", tenant.namespace());
    let pod = tenant
        .pod_with("web", metadata("labels", json!({"team": "ml"})))
        .await;
    let has = async |pointer: &str, value: Option<&str>| {
        pod.host_until(&format!("has {value:?} at {pointer}"), |pod| {
            pod.pointer(pointer).map(text) == value
        })
        .await
    };
    let says = async |message: &str| {
        pod.until(message, |pod| pod["status"]["message"] == message)
            .await
    };
    let node = format!(
        "/api/v1/nodes/{}",
        text(&pod.runs().await["spec"]["nodeName"])
    );
    let first = has("/metadata/labels/phase", Some("Running")).await;
    assert_eq!(
        pod.host_states()[0]["metadata"]["annotations"]["team"],
        "ml"
    );
    has("/metadata/annotations/node", node.rsplit('/').next()).await;
    says("web of nobody").await;

    has("/spec/containers/0/resources/requests/memory", Some("64Mi")).await;
    for size in [Some("large"), None] {
        pod.edit(metadata("labels", json!({"size": size}))).await;
        has("/metadata/labels/size", size.or(Some("small"))).await;
    }
    for team in [Some("data"), None] {
        pod.edit(metadata("labels", json!({"team": team}))).await;
        has("/metadata/annotations/team", team).await;
    }
    tenant
        .api()
        .patch(&namespace, &metadata("labels", json!({"tier": "gold"})))
        .await;
    has("/metadata/labels/tier", Some("gold")).await;
    tenant
        .api()
        .patch(
            &namespace,
            &metadata("annotations", json!({"owner": "ops"})),
        )
        .await;
    has("/metadata/annotations/owner", Some("ops")).await;
    says("web of ops").await;
    pod.edit(metadata("labels", json!({"build": "2"}))).await;
    let last = has("/spec/containers/0/image", Some("app:2")).await;
    tenant
        .host()
        .patch(&node, &metadata("labels", json!({"zone": "a"})))
        .await;
    let has_zone = |node: &Value| node["metadata"]["annotations"]["zone"] == "a";
    tenant.api().until(&node, "has the zone", has_zone).await;

    assert_eq!(uid(&last), uid(&first));
    tenant.comes_to_rest().await;
    let writes = tenant.writes().len();
    tenant.syncer().restart().await;
    tenant.comes_to_rest().await;
    assert_eq!(tenant.writes().len(), writes);
}

const FAILING: &str = "
rules:
  - {name: team, kind: Pod, to: host, set: {path: metadata.annotations.team, expression: source.metadata.labels.team}}
  - {name: note, kind: Pod, to: virtual, set: {path: status.message, expression: source.metadata.labels.note}}
  - {name: zone, kind: Node, to: virtual, set: {path: metadata.annotations.zone, expression: source.metadata.labels.zone}}
";

#[tokio::test]
async fn a_rule_that_fails_refuses_its_write_and_no_status_waits_for_it() {
    let tenant = stage_with(&[], FAILING).await.tenant().await;
    let pod = tenant.pod("web").await;
    is_warned(
        &pod,
        "RuleFailed",
        "The rule team failed: no such key: `team`",
    )
    .await;
    assert_eq!(pod.host_pod_count(), 0);

    pod.edit(metadata("labels", json!({"team": "ml"}))).await;

    // Its node is refused, so the pod cannot be bound.
    assert!(pod.runs().await["spec"]["nodeName"].is_null());
    is_warned(&pod, "RuleFailed", "The rule note failed").await;
    tenant.syncer().logs("The rule zone failed").await;
    let node = format!(
        "/api/v1/nodes/{}",
        text(&pod.on_host().await["spec"]["nodeName"])
    );
    tenant
        .host()
        .patch(&node, &metadata("labels", json!({"zone": "a"})))
        .await;
    pod.until("is bound", |pod| pod["spec"]["nodeName"].is_string())
        .await;
    pod.exit(0).await;
    assert_eq!(phase(&pod.finishes().await), "Succeeded");
    tenant.comes_to_rest().await;
}
