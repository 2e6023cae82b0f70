//! What a pod's fields mean.

use super::*;

/// Whether its phase is terminal.
pub(crate) fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status().phase(), "Succeeded" | "Failed")
}

/// Whether the pod has ended, or any of its containers has.
pub(crate) fn has_exit_codes(pod: &Pod) -> bool {
    let lists = [
        PodStatus::INIT_CONTAINER_STATUSES,
        PodStatus::CONTAINER_STATUSES,
    ];
    let mut containers = lists.iter().flat_map(|list| pod.status()[*list].iter());
    has_ended(pod) || containers.any(|container| container.state().has(ContainerState::TERMINATED))
}

/// The grace of a terminating pod, in seconds.
pub(crate) fn grace(pod: &Pod) -> Option<i64> {
    let grace = pod.metadata().deletion_grace_period_seconds();
    pod.is_terminating().then(|| grace.unwrap_or(0))
}

/// When its deletion was asked for, in Unix seconds, by what this state of the pod shows.
pub(crate) fn terminating_since(pod: &Pod) -> Option<i64> {
    let deadline = pod.metadata().deletion_timestamp()?;
    Some(deadline.as_second().saturating_sub(grace(pod)?))
}

pub(crate) fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec()[PodSpec::NODE_NAME].non_empty()
}

pub(crate) type ContainerList = Field<PodSpec, List<Container>>;

/// Each list of containers in a spec, with its list in the status.
pub(crate) const CONTAINER_LISTS: [(ContainerList, Field<PodStatus, List<ContainerStatus>>); 3] = [
    (PodSpec::INIT_CONTAINERS, PodStatus::INIT_CONTAINER_STATUSES),
    (PodSpec::CONTAINERS, PodStatus::CONTAINER_STATUSES),
    (
        PodSpec::EPHEMERAL_CONTAINERS,
        PodStatus::EPHEMERAL_CONTAINER_STATUSES,
    ),
];

/// The lists whose containers a pod is created with.
pub(crate) const REGULAR_AND_INIT: [ContainerList; 2] =
    [PodSpec::INIT_CONTAINERS, PodSpec::CONTAINERS];

pub(crate) fn is_container_list(field: &str) -> bool {
    CONTAINER_LISTS
        .iter()
        .any(|(spec_list, status_list)| field == spec_list.name() || field == status_list.name())
}

/// The containers of all three lists.
pub(crate) fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    CONTAINER_LISTS
        .iter()
        .flat_map(|(list, _)| spec[*list].iter())
}

/// The UID of what would make another pod in this one's place.
pub(crate) fn controller_of(pod: &Pod) -> Option<&str> {
    let mut owners = pod.metadata().owner_references().iter();
    Some(owners.find(|owner| owner.controller() == Some(true))?.uid())
}
