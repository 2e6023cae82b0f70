//! Translates a virtual pod into its host pod.

mod admit;
pub(super) mod batch;
mod claims;
pub(super) mod compact;
mod downward;
mod host_paths;
mod hosts_file;
mod identity;
mod metadata;
mod network;
mod placement;
mod pod_folders;
pub(super) mod resource_claims;
mod steering;
mod tokens;

pub(crate) use self::admit::check;
pub(super) use self::{
    admit::admit_containers, hosts_file::adjust_hosts_writer, metadata::is_fixed_mark,
    steering::Placement,
};
use super::{Snapshot, limits, rule_inputs, sent::Sent};
use crate::{
    api::*,
    cluster::pods::{is_virtually_scheduled, references},
    object::marks,
    plan::{Notice, Plan},
};

/// The host must fill in these fields itself, or its controllers would act on the tenant's values.
const DROPPED: [Field<PodSpec, Any>; 5] = [
    PodSpec::PRIORITY,
    PodSpec::PREEMPTION_POLICY,
    PodSpec::OVERHEAD,
    PodSpec::SERVICE_ACCOUNT,
    PodSpec::EVICTION_RESPONDERS,
];

/// Returns the host pod to create, or `None` if it must wait or is refused. `plan` then says why.
pub(super) fn for_creation(snapshot: &Snapshot, virtual_pod: &Pod, plan: &mut Plan) -> Option<Pod> {
    if !admit::admit(snapshot, virtual_pod, plan) {
        return None;
    }
    let (mut admission, namespace) =
        rule_inputs::to_host(snapshot, virtual_pod, Pod::absent(), plan)?;
    let mut pod = to_host(snapshot, virtual_pod, &namespace);
    pod.spec_mut().take(PodSpec::EPHEMERAL_CONTAINERS);
    if let Err(why) = limits::check_host_spec(pod.spec()) {
        plan.warn(Notice::POD_REFUSED, why);
        return None;
    }
    if !pod_folders::redirect(snapshot, pod.spec_mut(), plan) {
        return None;
    }
    admission.mutate(pod.json_mut(), plan);
    if !admission.allows_create(pod.json(), plan) {
        rule_inputs::follow_namespace(snapshot, Side::Host, plan);
        return None;
    }
    // The record is taken before the hook, so that the hook's changes count as the host's own.
    let sent = Sent::of(snapshot.planner, virtual_pod, &pod);
    resource_claims::prepare(snapshot, virtual_pod, &mut pod);
    if let Some(hook) = &snapshot.planner.hook {
        if let Err(why) = hook(virtual_pod.json(), pod.json_mut()) {
            plan.warn(Notice::POD_REFUSED, why);
            return None;
        }
        snapshot
            .planner
            .names
            .mark_as_copy(Resource::POD, virtual_pod.json(), pod.json_mut());
    }
    if let Err(why) = compact::write_record(virtual_pod, &mut pod, sent) {
        plan.warn(Notice::POD_REFUSED, why);
        return None;
    }
    Some(pod)
}

/// Returns the host pod before the rules are applied.
pub(crate) fn to_host(snapshot: &Snapshot, virtual_pod: &Pod, namespace: &AnyObject) -> Pod {
    let planner = snapshot.planner;
    let api_service = snapshot
        .cluster
        .host_object(Resource::SERVICE, &planner.names.cluster)
        .map(Service::from_json);
    let mut pod = metadata::host_metadata(
        planner,
        virtual_pod,
        namespace.metadata().labels(),
        api_service.as_ref(),
    );

    let mut spec = virtual_pod.spec().clone();
    for field in DROPPED {
        spec.take(field);
    }
    if node_name(virtual_pod).is_some() {
        spec.take(PodSpec::SCHEDULER_NAME);
    }
    if is_virtually_scheduled(&planner.options, virtual_pod.spec()) {
        // The virtual scheduler has already applied these fields, by labels that the host's nodes may lack.
        spec.take(PodSpec::NODE_SELECTOR);
        spec.take(PodSpec::AFFINITY);
        spec.take(PodSpec::TOPOLOGY_SPREAD_CONSTRAINTS);
    } else if let Ok(Some(placement)) = Placement::of(snapshot, virtual_pod) {
        pod.annotate(marks::STEERING, placement.digest());
        placement.put_into(&mut spec);
    }
    identity::assign(snapshot, virtual_pod, &mut spec);
    references::rename(&planner.names, virtual_pod, &mut spec);
    resource_claims::rename(&planner.names, virtual_pod, &mut spec);
    tokens::project_from_secret(&planner.names, virtual_pod, &mut spec);
    downward::redirect(&planner.names, virtual_pod, &mut spec, &mut pod);
    network::connect(snapshot, virtual_pod, &mut spec);
    host_paths::redirect(planner, &mut spec);
    placement::confine(snapshot, virtual_pod, &mut spec);
    pod.set_spec(spec);
    batch::confine(snapshot, virtual_pod, &mut pod);
    pod
}

/// Says whether the translation gives this field, such as `spec.dnsPolicy`, a value of its own.
pub(crate) fn is_translated(field: &str) -> bool {
    const FIELDS: [&str; 21] = [
        PodSpec::AFFINITY.name(),
        PodSpec::AUTOMOUNT_SERVICE_ACCOUNT_TOKEN.name(),
        PodSpec::DNS_CONFIG.name(),
        PodSpec::DNS_POLICY.name(),
        PodSpec::ENABLE_SERVICE_LINKS.name(),
        PodSpec::HOST_ALIASES.name(),
        PodSpec::HOSTNAME.name(),
        PodSpec::IMAGE_PULL_SECRETS.name(),
        PodSpec::NODE_SELECTOR.name(),
        PodSpec::OVERHEAD.name(),
        PodSpec::PRIORITY_CLASS_NAME.name(),
        PodSpec::RESOURCE_CLAIMS.name(),
        PodSpec::SCHEDULER_NAME.name(),
        PodSpec::SERVICE_ACCOUNT.name(),
        PodSpec::SERVICE_ACCOUNT_NAME.name(),
        PodSpec::SUBDOMAIN.name(),
        PodSpec::TOPOLOGY_SPREAD_CONSTRAINTS.name(),
        PodSpec::VOLUMES.name(),
        Container::ENV.name(),
        Container::ENV_FROM.name(),
        Container::VOLUME_MOUNTS.name(),
    ];
    let in_spec = |name| field.starts_with("spec.") && field.rsplit('.').next() == Some(name);
    let annotation = |key| field == format!("metadata.annotations[{key:?}]");
    FIELDS.into_iter().any(in_spec) || metadata::FOR_AUTOSCALER.into_iter().any(annotation)
}

#[cfg(test)]
mod schema_tests;
#[cfg(test)]
mod tests;
