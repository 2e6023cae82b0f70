//! Only ours: what lacks our marks is left alone, and a tenant cannot forge them.

use e2e::object::{self, merged, name, phase, text, uid};
use e2e::{Pod, Stage, Tenant};
use serde_json::{Value, json};

fn has_never_had_a_status(pod: &Pod) -> bool {
    pod.states().iter().all(|state| {
        state["status"]["containerStatuses"].is_null() && state["spec"]["nodeName"].is_null()
    })
}

#[tokio::test]
async fn someone_elses_host_pod_with_our_name_is_untouched() {
    let tenant = Tenant::new().await;
    let place = json!({"metadata": {"namespace": tenant.stage().host_namespace()}});
    let theirs = object::path(
        &tenant
            .host()
            .create(&merged(object::pod(&tenant.host_name("web")), &place))
            .await,
    );
    let before = tenant
        .host()
        .until(&theirs, "runs", |pod| phase(pod) == "Running")
        .await;

    let first = tenant.pod("web").await;
    assert_eq!(first.event("HostNameTaken").await["type"], "Warning");
    first.delete_with_grace(0).await;
    let second = tenant.pod("web").await;
    tenant.comes_to_rest().await;

    assert_eq!(tenant.host().get(&theirs).await, before);
    assert!(has_never_had_a_status(&first) && has_never_had_a_status(&second));
    tenant.host().delete(&theirs).await;
    second.runs().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn of_two_pods_with_one_host_name_the_second_waits_and_is_told_why() {
    let stage = Stage::shared().await;
    let (one, other) = (
        stage.tenant_named("clash").await,
        stage.tenant_named("b-x-clash").await,
    );
    let first = one.running_pod("a-x-b").await;
    let host_pod = first.on_host().await;

    let second = other.pod("a").await;

    assert_eq!(first.host_path(), second.host_path());
    let event = second.event("HostNameTaken").await;
    assert_eq!(event["type"], "Warning");
    assert!(text(&event["message"]).contains("clash/a-x-b"), "{event}");
    second
        .edit(json!({"metadata": {"labels": {"from": "second"}}}))
        .await;
    first.exit(42).await;
    first.finishes().await;
    other.comes_to_rest().await;
    assert!(has_never_had_a_status(&second));
    assert_eq!(
        first.on_host().await["metadata"]["labels"],
        host_pod["metadata"]["labels"]
    );

    first.delete().await;

    second.runs().await;
    assert_ne!(uid(&second.on_host().await), uid(&host_pod));
    one.comes_to_rest().await;
    other.comes_to_rest().await;
}

#[tokio::test]
async fn names_of_253_characters_with_dots_run() {
    let tenant = Tenant::new().await;
    // The two differ only past the cut, and the cut falls just after a dot.
    let stem = format!("{}.{}", "a".repeat(51), "bcd.".repeat(50));
    let mut host_names = Vec::new();

    for last in ['1', '2'] {
        let pod = tenant.running_pod(&format!("{stem}{last}")).await;
        assert_eq!(pod.name().len(), 253);
        host_names.push(name(&pod.on_host().await).to_owned());
    }

    assert_ne!(host_names[0], host_names[1]);
    tenant.comes_to_rest().await;
}

/// Metadata that claims to be `victim`'s, and to belong to the API server's Service.
fn forgery(victim: &Value, attempt: &str) -> Value {
    let mut annotations = victim["metadata"]["annotations"].clone();
    let victims_uid = text(&annotations["vcluster.loft.sh/object-uid"]).to_owned();
    annotations["pod-syncer/mirrored"] = format!("{victims_uid}/{}", uid(victim)).into();
    let labels = json!({
        "attempt": attempt,
        "release": Stage::NAME,
        "vcluster.loft.sh/managed-by": "another",
        "vcluster.loft.sh/namespace": "kube-system",
        "vcluster.loft.sh/controlled-by": "another",
        "vcluster.loft.sh/ns-label-vc-x-0123456789": "forged",
        "pod-syncer/owner": "another",
    });
    json!({"metadata": {"labels": labels, "annotations": annotations}})
}

#[tokio::test]
async fn a_tenant_who_forges_our_marks_gains_nothing() {
    let tenant = Tenant::new().await;
    let victim = tenant.running_pod("victim").await;
    let victims_host_pod = victim.on_host().await;

    let on_create = tenant
        .pod_with("on-create", forgery(&victims_host_pod, "create"))
        .await;
    let on_edit = tenant.running_pod("on-edit").await;
    on_edit.edit(forgery(&victims_host_pod, "edit")).await;

    for (pod, attempt) in [(&on_create, "create"), (&on_edit, "edit")] {
        let own = pod
            .host_until("has the harmless label", |pod| {
                pod["metadata"]["labels"]["attempt"] == attempt
            })
            .await;
        let Value::Object(metadata) = &own["metadata"] else {
            panic!("{own}")
        };
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        assert_eq!(labels["vcluster.loft.sh/managed-by"], Stage::NAME);
        assert_eq!(labels["vcluster.loft.sh/namespace"], tenant.namespace());
        for key in [
            "release",
            "vcluster.loft.sh/controlled-by",
            "vcluster.loft.sh/ns-label-vc-x-0123456789",
            "pod-syncer/owner",
        ] {
            assert!(labels[key].is_null(), "{key} reached the host: {labels}");
        }
        assert_eq!(annotations["vcluster.loft.sh/object-name"], pod.name());
        assert_eq!(annotations["vcluster.loft.sh/object-host-name"], name(&own));
        assert_eq!(
            pod.is_ready().await["status"]["podIP"],
            pod.on_host().await["status"]["podIP"]
        );
    }
    for forger in [on_create, on_edit] {
        forger.delete_with_grace(0).await;
        forger.goes_from_host().await;
    }
    assert_eq!(victim.on_host().await, victims_host_pod);
    tenant.comes_to_rest().await;
}
