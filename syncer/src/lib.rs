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
//!
//! `server`, which `cli` turns on, is needed for [`Options::tls_listen`]: the kubelet's API, and the webhook
//! that Services need. It brings hyper's server, and rustls with ring.

// The lower layers hold a few things that only the server calls. The default build still finds what nothing calls.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

// These are the layers, lowest first. Each imports only those before it, as `tests/layers.rs` checks.
// The blank lines keep rustfmt from sorting them.
mod api;

mod object;

mod options;

mod rules;

mod plan;

mod metrics;

mod client;

mod runtime;

mod cluster;

mod copied;

mod controllers;

mod inspect;

#[cfg(feature = "server")]
mod server;

mod syncer;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;

#[cfg(test)]
mod fixtures;

pub use patch_rules::{self, PodSecurity, Rules, Side, Version};
pub use prometheus;

pub use crate::{
    api::versions::{TESTED_VERSIONS, TestedVersions},
    inspect::{Explanation, Harm, Impact, Preview, RuleChange, Waiting},
    options::{
        Cidr, Error, HostPriorityClasses, HostServiceAccounts, NodeMode, NodeSelector, Options,
        Scheduler, ServiceType, SyncedKind,
    },
    plan::{Action, Permission, Planner, Purpose, Verb},
    rules::{BUILTIN_RULES, builtin_rules, rule_file_name},
    runtime::FailingCheck,
    syncer::{Builder, Handle, Syncer},
};
