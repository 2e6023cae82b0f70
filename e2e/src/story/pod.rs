//! One virtual pod, and its host pod.

use std::collections::HashSet;

use serde_json::Value;

use crate::Tenant;
use crate::object::{holds, is_terminal, name, phase, uid};

/// One virtual pod, by UID: a later pod of the same name is another.
#[derive(Clone)]
pub struct Pod {
    tenant: Tenant,
    name: String,
    uid: String,
}

impl Pod {
    pub(super) fn new(tenant: Tenant, pod: &Value) -> Self {
        Self {
            tenant,
            name: name(pod).into(),
            uid: uid(pod).into(),
        }
    }

    /// Its virtual name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its virtual UID.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its path in the virtual cluster.
    pub fn path(&self) -> String {
        self.tenant.path(&format!("pods/{}", self.name))
    }

    /// Its host pod's path.
    pub fn host_path(&self) -> String {
        self.tenant
            .stage()
            .host_path(&format!("pods/{}", self.tenant.host_name(&self.name)))
    }

    fn is(&self, pod: &Value) -> bool {
        uid(pod) == self.uid
    }

    fn owns(&self, host_pod: &Value) -> bool {
        host_pod["metadata"]["annotations"]["vcluster.loft.sh/object-uid"] == self.uid
    }

    /// The virtual pod now.
    pub async fn get(&self) -> Value {
        self.tenant.api().get(&self.path()).await
    }

    /// Every state that the virtual pod has had.
    pub fn states(&self) -> Vec<Value> {
        self.tenant.history().states(|pod| self.is(pod))
    }

    /// Every state that any host pod of its own has had.
    pub fn host_states(&self) -> Vec<Value> {
        self.tenant.host_history().states(|pod| self.owns(pod))
    }

    /// How many host pods it has had.
    pub fn host_pod_count(&self) -> usize {
        let states = self.host_states();
        states.iter().map(uid).collect::<HashSet<_>>().len()
    }

    /// Waits until the virtual pod `is_so` now, and returns it.
    pub async fn until(&self, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        self.tenant.waits_for(&self.name);
        self.tenant
            .api()
            .until(&self.path(), what, |pod| self.is(pod) && is_so(pod))
            .await
    }

    /// Waits until its host pod `is_so` now, and returns that.
    pub async fn host_until(&self, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        self.tenant.waits_for(&self.name);
        self.tenant
            .host()
            .until(&self.host_path(), what, |pod| self.owns(pod) && is_so(pod))
            .await
    }

    /// Waits until it has a host pod, and returns that.
    pub async fn on_host(&self) -> Value {
        self.host_until("exists", |_| true).await
    }

    /// Waits until the virtual pod has ever been so, even if it is gone, and returns that state.
    pub async fn has_been(&self, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        self.tenant.waits_for(&self.name);
        let what = format!("the virtual pod {} has been {what}", self.name);
        self.tenant
            .history()
            .shows(&what, |change| {
                self.is(&change.object) && is_so(&change.object)
            })
            .await
    }

    /// Waits until the tenant sees it Running.
    pub async fn runs(&self) -> Value {
        self.has_been("Running", |pod| phase(pod) == "Running")
            .await
    }

    /// Waits until the tenant sees it Ready now.
    pub async fn is_ready(&self) -> Value {
        self.until("is Ready", |pod| holds(pod, "Ready")).await
    }

    /// Waits until the tenant has seen it succeed or fail, and returns that state.
    pub async fn finishes(&self) -> Value {
        self.has_been("terminal", is_terminal).await
    }

    /// Waits until the virtual pod is gone, and returns its last state.
    pub async fn goes(&self) -> Value {
        self.tenant.waits_for(&self.name);
        let what = format!("the virtual pod {} is gone", self.name);
        self.tenant
            .history()
            .shows(&what, |change| change.deleted && self.is(&change.object))
            .await
    }

    /// Waits until its host pod has come and gone, and returns that one's last state.
    pub async fn goes_from_host(&self) -> Value {
        self.tenant.waits_for(&self.name);
        let what = format!("the host pod of {} is gone", self.name);
        self.tenant
            .host_history()
            .shows(&what, |change| change.deleted && self.owns(&change.object))
            .await
    }

    /// Waits for an event on the virtual pod with that reason, and returns it.
    pub async fn event(&self, reason: &str) -> Value {
        self.tenant.waits_for(&self.name);
        self.tenant.api().event(&self.get().await, reason).await
    }

    /// The events with that reason that the virtual pod has now.
    pub async fn events(&self, reason: &str) -> Vec<Value> {
        let selector = format!("involvedObject.uid={},reason={reason}", self.uid);
        let events = format!("events?fieldSelector={selector}");
        self.tenant.api().list(&self.tenant.path(&events)).await
    }

    /// The tenant edits it, by a strategic merge patch.
    pub async fn edit(&self, patch: Value) -> Value {
        self.tenant
            .api()
            .strategic_patch(&self.path(), &patch)
            .await
    }

    /// The tenant deletes it, with its own grace period.
    pub async fn delete(&self) {
        assert!(
            self.tenant.api().delete(&self.path()).await,
            "{} is gone already",
            self.name
        );
    }

    /// The tenant deletes it with that grace period; 0 forces it.
    pub async fn delete_with_grace(&self, seconds: u32) {
        let found = self
            .tenant
            .api()
            .delete_with_grace(&self.path(), seconds)
            .await;
        assert!(found, "{} is gone already", self.name);
    }

    /// The tenant evicts it.
    pub async fn evict(&self) {
        self.tenant.api().evict(&self.path()).await;
    }

    /// The host evicts its host pod, as a drain does.
    pub async fn evict_on_host(&self) {
        self.tenant.host().evict(&self.host_path()).await;
    }

    /// The host removes its host pod at once.
    pub async fn force_delete_on_host(&self) {
        let found = self
            .tenant
            .host()
            .delete_with_grace(&self.host_path(), 0)
            .await;
        assert!(found, "{} has no host pod", self.name);
    }

    /// Its readiness probes pass or fail under the scripted kubelet. Returns the host pod.
    pub async fn probe(&self, ready: bool) -> Value {
        let kubelet = self.tenant.stage().kubelet();
        kubelet.probe(&self.host_path(), ready).await
    }

    /// Its containers exit under the scripted kubelet, once they run. Returns the host pod.
    pub async fn exit(&self, code: i32) -> Value {
        self.tenant.waits_for(&self.name);
        self.tenant
            .stage()
            .kubelet()
            .exit(&self.host_path(), code)
            .await
    }
}
