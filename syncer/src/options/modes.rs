//! Defines the settings that are a choice among a few values.

/// Chooses which host nodes the tenant sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeMode {
    /// The tenant sees the nodes that run its pods.
    #[default]
    Used,
    /// The tenant sees every node.
    All,
    /// The tenant sees made-up ready nodes with the real names. This needs no cluster-wide host permission.
    Placeholder,
}

/// Chooses which cluster's scheduler places the tenant's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheduler {
    /// The host's scheduler places the host pod, and the virtual pod is then bound to the same node.
    #[default]
    Host,
    /// A scheduler in the virtual cluster binds the pod, and the host pod is then created on that node.
    Virtual,
}

/// Chooses which service account a host pod runs as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostServiceAccounts {
    /// All the tenant's pods share one service account.
    #[default]
    Shared,
    /// Each pod runs as vcluster's host copy of its own service account.
    Synced,
}

/// Chooses which priority class a host pod gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostPriorityClasses {
    /// A pod gets the host's class of the same name if the operator has allowed it, and otherwise none.
    #[default]
    Allowed,
    /// A pod gets an allowed host class of the same name, or else vcluster's host copy of its own class.
    Synced,
}

/// Names a kind of object that is synced only if the operator asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncedKind {
    /// PodDisruptionBudgets are copied, so that a drain on the host respects them.
    DisruptionBudgets,
    /// Services get their addresses from the host, and lead to the tenant's pods there.
    Services,
    /// NetworkPolicies are copied, so that the host's network enforces them.
    NetworkPolicies,
    /// PersistentVolumeClaims get their volumes from the host's storage classes.
    Claims,
    /// ResourceClaims are copied, so that the host allocates its devices to the tenant's pods.
    ResourceClaims,
}

/// Names a type of Service that can be reached from outside the host cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServiceType {
    /// The Service takes a port on every node of the host.
    NodePort,
    /// The Service gets one of the host's load balancers, and the node ports that this needs.
    LoadBalancer,
}
