//! Real control planes, a scripted kubelet and the real `pod-syncer` binary, for tests to tell
//! stories with.
//!
//! ```no_run
//! # async fn story() {
//! let tenant = e2e::Tenant::new().await;
//! let job = tenant.job_ignoring_disruptions("report").await;
//! let first = job.running_pod().await;
//!
//! first.evict_on_host().await;
//!
//! job.running_pod_other_than(&first).await.exit(0).await;
//! job.succeeds().await;
//! tenant.comes_to_rest().await;
//! # }
//! ```
//!
//! What sets servers up returns errors. What a story calls panics, as an assertion does.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `POD_SYNCER_E2E_HOST`, `POD_SYNCER_E2E_VIRTUAL` | Kubernetes versions, such as `1.31`; default the newest in `versions.json` |
//! | `POD_SYNCER_E2E_CONTROLLERS` | the virtual cluster's controllers: `vcluster` (the default) for vcluster's list, or `default` for Kubernetes' |
//! | `POD_SYNCER_E2E_SCHEDULER` | `virtual` gives each virtual cluster a scheduler, and each syncer `--scheduler virtual --node-mode all` |
//! | `POD_SYNCER_E2E_BIN_DIR` | programs to use instead of downloads, as `DIR/1.31/NAME` or `DIR/NAME` |
//! | `POD_SYNCER_E2E_HOST_RBAC` | manifests whose Roles and ClusterRoles replace the syncer's host permissions |
//! | `POD_SYNCER_BIN` | the syncer to test; default this workspace's, built on first use. The real node needs a static one. |

mod api;
mod faults;
mod install;
mod kubelet;
pub mod matrix;
pub mod real_node;
mod servers;
mod story;
mod syncer;
mod tasks;
pub mod twin;
pub mod vcluster;

pub use api::{Api, Change, Refusal, Watch, object};
pub use faults::{Admission, Verdict, Webhook, proxy, relay};
pub use install::{Migration, helm};
pub use kubelet::{Kubelet, KubeletApi, Provisioner, script};
pub use servers::{
    AuditLog, ControlPlane, Controllers, Kubeconfig, Pair, PlaneOptions, Process, Request, Version,
    program, scratch_dir, tool,
};
pub use story::{History, Job, Pod, Scheduling, Stage, Tenant, devices};
pub use syncer::{
    Launch, MemoryLimit, Metrics, Permissions, Scope, Syncer, example_binary, shipped_binary,
    syncer_binary,
};
pub use tasks::wait::{PATIENCE, eventually, eventually_within};
