//! The settings that are a choice among a few ways.

/// Which host nodes the tenant sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeMode {
    /// The nodes that run this tenant's pods.
    #[default]
    Used,
    /// Every node.
    All,
    /// A made-up ready node of the same name. Needs no cluster-wide permission on the host.
    Placeholder,
}

/// Which cluster's scheduler places the tenant's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheduler {
    /// The host's. The virtual pod is then bound to the same node.
    #[default]
    Host,
    /// One in the virtual cluster. The host pod is made after its Binding, on that node.
    Virtual,
}

/// Which service account a host pod runs as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostServiceAccounts {
    /// One for all of the tenant's pods.
    #[default]
    Shared,
    /// vcluster's host copy of the pod's own.
    Synced,
}

/// Which priority class a host pod gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostPriorityClasses {
    /// The host's class of the same name, if the operator has allowed it. Otherwise none.
    #[default]
    Allowed,
    /// Likewise, but otherwise vcluster's host copy of the pod's own class.
    Synced,
}

/// A kind of object that is synced only if the operator asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncedKind {
    /// PodDisruptionBudgets, so that a drain on the host keeps to them.
    DisruptionBudgets,
}
