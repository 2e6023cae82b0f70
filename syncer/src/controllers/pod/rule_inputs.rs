//! Gathers what the patch rules read on a write to a pod, besides that pod.

use std::borrow::Cow;

use patch_rules::Kind;
use serde_json::Value;

use super::Snapshot;
use crate::{
    api::*,
    plan::{Plan, admission::Admission},
};

/// Returns the rules for a host pod and the pod's Namespace, or `None` while the Namespace is not known.
/// `host_pod` is absent before the creation.
pub(super) fn to_host<'a>(
    snapshot: &Snapshot<'a>,
    virtual_pod: &'a Pod,
    host_pod: &Pod,
    plan: &mut Plan,
) -> Option<(Admission<'a>, AnyObject)> {
    let Some(namespace) = snapshot.cluster.namespace(snapshot.key.namespace()) else {
        plan.waits.push(namespace_address(snapshot.key));
        return None;
    };
    let admission = Admission::new(snapshot.planner, Kind::Pod, Side::Host)
        .source(Some(source_for(virtual_pod, host_pod)))
        .namespace(reads_namespace(snapshot, Side::Host).then(|| namespace.clone()));
    Some((admission, AnyObject::from_json(namespace)))
}

/// Returns the rules for a virtual pod's status. They never wait for the Namespace.
pub(super) fn to_virtual<'a>(
    snapshot: &Snapshot<'a>,
    host_pod: Option<&'a Pod>,
    plan: &mut Plan,
) -> Admission<'a> {
    let namespace = follow_namespace(snapshot, Side::Virtual, plan)
        .then(|| snapshot.cluster.namespace(snapshot.key.namespace()));
    Admission::new(snapshot.planner, Kind::Pod, Side::Virtual)
        .source(host_pod.map(|pod| Cow::Borrowed(pod.json())))
        .namespace(namespace.flatten())
}

/// Asks for another plan when the Namespace changes, if a rule for this side reads it.
pub(super) fn follow_namespace(snapshot: &Snapshot, to: Side, plan: &mut Plan) -> bool {
    let is_read = reads_namespace(snapshot, to);
    plan.waits
        .extend(is_read.then(|| namespace_address(snapshot.key)));
    is_read
}

fn reads_namespace(snapshot: &Snapshot, to: Side) -> bool {
    let planner = snapshot.planner;
    planner
        .rules
        .reads_namespace(&planner.target(Kind::Pod, to))
}

pub(super) fn namespace_address(pod: &Key) -> Address {
    Address::in_virtual(Resource::NAMESPACE, Key::named(pod.namespace()))
}

/// Returns the virtual pod with only those debug containers that `host_pod` has. A denied container can never
/// be removed from the virtual pod, and would otherwise get every later write denied too.
pub(super) fn source_for<'a>(virtual_pod: &'a Pod, host_pod: &Pod) -> Cow<'a, Value> {
    let on_host = host_pod.spec().ephemeral_containers().by(Container::NAME);
    let own = virtual_pod.spec().ephemeral_containers().iter();
    let sent = Vec::from_iter(own.clone().filter(|it| on_host.contains(it.name())));
    if sent.len() == own.len() {
        return Cow::Borrowed(virtual_pod.json());
    }
    let mut source = virtual_pod.clone();
    source.spec_mut().set_ephemeral_containers(sent);
    Cow::Owned(source.into_json())
}

#[cfg(all(test, feature = "cel"))]
mod tests;
