//! Limits the size of a pod. Each limit is far above real use, and is a row of `docs/limits.md`.
//!
//! An error is the message of the tenant's event, and names the limit.

use super::Snapshot;
use crate::{
    api::*,
    cluster::pods::tokens,
    object::{
        cut::{self, Count, Cut},
        marks, room_address,
    },
    plan::{Notice, Plan},
};

/// The objects are limited because a plan holds several copies of a pod, and each object is a map.
const MAX_SPEC_OBJECTS: usize = cut::SPEC_LIMIT.objects;
const SPEC_OBJECTS: &str = "JSON objects in its spec, such as containers, variables and volumes";
/// The translation adds a dozen objects to each container, and a kubelet adds as many to the status.
const MAX_CONTAINERS: usize = 1000;
/// Each token costs a request at every renewal, and a pod's tokens share one Secret of at most 1 MiB.
const MAX_TOKENS: usize = 256;
/// In an affinity term that also lists namespaces, each requirement is tried on every namespace.
const MAX_NAMESPACE_REQUIREMENTS: usize = 100;
/// A pod's node selector and node affinity are repeated for each node that the tenant steers it by.
const MAX_STEERED_SIZE: usize = 2 << 20;
/// This is Kubernetes' own limit on an object's annotations, keys and values together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// A new host pod leaves this many bytes free if it can, for the host's admission and network plugin.
const ROOM_FOR_THE_HOST: usize = 8 << 10;

/// Checks a virtual pod before it is translated.
pub(super) fn check(virtual_pod: &Pod) -> Result<(), String> {
    if let Some(cut) = cuts(virtual_pod).next() {
        return Err(why_cut(&cut));
    }
    check_virtual_annotations(virtual_pod)?;
    check_spec(virtual_pod.spec())
}

/// Returns the fields of the pod's spec and metadata that were too large to parse.
pub(super) fn cuts(pod: &Pod) -> impl Iterator<Item = Cut> + use<> {
    (cut::of(pod.json()).into_iter()).filter(|cut| !cut.is_of_status())
}

pub(super) fn why_cut(cut: &Cut) -> String {
    let Cut {
        part, count, limit, ..
    } = cut;
    let objects = match part == Pod::SPEC.name() {
        true => SPEC_OBJECTS.into(),
        false => format!("JSON objects in its {part}"),
    };
    let values = format!("JSON values in its {part}");
    at_most(limit.objects, count.objects, &objects)
        .and(at_most(limit.values, count.values, &values))
        .err()
        .unwrap_or_default()
}

/// Says whether the syncer has the memory to put another pod or container on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Room {
    Enough,
    /// The syncer has not counted the pod's references yet.
    Unknown,
    NoneForItsReferences,
    None,
}

/// Says whether there is room for the pod. If not, `plan` says why and what to wait for.
pub(super) fn has_room(snapshot: &Snapshot, plan: &mut Plan) -> bool {
    let (address, lacked_for) = match snapshot.cluster.room(snapshot.key) {
        Room::Enough => return true,
        Room::Unknown => (snapshot.virtual_address(), None),
        Room::NoneForItsReferences => (
            snapshot.virtual_address(),
            Some("so many ConfigMaps and Secrets"),
        ),
        Room::None => (room_address(), Some("more of this cluster's objects")),
    };
    plan.waits.push(address);
    if let Some(what) = lacked_for {
        let why = format!(
            "The pod waits, since the syncer has no memory left for {what}. Delete pods that are not needed, or ask the host's operator to raise its --memory-limit."
        );
        plan.warn(Notice::POD_REFUSED, why);
    }
    false
}

fn check_spec(spec: &PodSpec) -> Result<(), String> {
    let Count { objects, values } = Count::of_parsed(spec.json());
    at_most(MAX_SPEC_OBJECTS, objects, SPEC_OBJECTS)?;
    at_most(cut::SPEC_LIMIT.values, values, "JSON values in its spec")?;
    check_containers(spec)?;
    at_most(
        MAX_TOKENS,
        tokens::projections(spec).count(),
        "projected service account tokens",
    )?;
    let affinity = spec.affinity();
    let terms = [affinity.pod_affinity(), affinity.pod_anti_affinity()]
        .into_iter()
        .flat_map(|terms| {
            let preferred = terms.preferred().iter();
            (terms.required().iter())
                .chain(preferred.map(WeightedPodAffinityTerm::pod_affinity_term))
        });
    let count = terms
        .filter(|term| !term.namespaces().is_empty())
        .map(|term| requirements(term.namespace_selector()).len());
    at_most(
        MAX_NAMESPACE_REQUIREMENTS,
        count.sum(),
        "namespaceSelector requirements in affinity terms that also list namespaces",
    )
}

