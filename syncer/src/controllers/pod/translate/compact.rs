//! Makes room on a host pod whose annotations, with ours, would be more than Kubernetes allows.
//!
//! Such a pod is *compact* for the rest of its life: its [record](Sent) is packed, and it lacks the marks
//! that the syncer never reads. Every other pod has all the marks that vcluster would give it.

use super::downward;
use crate::{
    api::*,
    controllers::pod::{limits, sent::Sent},
    object::marks,
};

/// The tenant decides the size of these marks.
const OPTIONAL: [&str; 4] = [
    marks::MANAGED_ANNOTATIONS,
    marks::OWNER_REFERENCES,
    marks::LABELS,
    marks::ANNOTATIONS,
];

/// Removes the marks that a compact pod with this spec does without, and returns their keys. A mark stays if
/// the tenant wrote it, or if a container reads it.
pub(in crate::controllers::pod) fn remove_optional_marks(
    virtual_pod: &Pod,
    host_spec: &PodSpec,
    annotations: &mut Map<Text>,
) -> Vec<&'static str> {
    let mut removed = OPTIONAL.to_vec();
    removed.retain(|mark| {
        let is_tenants =
            *mark != marks::MANAGED_ANNOTATIONS && virtual_pod.annotation(mark).is_some();
        !is_tenants && !downward::reads(host_spec, mark)
    });
    for mark in &removed {
        annotations.remove(mark);
    }
    removed
}

/// Gives a new host pod its record, and makes the pod compact if it has to be.
pub(super) fn write_record(virtual_pod: &Pod, pod: &mut Pod, mut sent: Sent) -> Result<(), String> {
    make_room(virtual_pod, pod, &mut sent);
    if !limits::leaves_room_for_the_host(pod)
        && virtual_pod.annotation(marks::ANNOTATIONS).is_none()
    {
        downward::read_host_annotations(pod.spec_mut());
        make_room(virtual_pod, pod, &mut sent);
    }
    limits::check_host_annotations(pod)
}

/// Writes the record, and makes the pod compact if its annotations are then too large.
pub(in crate::controllers::pod) fn make_room(virtual_pod: &Pod, pod: &mut Pod, sent: &mut Sent) {
    sent.write(pod);
    if limits::leaves_room_for_the_host(pod) {
        return;
    }
    let spec = pod.spec().clone();
    for mark in remove_optional_marks(virtual_pod, &spec, pod.metadata_mut().annotations_mut()) {
        sent.annotations.remove(mark);
    }
    sent.packed = Some(Default::default());
    sent.write(pod);
}
