//! A story: two clusters, and what happens to them, step by step.

mod author;
#[cfg(test)]
mod mended;
mod shrink;
mod words;

use pod_syncer::NodeMode;

pub(crate) use self::{author::Author, shrink::shrink};
use crate::{server::Resource, world::Side};

/// One schedule. Telling it twice gives the same requests in the same order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Story {
    pub setting: Setting,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Setting {
    pub host_minor: u32,
    pub virtual_minor: u32,
    pub node_mode: NodeMode,
    /// Lists come one object at a time.
    pub short_pages: bool,
    /// The syncer is told that its connections to the host are pinged, and so watches nodes by name.
    pub pinged: bool,
    /// A watch ends at its timeout. In most stories it gets a bookmark and goes on, which is cheaper.
    pub watches_end: bool,
    /// Two replicas run.
    pub leader_elect: bool,
    /// The host has the virtual cluster's API and DNS Services from the beginning.
    pub host_services: bool,
    pub wait_for_dns: bool,
    /// The tenant binds its pods, and the syncer has `--scheduler virtual`. All nodes are then shown.
    pub virtual_scheduler: bool,
    /// Seeds what the syncer leaves to chance.
    pub jitter: u16,
    /// The ending has a crash after this many writes, and is compared with one that has 0, for none.
    /// Either ends with a restart at rest.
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

/// A virtual pod's name, which several pods may have in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub namespace: &'static str,
    pub name: &'static str,
}

/// The last two have the same name on the host.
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
/// A node that the tenant made, with a kubelet of its own.
pub(crate) const OWN_NODE: &str = "own";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Create(Name, Vec<Feature>),
    Tenant(Name, TenantAct),
    Host(Name, HostAct),
    Around(AroundAct),
    Service(ServiceAct),
    /// What happens to the host's copy of the claim that this pod may mount.
    Claim(Name, ClaimAct),
    /// Turns one of the host's admission policies on or off.
    Admission(Policy, bool),
    Fault(Fault),
    Replica(Role, Trouble),
    /// Each freeze and partition ends.
    Resume,
    /// So many requests, replies or watch events arrive. `order` seeds which; 0 is oldest first.
    Deliver {
        count: u8,
        order: u8,
    },
    /// Everything that can arrive does, for so many seconds.
    Run {
        seconds: u16,
        order: u8,
    },
}

/// What a new virtual pod may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Feature {
    /// It never restarts, and has the Job controller's finalizer.
    Job,
    SchedulingGate,
    ReadinessGate,
    Requests,
    Mount(Resource),
    Token,
    Claim,
    /// It has `enableServiceLinks: false`.
    NoLinks,
    Node(&'static str),
    /// Labels and annotations that imitate the syncer's and vcluster's.
    ForgedMarks,
}

/// What the tenant, or one of its controllers, does to a virtual pod.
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

/// What the host's scheduler, kubelets, controllers and operators do to a host pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostAct {
    Schedule(&'static str),
    FindNoNode,
    Pull,
    Run {
        ready: bool,
    },
    /// Its containers exit. The kubelet reports the phase in a later write.
    Exit(i64),
    /// It reaches its terminal phase. Containers that still ran exit with this code.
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
    /// It loses the label by which the syncer watches it.
    StripLabel,
    /// Someone else makes a pod of this host name.
    Squat,
}

/// What happens to anything but a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AroundAct {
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

/// Virtual Services have the names of [`NAMES`]. The API and DNS Services are the host's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ServiceAct {
    /// The tenant makes it with this port, or changes its port.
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
    /// Another virtual cluster's copy gets the name.
    Squat,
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

/// A syncer that runs alone is the leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Leader,
    Standby,
}

/// What befalls one process. One that ends is started again when something is next delivered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    /// `kill -9`. With leader election, the writes that it has begun still arrive.
    Crash,
    /// `SIGTERM`.
    Stop,
    /// It does nothing, while its clock goes on and the requests that it has begun arrive.
    Freeze,
    /// It alone hears nothing from this side, and its requests to it are lost.
    Partition(Side),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The writer is killed as soon as so many more writes have been applied.
    CrashAfterWrites(u8),
    /// The next request to this side, or the next write, meets with a mishap.
    Next {
        side: Side,
        write: bool,
        mishap: Mishap,
    },
    /// The watch of this kind delivers nothing until the side recovers, so its cache goes stale.
    Stall(Side, Resource),
    /// The server forgets its history. Events not yet delivered are skipped, and watches must list.
    Compact(Side),
    /// The API server starts again. Its watch cache is empty, and etcd still has its history.
    Restart(Side),
    /// Each watch ends, and can go on where it was.
    EndWatches(Side),
    /// No connection succeeds until the side recovers.
    Outage(Side),
    Recover(Side),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mishap {
    /// It is not applied, and gets this status.
    Refused(u16),
    /// It is applied, and gets a 500 all the same, as when etcd times out.
    FailsLate,
    /// It is applied, and the connection breaks.
    ReplyLost,
    /// It is applied, and the connection goes silent.
    NoReply,
    /// It is applied after so many seconds, whatever has become of its sender.
    Slow(u8),
}