pub(super) fn check_containers(spec: &PodSpec) -> Result<(), String> {
    at_most(MAX_CONTAINERS, containers(spec).count(), "containers")
}

/// Checks that the host pod will be small enough to be parsed whole when its watch shows it.
pub(super) fn check_host_spec(spec: &PodSpec) -> Result<(), String> {
    let (count, limit, slack) = (
        Count::of_parsed(spec.json()),
        cut::SPEC_LIMIT,
        cut::SPEC_SLACK,
    );
    let what = |what| format!("JSON {what} in its spec on the host, with the syncer's own");
    at_most(
        limit.objects + slack.objects / 2,
        count.objects,
        &what("objects"),
    )?;
    at_most(
        limit.values + slack.values / 2,
        count.values,
        &what("values"),
    )
}

/// Checks the size that a pod's node affinity would have once it names this many nodes.
pub(super) fn check_steering(spec: &PodSpec, nodes: usize) -> Result<(), String> {
    const ONE_NAME: usize = 100;
    let affinity = spec.affinity().node_affinity();
    let terms = affinity
        .required()
        .node_selector_terms()
        .iter()
        .len()
        .max(1);
    let each = affinity.json().to_string().len()
        + terms * spec.node_selector().json().to_string().len()
        + (terms + affinity.preferred().iter().len()) * ONE_NAME;
    let what =
        "bytes of node affinity, with what this cluster's labels, taints and cordons on nodes add";
    at_most(MAX_STEERED_SIZE, each.saturating_mul(nodes), what)
}

/// Only [`marks::MIRRORED`] ties a virtual pod to its one host pod, so a new pod must have room for it.
fn check_virtual_annotations(virtual_pod: &Pod) -> Result<(), String> {
    const TWO_UIDS: usize = 36 + 1 + 36;
    let bytes = annotation_bytes(virtual_pod) + marks::MIRRORED.len() + TWO_UIDS;
    at_most(
        MAX_ANNOTATION_BYTES,
        bytes,
        "bytes of annotations, with the syncer's own",
    )
}

/// Drops the annotation changes that the virtual pod has no room for. The server would refuse the status that
/// carries them, and would refuse every status after a Binding that overfilled the pod.
pub(super) fn keep_fitting(virtual_pod: &Pod, changes: &mut Vec<(&str, Option<String>)>) {
    keep_within(MAX_ANNOTATION_BYTES, virtual_pod, changes);
}

fn keep_within(limit: usize, virtual_pod: &Pod, changes: &mut Vec<(&str, Option<String>)>) {
    let mut bytes = None;
    changes.retain(|(key, value)| {
        let size = |value: Option<&str>| value.map_or(0, |value| key.len() + value.len());
        let bytes = bytes.get_or_insert_with(|| annotation_bytes(virtual_pod));
        let grown =
            (*bytes + size(value.as_deref())).saturating_sub(size(virtual_pod.annotation(key)));
        let fits = grown <= limit.max(*bytes);
        *bytes = if fits { grown } else { *bytes };
        fits
    });
}

pub(super) fn check_host_annotations(host_pod: &Pod) -> Result<(), String> {
    let what = "bytes of annotations on the host, with the syncer's own";
    at_most(MAX_ANNOTATION_BYTES, annotation_bytes(host_pod), what)
}

/// Returns by how many bytes the host pod's annotations, plus `spare` bytes, exceed the limit.
pub(super) fn excess_annotation_bytes(host_pod: &Pod, spare: usize) -> usize {
    (annotation_bytes(host_pod) + spare).saturating_sub(MAX_ANNOTATION_BYTES)
}

pub(super) fn leaves_room_for_the_host(host_pod: &Pod) -> bool {
    annotation_bytes(host_pod) + ROOM_FOR_THE_HOST <= MAX_ANNOTATION_BYTES
}

/// Returns the host pod's value for each of these keys that the virtual pod has room for. The values are
/// written with the status, and must not get that write refused.
pub(super) fn fitting_host_annotations<'a>(
    keys: &'a [String],
    virtual_pod: &Pod,
    host_pod: &Pod,
) -> Vec<(&'a str, Option<String>)> {
    let value = |key| host_pod.annotation(key).map(String::from);
    let mut changes = Vec::from_iter(keys.iter().map(|key| (key.as_str(), value(key))));
    keep_within(
        MAX_ANNOTATION_BYTES - ROOM_FOR_THE_HOST,
        virtual_pod,
        &mut changes,
    );
    changes
}

fn annotation_bytes(pod: &Pod) -> usize {
    let annotations = pod.metadata().annotations().iter();
    annotations
        .map(|(key, value)| key.len() + value.read().len())
        .sum()
}

fn at_most(limit: usize, count: usize, what: &str) -> Result<(), String> {
    if count > limit {
        return Err(format!("The pod has {count} {what}. The limit is {limit}."));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
