//! A store that `vcluster restore` has written: each pod has its UID and its marks, but no node and no status.

use e2e::object::{exit_code, is_terminating, merged, phase, uid};
use e2e::{Pod, Tenant};
use futures::future::join_all;
use serde_json::{Value, json};

/// Waits until the pod runs, and returns its host pod.
async fn runs_again(pod: &Pod) -> Value {
    let runs = |it: &Value| phase(it) == "Running";
    let (shown, host_pod) = (pod.until("runs", runs).await, pod.on_host().await);
    let mark = format!("{}/{}", pod.uid(), uid(&host_pod));
    assert_eq!(
        shown["metadata"]["annotations"]["pod-syncer/mirrored"],
        mark
    );
    assert_eq!(shown["spec"]["nodeName"], host_pod["spec"]["nodeName"]);
    host_pod
}

#[tokio::test]
async fn restored_pods_run_again_whatever_has_become_of_their_host_pods() {
    let tenant = Tenant::alone(&[]).await;
    let names = ["gone", "going", "kept"];
    let pods = join_all(names.map(async |name| tenant.running_pod(name).await)).await;
    let [gone, going, kept] = &pods[..] else {
        unreachable!()
    };
    let host_pods = join_all(pods.iter().map(Pod::on_host)).await;
    let cleared =
        json!({"spec": {"nodeName": null}, "status": null, "metadata": {"resourceVersion": null}});
    let snapshot = join_all(
        pods.iter()
            .map(async |pod| merged(pod.get().await, &cleared)),
    )
    .await;
    tenant.syncer().stop().await;

    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    let host = tenant.host();
    (host.patch(&going.host_path(), &finalizers(json!(["example.com/slow"])))).await;
    for pod in [gone, going] {
        host.delete(&pod.host_path()).await;
    }
    gone.goes_from_host().await;
    tenant.api().restore(&snapshot).await;
    tenant.syncer().restart().await;

    assert_eq!(uid(&runs_again(kept).await), uid(&host_pods[2]));
    let new = runs_again(gone).await;
    host.patch(&going.host_path(), &finalizers(Value::Null))
        .await;
    assert_ne!(uid(&runs_again(going).await), uid(&host_pods[1]));
    assert_ne!(uid(&new), uid(&host_pods[0]));
    for pod in &pods {
        assert!(!pod.states().iter().any(is_terminating), "{}", pod.name());
    }

    // From here on it is a pod like any other.
    gone.exit(3).await;
    gone.force_delete_on_host().await;
    assert_eq!(exit_code(&gone.goes().await), Some(3));
    assert_eq!(gone.host_pod_count(), 2);
    tenant.comes_to_rest().await;
}
