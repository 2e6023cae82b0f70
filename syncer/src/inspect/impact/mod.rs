//! Reports what a syncer would do to the workloads that already run.

mod harm;
mod survey;

pub(super) use self::harm::workload;

/// Says in which way a workload would suffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Harm {
    /// A running pod would be ended, or one of its containers would be restarted.
    Evicted,
    /// A DaemonSet would leave a node, or a workload would fit on no node.
    Unscheduled,
    /// The workload's next pod would not reach the host.
    Refused,
    /// The workload's next pods would need more ConfigMaps or Secrets than a quota on the host allows.
    OverQuota,
    /// The harm is not known, because some objects could not be listed.
    Unknown,
}

/// Describes one cause of harm. [`Handle::impact`](crate::Handle::impact) returns these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Impact {
    /// Says what would happen.
    pub harm: Harm,
    /// Says why the harm would happen.
    pub cause: String,
    /// Says what the operator can do to prevent the harm.
    pub remedy: String,
    /// Lists the affected workloads in sorted order, such as `Deployment shop/web`.
    pub workloads: Vec<String>,
}
