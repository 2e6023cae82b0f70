//! This module defines a schedule: the configuration of two clusters, and what happens to them,
//! step by step.

mod display;
mod generator;
#[cfg(test)]
mod regressions;
mod shrink;

use pod_syncer::NodeMode;

pub(crate) use self::{generator::Generator, shrink::shrink};
use crate::{server::Resource, world::Side};

/// A schedule is deterministic: running it twice gives the same requests in the same order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Schedule {
    pub setting: Setting,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Setting {
    pub host_minor: u32,
    pub virtual_minor: u32,
    pub node_mode: NodeMode,
    /// If this is true, each page of a list has one object.
    pub short_pages: bool,
    /// If this is true, the syncer is told that its connections to the host are pinged, and so
    /// watches nodes by name.
    pub pinged: bool,
    /// If this is true, a watch ends at its timeout. Otherwise it gets a bookmark and goes on,
    /// which is cheaper to simulate.
    pub watches_end: bool,
    /// If this is true, two replicas run.
    pub leader_elect: bool,
    /// If this is true, the host has the virtual cluster's API and DNS Services from the beginning.
    pub host_services: bool,
    pub wait_for_dns: bool,
    /// If this is true, the tenant binds its pods, and the syncer has `--scheduler virtual` and
    /// mirrors all nodes.
    pub virtual_scheduler: bool,
    /// This seeds the syncer's own random choices.
    pub jitter: u16,
    /// If this is set, the syncer crashes after this many writes of the schedule's ending, and the
    /// result is compared with a run without that crash, which has 0 here. Both runs finish with a
    /// restart at rest.
    pub last_crash: Option<u8>,
}

impl Setting {
    pub const PLAIN: Self = Self {
        host_minor: 34,
        virtual_minor: 34,
        node_mode: NodeMode::Used,
        short_pages: false,
        pinged: false,
        watches_end: false,
        leader_elect: false,
        host_services: false,
        wait_for_dns: false,
        virtual_scheduler: false,
        jitter: 0,
        last_crash: None,
    };
}

/// This is a virtual pod's namespace and name, which several pods may have in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub namespace: &'static str,
    pub name: &'static str,
}

/// Schedules choose from these names. The last two translate to the same name on the host.
pub(crate) const NAMES: [Name; 4] = [
    Name {
        namespace: "shop",
        name: "web",
    },
    Name {
        namespace: "shop",
        name: "db",
    },
    Name {
        namespace: "c",
        name: "a-x-b",
    },
    Name {
        namespace: "b-x-c",
        name: "a",
    },
];

pub(crate) const HOST_NODES: [&str; 2] = ["node-a", "node-b"];
/// The tenant makes a node of this name, which has a kubelet of its own.
pub(crate) const OWN_NODE: &str = "own";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Create(Name, Vec<Feature>),
    Tenant(Name, TenantAct),
    Host(Name, HostAct),
    NodeOrMount(NodeOrMountAct),
    Service(ServiceAct),
    /// This step changes the host's copy of the claim that this pod may mount.
    Claim(Name, ClaimAct),
    /// This step turns one of the host's admission policies on or off.
    Admission(Policy, bool),
    Fault(Fault),
    Replica(Role, ProcessFault),
    /// This step ends every freeze and partition.
    Resume,
    /// This step delivers `count` requests, replies or watch events. `order` seeds the choice, and
    /// 0 means oldest first.
    Deliver {
        count: u8,
        order: u8,
    },
    /// This step delivers everything that can arrive, for this many seconds.
    Run {
        seconds: u16,
        order: u8,
    },
}

/// A new virtual pod may have any of these features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Feature {
    /// The pod never restarts, and has the Job controller's finalizer.
    Job,
    SchedulingGate,
    ReadinessGate,
    Requests,
    Mount(Resource),
    Token,
    Claim,
    /// The pod has `enableServiceLinks: false`.
    NoLinks,
    Node(&'static str),
    /// The pod has labels and annotations that imitate the syncer's and vcluster's.
    ForgedMarks,
}

