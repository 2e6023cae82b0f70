//! Keeps a pod from the host if it refers to something that we cannot make safe, or that is not there yet.

use std::time::Duration;

use jiff::SignedDuration;

use super::{Placement, batch, claims, identity, network, resource_claims};
use crate::{
    HostServiceAccounts,
    api::*,
    cluster::{
        mounts::Mount,
        nodes::additions::steering_address,
        pods::{is_virtually_scheduled, references::references_in},
        service_links,
    },
    controllers::pod::{Snapshot, limits},
    options::{ADDRESSED_VOLUMES, allows},
    plan::{Notice, Plan},
};

/// A pod needs all of its claims, so watching a few of the missing claims is enough to wake it.
const MAX_WAITS: usize = 16;

/// A dependency may be missing for this long before the tenant is told, since it is usually on its way.
const WARN_AFTER: Duration = Duration::from_secs(5);

/// These volume kinds name nothing outside the pod, or have references that we rename or check.
pub(super) const VOLUME_KINDS: [&str; 10] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "hostPath",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
pub(super) const PROJECTION_KINDS: [&str; 4] =
    ["configMap", "downwardAPI", "secret", "serviceAccountToken"];
pub(super) const ENV_KINDS: [&str; 5] = [
    "configMapKeyRef",
    "fieldRef",
    "fileKeyRef",
    "resourceFieldRef",
    "secretKeyRef",
];
pub(super) const ENV_FROM_KINDS: [&str; 3] = ["configMapRef", "prefix", "secretRef"];
/// These fields name objects that nothing copies to the host.
pub(super) const REFUSED_FIELDS: [Field<PodSpec, Any>; 2] =
    [PodSpec::SCHEDULING_GROUP, PodSpec::WORKLOAD_REF];

/// Says whether the pod can be created now. If not, `plan` says why and what to wait for.
pub(super) fn admit(snapshot: &Snapshot, virtual_pod: &Pod, plan: &mut Plan) -> bool {
    let spec = virtual_pod.spec();
    if let Err(why) = check(snapshot, virtual_pod) {
        plan.warn(Notice::POD_REFUSED, why);
        return false;
    }
    if let Err(why) = Placement::of(snapshot, virtual_pod) {
        plan.waits.push(steering_address());
        plan.warn(Notice::POD_REFUSED, why);
        return false;
    }
    if let Some(node) = node_name(virtual_pod).filter(|node| !snapshot.cluster.may_use_node(node)) {
        wait_for_node(node, plan);
        plan.warn(
            Notice::POD_REFUSED,
            format!("Node {node:?} is not one that this cluster's pods may name."),
        );
        return false;
    }
    if !has_account(snapshot, plan) || !has_dns(snapshot, spec, plan) {
        return false;
    }
    let lacks_links = service_links::are_enabled(spec)
        && !snapshot
            .cluster
            .are_links_ready(snapshot.key, virtual_pod.uid());
    if lacks_links {
        plan.needs
            .push(service_links::key_of(virtual_pod.namespace()));
    }
    let mut has_identity = true;
    for (resource, key) in identity::synced(&snapshot.planner.options, virtual_pod) {
        has_identity &= has_vclusters_copy(snapshot, resource, &key, plan);
    }
    let has_devices = resource_claims::admit(snapshot, virtual_pod, plan);
    let is_admitted =
        admit_containers(snapshot, spec, plan) && has_devices && has_identity && !lacks_links;
    // No mount is copied for a pod whose node has gone, so the pod must be planned again if it goes.
    if let Some(node) = node_name(virtual_pod).filter(|_| !is_admitted) {
        wait_for_node(node, plan);
    }
    is_admitted
}

/// Waits for the shared service account. Without it a pod would run as the host namespace's `default`.
fn has_account(snapshot: &Snapshot, plan: &mut Plan) -> bool {
    let (planner, resource) = (snapshot.planner, Resource::SERVICE_ACCOUNT);
    let name = planner.workload_service_account();
    let is_missing = planner.options.host_service_accounts == HostServiceAccounts::Shared
        && snapshot.cluster.host_object(resource, &name).is_none();
    if is_missing {
        let why = format!("The pod waits for the host's service account {name:?}.");
        wait_for(snapshot, Address::on_host(resource, &name), why, plan);
    }
    !is_missing
}

