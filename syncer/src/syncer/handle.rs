//! Lets a program observe and control a running syncer.

use std::{fmt, sync::Arc};

use patch_rules::Rules;
use tokio::sync::broadcast;

use crate::{
    Action, Error, Explanation, FailingCheck, Impact, PodSecurity, RuleChange, Waiting,
    api::{Key, is_dns_label},
    inspect::{explain::Explainer, waiting},
    runtime::Runtime,
};

/// Observes and steers a running [`Syncer`](crate::Syncer). Clones are cheap.
#[derive(Clone)]
pub struct Handle {
    pub(super) runtime: Arc<Runtime>,
    pub(super) explainer: Explainer,
}

impl Handle {
    /// Completes when no check fails: both clusters are listed, and belong together.
    pub async fn ready(&self) {
        self.runtime.health.ready().await;
    }

    /// Returns the failing checks, each with its reason. The list is empty when the syncer is ready.
    pub fn failing_checks(&self) -> Vec<FailingCheck> {
        self.runtime.health.failing()
    }

    /// Receives each write once it is made. A receiver that falls far behind is told how many it missed.
    pub fn subscribe(&self) -> broadcast::Receiver<Action> {
        self.runtime.subscribe()
    }

    /// Replaces the rules. They reach existing objects where a field can change without restarting a container.
    pub fn set_rules(&self, rules: Rules) {
        self.runtime.set_rules(rules);
    }

    /// Says that newer rules do not load, in a metric and in `pod-syncer status`, until [`Self::set_rules`].
    pub fn report_rules_not_loaded(&self) {
        self.runtime.metrics().set_rules_load_failed(true);
    }

    /// Holds all writes, and fails the check of this name, until [`Self::release`].
    ///
    /// If the hold lasts, an event on the host gives `check` and `why`. The tenant's events give neither.
    pub fn hold(&self, check: &str, why: impl Into<String>) {
        self.runtime.health.fail(check, HELD, why.into(), true);
    }

    /// Ends a [`Self::hold`].
    pub fn release(&self, check: &str) {
        self.runtime.health.pass(check, HELD);
    }

    /// Returns the pods that have no host pod, and the objects of any kind whose last change is refused. A dry
    /// run takes the causes from the events of the syncer that does the work. Await [`Self::ready`] first.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if the virtual cluster's events cannot be listed.
    pub async fn waiting(&self) -> Result<Vec<Waiting>, Error> {
        waiting::find(&self.runtime).await
    }

    /// Returns the namespace and name of the virtual pod that has this name on the host, or would have it.
    /// Await [`Self::ready`] first.
    pub fn virtual_name(&self, host_pod: &str) -> Option<(String, String)> {
        let key = Explainer::virtual_key(&self.runtime, host_pod)?;
        Some((key.namespace().into(), key.name().into()))
    }

    /// Plans every pod and node, and says which workloads would suffer. It is meant for a dry run
    /// beside the syncer that this one is to replace. Await [`Self::ready`] first.
    pub async fn impact(&self) -> Vec<Impact> {
        self.explainer.impact(&self.runtime).await
    }

    /// Says what these rules and this enforced standard would change or deny among the pods that exist, and
    /// among the ConfigMaps and Secrets that those pods use. It changes nothing. Await [`Self::ready`] first.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if a ConfigMap or Secret cannot be read.
    pub async fn rule_changes(
        &self,
        rules: Rules,
        standard: PodSecurity,
    ) -> Result<Vec<RuleChange>, Error> {
        (self.explainer)
            .rule_changes(&self.runtime, rules, standard)
            .await
    }

    /// Reads one pod on both sides, and says what the syncer would do next. Await [`Self::ready`] first.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if a server does not answer, and [`Error::Invalid`] for an impossible namespace.
    pub async fn explain(&self, namespace: &str, pod: &str) -> Result<Explanation, Error> {
        if !is_dns_label(namespace) {
            return Err(Error::Invalid {
                setting: "namespace",
                problem: format!("{namespace:?} cannot be a namespace's name"),
            });
        }
        self.explainer
            .explain(&self.runtime, &Key::new(namespace, pod))
            .await
    }
}

/// Keeps a hold by the embedding program apart from the syncer's own problems under the same check.
const HELD: &str = "held";

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("failing", &self.failing_checks())
            .finish_non_exhaustive()
    }
}
