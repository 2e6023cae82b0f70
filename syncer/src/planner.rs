//! The settings that every decision reads, and the pod decisions for use without a syncer.

use std::{fmt, sync::Arc, time::SystemTime};

use jiff::Timestamp;
use patch_rules::{Kind, Rules, Side, Target, Version};
use serde_json::Value;

use crate::{
    Action, Error, Options,
    controllers::pod::{
        Bare, {self},
    },
    object::{address::Key, marks::Names},
    plan::Plan,
};

pub(crate) type Filter = Arc<dyn Fn(&Value) -> bool + Send + Sync>;
pub(crate) type Hook = Arc<dyn Fn(&Value, &mut Value) -> Result<(), String> + Send + Sync>;

/// The oldest and the newest minor version of Kubernetes 1 that the tests cover.
pub(crate) const TESTED_MINORS: (u32, u32) = (29, 34);

/// Decides what to write for a pod. It does no I/O and reads no clock.
///
/// ```
/// use pod_syncer::{Options, Planner, Purpose};
///
/// let planner = Planner::new("shop", "tenants", Options::default())?;
/// let pod = serde_json::json!({
///     "metadata": {"name": "web", "namespace": "default", "uid": "1"},
///     "spec": {"containers": [{"name": "web", "image": "nginx"}]},
/// });
/// let actions = planner.plan(Some(&pod), None, std::time::SystemTime::now());
/// assert_eq!(actions[0].purpose(), Purpose::Create);
/// assert_eq!(actions[0].name(), "web-x-default-x-shop");
/// # Ok::<(), pod_syncer::Error>(())
/// ```
#[derive(Clone)]
pub struct Planner {
    pub(crate) names: Names,
    pub(crate) options: Options,
    pub(crate) rules: Rules,
    pub(crate) host_version: Version,
    pub(crate) virtual_version: Version,
    pub(crate) filter: Option<Filter>,
    pub(crate) hook: Option<Hook>,
}

impl Planner {
    /// A planner with the built-in rules, for two servers of the newest tested version.
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work.
    pub fn new(name: &str, host_namespace: &str, options: Options) -> Result<Self, Error> {
        options.check(name, host_namespace)?;
        let newest = Version::new(1, TESTED_MINORS.1, 0);
        Ok(Self {
            names: Names::new(name, host_namespace),
            options,
            rules: crate::builtin_rules(),
            host_version: newest,
            virtual_version: newest,
            filter: None,
            hook: None,
        })
    }

    /// Replaces the rules. Start from [`builtin_rules`](crate::builtin_rules).
    #[must_use]
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Sets the servers' versions, which select rules.
    #[must_use]
    pub fn versions(self, host_version: Version, virtual_version: Version) -> Self {
        Self {
            host_version,
            virtual_version,
            ..self
        }
    }

    /// The writes that these two pods call for, most urgent first. Make the first, then plan again.
    ///
    /// `None` means that the server was asked and has no such pod. The planner takes it that the
    /// pod's node and mounts are in place, and that the host has no claims and no Services.
    pub fn plan(
        &self,
        virtual_pod: Option<&Value>,
        host_pod: Option<&Value>,
        now: SystemTime,
    ) -> Vec<Action> {
        let Some(key) = virtual_pod
            .map(Key::of)
            .or_else(|| self.names.stands_for(host_pod?))
        else {
            return Vec::new();
        };
        let now = Timestamp::try_from(now).unwrap_or(Timestamp::MAX);
        let snapshot = pod::Snapshot {
            confirmed: true,
            ..pod::Snapshot::new(self, &Bare, &key, virtual_pod, host_pod, now)
        };
        let mut plan = Plan::default();
        pod::lifecycle::plan(&snapshot, &mut plan);
        pod::edits::plan(&snapshot, &mut plan);
        plan.actions
    }

    pub(crate) fn target(&self, kind: Kind, side: Side) -> Target {
        Target::new(kind, side).server(match side {
            Side::Host => self.host_version,
            Side::Virtual => self.virtual_version,
        })
    }

    pub(crate) fn workload_account(&self) -> String {
        let chosen = self.options.workload_service_account.clone();
        chosen.unwrap_or_else(|| format!("vc-workload-{}", self.names.cluster))
    }
}

impl fmt::Debug for Planner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Planner")
            .field("name", &self.names.cluster)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
