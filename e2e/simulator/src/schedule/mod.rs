//! This module defines a schedule: the configuration of two clusters, and what happens to them,
//! step by step.

mod copies;
mod data;
mod devices;
mod display;
mod generator;
#[cfg(test)]
mod regressions;
mod shrink;

use pod_syncer::NodeMode;

pub(crate) use self::{
    copies::{CopyAct, Fate, Shape},
    data::DataAct,
    devices::DeviceAct,
    generator::Generator,
    shrink::shrink,
};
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
    /// If this is true, the syncer copies NetworkPolicies and disruption budgets.
    pub syncs_policies: bool,
    /// If this is true, the syncer copies Services and EndpointSlices, and answers their webhook.
    pub syncs_services: bool,
    /// If this is true, the syncer copies resource claims, and most pods have one.
    pub syncs_resource_claims: bool,
    /// If this is true, the syncer gives the tenant's claims their host claims.
    pub syncs_claims: bool,
    /// This seeds the syncer's own random choices.
    pub jitter: u16,
    /// If this is set, the syncer crashes after this many writes of the schedule's ending, and the
    /// result is compared with a run without that crash, which has 0 here. Both runs finish with a
    /// restart at rest.
    pub last_crash: Option<u8>,
    pub competition: Option<Competition>,
}

/// This says which other controllers write to the syncer's objects, and what sets them off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Competition {
    /// If this is true, the virtual cluster runs the node lifecycle controller, the taint manager,
    /// and a controller that replaces evicted pods.
    pub node_controllers: bool,
    /// If this is true, the tenant keeps a condition of its own on each mirrored node.
    pub problem_detector: bool,
    /// If this is true, each host node has a `NoExecute` taint from its beginning.
    pub dedicated_nodes: bool,
    /// If this is true, the host's admission has [`Policy::TolerateDedicated`] from the beginning.
    pub host_tolerates: bool,
    /// If this is true, a rule makes each host pod tolerate `node.kubernetes.io/not-ready`.
    pub not_ready_rule: bool,
    /// The competitors notice a change after this many seconds.
    pub lag: u8,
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
        syncs_policies: false,
        syncs_services: false,
        syncs_resource_claims: false,
        syncs_claims: false,
        jitter: 0,
        last_crash: None,
        competition: None,
    };

    /// Returns whether there are competitors, and `part` of their setting is switched on.
    pub fn has(&self, part: impl FnOnce(Competition) -> bool) -> bool {
        self.competition.is_some_and(part)
    }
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
    /// This step changes an object of a kind that `--sync` names, or its copy.
    Copy(Resource, Name, CopyAct),
    Device(Name, DeviceAct),
    /// This step changes the claim that this pod may mount, if the syncer syncs claims.
    Data(Name, DataAct),
    /// This step turns one of the host's admission policies on or off.
    Admission(Policy, bool),
    /// From this step on, a controller undoes these writes. A schedule has at most one such
    /// controller, which gives way only at the very end.
    Undo(Undo),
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
    /// The pod has a resource claim, either its own from a template or one that it names.
    Device {
        from_template: bool,
    },
    /// The pod has `enableServiceLinks: false`.
    NoLinks,
    Node(&'static str),
    /// The pod has labels and annotations that imitate the syncer's and vcluster's.
    ForgedMarks,
    /// The pod tolerates the `NoExecute` taint of a dedicated node, for so many seconds or for ever.
    Toleration(Option<u8>),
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
    /// The host's node gains or loses a `NoExecute` taint.
    DedicateHostNode(&'static str, bool),
    CordonHostNode(&'static str, bool),
    /// The condition of this type gets this status on the host's node.
    HostNodeCondition(&'static str, &'static str, &'static str),
    /// The host's node lifecycle controller catches up with the node's conditions.
    TaintByCondition(&'static str),
}

/// A competing controller can undo each of these writes of the syncer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Undo {
    /// It removes one of the host's labels from each mirrored node.
    NodeLabel,
    /// It removes the host's `NoSchedule` taint from each mirrored node.
    NodeTaint,
    /// It rewrites the reason of each mirrored node's `Ready` condition.
    NodeCondition,
    /// It deletes each mirrored node, as a cloud controller does that cannot find the machine.
    Node,
    /// It deletes each virtual CSINode.
    CsiNode,
    /// It marks each ready virtual pod unready.
    PodReadiness,
    /// It removes the mark that says that a virtual pod is mirrored.
    PodMark,
    /// It deletes each virtual event.
    Event,
    /// It overwrites the data of each copy on the host.
    CopyData,
    /// It removes the label by which the syncer watches a copy.
    CopyMark,
    /// It deletes each copy on the host, and each token's Secret.
    Copy,
    /// It removes the label by which the syncer watches a host pod.
    HostPodMark,
    /// It removes the tenant's label from each host pod.
    HostPodLabel,
    /// It closes the tenant's readiness gate on each host pod.
    HostPodGate,
    /// It deletes each host pod.
    HostPod,
}

impl Undo {
    pub const ALL: [Self; 15] = [
        Self::NodeLabel,
        Self::NodeTaint,
        Self::NodeCondition,
        Self::Node,
        Self::CsiNode,
        Self::PodReadiness,
        Self::PodMark,
        Self::Event,
        Self::CopyData,
        Self::CopyMark,
        Self::Copy,
        Self::HostPodMark,
        Self::HostPodLabel,
        Self::HostPodGate,
        Self::HostPod,
    ];

    /// Returns the side and the kinds that the controller writes to.
    pub fn target(self) -> (Side, &'static [Resource]) {
        match self {
            Self::NodeLabel | Self::NodeTaint | Self::NodeCondition | Self::Node => {
                (Side::Virtual, &[Resource::Node])
            }
            Self::CsiNode => (Side::Virtual, &[Resource::CsiNode]),
            Self::PodReadiness | Self::PodMark => (Side::Virtual, &[Resource::Pod]),
            Self::Event => (Side::Virtual, &[Resource::Event]),
            Self::CopyData | Self::CopyMark | Self::Copy => {
                (Side::Host, &[Resource::ConfigMap, Resource::Secret])
            }
            Self::HostPodMark | Self::HostPodLabel | Self::HostPodGate | Self::HostPod => {
                (Side::Host, &[Resource::Pod])
            }
        }
    }

    pub fn is_of_copies(self) -> bool {
        matches!(self, Self::CopyData | Self::CopyMark | Self::Copy)
    }

    /// Returns whether the syncer leaves the controller's change alone, even after it has stopped.
    pub fn stands(self) -> bool {
        matches!(self, Self::HostPodLabel | Self::Event)
    }

    /// Returns whether the controller gives the syncer cause to repeat writes of this kind.
    pub fn disturbs(self, side: Side, resource: Resource) -> bool {
        let (own_side, resources) = self.target();
        // A CSINode goes with its Node.
        let follows = (self, resource) == (Self::Node, Resource::CsiNode);
        side == own_side && (resources.contains(&resource) || follows)
    }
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
    /// Each new pod tolerates the `NoExecute` taint of a dedicated node for ever.
    TolerateDedicated,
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
