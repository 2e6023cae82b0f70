//! Mirrors pods and nodes between a virtual Kubernetes cluster, which has an API server and no
//! kubelets, and the host cluster where its pods really run.
//!
//! ```no_run
//! # async fn example(host: kube::Config, virtual_cluster: kube::Config) -> Result<(), Box<dyn std::error::Error>> {
//! // The syncer retries from fresh state, so its clients must repeat no request by themselves.
//! let [host, virtual_cluster] = [host, virtual_cluster].map(|mut config| {
//!     config.default_retry = false;
//!     kube::Client::try_from(config)
//! });
//! let syncer = pod_syncer::Syncer::builder(host?, virtual_cluster?, "shop", "tenant-shop").build()?;
//! syncer.run(async { tokio::signal::ctrl_c().await.unwrap_or_default() }).await;
//! # Ok(())
//! # }
//! ```
//!
//! [`Builder`] takes rules, a metrics registry, a filter and a hook. A [`Handle`] awaits readiness
//! and reports what was done. [`Planner`] makes the decisions about a pod with no cluster at all.
//!
//! The library owns no process state: it spawns no task, and installs no log subscriber, signal
//! handler or global registry. It logs through `tracing`.
//!
//! [`patch_rules`] and [`prometheus`] are re-exported, since their types appear in this API.
//!
//! # Features
//! `cli`, on by default, builds the `pod-syncer` binary. Embedders turn it off, and then choose
//! `k8s-openapi`'s version feature and `kube`'s TLS stack themselves.
//!
//! `cel`, also on by default, is needed for rules with an `expression` and for
//! [`Options::pod_security`].

mod client;
mod controllers;
mod error;
mod explanation;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod impact;
mod lock;
mod metrics;
mod notice;
mod object;
mod options;
mod permission;
mod plan;
mod planner;
mod preview;
mod refused;
mod ruling;
mod runtime;
mod selector;
mod syncer;
mod verb;
mod versions;

use std::sync::LazyLock;

pub use patch_rules::{
    PodSecurity, Rules, Side, Version, {self},
};
pub use prometheus;

pub use crate::{
    error::Error,
    explanation::Explanation,
    impact::{Harm, Impact},
    options::{HostPriorityClasses, HostServiceAccounts, NodeMode, Options, Scheduler},
    permission::Permission,
    plan::{Action, Purpose},
    planner::Planner,
    preview::Preview,
    runtime::FailingCheck,
    selector::NodeSelector,
    syncer::{Builder, Handle, Syncer},
    verb::Verb,
    versions::{TESTED_VERSIONS, TestedVersions},
};

/// The text of the built-in rules, with the reason for each.
pub const BUILTIN_RULES: &str = concat!(
    include_str!("builtin.yaml"),
    "\n---\n",
    include_str!("pod_security.yaml")
);

/// The rules that every syncer starts with. Add your own with [`Rules::with`].
///
/// ```
/// let rules = pod_syncer::builtin_rules().with("mine.yaml", "
/// version: 1
/// rules:
///   - {name: hide-costs, kind: Node, to: virtual, remove: ['metadata.labels[\"cost/*\"]']}
/// ")?;
/// # Ok::<(), pod_syncer::patch_rules::Error>(())
/// ```
pub fn builtin_rules() -> Rules {
    static RULES: LazyLock<Rules> = LazyLock::new(|| {
        // A syncer that enforces no standard then never touches the pages of CEL's parser.
        Rules::parse_lazily("built-in", BUILTIN_RULES).expect("the tests load the built-in rules")
    });
    RULES.clone()
}
