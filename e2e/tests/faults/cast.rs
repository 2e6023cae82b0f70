//! Pods to which one of everything happens while a fault lasts, and what must be true after it.

use e2e::object::{exit_code, holds, is_terminal, is_terminating, phase};
use e2e::{Pod, Tenant};
use serde_json::json;

pub struct Cast {
    tenant: Tenant,
    /// Nothing happens to it, so nothing may.
    pub steady: Pod,
    pub exiting: Pod,
    vanishing: Pod,
    pub edited: Pod,
    deleted: Pod,
    newcomer: Option<Pod>,
}

impl Cast {
    /// Returns once all of them run.
    pub async fn running(tenant: &Tenant) -> Self {
        let names = ["steady", "exiting", "vanishing", "edited", "deleted"];
        let pods = futures::future::join_all(names.map(|name| tenant.running_pod(name))).await;
        let [steady, exiting, vanishing, edited, deleted] = pods.try_into().ok().unwrap();
        Self {
            tenant: tenant.clone(),
            steady,
            exiting,
            vanishing,
            edited,
            deleted,
            newcomer: None,
        }
    }

    pub async fn change_on_host(&self) {
        self.exiting.exit(42).await;
        self.vanishing.force_delete_on_host().await;
    }

    pub async fn change_in_virtual_cluster(&mut self) {
        let labels = json!({"metadata": {"labels": {"edited": "yes"}}});
        self.edited.edit(labels).await;
        self.deleted.delete().await;
        self.newcomer = Some(self.tenant.pod("newcomer").await);
    }

    pub async fn change_on_both_sides(&mut self) {
        self.change_on_host().await;
        self.change_in_virtual_cluster().await;
    }

    pub async fn host_changes_arrive(&self) {
        assert_eq!(exit_code(&self.exiting.finishes().await), Some(42));
        let last = self.vanishing.goes().await;
        assert_eq!(phase(&last), "Failed");
        assert!(holds(&last, "DisruptionTarget"), "{last}");
    }

    pub async fn virtual_changes_arrive(&self) {
        self.edited
            .host_until("has the label", |pod| {
                pod["metadata"]["labels"]["edited"] == "yes"
            })
            .await;
        assert!(is_terminal(&self.deleted.goes().await));
        self.deleted.goes_from_host().await;
        self.newcomer.as_ref().unwrap().runs().await;
    }

    /// Every change has arrived, nothing else has happened, and the syncer is ready and quiet.
    pub async fn catches_up(&self) {
        self.host_changes_arrive().await;
        self.virtual_changes_arrive().await;
        self.tenant.syncer().ready().await;
        self.tenant.comes_to_rest().await;
        for pod in [&self.steady, &self.edited] {
            assert_unharmed(pod).await;
        }
        for pod in [&self.exiting, &self.vanishing, &self.deleted] {
            assert_ran_once(pod);
        }
    }
}

/// The pod runs, and has never been deleted, failed or run again, on either side.
pub async fn assert_unharmed(pod: &Pod) {
    let now = [pod.get().await, pod.on_host().await];
    assert_eq!(now.each_ref().map(phase), ["Running"; 2]);
    for state in [pod.states(), pod.host_states(), now.into()].concat() {
        assert!(
            !is_terminal(&state) && !is_terminating(&state) && !holds(&state, "DisruptionTarget"),
            "{} was harmed: {state}",
            pod.name()
        );
    }
    assert_ran_once(pod);
}

pub fn assert_ran_once(pod: &Pod) {
    assert_eq!(pod.host_pod_count(), 1, "{}'s host pods", pod.name());
}