/// Waits for the DNS Service. A DNS server's own pods have the policy `Default`, and so do not wait.
fn has_dns(snapshot: &Snapshot, spec: &PodSpec, plan: &mut Plan) -> bool {
    let is_missing = !snapshot.planner.options.no_wait_for_dns
        && network::uses_cluster_dns(spec)
        && network::dns_address(snapshot).is_none();
    if is_missing {
        let service = Address::on_host(Resource::SERVICE, &snapshot.planner.names.dns_service());
        let why = "The pod waits for the cluster's DNS Service.".into();
        wait_for(snapshot, service, why, plan);
    }
    !is_missing
}

/// Waits for the API server's Service. Without it a kubelet gives containers the host's API server.
fn has_api_server(snapshot: &Snapshot, plan: &mut Plan) -> bool {
    let is_missing =
        !snapshot.planner.options.no_wait_for_api && network::api_address(snapshot).is_none();
    if is_missing {
        let service = Address::on_host(Resource::SERVICE, &snapshot.planner.names.cluster);
        let why = "The pod waits for the Service of the cluster's API server.".into();
        wait_for(snapshot, service, why, plan);
    }
    !is_missing
}

fn wait_for_node(node: &str, plan: &mut Plan) {
    plan.waits.extend([
        Address::on_host(Resource::NODE, node),
        Address::in_virtual(Resource::NODE, Key::named(node)),
    ]);
}

/// Does what [`admit`] does, for the objects that the containers and volumes of `spec` refer to.
pub(in crate::controllers::pod) fn admit_containers(
    snapshot: &Snapshot,
    spec: &PodSpec,
    plan: &mut Plan,
) -> bool {
    if let Err(why) = containers(spec).try_for_each(check_container) {
        plan.warn(Notice::POD_REFUSED, why);
        return false;
    }
    if !has_api_server(snapshot, plan) || !limits::has_room(snapshot, plan) {
        return false;
    }
    let waiting = plan.waits.len() + plan.needs.len();
    let max_waits = plan.waits.len() + MAX_WAITS;
    for (resource, key) in references_in(snapshot.key, spec.json().clone()) {
        if resource == Resource::CLAIM {
            if plan.waits.len() < max_waits && has_vclusters_copy(snapshot, resource, &key, plan) {
                claims::admit(snapshot, spec, &key, plan);
            }
            continue;
        }
        // Even an optional mount is waited for, since a container reads its environment only at its start.
        let mount = Mount { resource, key };
        if !snapshot.cluster.is_mount_ready(&mount) {
            plan.needs.push(mount.source());
        }
    }
    plan.waits.len() + plan.needs.len() == waiting
}

/// Says whether the host has vcluster's copy. Two objects can share a host name, so its marks decide.
fn has_vclusters_copy(snapshot: &Snapshot, resource: Resource, key: &Key, plan: &mut Plan) -> bool {
    let (names, name) = (&snapshot.planner.names, key.name());
    let what = match resource {
        Resource::CLAIM => "claim",
        Resource::SERVICE_ACCOUNT => "service account",
        _ => "priority class",
    };
    let copy = Address::on_host(resource, &names.vclusters_copy(resource, key));
    match snapshot.cluster.host_object(resource, copy.key.as_str()) {
        Some(found) if names.is_vclusters_copy(resource, key, &found) => return true,
        Some(_) => {
            plan.warn(Notice::POD_REFUSED, format!("The host name of {what} {name:?} belongs to another {what}. Give this one another name."));
            plan.waits.push(copy);
        }
        None => {
            let why = format!("The pod waits for {what} {name:?} to reach the host.");
            wait_for(snapshot, copy, why, plan);
        }
    }
    false
}

pub(super) fn wait_for(snapshot: &Snapshot, address: Address, why: String, plan: &mut Plan) {
    plan.waits.push(address);
    let created = snapshot
        .virtual_pod
        .and_then(|virtual_pod| virtual_pod.metadata().creation_timestamp());
    let age = created.map_or(SignedDuration::MAX, |created| {
        snapshot.now.duration_since(created)
    });
    if age.unsigned_abs() < WARN_AFTER {
        plan.again_after = Some(WARN_AFTER);
    } else {
        plan.warn(Notice::POD_REFUSED, why);
    }
}

/// Checks for what gets a pod refused whatever the clusters hold.
pub(crate) fn check(snapshot: &Snapshot, virtual_pod: &Pod) -> Result<(), String> {
    limits::check(virtual_pod)?;
    check_spec(snapshot, virtual_pod.spec())?;
    resource_claims::check(&snapshot.planner.options, virtual_pod.spec())?;
    batch::check(&snapshot.planner.options, virtual_pod)?;
    containers(virtual_pod.spec()).try_for_each(check_container)
}

