//! The host pod that stands for a virtual pod.

mod admit;
mod downward;
mod metadata;
mod network;
mod placement;
mod references;

use patch_rules::{Kind, Side};
use serde_json::Value;

pub(crate) use self::references::{host_name_of, references, references_in};
pub(super) use self::{admit::admit_containers, metadata::is_fixed_mark};
use super::{Snapshot, node_name, sent::Sent};
use crate::{
    controllers::token::secret as tokens,
    object::{
        address::{Address, Key, Resource},
        json::Json,
    },
    plan::Plan,
};

/// Fields that the host must fill in itself, or that would speak to the host's controllers.
const DROPPED: [&str; 5] = [
    "priority",
    "preemptionPolicy",
    "overhead",
    "serviceAccount",
    "evictionResponders",
];

/// The pod to create. `None` if it must wait or is refused, and `plan` then says why.
pub(super) fn for_creation(snapshot: &Snapshot, tenant: &Value, plan: &mut Plan) -> Option<Value> {
    if !admit::admit(snapshot, tenant, plan) {
        return None;
    }
    let mut pod = host_pod(snapshot, tenant, plan)?;
    pod.at("spec").unset("ephemeralContainers");
    apply_rules(snapshot, &mut pod, plan);
    // Taken before the hook, whose changes then count as the host's own.
    let sent = Sent::of(tenant, &pod);
    if let Some(hook) = &snapshot.planner.hook {
        if let Err(why) = hook(tenant, &mut pod) {
            plan.warn(admit::REFUSED, why);
            return None;
        }
        metadata::identify(&snapshot.planner.names, tenant, &mut pod);
    }
    sent.write(&mut pod);
    Some(pod)
}

/// The translation, before the rules. `None` while the pod's namespace is not known.
pub(super) fn host_pod(snapshot: &Snapshot, tenant: &Value, plan: &mut Plan) -> Option<Value> {
    let (planner, namespace) = (snapshot.planner, tenant.namespace());
    let Some(namespace_labels) = snapshot.around.namespace_labels(namespace) else {
        plan.waits.push(Address::in_virtual(
            Resource::NAMESPACE,
            Key::named(namespace),
        ));
        return None;
    };
    let api_service = snapshot
        .around
        .host_object(Resource::SERVICE, &planner.names.cluster);
    let mut pod = metadata::host_metadata(
        &planner.names,
        tenant,
        &namespace_labels,
        api_service.as_ref(),
    );

    let mut spec = tenant["spec"].clone();
    for field in DROPPED {
        spec.unset(field);
    }
    if !planner
        .options
        .allow_priority_class
        .iter()
        .any(|allowed| spec["priorityClassName"] == *allowed)
    {
        spec.unset("priorityClassName");
    }
    if node_name(tenant).is_some() {
        spec.unset("schedulerName");
    }
    let account = Some(planner.workload_account()).filter(|name| {
        snapshot
            .around
            .host_object(Resource::SERVICE_ACCOUNT, name)
            .is_some()
    });
    spec.put("serviceAccountName", account);
    spec.put("automountServiceAccountToken", false);

    references::rename(&planner.names, tenant, &mut spec);
    tokens::project_from_secret(&planner.names, tenant, &mut spec);
    downward::redirect(&planner.names, tenant, &mut spec, &mut pod);
    network::connect(snapshot, tenant, api_service.as_ref(), &mut spec);
    placement::confine(snapshot, tenant, &mut spec);
    pod.put("spec", spec);
    Some(pod)
}

/// As for a pod that is about to be created.
pub(super) fn apply_rules(snapshot: &Snapshot, pod: &mut Value, plan: &mut Plan) {
    let planner = snapshot.planner;
    plan.note(
        &planner
            .rules
            .apply(&planner.target(Kind::Pod, Side::Host), None, pod),
    );
}

/// Whether the translation gives this field, such as `spec.dnsPolicy`, a value of its own.
pub(crate) fn is_translated(field: &str) -> bool {
    const FIELDS: &str = "affinity automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks env envFrom \
        hostAliases hostname imagePullSecrets nodeSelector overhead priorityClassName schedulerName serviceAccount \
        serviceAccountName subdomain topologySpreadConstraints volumeMounts volumes";
    let in_spec = |name| field.starts_with("spec.") && field.rsplit('.').next() == Some(name);
    let annotation = |key| field == format!("metadata.annotations[{key:?}]");
    FIELDS.split(' ').any(in_spec) || metadata::FOR_AUTOSCALER.into_iter().any(annotation)
}

/// Calls `visit` on what exists at `path` in each container of each list.
fn each_container(spec: &mut Value, path: &str, visit: &mut dyn FnMut(&mut Value)) {
    for (list, _) in super::CONTAINER_LISTS {
        for container in spec.get_mut(list).map(Json::items_mut).unwrap_or_default() {
            container.each(path, visit);
        }
    }
}

#[cfg(test)]
mod schema_tests;
#[cfg(test)]
mod tests;
