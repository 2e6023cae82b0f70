//! Host pods that run as vcluster's copies of their service accounts and priority classes.

use e2e::object::{self, condition, merged, text};
use e2e::{Permissions, PlaneOptions, Pod, Scope, Stage, Tenant, Version};
use serde_json::{Value, json};

use super::admission::{enact, in_force};
use super::named;

async fn says(pod: &Pod, why: &str) {
    let says_it = |pod: &Value| text(&condition(pod, "PodScheduled")["message"]).contains(why);
    pod.until(&format!("says {why:?}"), says_it).await;
    assert_eq!(pod.host_pod_count(), 0);
}

/// Makes a host object with another's marks, sees the pod refuse it, and then gives it its own.
async fn copy_by_stages(tenant: &Tenant, pod: &Pod, copy: Value, name: &str) {
    says(pod, "to reach the host").await;
    let of = |name| json!({"metadata": {"annotations": {"vcluster.loft.sh/object-name": name}}});
    let copy = tenant.host().create(&merged(copy, &of("another"))).await;
    says(pod, "belongs to another").await;
    tenant.host().patch(&object::path(&copy), &of(name)).await;
}

#[tokio::test]
async fn a_pod_gets_its_own_accounts_identity_and_its_own_class() {
    let host = PlaneOptions::host(Version::newest());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::tenant())).await;
    let classes = "priorityclasses.scheduling.k8s.io";
    stage
        .grant(&Permissions::least().allow(Scope::HostCluster, classes, "list watch"))
        .await;
    let flags = [
        "--host-service-accounts=synced",
        "--host-priority-classes=synced",
    ];
    stage.launch().flags(&flags).start().await;
    let (tenant, host_namespace) = (stage.tenant().await, stage.host_namespace());
    let account = tenant.host_name("billing");
    // As a cloud's identity webhook does.
    let injects = "[
        JSONPatch{op: 'add', path: '/spec/volumes/-', value: {'name': dyn('cloud'), 'projected':
            dyn({'sources': [{'serviceAccountToken': {'path': 'token', 'audience': 'sts'}}]})}},
        JSONPatch{op: 'add', path: '/spec/containers/0/volumeMounts/-', value: {'name': 'cloud', 'mountPath': '/cloud'}},
        JSONPatch{op: 'add', path: '/spec/containers/0/env', value: [{'name': 'ROLE', 'value': string(object.spec.serviceAccountName)}]}]";
    let policy = json!({
        "reinvocationPolicy": "Never",
        "matchConditions": [{"name": "by-account", "expression": format!("object.spec.serviceAccountName in ['default', '{account}']")}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": injects}}],
    });
    enact(
        &tenant,
        "MutatingAdmissionPolicy",
        "v1beta1",
        &["CREATE"],
        policy,
    )
    .await;
    let is_injected = |reply: Result<Value, _>| {
        reply.is_ok_and(|pod| !named(&pod["spec"]["volumes"], "cloud").is_null())
    };
    in_force(&tenant, object::pod("probe"), is_injected).await;
    let own =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "billing"}});
    tenant.create_object(own.clone()).await;

    let pod = tenant
        .pod_with("web", json!({"spec": {"serviceAccountName": "billing"}}))
        .await;

    let metadata = json!({
        "name": account,
        "namespace": host_namespace,
        "labels": {"vcluster.loft.sh/managed-by": Stage::NAME},
        "annotations": {"vcluster.loft.sh/object-namespace": tenant.namespace()},
    });
    copy_by_stages(
        &tenant,
        &pod,
        merged(own, &json!({"metadata": metadata})),
        "billing",
    )
    .await;
    let shown = pod.runs().await;
    pod.edit(json!({"metadata": {"labels": {"edited": "yes"}}}))
        .await;
    let on_host = pod
        .host_until("has the edit", |pod| {
            pod["metadata"]["labels"]["edited"] == "yes"
        })
        .await;
    let spec = &on_host["spec"];
    assert_eq!(spec["serviceAccountName"], account);
    assert_eq!(
        named(&spec["containers"][0]["env"], "ROLE")["value"],
        account
    );
    assert_eq!(
        spec.to_string().matches("\"serviceAccountToken\"").count(),
        1,
        "{spec}"
    );
    assert!(!shown.to_string().contains("cloud"), "{shown}");

    let spec =
        json!({"serviceAccountName": "billing", "priorityClassName": "system-cluster-critical"});
    let pod = tenant.pod_with("urgent", json!({"spec": spec})).await;

    let class = format!("vcluster-system-cluster-critical-x-{host_namespace}-x-vc");
    let labels = json!({"vcluster.loft.sh/managed-by": format!("{host_namespace}-x-vc")});
    let copy = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": class, "labels": labels}, "value": 77});
    copy_by_stages(&tenant, &pod, copy, "system-cluster-critical").await;
    pod.runs().await;
    let spec = pod.on_host().await["spec"].take();
    assert_eq!(
        (text(&spec["priorityClassName"]), &spec["priority"]),
        (&*class, &json!(77))
    );
    tenant.comes_to_rest().await;
}
