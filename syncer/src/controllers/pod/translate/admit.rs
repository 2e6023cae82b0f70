//! What keeps a pod from the host: a reference that we cannot make safe, or something not there yet.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;

use super::{network, references::references_in};
use crate::{
    controllers::{
        mount::Mount,
        pod::{CONTAINER_LISTS, Snapshot, node_name},
    },
    object::{
        address::{Address, Key, Resource},
        json::Json,
    },
    plan::Plan,
};

pub(super) const REFUSED: &str = "PodRefused";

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
pub(super) const REFUSED_FIELDS: [&str; 3] = ["resourceClaims", "schedulingGroup", "workloadRef"];

/// Whether the pod can be created now. If not, `plan` says why and what to wait for.
pub(super) fn admit(snapshot: &Snapshot, tenant: &Value, plan: &mut Plan) -> bool {
    let spec = &tenant["spec"];
    if let Err(why) = check_spec(snapshot, spec) {
        plan.warn(REFUSED, why);
        return false;
    }
    if let Some(node) = node_name(tenant).filter(|node| !snapshot.around.may_use_node(node)) {
        plan.waits.extend([
            Address::on_host(Resource::NODE, node),
            Address::in_virtual(Resource::NODE, Key::named(node)),
        ]);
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
    admit_containers(snapshot, spec, plan)
}

/// The same for what the containers and volumes of `spec` refer to.
pub(in crate::controllers::pod) fn admit_containers(
    snapshot: &Snapshot,
    spec: &Value,
    plan: &mut Plan,
) -> bool {
    let mut containers = CONTAINER_LISTS
        .iter()
        .flat_map(|(list, _)| spec[list].items());
    if let Err(why) = containers.try_for_each(check_container) {
        plan.warn(REFUSED, why);
        return false;
    }
    let names = &snapshot.planner.names;
    let waiting = plan.waits.len();
    for (resource, key) in references_in(snapshot.key, spec.clone()) {
        if resource != Resource::CLAIM {
            // An optional one that came late would be missing from the container's environment.
            let mount = Mount { resource, key };
            if !snapshot.around.is_mount_ready(&mount) {
                plan.waits.push(mount.copy(names));
            }
            continue;
        }
        let claim = Address::on_host(resource, &names.host_name(&key));
        match snapshot.around.host_object(resource, claim.key.name()) {
            Some(found) if names.stands_for(&found).as_ref() == Some(&key) => {}
            Some(_) => {
                plan.warn(REFUSED, format!("The host name of claim {:?} belongs to another claim. Give this one another name.", key.name()));
                plan.waits.push(claim);
            }
            None => wait_for(
                snapshot,
                claim,
                format!(
                    "The pod waits for claim {:?} to reach the host.",
                    key.name()
                ),
                plan,
            ),
        }
    }
    plan.waits.len() == waiting
}

fn wait_for(snapshot: &Snapshot, address: Address, why: String, plan: &mut Plan) {
    plan.waits.push(address);
    let created = snapshot
        .tenant
        .and_then(|tenant| tenant["metadata"]["creationTimestamp"].time());
    let age = created.map_or(SignedDuration::MAX, |created| {
        snapshot.now.duration_since(created)
    });
    if age.unsigned_abs() < PATIENCE {
        plan.again_after = Some(PATIENCE);
    } else {
        plan.warn(REFUSED, why);
    }
}

fn check_spec(snapshot: &Snapshot, spec: &Value) -> Result<(), String> {
    let options = &snapshot.planner.options;
    if let Some(field) = REFUSED_FIELDS.iter().find(|field| !spec[field].is_null()) {
        return Err(format!(
            "spec.{field} is not supported in this virtual cluster."
        ));
    }
    check_credential_spec(spec)?;
    check_allowed(
        "Runtime class",
        &spec["runtimeClassName"],
        &options.allow_runtime_class,
        "--allow-runtime-class",
    )?;
    // A scheduler inside the virtual cluster may yet bind the pod, which is then let through.
    if spec["schedulerName"] != "default-scheduler" && spec["nodeName"].is_null() {
        check_allowed(
            "Scheduler",
            &spec["schedulerName"],
            &options.allow_scheduler,
            "--allow-scheduler",
        )?;
    }
    for (key, value) in options
        .node_selector
        .iter()
        .flat_map(crate::NodeSelector::labels)
    {
        if spec["nodeSelector"]
            .get(key)
            .is_some_and(|own| own != value)
        {
            return Err(format!(
                "The node selector cannot match: this cluster's pods run on nodes with {key}={}.",
                value.text()
            ));
        }
    }
    for volume in spec["volumes"].items() {
        check_known(
            "volume kind",
            volume.entries().filter(|(field, _)| *field != "name"),
            &VOLUME_KINDS,
        )?;
        check_known(
            "projected volume source",
            volume["projected"]["sources"]
                .items()
                .iter()
                .flat_map(Json::entries),
            &PROJECTION_KINDS,
        )?;
        // A driver's attributes can name any host object.
        check_allowed(
            "CSI driver",
            &volume["csi"]["driver"],
            &options.allow_csi_driver,
            "--allow-csi-driver",
        )?;
    }
    Ok(())
}

fn check_container(container: &Value) -> Result<(), String> {
    check_credential_spec(container)?;
    check_known(
        "variable source",
        container["env"]
            .items()
            .iter()
            .flat_map(|variable| variable["valueFrom"].entries()),
        &ENV_KINDS,
    )?;
    check_known(
        "variable source",
        container["envFrom"].items().iter().flat_map(Json::entries),
        &ENV_FROM_KINDS,
    )
}

fn check_credential_spec(pod_or_container: &Value) -> Result<(), String> {
    match pod_or_container["securityContext"]["windowsOptions"].get("gmsaCredentialSpecName") {
        Some(_) => Err("gmsaCredentialSpecName is not supported in this virtual cluster.".into()),
        None => Ok(()),
    }
}

fn check_allowed(what: &str, name: &Value, allowed: &[String], flag: &str) -> Result<(), String> {
    match name.as_str() {
        Some(name) if !allowed.iter().any(|allowed| allowed == name) => Err(format!(
            "{what} {name:?} is not allowed on the host. Its operator can allow it with {flag}."
        )),
        _ => Ok(()),
    }
}

fn check_known<'a>(
    what: &str,
    mut fields: impl Iterator<Item = (&'a String, &'a Value)>,
    known: &[&str],
) -> Result<(), String> {
    match fields.find(|(field, _)| !known.contains(&field.as_str())) {
        Some((field, _)) => Err(format!(
            "The {what} {field:?} is not supported in this virtual cluster."
        )),
        None => Ok(()),
    }
}
