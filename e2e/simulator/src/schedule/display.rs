//! This module describes a schedule in words, for failure reports.

use std::fmt::{self, Display, Formatter};

use super::{
    ClaimAct, Fault, HostAct, Name, NodeOrMountAct, ProcessFault, RequestFault, Role, Schedule,
    ServiceAct, Setting, Step, TenantAct,
};

impl Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.setting)?;
        self.steps
            .iter()
            .zip(1..)
            .try_for_each(|(step, number)| writeln!(f, "{number:3}. {step}"))
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Host 1.{}, virtual 1.{}, node mode {:?}",
            self.host_minor, self.virtual_minor, self.node_mode
        )?;
        for (applies, words) in [
            (self.short_pages, "lists of one object a page"),
            (self.pinged, "pinged connections to the host"),
            (self.watches_end, "watches that time out"),
            (self.leader_elect, "two replicas"),
            (self.host_services, "the API and DNS Services"),
            (self.wait_for_dns, "pods that wait for DNS"),
            (self.virtual_scheduler, "a virtual scheduler"),
            (self.syncs_policies, "synced policies and budgets"),
            (self.syncs_services, "synced Services"),
            (self.syncs_resource_claims, "synced resource claims"),
            (self.syncs_claims, "synced claims"),
            (self.has(|it| it.node_controllers), "node controllers"),
            (self.has(|it| it.problem_detector), "a problem detector"),
            (self.has(|it| it.dedicated_nodes), "dedicated nodes"),
            (self.has(|it| it.host_tolerates), "TolerateDedicated"),
            (self.has(|it| it.not_ready_rule), "a rule for not-ready"),
        ] {
            if applies {
                write!(f, ", {words}")?;
            }
        }
        if let Some(competition) = self.competition {
            write!(f, ", competitors that lag by {} s", competition.lag)?;
        }
        match self.last_crash {
            Some(0) => write!(f, ", and a restart at rest."),
            Some(writes) => write!(f, ", and a crash after write {writes} of the ending."),
            None => write!(f, "."),
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shuffled = |order: &u8| {
            if *order == 0 {
                String::new()
            } else {
                format!(", in order {order}")
            }
        };
        match self {
            Self::Create(name, features) => {
                write!(f, "{name}: the tenant creates it, with {features:?}")
            }
            Self::Tenant(name, act) => write!(f, "{name}: {act}"),
            Self::Host(name, act) => write!(f, "{name}: on the host, {act}"),
            Self::NodeOrMount(act) => act.fmt(f),
            Self::Service(act) => act.fmt(f),
            Self::Copy(kind, name, act) => write!(f, "{} {name}: {act}", kind.kind()),
            Self::Data(name, act) => write!(f, "{name}: {act}"),
            Self::Device(name, act) => write!(f, "{name}: {act}"),
            Self::Claim(name, act) => write!(f, "{name}: on the host, {act}"),
            Self::Replica(Role::Leader, process_fault) => {
                write!(f, "FAULT: the syncer {process_fault}")
            }
            Self::Replica(Role::Standby, process_fault) => {
                write!(f, "FAULT: the standby {process_fault}")
            }
            Self::Resume => write!(f, "each freeze and partition ends"),
            Self::Admission(policy, on) => write!(
                f,
                "the host's admission turns {} {policy:?}",
                if *on { "on" } else { "off" }
            ),
            Self::Undo(undo) => write!(f, "a controller begins to undo each write of {undo:?}"),
            Self::Fault(fault) => write!(f, "FAULT: {fault}"),
            Self::Deliver { count, order } => {
                write!(f, "the network delivers {count}{}", shuffled(order))
            }
            Self::Run { seconds, order } => {
                write!(f, "the syncer runs for {seconds} s{}", shuffled(order))
            }
        }
    }
}

fn with_grace(grace: Option<i64>) -> String {
    grace.map_or(String::new(), |grace| format!(" with a grace of {grace} s"))
}

impl Display for TenantAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Delete(grace) => write!(f, "the tenant deletes it{}", with_grace(grace)),
            Self::Evict => write!(f, "the tenant evicts it"),
            Self::Label(Some(value)) => write!(f, "the tenant sets its label to {value}"),
            Self::Label(None) => write!(f, "the tenant removes its label"),
            Self::Image(tag) => write!(f, "the tenant changes its image to app:{tag}"),
            Self::Tolerate => write!(f, "the tenant adds a toleration"),
            Self::Deadline => write!(f, "the tenant sets a deadline"),
            Self::Ungate => write!(f, "the tenant removes its scheduling gate"),
            Self::Approve(status) => write!(f, "the tenant sets its own condition to {status}"),
            Self::Debug => write!(f, "the tenant adds an ephemeral container"),
            Self::Resize(cores) => write!(f, "the tenant resizes it to {cores} cores"),
            Self::Fail => write!(f, "a virtual controller fails it"),
            Self::Bind => write!(f, "a virtual scheduler binds it to node-a"),
            Self::StripMarks => write!(f, "the tenant removes the mark that says it is mirrored"),
            Self::ReleaseFinalizer => write!(f, "the Job controller releases it"),
        }
    }
}

