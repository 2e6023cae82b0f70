//! Restores our labels and annotations on a host pod from which something on the host has removed them.

use super::UNWATCHED_POD_POLL;
use crate::{
    Action, Purpose, api::*, cluster::pods::mirrored_from, controllers::pod::Snapshot,
    object::marks, plan::Plan,
};

/// Returns a copy of the pod with our marks, if it is our host pod and lacks them. The plan uses this copy,
/// so the pod's life goes on even if the host refuses the write that restores the marks.
pub(super) fn with_marks(snapshot: &Snapshot, host_pod: &Pod) -> Option<Pod> {
    let names = &snapshot.planner.names;
    if names.source(host_pod.json()).is_some() {
        return None;
    }
    let mut marked = host_pod.clone();
    let is_mirrored_from_it = |virtual_pod: &&Pod| {
        mirrored_from(virtual_pod) == Some(host_pod.uid())
            && (host_pod.annotation(marks::OBJECT_UID)).is_none_or(|uid| uid == virtual_pod.uid())
    };
    if let Some(virtual_pod) = snapshot.virtual_pod.filter(is_mirrored_from_it) {
        names.mark_as_copy(Resource::POD, virtual_pod.json(), marked.json_mut());
    } else if names.was_made_for(host_pod.json()).is_some() {
        (marked.metadata_mut().labels_mut()).insert(marks::MANAGED_BY, names.cluster.as_str());
    }
    names.source(marked.json()).map(|_| marked)
}

/// Plans the write that gives the host pod the marks of `marked`.
pub(super) fn restore(snapshot: &Snapshot, host_pod: &Pod, marked: &Pod, plan: &mut Plan) {
    plan.again_within(Some(UNWATCHED_POD_POLL));
    // Two virtual pods can have one host name, and only one of them should make the write.
    if snapshot.planner.names.stands_for(marked.json()).as_ref() != Some(snapshot.key) {
        return;
    }
    let [current, desired] = [host_pod, marked].map(|it| {
        build!(Pod {
            metadata: it.metadata()
        })
    });
    let address = snapshot.host_address();
    let patch = Action::patch(
        Purpose::Record,
        address,
        None,
        current.json(),
        desired.json(),
    );
    plan.actions.extend(patch);
}