/// The tenant, or one of its controllers, does these things to a virtual pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TenantAct {
    Delete(Option<i64>),
    Evict,
    Label(Option<u8>),
    Image(u8),
    Tolerate,
    Deadline,
    Ungate,
    Approve(bool),
    Debug,
    Resize(u8),
    Fail,
    Bind,
    StripMarks,
    ReleaseFinalizer,
}

/// The host's scheduler, kubelets, controllers and operators do these things to a host pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostAct {
    Schedule(&'static str),
    FindNoNode,
    Pull,
    Run {
        ready: bool,
    },
    /// The pod's containers exit. The kubelet reports the phase in a later write.
    Exit(i64),
    /// The pod reaches its terminal phase. Containers that were still running exit with this code.
    End(i64),
    /// The kubelet removes a terminating pod that has ended.
    Remove,
    Evict,
    EvictUnderPressure,
    Delete(Option<i64>),
    Annotate,
    AddCondition,
    Finalizer(bool),
    Ungate,
    Event,
    /// The pod loses the label by which the syncer watches it.
    StripLabel,
    /// Someone else creates a pod with this host name.
    TakeName,
}

/// These things happen to nodes, and to the ConfigMap and Secret that pods mount.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NodeOrMountAct {
    /// The tenant writes or deletes the ConfigMap or Secret that pods mount.
    Mounted(Resource, Option<u8>),
    MakeNode(&'static str),
    MakeTestNode,
    LabelVirtualNode(&'static str),
    CordonVirtualNode(&'static str, bool),
    DeleteVirtualNode(&'static str),
    TaintHostNode(&'static str, bool),
    Heartbeat(&'static str),
    RemoveHostNode(&'static str),
    AddHostNode(&'static str),
    ChangeDriver(&'static str),
}

/// These things happen to Services. Virtual Services take their names from [`NAMES`], and the API
/// and DNS Services are on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ServiceAct {
    /// The tenant creates the Service with this port, or changes its port.
    Write(Name, u16),
    MakeHeadless(Name),
    Delete(Name),
    AddApi,
    AddDns,
    DeleteDns,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClaimAct {
    Copy,
    /// Another virtual cluster's claim takes the name on the host.
    TakeName,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Policy {
    InjectSidecar,
    MirrorImages,
    AddLabelAndToleration,
    AddGate,
    DefaultRequests,
    RefusePods,
    RefuseImageEdits,
    RefuseLabelEdits,
    RefuseCopies,
}

/// A role selects one of the replicas. A syncer that runs alone is the leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Leader,
    Standby,
}

/// These faults hit one process. A process that ends is started again at the next delivery.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProcessFault {
    /// The process gets `kill -9`. With leader election, the writes that it has begun still arrive.
    Crash,
    /// The process gets `SIGTERM`.
    Stop,
    /// The process stops running, while its clock goes on and the requests that it has begun still
    /// arrive.
    Freeze,
    /// Only this process is cut off from this side: it receives nothing from it, and its requests
    /// to it are lost.
    Partition(Side),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The syncer is killed as soon as this many more of its writes have been applied.
    CrashAfterWrites(u8),
    /// The fault hits the next request to this side, or with `write` the next write.
    Next {
        side: Side,
        write: bool,
        request_fault: RequestFault,
    },
    /// The watch of this kind delivers nothing until the side recovers, so its cache goes stale.
    Stall(Side, Resource),
    /// The server compacts its history. Events that were not delivered yet are lost, and their
    /// watchers must list again.
    Compact(Side),
    /// The API server restarts. Its watch cache is then empty, but etcd still has its history.
    Restart(Side),
    /// Every watch of this side ends, and can resume where it was.
    EndWatches(Side),
    /// No connection succeeds until the side recovers.
    Outage(Side),
    Recover(Side),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RequestFault {
    /// The request is not applied, and gets this status.
    Refused(u16),
    /// The request is applied but still gets a 500, as when etcd times out.
    FailsLate,
    /// The request is applied, and the connection breaks before the reply.
    ReplyLost,
    /// The request is applied, and the connection stays open with no reply.
    NoReply,
    /// The request is applied after this many seconds, even if its sender has ended by then.
    Slow(u8),
}
