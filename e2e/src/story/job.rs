//! A Job, run by the virtual cluster's real controller.

use serde_json::{Value, json};

use crate::object::{self, holds, merged, name, phase, uid};
use crate::{Pod, Tenant};

/// A Job in a tenant's namespace.
pub struct Job {
    tenant: Tenant,
    created: Value,
}

impl Tenant {
    /// A Job of one plain pod that any failure fails, with a merge patch applied.
    pub async fn job_with(&self, name: &str, patch: Value) -> Job {
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name},
            "spec": {"backoffLimit": 0, "template": {"spec": object::pod(name)["spec"]}},
        });
        Job {
            tenant: self.clone(),
            created: self.create_object(merged(job, &patch)).await,
        }
    }

    /// A Job that any failure fails, unless the pod has the condition `DisruptionTarget`.
    pub async fn job_ignoring_disruptions(&self, name: &str) -> Job {
        let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
        self.job_with(
            name,
            json!({"spec": {"podFailurePolicy": {"rules": [rule]}}}),
        )
        .await
    }
}

impl Job {
    /// Waits for the first of its pods to run.
    pub async fn running_pod(&self) -> Pod {
        self.running_pod_but("").await
    }

    /// Waits for another of its pods to run.
    pub async fn running_pod_other_than(&self, other: &Pod) -> Pod {
        self.running_pod_but(other.uid()).await
    }

    async fn running_pod_but(&self, other: &str) -> Pod {
        let ours = |pod: &Value| pod["metadata"]["ownerReferences"][0]["uid"] == uid(&self.created);
        let wanted = |pod: &Value| ours(pod) && uid(pod) != other && phase(pod) == "Running";
        let what = format!("a new pod of the Job {} runs", name(&self.created));
        let history = self.tenant.history();
        let pod = history.shows(&what, |change| wanted(&change.object)).await;
        self.tenant.pod_of(&pod)
    }

    /// Waits until it is complete or has failed, and returns it.
    pub async fn ends(&self) -> Value {
        let has_ended = |job: &Value| holds(job, "Complete") || holds(job, "Failed");
        let path = object::path(&self.created);
        self.tenant.api().until(&path, "ends", has_ended).await
    }

    /// Waits until it is complete. Panics if it fails.
    pub async fn succeeds(&self) -> Value {
        let job = self.ends().await;
        assert!(
            holds(&job, "Complete"),
            "the Job {} failed: {}",
            name(&job),
            job["status"]
        );
        job
    }
}
