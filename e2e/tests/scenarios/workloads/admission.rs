//! One owner: what the host's admission adds, rewrites or forbids is left as the host wants it.

use e2e::object::{self, condition, exit_code, holds, merged, phase};
use e2e::{Refusal, Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::{app, is_warned, named, names};

async fn tenant() -> Tenant {
    Stage::shared_with_newest_host().await.tenant().await
}

/// Has the host admit this tenant's pods by a policy, and returns the path of its binding.
pub(super) async fn enact(
    tenant: &Tenant,
    kind: &str,
    version: &str,
    operations: &[&str],
    spec: Value,
) -> String {
    let version = format!("admissionregistration.k8s.io/{version}");
    let metadata = json!({"name": tenant.namespace()});
    let constraints = json!({"matchConstraints": {
        "resourceRules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["pods"],
            "operations": operations,
        }],
        "objectSelector": {"matchLabels": {"vcluster.loft.sh/namespace": tenant.namespace()}},
    }});
    let spec = merged(spec, &constraints);
    let policy = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
    tenant.host().create(&policy).await;
    let mut spec = json!({"policyName": tenant.namespace()});
    if kind.starts_with("Validating") {
        spec["validationActions"] = json!(["Deny"]);
    }
    let binding = json!({
        "apiVersion": version,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "spec": spec,
    });
    object::path(&tenant.host().create(&binding).await)
}

/// A policy takes effect some time after it is made. A dry run shows when.
pub(super) async fn in_force(
    tenant: &Tenant,
    pod: Value,
    shows: impl Fn(Result<Value, Refusal>) -> bool,
) {
    let labels =
        json!({"metadata": {"labels": {"vcluster.loft.sh/namespace": tenant.namespace()}}});
    let (pod, path) = (
        merged(pod, &labels),
        tenant.stage().host_path("pods?dryRun=All"),
    );
    eventually("the policy is in force", async || {
        shows(tenant.host().try_post(&path, &pod).await).then_some(())
    })
    .await;
}

/// `patch` is a CEL list of `JSONPatch`, whose work on a plain pod leaves `trace` in it.
async fn mutate(tenant: &Tenant, operations: &[&str], patch: &str, trace: &str) {
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}});
    let spec = json!({"mutations": [mutation], "reinvocationPolicy": "Never"});
    enact(
        tenant,
        "MutatingAdmissionPolicy",
        "v1beta1",
        operations,
        spec,
    )
    .await;
    in_force(tenant, object::pod("probe"), |admitted| {
        admitted.is_ok_and(|pod| pod.to_string().contains(trace))
    })
    .await;
}

fn new_image(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

#[tokio::test]
async fn an_injected_sidecar_never_shows_and_edits_find_their_container_by_name() {
    let tenant = tenant().await;
    let inject = r#"[
        JSONPatch{op: "add", path: "/spec/containers/0", value: {"name": "a-mesh", "image": "proxy:1"}},
        JSONPatch{op: "add", path: "/spec/initContainers", value: [{"name": "mesh-init", "image": "proxy:1"}]}
    ]"#;
    mutate(&tenant, &["CREATE"], inject, "a-mesh").await;
    let (finishing, evicted) = (tenant.running_pod("a").await, tenant.running_pod("b").await);

    finishing.edit(new_image("app:2")).await;

    finishing
        .until("runs the new image", |pod| {
            pod["status"]["containerStatuses"][0]["image"] == "app:2"
        })
        .await;
    let host_pod = finishing.on_host().await;
    assert_eq!(names(&host_pod["spec"]["containers"]), ["a-mesh", "app"]);
    assert_eq!(host_pod["spec"]["containers"][0]["image"], "proxy:1");
    let kubelet = tenant.stage().kubelet();
    kubelet
        .exit_container(&finishing.host_path(), "a-mesh", 0)
        .await;
    finishing.exit(42).await;
    assert_eq!(exit_code(&finishing.finishes().await), Some(42));
    evicted.force_delete_on_host().await;
    assert_eq!(phase(&evicted.goes().await), "Failed");
    tenant.comes_to_rest().await;
    for state in [finishing.states(), evicted.states()].concat() {
        let shown = format!("{}{}", state["spec"], state["status"]);
        assert!(!shown.contains("mesh"), "{shown}");
    }
}

