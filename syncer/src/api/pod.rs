//! Interprets the fields of a pod.

use super::*;

pub(crate) fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status().phase(), "Succeeded" | "Failed")
}

/// Says whether the pod or any of its init or regular containers has ended.
pub(crate) fn has_exit_codes(pod: &Pod) -> bool {
    let lists = [
        PodStatus::INIT_CONTAINER_STATUSES,
        PodStatus::CONTAINER_STATUSES,
    ];
    let mut containers = lists.iter().flat_map(|list| pod.status()[*list].iter());
    has_ended(pod) || containers.any(|container| container.state().has(ContainerState::TERMINATED))
}

/// Returns the grace period in seconds, if the pod is terminating.
pub(crate) fn grace(pod: &Pod) -> Option<i64> {
    let grace = pod.metadata().deletion_grace_period_seconds();
    pod.is_terminating().then(|| grace.unwrap_or(0))
}

/// Returns when the pod's deletion was requested, in Unix seconds, as this version of the pod shows it.
pub(crate) fn terminating_since(pod: &Pod) -> Option<i64> {
    let deadline = pod.metadata().deletion_timestamp()?;
    Some(deadline.as_second().saturating_sub(grace(pod)?))
}

pub(crate) fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec()[PodSpec::NODE_NAME].non_empty()
}

pub(crate) type ContainerList = Field<PodSpec, List<Container>>;

/// Pairs each list of containers in the spec with its list in the status.
pub(crate) const CONTAINER_LISTS: [(ContainerList, Field<PodStatus, List<ContainerStatus>>); 3] = [
    (PodSpec::INIT_CONTAINERS, PodStatus::INIT_CONTAINER_STATUSES),
    (PodSpec::CONTAINERS, PodStatus::CONTAINER_STATUSES),
    (
        PodSpec::EPHEMERAL_CONTAINERS,
        PodStatus::EPHEMERAL_CONTAINER_STATUSES,
    ),
];

/// A pod is created with these lists, whereas ephemeral containers are added later.
pub(crate) const REGULAR_AND_INIT: [ContainerList; 2] =
    [PodSpec::INIT_CONTAINERS, PodSpec::CONTAINERS];

pub(crate) fn is_container_list(field: &str) -> bool {
    CONTAINER_LISTS
        .iter()
        .any(|(spec_list, status_list)| field == spec_list.name() || field == status_list.name())
}

pub(crate) fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    CONTAINER_LISTS
        .iter()
        .flat_map(|(list, _)| spec[*list].iter())
}

/// Returns the UID of the pod's controlling owner, which would create a replacement for the pod.
pub(crate) fn controller_of(pod: &Pod) -> Option<&str> {
    let mut owners = pod.metadata().owner_references().iter();
    Some(owners.find(|owner| owner.controller() == Some(true))?.uid())
}