fn check_spec(snapshot: &Snapshot, spec: &PodSpec) -> Result<(), String> {
    let options = &snapshot.planner.options;
    if let Some(field) = REFUSED_FIELDS.into_iter().find(|field| spec.has(*field)) {
        return Err(format!(
            "spec.{} is not supported in this virtual cluster.",
            field.name()
        ));
    }
    check_credential_spec(spec.security_context().windows_options())?;
    check_allowed(
        "Runtime class",
        &spec[PodSpec::RUNTIME_CLASS_NAME],
        &options.allow_runtime_class,
        "--allow-runtime-class",
    )?;
    // A scheduler inside the virtual cluster may still bind a refused pod, which is then admitted.
    if spec.scheduler_name() != "default-scheduler"
        && !spec.has(PodSpec::NODE_NAME)
        && !is_virtually_scheduled(options, spec)
    {
        check_allowed(
            "Scheduler",
            &spec[PodSpec::SCHEDULER_NAME],
            &options.allow_scheduler,
            "--allow-scheduler",
        )
        .map_err(|why| match spec.has(PodSpec::RESOURCE_CLAIMS) {
            true => {
                format!("Only a scheduler of the host can place a pod with resource claims. {why}")
            }
            false => why,
        })?;
    }
    for (key, value) in options
        .node_selector
        .iter()
        .flat_map(crate::NodeSelector::labels)
    {
        if (spec.node_selector().get(key)).is_some_and(|own| own.read() != value) {
            return Err(format!(
                "The node selector cannot match: this cluster's pods run on nodes with {key}={value}."
            ));
        }
    }
    for volume in spec.volumes().iter() {
        check_volume_kind(volume, &options.allow_volume_type)?;
        let kinds = volume
            .projected()
            .sources()
            .iter()
            .flat_map(View::field_names);
        check_known("projected volume source", kinds, &PROJECTION_KINDS)?;
        // A driver's attributes can name any host object.
        check_allowed(
            "CSI driver",
            &volume.csi()[CsiVolumeSource::DRIVER],
            &options.allow_csi_driver,
            "--allow-csi-driver",
        )?;
    }
    Ok(())
}

fn check_volume_kind(volume: &Volume, allowed: &[String]) -> Result<(), String> {
    let (addressed, others): (Vec<_>, Vec<_>) = (volume.field_names())
        .filter(|field| *field != Volume::NAME.name())
        .partition(|kind| ADDRESSED_VOLUMES.contains(kind));
    check_known("volume kind", others.into_iter(), &VOLUME_KINDS)?;
    match addressed.into_iter().find(|kind| !allows(allowed, kind)) {
        Some(kind) => Err(not_allowed("Volume type", kind, "--allow-volume-type")),
        None => Ok(()),
    }
}

fn check_container(container: &Container) -> Result<(), String> {
    check_credential_spec(container.security_context().windows_options())?;
    let kinds = (container.env().iter()).flat_map(|variable| variable.value_from().field_names());
    check_known("variable source", kinds, &ENV_KINDS)?;
    let kinds = container.env_from().iter().flat_map(View::field_names);
    check_known("variable source", kinds, &ENV_FROM_KINDS)
}

fn check_credential_spec(options: &WindowsOptions) -> Result<(), String> {
    if options.has(WindowsOptions::GMSA_CREDENTIAL_SPEC_NAME) {
        return Err("gmsaCredentialSpecName is not supported in this virtual cluster.".into());
    }
    Ok(())
}

fn check_allowed(what: &str, name: &Text, allowed: &[String], flag: &str) -> Result<(), String> {
    match name.json().as_str() {
        Some(name) if !allows(allowed, name) => Err(not_allowed(what, name, flag)),
        _ => Ok(()),
    }
}

fn not_allowed(what: &str, name: &str, flag: &str) -> String {
    format!("{what} {name:?} is not allowed on the host. Its operator can allow it with {flag}.")
}

fn check_known<'a>(
    what: &str,
    mut kinds: impl Iterator<Item = &'a str>,
    known: &[&str],
) -> Result<(), String> {
    match kinds.find(|kind| !known.contains(kind)) {
        Some(kind) => Err(format!(
            "The {what} {kind:?} is not supported in this virtual cluster."
        )),
        None => Ok(()),
    }
}