#[tokio::test]
async fn a_gate_that_the_hosts_queue_added_stays() {
    let tenant = tenant().await;
    let enqueue = r#"has(object.spec.schedulingGates)
        ? [JSONPatch{op: "add", path: "/spec/schedulingGates/-", value: {"name": "hosts-queue"}}]
        : [JSONPatch{op: "add", path: "/spec/schedulingGates", value: [{"name": "hosts-queue"}]}]"#;
    mutate(&tenant, &["CREATE"], enqueue, "hosts-queue").await;
    let gates = |gates: Value| json!({"spec": {"schedulingGates": gates}});
    let pod = tenant
        .pod_with("batch", gates(json!([{"name": "own"}])))
        .await;
    let host_pod = pod.on_host().await;
    assert_eq!(
        names(&host_pod["spec"]["schedulingGates"]),
        ["own", "hosts-queue"]
    );

    tenant.api().patch(&pod.path(), &gates(Value::Null)).await;

    let is_queued = |pod: &Value| names(&pod["spec"]["schedulingGates"]) == ["hosts-queue"];
    pod.host_until("has only the host's gate", is_queued).await;
    tenant.comes_to_rest().await;
    assert!(is_queued(&pod.on_host().await));
    let waiting = pod.get().await;
    assert_eq!(
        condition(&waiting, "PodScheduled")["reason"],
        "SchedulingGated"
    );

    // A queue admits a pod to the nodes that it chose.
    let admitted =
        json!({"schedulingGates": null, "nodeSelector": {"kubernetes.io/hostname": "node-b"}});
    tenant
        .host()
        .patch(&pod.host_path(), &json!({"spec": admitted}))
        .await;
    assert_eq!(pod.runs().await["spec"]["nodeName"], "node-b");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn an_image_that_the_host_rewrote_is_not_written_back() {
    let tenant = tenant().await;
    let rewrite = r#"object.spec.containers.filter(c, !c.image.startsWith("mirror.test/")).map(c,
        JSONPatch{op: "replace", path: "/spec/containers/0/image", value: "mirror.test/" + c.image})"#;
    mutate(&tenant, &["CREATE", "UPDATE"], rewrite, "mirror.test/").await;
    let pod = tenant.running_pod("web").await;

    pod.edit(json!({"metadata": {"labels": {"edited": "yes"}}}))
        .await;
    pod.host_until("has the label", |pod| {
        pod["metadata"]["labels"]["edited"] == "yes"
    })
    .await;
    pod.edit(new_image("app:2")).await;

    pod.host_until("has the new image, from the mirror", |pod| {
        pod["spec"]["containers"][0]["image"] == "mirror.test/app:2"
    })
    .await;
    tenant.comes_to_rest().await;
    assert_eq!(pod.get().await["spec"]["containers"][0]["image"], "app:2");
    // The policy would mask a write of the old name, but the audit log does not.
    let mut edits = tenant.writes();
    edits.retain(|write| write.verb == "patch" && write.resource == "pods" && write.code == 200);
    assert_eq!(edits.len(), 2, "{edits:#?}");
}

#[tokio::test]
async fn a_cnis_annotations_survive_the_tenants_edits() {
    const ADDRESS: &str = "cni.example.com/address";
    let tenant = tenant().await;
    let label = r#"[JSONPatch{op: "add", path: "/metadata/labels/network", value: "by-policy"}]"#;
    mutate(&tenant, &["CREATE"], label, "by-policy").await;
    let annotate = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    let pod = tenant.pod_with("web", annotate(json!({"step": "0"}))).await;
    pod.runs().await;
    let by_cni = annotate(json!({ADDRESS: "10.0.0.7"}));
    tenant.host().patch(&pod.host_path(), &by_cni).await;

    for (step, own) in [
        ("1", Value::Null),
        ("2", json!("forged")),
        ("3", Value::Null),
    ] {
        let metadata =
            json!({"annotations": {"step": step, ADDRESS: own}, "labels": {"network": own}});
        pod.edit(json!({"metadata": metadata})).await;

        let has_step = |pod: &Value| pod["metadata"]["annotations"]["step"] == step;
        let metadata = &pod.host_until("has the edit", has_step).await["metadata"];
        assert_eq!(metadata["annotations"][ADDRESS], "10.0.0.7");
        assert_eq!(metadata["labels"]["network"], "by-policy");
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn status_flows_and_other_edits_too_while_one_edit_is_refused() {
    let tenant = tenant().await;
    let signed = json!({
        "expression": "object.spec.containers.all(c, c.image != 'app:unsigned')",
        "message": "images must be signed",
    });
    let (operations, spec) = (["CREATE", "UPDATE"], json!({"validations": [signed]}));
    let binding = enact(
        &tenant,
        "ValidatingAdmissionPolicy",
        "v1",
        &operations,
        spec,
    )
    .await;
    let unsigned = json!({"spec": {"containers": app(json!({"image": "app:unsigned"}))}});
    let probe = merged(object::pod("probe"), &unsigned);
    in_force(&tenant, probe, |admitted| admitted.is_err()).await;
    let pod = tenant.running_pod("web").await;

    let labelled = json!({"metadata": {"labels": {"edited": "yes"}}});
    pod.edit(merged(new_image("app:unsigned"), &labelled)).await;

    is_warned(&pod, "EditRefused", "images must be signed").await;
    pod.host_until("has the label", |pod| {
        pod["metadata"]["labels"]["edited"] == "yes"
    })
    .await;
    pod.probe(false).await;
    let unready = pod.until("is not ready", |pod| !holds(pod, "Ready")).await;
    assert_eq!(
        named(&unready["status"]["containerStatuses"], "app")["image"],
        "app:1"
    );

    tenant.host().delete(&binding).await;
    pod.until("runs the new image", |pod| {
        pod["status"]["containerStatuses"][0]["image"] == "app:unsigned"
    })
    .await;
    tenant.is_quiet().await;
}
