//! Something on the host takes our marks off a host pod. It is still ours, and is neither failed nor left behind.

use e2e::object::{exit_code, is_terminal, uid};
use e2e::{Pod, Stage, Tenant};
use serde_json::{Value, json};

const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";

fn with_label(value: Value) -> Value {
    json!({"metadata": {"labels": {MANAGED_BY: value}}})
}

async fn gets_its_marks_and_ends_as_usual(pod: &Pod, before: &Value) {
    let is_marked = |it: &Value| it["metadata"]["labels"][MANAGED_BY] == Stage::NAME;
    assert_eq!(
        uid(&pod.host_until("is marked", is_marked).await),
        uid(before)
    );
    assert!(!pod.states().iter().any(is_terminal));
    pod.exit(42).await;
    assert_eq!(exit_code(&pod.finishes().await), Some(42));
}

#[tokio::test]
async fn a_host_pod_that_loses_a_mark_gets_it_back() {
    let tenant = Tenant::new().await;
    let no_uid = json!({"metadata": {"annotations": {"vcluster.loft.sh/object-uid": null}}});
    for (name, damage) in [
        ("unlabelled", with_label(Value::Null)),
        ("relabelled", with_label("another".into())),
        ("unnamed", no_uid),
    ] {
        let pod = tenant.running_pod(name).await;

        let before = tenant.host().patch(&pod.host_path(), &damage).await;

        gets_its_marks_and_ends_as_usual(&pod, &before).await;
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn host_pods_that_lose_their_label_while_the_syncer_is_down_are_found() {
    let tenant = Tenant::alone(&[]).await;
    let (pod, orphan) = (
        tenant.running_pod("web").await,
        tenant.running_pod("old").await,
    );
    tenant.syncer().stop().await;

    let unlabelled = with_label(Value::Null);
    let before = tenant.host().patch(&pod.host_path(), &unlabelled).await;
    tenant.host().patch(&orphan.host_path(), &unlabelled).await;
    orphan.delete_with_grace(0).await;
    tenant.syncer().restart().await;

    gets_its_marks_and_ends_as_usual(&pod, &before).await;
    tenant.host().until_gone(&orphan.host_path()).await;
    tenant.comes_to_rest().await;
}
