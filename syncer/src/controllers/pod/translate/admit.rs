//! What keeps a pod from the host: a reference that we cannot make safe, or something not there yet.

use std::time::Duration;

use jiff::SignedDuration;

use super::{Placement, identity, network, references::references_in};
use crate::{
    controllers::{
        links,
        mount::Mount,
        node::steering_address,
        pod::{Snapshot, containers, is_virtually_scheduled, limits, node_name},
    },
    object::{
        address::{Address, Key, Resource},
        api::*,
    },
    options::allows,
    plan::Plan,
};

pub(crate) const REFUSED: &str = "PodRefused";

/// How long something that is usually on its way may be missing before the tenant is told.
const PATIENCE: Duration = Duration::from_secs(5);

/// Kinds that name no API object, or whose references are renamed or checked.
pub(super) const VOLUME_KINDS: [&str; 29] = [
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "fc",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "gitRepo",
    "hostPath",
    "image",
    "iscsi",
    "nfs",
    "persistentVolumeClaim",
    "photonPersistentDisk",
    "portworxVolume",
    "projected",
    "quobyte",
    "rbd",
    "scaleIO",
    "secret",
    "storageos",
    "vsphereVolume",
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
/// Fields that name objects which nothing copies to the host.
pub(super) const REFUSED_FIELDS: [Field<PodSpec, Any>; 3] = [
    PodSpec::RESOURCE_CLAIMS,
    PodSpec::SCHEDULING_GROUP,
    PodSpec::WORKLOAD_REF,
];

/// Whether the pod can be created now. If not, `plan` says why and what to wait for.
pub(super) fn admit(snapshot: &Snapshot, virtual_pod: &Pod, plan: &mut Plan) -> bool {
    let spec = virtual_pod.spec();
    if let Err(why) = check(snapshot, virtual_pod) {
        plan.warn(REFUSED, why);
        return false;
    }
    if let Err(why) = Placement::of(snapshot, virtual_pod) {
        plan.waits.push(steering_address());
        plan.warn(REFUSED, why);
        return false;
    }
    if let Some(node) = node_name(virtual_pod).filter(|node| !snapshot.around.may_use_node(node)) {
        wait_for_node(node, plan);
        plan.warn(
            REFUSED,
            format!("Node {node:?} is not one that this cluster's pods may name."),
        );
        return false;
    }
    if snapshot.planner.options.wait_for_dns
        && network::uses_cluster_dns(spec)
        && network::dns_address(snapshot).is_none()
    {
        let service = Address::on_host(Resource::SERVICE, &snapshot.planner.names.dns_service());
        wait_for(
            snapshot,
            service,
            "The pod waits for the cluster's DNS Service.".into(),
            plan,
        );
        return false;
    }
    let lacks_links = links::are_enabled(spec)
        && !snapshot
            .around
            .are_links_ready(snapshot.key, virtual_pod.uid());
    if lacks_links {
        plan.needs.push(links::key_of(virtual_pod.namespace()));
    }
    let mut has_identity = true;
    for (resource, key) in identity::synced(&snapshot.planner.options, virtual_pod) {
        has_identity &= has_vclusters_copy(snapshot, resource, &key, plan);
    }
    let is_admitted = admit_containers(snapshot, spec, plan) && has_identity && !lacks_links;
    // No copy is made for a pod whose node has since gone, and the pod must then say that instead.
    if let Some(node) = node_name(virtual_pod).filter(|_| !is_admitted) {
        wait_for_node(node, plan);
    }
    is_admitted
}

fn wait_for_node(node: &str, plan: &mut Plan) {
    plan.waits.extend([
        Address::on_host(Resource::NODE, node),
        Address::in_virtual(Resource::NODE, Key::named(node)),
    ]);
}

/// The same for what the containers and volumes of `spec` refer to.
pub(in crate::controllers::pod) fn admit_containers(
    snapshot: &Snapshot,
    spec: &PodSpec,
    plan: &mut Plan,
) -> bool {
    if let Err(why) = containers(spec).try_for_each(check_container) {
        plan.warn(REFUSED, why);
        return false;
    }
    let waiting = plan.waits.len() + plan.needs.len();
    for (resource, key) in references_in(snapshot.key, spec.json().clone()) {
        if resource == Resource::CLAIM {
            has_vclusters_copy(snapshot, resource, &key, plan);
            continue;
        }
        // Even an optional one is waited for: a container reads its environment only at its start.
        let mount = Mount { resource, key };
        if !snapshot.around.is_mount_ready(&mount) {
            plan.needs.push(mount.source());
        }
    }
    plan.waits.len() + plan.needs.len() == waiting
}

/// Two objects can have one host name, so the copy's marks decide.
fn has_vclusters_copy(snapshot: &Snapshot, resource: Resource, key: &Key, plan: &mut Plan) -> bool {
    let (names, name) = (&snapshot.planner.names, key.name());
    let what = match resource {
        Resource::CLAIM => "claim",
        Resource::SERVICE_ACCOUNT => "service account",
        _ => "priority class",
    };
    let copy = Address::on_host(resource, &names.vclusters_copy(resource, key));
    match snapshot.around.host_object(resource, copy.key.as_str()) {
        Some(found) if names.is_vclusters_copy(resource, key, &found) => return true,
        Some(_) => {
            plan.warn(REFUSED, format!("The host name of {what} {name:?} belongs to another {what}. Give this one another name."));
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
    if age.unsigned_abs() < PATIENCE {
        plan.again_after = Some(PATIENCE);
    } else {
        plan.warn(REFUSED, why);
    }
}

/// What refuses a pod whatever the clusters hold.
pub(crate) fn check(snapshot: &Snapshot, virtual_pod: &Pod) -> Result<(), String> {
    limits::check(virtual_pod)?;
    check_spec(snapshot, virtual_pod.spec())?;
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
    // A scheduler inside the virtual cluster may yet bind the pod, which is then let through.
    if spec.scheduler_name() != "default-scheduler"
        && !spec.has(PodSpec::NODE_NAME)
        && !is_virtually_scheduled(options, spec)
    {
        check_allowed(
            "Scheduler",
            &spec[PodSpec::SCHEDULER_NAME],
            &options.allow_scheduler,
            "--allow-scheduler",
        )?;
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
        let kinds = volume
            .field_names()
            .filter(|field| *field != Volume::NAME.name());
        check_known("volume kind", kinds, &VOLUME_KINDS)?;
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
        Some(name) if !allows(allowed, name) => Err(format!(
            "{what} {name:?} is not allowed on the host. Its operator can allow it with {flag}."
        )),
        _ => Ok(()),
    }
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