impl Display for HostAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Schedule(node) => write!(f, "it is scheduled to {node}"),
            Self::FindNoNode => write!(f, "it is unschedulable"),
            Self::Pull => write!(f, "its containers are being created"),
            Self::Run { ready } => {
                write!(f, "it runs, {}", if ready { "ready" } else { "unready" })
            }
            Self::Exit(code) => write!(f, "its containers exit with {code}"),
            Self::End(code) => write!(f, "it ends, with exit code {code} unless it has one"),
            Self::Remove => write!(f, "the kubelet removes it"),
            Self::Evict => write!(f, "it is evicted"),
            Self::EvictUnderPressure => write!(f, "the kubelet evicts it under pressure"),
            Self::Delete(grace) => write!(f, "it is deleted{}", with_grace(grace)),
            Self::Annotate => write!(f, "a controller annotates it"),
            Self::AddCondition => write!(f, "a controller adds a condition"),
            Self::Finalizer(on) => write!(
                f,
                "a controller {} its finalizer",
                if on { "adds" } else { "removes" }
            ),
            Self::Ungate => write!(f, "a controller removes its scheduling gate"),
            Self::Event => write!(f, "an event is recorded"),
            Self::StripLabel => write!(f, "its label managed-by is removed"),
            Self::TakeName => write!(f, "someone else takes its name"),
        }
    }
}

impl Display for NodeOrMountAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Mounted(resource, Some(value)) => {
                write!(f, "the tenant writes {value} to its {}", resource.kind())
            }
            Self::Mounted(resource, None) => {
                write!(f, "the tenant deletes its {}", resource.kind())
            }
            Self::MakeNode(node) => write!(f, "the tenant makes a node named {node}"),
            Self::MakeTestNode => write!(f, "the conformance suite leaves a node behind"),
            Self::CordonVirtualNode(node, true) => write!(f, "the tenant cordons {node}"),
            Self::CordonVirtualNode(node, false) => write!(f, "the tenant uncordons {node}"),
            Self::LabelVirtualNode(node) => write!(f, "the tenant labels and taints {node}"),
            Self::DeleteVirtualNode(node) => write!(f, "the tenant deletes {node}"),
            Self::TaintHostNode(node, on) => write!(
                f,
                "the host's {node} {} a label and a taint",
                if on { "gains" } else { "loses" }
            ),
            Self::DedicateHostNode(node, on) => write!(
                f,
                "the host's {node} {} a NoExecute taint",
                if on { "gains" } else { "loses" }
            ),
            Self::CordonHostNode(node, true) => write!(f, "the host cordons {node}"),
            Self::CordonHostNode(node, false) => write!(f, "the host uncordons {node}"),
            Self::HostNodeCondition(node, kind, status) => {
                write!(f, "the host's {node} reports {kind}={status}")
            }
            Self::TaintByCondition(node) => write!(f, "the host taints {node} by its conditions"),
            Self::Heartbeat(node) => write!(f, "the host's {node} sends a heartbeat"),
            Self::RemoveHostNode(node) => write!(f, "the host's {node} is removed"),
            Self::AddHostNode(node) => write!(f, "a new machine joins the host as {node}"),
            Self::ChangeDriver(node) => {
                write!(f, "the CSI driver of the host's {node} gets a new ID")
            }
        }
    }
}

impl Display for ServiceAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Write(name, port) => write!(f, "the tenant gives Service {name} port {port}"),
            Self::MakeHeadless(name) => write!(f, "the tenant makes a headless Service {name}"),
            Self::Delete(name) => write!(f, "the tenant deletes Service {name}"),
            Self::AddApi => write!(f, "the host gets the API Service"),
            Self::AddDns => write!(f, "the host gets the DNS Service"),
            Self::DeleteDns => write!(f, "the host loses the DNS Service"),
        }
    }
}

impl Display for ClaimAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Copy => "vcluster copies its claim",
            Self::TakeName => "someone else takes its claim's name",
            Self::Delete => "the claim with its claim's name is deleted",
        })
    }
}

impl Display for ProcessFault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Crash => write!(f, "is killed"),
            Self::Stop => write!(f, "is asked to stop"),
            Self::Freeze => write!(f, "freezes"),
            Self::Partition(side) => write!(f, "is cut off from the {side} server"),
        }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::CrashAfterWrites(writes) => {
                write!(f, "the syncer will be killed after {writes} more writes")
            }
            Self::Next {
                side,
                write,
                request_fault,
            } => write!(
                f,
                "the next {side} {} {request_fault}",
                if write { "write" } else { "request" }
            ),
            Self::Stall(side, resource) => {
                write!(f, "the watch of {side} {} stalls", resource.plural())
            }
            Self::Compact(side) => write!(f, "the {side} server compacts its history"),
            Self::Restart(side) => write!(f, "the {side} server restarts"),
            Self::EndWatches(side) => write!(f, "the {side} server ends its watches"),
            Self::Outage(side) => write!(f, "the {side} server cannot be reached"),
            Self::Recover(side) => write!(f, "the {side} server and its watches recover"),
        }
    }
}

impl Display for RequestFault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(code) => write!(f, "gets a {code}"),
            Self::FailsLate => write!(f, "is applied, but gets a 500"),
            Self::ReplyLost => write!(f, "is applied, but its connection breaks"),
            Self::NoReply => write!(f, "is applied, but never answered"),
            Self::Slow(seconds) => write!(f, "takes {seconds} s to be applied"),
        }
    }
}
