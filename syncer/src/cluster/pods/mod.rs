//! Provides what several controllers must know about a pod: its host pod, its marks and its references.

pub(crate) mod messages;
pub(crate) mod references;
mod stored;
pub(crate) mod tokens;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

pub(crate) use self::stored::{Phase, STRATEGY, StoredPod};
use crate::{
    Options, Planner, Scheduler,
    api::{Object as _, *},
    object::{Names, Object, marks},
    plan::Filter,
    runtime::{Context, Line, log_line},
};

pub(crate) fn virtual_address(pod: &Key) -> Address {
    Address::in_virtual(Resource::POD, pod.clone())
}

pub(crate) fn host_address(pod: &Key, planner: &Planner) -> Address {
    Address::on_host(Resource::POD, &planner.names.host_name(pod))
}

/// Returns the stored host pod that has this virtual pod's host name, even if it belongs to another pod.
pub(crate) fn host_pod<'a>(pod: &Key, context: &Context<'a>) -> Option<&'a Arc<Object>> {
    context.on_host(Resource::POD, context.planner.names.host_name(pod))
}

/// Says whether the host pod was made for this virtual pod, and not for an earlier pod of the same name.
pub(crate) fn stands_for(host: &Object, pod: &Object) -> bool {
    host.source.as_ref() == Some(&pod.key)
        && host.definition.annotation(marks::OBJECT_UID).as_deref() == Some(&pod.uid)
}

/// Logs a line with the pod's name on both sides.
pub(crate) fn log(Address { key: pod, .. }: &Address, line: &Line, planner: &Planner) {
    log_line!(
        line,
        pod = pod.as_str(),
        host_pod = planner.names.host_name(pod)
    );
}

/// Returns both UIDs, so that a pod that is created from a saved manifest does not count as mirrored.
pub(crate) fn mirrored_mark(virtual_pod: &Pod, host_pod: &Pod) -> String {
    format!("{}/{}", virtual_pod.uid(), host_pod.uid())
}

/// Says whether `vcluster restore` has put the pod back, and it has had no status since. That command writes
/// directly to the backing store, and leaves each pod its UID and marks, but no node and no status. A pod
/// that is created through the API always has a phase, and can never lose its QoS class.
pub(crate) fn is_restored(virtual_pod: &Pod) -> bool {
    let status = virtual_pod.status();
    !status.has(PodStatus::PHASE) && !status.has(PodStatus::QOS_CLASS)
}

/// Returns the UID of the host pod that this virtual pod was mirrored from. A restored pod has none.
pub(crate) fn mirrored_from(virtual_pod: &Pod) -> Option<&str> {
    let mark = virtual_pod.annotation(marks::MIRRORED)?;
    host_uid_in(mark, virtual_pod.uid()).filter(|_| !is_restored(virtual_pod))
}

/// Returns the host pod's UID from a [mark](mirrored_mark), if the mark was made for `virtual_uid`.
pub(crate) fn host_uid_in<'a>(mark: &'a str, virtual_uid: &str) -> Option<&'a str> {
    let (marked_uid, host_uid) = mark.split_once('/')?;
    (marked_uid == virtual_uid).then_some(host_uid)
}

/// Says whether a scheduler in the virtual cluster places this pod. Only the host's knows the devices, so a pod
/// with resource claims is always the host's.
pub(crate) fn is_virtually_scheduled(options: &Options, spec: &PodSpec) -> bool {
    let (hosts, name) = (&options.allow_scheduler, spec.scheduler_name());
    // `*` in `--allow-scheduler` matches every scheduler but the default one.
    let is_hosts = match name {
        "default-scheduler" => hosts.iter().any(|allowed| allowed == name),
        other => crate::options::allows(hosts, other),
    };
    options.scheduler == Scheduler::Virtual && !is_hosts && !spec.has(PodSpec::RESOURCE_CLAIMS)
}

/// Says whether the pod is for this syncer: it is not on a node of the tenant's own, and no filter leaves it out.
pub(crate) fn is_ours(pod: &Object, context: &Context) -> bool {
    let node = pod
        .node_name()
        .and_then(|it| context.in_virtual(Resource::NODE, it));
    // The embedder's filter needs the whole pod. A panic in the filter must affect only this pod.
    let is_selected = |filter: &Filter| {
        !pod.is_abridged && catch_unwind(AssertUnwindSafe(|| filter(&pod.value()))).unwrap_or(false)
    };
    node.is_none_or(|node| node.source.is_some())
        && context.planner.filter.as_ref().is_none_or(is_selected)
}

/// Returns the stored host pod that was made for this virtual pod's UID.
pub(crate) fn own_host_pod<'a>(pod: &Object, context: &Context<'a>) -> Option<&'a Arc<Object>> {
    host_pod(&pod.key, context).filter(|host| stands_for(host, pod))
}

/// Says whether the virtual pod has the mark that its binding or its first status gives it.
pub(crate) fn has_had_host_pod(pod: &Object) -> bool {
    let mark = pod.definition.annotation(marks::MIRRORED);
    mark.is_some_and(|mark| host_uid_in(&mark, &pod.uid).is_some())
}

/// Says whether `host_pod` is the one host pod that `virtual_pod` may ever have.
pub(crate) fn belong_together(names: &Names, virtual_pod: &Pod, host_pod: &Pod) -> bool {
    let source = names.source(host_pod.json());
    source.is_some_and(|source| *source.uid == *virtual_pod.uid())
        && mirrored_from(virtual_pod).is_none_or(|uid| uid == host_pod.uid())
}

/// Says whether the two pods belong together, and neither has ended.
pub(crate) fn are_running_pair(names: &Names, virtual_pod: &Pod, host_pod: &Pod) -> bool {
    belong_together(names, virtual_pod, host_pod) && !has_ended(virtual_pod) && !has_ended(host_pod)
}
