//! Fails when a newer Pod schema has a field that may name a host object, and nobody has classified it.

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::Value;

use super::{
    DROPPED,
    admit::{ENV_FROM_KINDS, ENV_KINDS, PROJECTION_KINDS, REFUSED_FIELDS, VOLUME_KINDS},
    downward,
};
use crate::{
    api::{CONTAINER_LISTS, Field, json::Json},
    cluster::pods::references::{IN_CONTAINER, IN_SPEC},
    options::ADDRESSED_VOLUMES,
};

/// Each of these fields has code of its own that checks it against a flag, replaces it or refuses it.
const HANDLED: &str = "nodeName priorityClassName resourceClaims runtimeClassName schedulerName serviceAccountName volumes/*/csi/driver \
    volumes/*/ephemeral securityContext/windowsOptions/gmsaCredentialSpecName";
/// These kinds are refused because they are missing from the lists of known kinds.
const UNKNOWN_KINDS: &str = "volumes/*/glusterfs volumes/*/projected/sources/*/clusterTrustBundle volumes/*/projected/sources/*/podCertificate";
/// These path endings name a part of the pod, or something that is no API object.
const HARMLESS: &str = "name dnsConfig/options/*/name schedulingGates/*/name sysctls/*/name volumes/*/name env/*/name ports/*/name \
    httpHeaders/*/name volumeMounts/*/name volumeDevices/*/name resources/claims/*/name resizePolicy/*/resourceName os/name \
    targetContainerName runAsUserName resourceFieldRef/containerName resourceFieldRef/resource resourceFieldRef/divisor \
    fieldRef/apiVersion fieldRef/fieldPath fileKeyRef/key fileKeyRef/path fileKeyRef/volumeName KeyRef/key \
    azureDisk/diskName azureFile/shareName flexVolume/driver flocker/datasetName gcePersistentDisk/pdName iscsi/initiatorName \
    scaleIO/volumeName storageos/volumeName storageos/volumeNamespace vsphereVolume/storagePolicyName";

/// Collects the path of each text field, such as `volumes/*/secret/secretName`.
fn text_fields(root: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    let below = |step: &str| {
        if path.is_empty() {
            step.to_owned()
        } else {
            format!("{path}/{step}")
        }
    };
    if let Some(target) = schema["$ref"]
        .as_str()
        .and_then(|reference| root.pointer(&reference[1..]))
    {
        text_fields(root, target, path, found);
    }
    for part in schema["allOf"].items() {
        text_fields(root, part, path, found);
    }
    if let Some(items) = schema.get("items") {
        text_fields(root, items, &below("*"), found);
    }
    for (name, field) in schema["properties"].entries() {
        text_fields(root, field, &below(name), found);
    }
    if schema["type"] == "string" {
        found.push(path.into());
    }
}

fn spec_fields() -> Vec<String> {
    let schema = schemars::schema_for!(PodSpec).to_value();
    let mut found = Vec::new();
    text_fields(&schema, &schema, "", &mut found);
    found
}

fn in_container(path: &str) -> Option<&str> {
    CONTAINER_LISTS
        .iter()
        .find_map(|(list, _)| path.strip_prefix(list.name())?.strip_prefix("/*/"))
}

fn may_be_reference(path: &str) -> bool {
    let last = path.trim_end_matches("/*").rsplit('/').next().unwrap();
    let named = [
        "name",
        "names",
        "namespace",
        "namespaces",
        "driver",
        "endpoints",
        "account",
        "class",
        "claim",
    ];
    path.contains("Ref/")
        || (named
            .iter()
            .any(|ending| last.to_lowercase().ends_with(ending))
            && !last.starts_with("hostname"))
}

fn is_classified(path: &str) -> bool {
    let inner = in_container(path);
    let is_under = |root: &str| {
        [Some(path), inner]
            .into_iter()
            .flatten()
            .any(|path| path == root || path.starts_with(&format!("{root}/")))
    };
    IN_SPEC.iter().any(|(renamed, _)| *renamed == path)
        || IN_CONTAINER
            .iter()
            .any(|(renamed, _)| Some(*renamed) == inner)
        || DROPPED
            .into_iter()
            .chain(REFUSED_FIELDS)
            .map(Field::name)
            .chain(HANDLED.split(' '))
            .chain(UNKNOWN_KINDS.split(' '))
            .any(is_under)
        || HARMLESS.split(' ').any(|ending| {
            if ending == "name" {
                inner == Some("name")
            } else {
                path.ends_with(ending)
            }
        })
        || (path.starts_with("affinity/") && path.ends_with("/namespaces/*"))
}

#[test]
fn only_ours_every_reference_in_the_pod_schema_is_classified() {
    let unclassified: Vec<String> = spec_fields()
        .into_iter()
        .filter(|path| may_be_reference(path) && !is_classified(path))
        .collect();
    assert!(
        unclassified.is_empty(),
        "rename, drop or refuse these, or list them as harmless: {unclassified:#?}"
    );
}

#[test]
fn a_new_reference_would_be_noticed() {
    for path in [
        "queueName",
        "volumes/*/emptyDir/storageClass",
        "containers/*/futureRef/key",
        "containers/*/lifecycle/name",
    ] {
        assert!(may_be_reference(path) && !is_classified(path), "{path}");
    }
}

#[test]
fn the_tables_name_only_real_fields() {
    let fields = spec_fields();
    let has = |prefix: String| {
        assert!(
            fields.iter().any(|field| field.starts_with(&prefix)),
            "{prefix}"
        )
    };
    IN_SPEC.iter().for_each(|(path, _)| has((*path).into()));
    IN_CONTAINER
        .iter()
        .for_each(|(path, _)| has(format!("containers/*/{path}")));
    downward::IN_SPEC
        .iter()
        .for_each(|path| has((*path).into()));
    has(format!("containers/*/{}", downward::IN_CONTAINER));
    (VOLUME_KINDS.iter().chain(&ADDRESSED_VOLUMES))
        .for_each(|kind| has(format!("volumes/*/{kind}/")));
    PROJECTION_KINDS
        .iter()
        .for_each(|kind| has(format!("volumes/*/projected/sources/*/{kind}/")));
    ENV_KINDS
        .iter()
        .for_each(|kind| has(format!("containers/*/env/*/valueFrom/{kind}/")));
    ENV_FROM_KINDS
        .iter()
        .for_each(|kind| has(format!("containers/*/envFrom/*/{kind}")));
    for kind in UNKNOWN_KINDS
        .split(' ')
        .filter_map(|path| path.rsplit('/').next())
    {
        assert!(
            ![&VOLUME_KINDS[..], &ADDRESSED_VOLUMES, &PROJECTION_KINDS]
                .concat()
                .contains(&kind),
            "{kind}"
        );
    }
}
