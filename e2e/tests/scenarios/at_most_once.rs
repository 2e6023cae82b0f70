//! At most once: a virtual pod never runs twice, and never shows another's status.

use e2e::object::{exit_code, is_terminal, is_terminating, items, phase};
use e2e::{Stage, Tenant};
use serde_json::json;

#[tokio::test]
async fn a_finished_pod_whose_host_pod_is_removed_keeps_its_phase_and_does_not_run_again() {
    let tenant = Tenant::new().await;
    for (name, code, outcome) in [("done", 0, "Succeeded"), ("broken", 3, "Failed")] {
        // The finalizer keeps the pod in the syncer's sight after it has been deleted.
        let pod = tenant
            .pod_with(
                name,
                json!({"metadata": {"finalizers": ["example.com/keep"]}}),
            )
            .await;
        pod.exit(code).await;
        pod.finishes().await;

        pod.force_delete_on_host().await;

        pod.until("is deleted", is_terminating).await;
        tenant.comes_to_rest().await;
        tenant
            .api()
            .patch(&pod.path(), &json!({"metadata": {"finalizers": null}}))
            .await;
        pod.goes().await;
        for state in pod.states().iter().skip_while(|state| !is_terminal(state)) {
            assert_eq!(
                (phase(state), exit_code(state)),
                (outcome, Some(code.into()))
            );
        }
        assert_eq!(pod.host_pod_count(), 1);
    }
}

#[tokio::test]
async fn pods_whose_host_pods_went_while_the_syncer_was_dead_do_not_run_again() {
    let tenant = Tenant::alone(&[]).await;
    let (done, running) = (
        tenant.running_pod("done").await,
        tenant.running_pod("running").await,
    );
    done.exit(0).await;
    done.finishes().await;
    tenant.syncer().kill();

    done.force_delete_on_host().await;
    running.force_delete_on_host().await;
    tenant.syncer().restart().await;

    assert_eq!(phase(&done.goes().await), "Succeeded");
    assert_eq!(phase(&running.goes().await), "Failed");
    tenant.comes_to_rest().await;
    assert_eq!((done.host_pod_count(), running.host_pod_count()), (1, 1));
}

#[tokio::test]
async fn a_new_pod_of_the_same_name_never_shows_the_old_ones_status() {
    let tenant = Tenant::new().await;
    let mut pods = Vec::new();

    // Each has an image of its own, and is deleted at another point of its life.
    for n in 0..20 {
        let image = format!("app:{n}");
        let pod = tenant
            .pod_with(
                "db-0",
                json!({"spec": {"containers": [{"name": "app", "image": image}]}}),
            )
            .await;
        match n % 4 {
            0 => drop(pod.runs().await),
            1 => {}
            2 => drop(pod.on_host().await),
            _ => {
                pod.runs().await;
                pod.exit(42).await;
            }
        }
        pod.delete_with_grace(0).await;
        pods.push((pod, image));
    }
    let last = tenant.running_pod("db-0").await;
    tenant.comes_to_rest().await;

    assert_eq!(phase(&last.get().await), "Running");
    for (n, (pod, image)) in pods.iter().enumerate() {
        assert!(pod.host_pod_count() <= 1, "pod {n} ran twice");
        for state in pod.states() {
            let containers = items(&state["status"]["containerStatuses"]);
            assert!(
                containers
                    .iter()
                    .all(|container| container["image"] == *image),
                "pod {n} was {state}"
            );
        }
    }
}

#[tokio::test]
async fn a_new_pod_of_the_same_name_does_not_wait_for_a_dead_kubelet() {
    let tenant = Tenant::alone(&[]).await;
    let on = |node: &str| json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}});
    let [dead, alive] = Stage::NODES;
    let old = tenant.pod_with("db-0", on(dead)).await;
    old.runs().await;
    tenant.stage().kubelet().pause(dead);
    old.delete().await;
    old.host_until("is terminating", is_terminating).await;

    old.delete_with_grace(0).await;
    let new = tenant.pod_with("db-0", on(alive)).await;

    assert_eq!(new.runs().await["spec"]["nodeName"], alive);
    tenant.comes_to_rest().await;
}
