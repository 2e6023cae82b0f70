//! What a syncer would do to the workloads that already run.

mod harm;
mod survey;

/// A way in which a workload would suffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Harm {
    /// A running pod would be ended, or a container of it restarted.
    Evicted,
    /// A DaemonSet would leave a node, or a workload would fit none.
    Unscheduled,
    /// Its next pod would not reach the host.
    Refused,
    /// Its next pods would need more ConfigMaps or Secrets than a quota on the host allows.
    OverQuota,
    /// Something that would tell could not be read.
    Unknown,
}

/// One cause of harm, from [`Handle::impact`](crate::Handle::impact).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Impact {
    /// What would happen.
    pub harm: Harm,
    /// Why.
    pub cause: String,
    /// What the operator can do about it.
    pub remedy: String,
    /// To whom, such as `Deployment shop/web`. Sorted.
    pub workloads: Vec<String>,
}
