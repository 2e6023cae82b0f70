//! Assigns a host pod's service account and priority class, which may be vcluster's copies of the tenant's.

use crate::{
    HostPriorityClasses, HostServiceAccounts, Options, api::*, controllers::pod::Snapshot,
    options::allows,
};

pub(super) fn assign(snapshot: &Snapshot, virtual_pod: &Pod, spec: &mut PodSpec) {
    let (planner, own) = (snapshot.planner, virtual_pod.spec());
    let copy_of = |(resource, key)| planner.names.vclusters_copy(resource, &key);
    let account = synced_account(&planner.options, virtual_pod)
        .map(copy_of)
        .unwrap_or_else(|| planner.workload_service_account());
    spec.set_service_account_name(account);
    spec.set_automount_service_account_token(false);
    if !is_allowed(&planner.options, own) {
        spec.set_priority_class_name(synced_class(&planner.options, own).map(copy_of));
    }
}

/// Returns the virtual objects whose host copies the pod needs.
pub(super) fn synced(
    options: &Options,
    pod: &Pod,
) -> impl Iterator<Item = (Resource, Key)> + use<> {
    (synced_account(options, pod).into_iter()).chain(synced_class(options, pod.spec()))
}

fn synced_account(options: &Options, pod: &Pod) -> Option<(Resource, Key)> {
    let name = pod.spec()[PodSpec::SERVICE_ACCOUNT_NAME].non_empty();
    (options.host_service_accounts == HostServiceAccounts::Synced).then(|| {
        let key = Key::new(pod.namespace(), name.unwrap_or("default"));
        (Resource::SERVICE_ACCOUNT, key)
    })
}

fn synced_class(options: &Options, spec: &PodSpec) -> Option<(Resource, Key)> {
    let name = spec[PodSpec::PRIORITY_CLASS_NAME].non_empty()?;
    (options.host_priority_classes == HostPriorityClasses::Synced && !is_allowed(options, spec))
        .then(|| (Resource::PRIORITY_CLASS, Key::named(name)))
}

fn is_allowed(options: &Options, spec: &PodSpec) -> bool {
    allows(&options.allow_priority_class, spec.priority_class_name())
}
