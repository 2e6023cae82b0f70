//! Works out the values and rules that vcluster's settings call for, whatever an earlier run wrote.

use pod_syncer::PodSecurity;
use serde_json::{Value, json};

use super::{
    Args, Mode,
    record::{Derived, Record},
    resources, security_context, sidecar,
    syncer_values::{self, SECURITY},
    vcluster_values::ACCOUNT,
};
use crate::{
    helm::{self, Values},
    report::Status,
    vcluster::{NODE_LABELS, POD_CONTEXT, SIDECARS, settings::Change},
};

/// The switch overwrites the settings behind these values, so after it they are the operator's.
const CARRIED_ONCE: [&str; 4] = [
    "nodes.mode",
    "nodes.selector",
    "sync.resourceClaims",
    "pods.allow.deviceClasses",
];

/// Also returns the paths of the values whose settings `--ignore` names.
pub fn from_settings(
    args: &Args,
    config: &Values,
    ours: &Values,
) -> Result<(Record, Vec<&'static str>), String> {
    let mut unswitched = config.clone();
    if config.is_switched() {
        unswitched.remove(NODE_LABELS);
        let has_real_nodes = ours.get("nodes.mode") != "placeholder";
        unswitched.set("sync.fromHost.nodes.enabled", has_real_nodes);
    }
    let plain = Values(json!({"nodes": {"kubeletProxy": ours.get("nodes.kubeletProxy")}}));
    let (mut record, mut ignored) = (Record::default(), Vec::new());
    let derived = &mut record.values;
    derived.insert(SECURITY.into(), PodSecurity::Baseline.as_str().into());
    for finding in syncer_values::check(args, &unswitched, &plain)? {
        match finding.change.filter(|_| finding.status != Status::Ok) {
            Some(Change::Value(path, value)) if !CARRIED_ONCE.contains(&path) => {
                derived.insert(path.into(), value);
                ignored.extend(args.ignore.contains(&finding.check).then_some(path));
            }
            Some(Change::Rule(rule)) => {
                record.rules.extend(rule["name"].as_str().map(String::from))
            }
            Some(Change::Value(..)) | None => {}
        }
    }
    allow_what_vcluster_did(derived);
    resources::derive(config, derived);
    security_context::derive(config, derived);
    if config.get("controlPlane.statefulSet.imagePullPolicy") == "Always" {
        derived.insert("image.pullPolicy".into(), "Always".into());
    }
    let mut copy = |from: &str, to: &str| {
        if config.is_set(from) {
            derived.insert(to.into(), config.get(from).clone());
        }
    };
    if syncer_values::mode(ours) == Mode::Sidecar {
        copy(&format!("{ACCOUNT}.name"), "sidecar.serviceAccount");
        derived.extend(other_port(config, &plain).map(|port| ("port".into(), port.into())));
    } else {
        for key in ["nodeSelector", "tolerations", "priorityClassName"] {
            let from = format!("controlPlane.statefulSet.scheduling.{key}");
            copy(&from, &format!("standalone.{key}"));
        }
        copy(
            &format!("{ACCOUNT}.imagePullSecrets"),
            "standalone.imagePullSecrets",
        );
        copy(POD_CONTEXT, "standalone.podSecurityContext");
    }
    Ok((record, ignored))
}

/// Switched values that have no record are taken to come from today's settings. Whatever differs in them
/// is then the operator's choice.
pub fn assume_record(config: &Values, now: &Record, ours: &Values) -> Record {
    if !config.is_switched() {
        return Record::default();
    }
    let mut record = now.clone();
    // Releases that wrote no record also left `library/` out of this image, so that is no choice.
    if let Some(Value::String(image)) = record.values.get_mut("pods.hostsImage")
        && let Some(stored) = ours.text("pods.hostsImage")
        && image
            .rsplit_once("library/")
            .is_some_and(|(registry, rest)| stored == format!("{registry}{rest}"))
    {
        *image = stored.into();
    }
    record
}

/// Allows any runtime class, and any host scheduler unless vcluster runs its own, as vcluster did. Inline
/// CSI drivers are not allowed, since some of them mount any storage that a pod names by its address.
fn allow_what_vcluster_did(derived: &mut Derived) {
    let schedulers = (!derived.contains_key("pods.scheduler")).then_some("schedulers");
    for list in ["runtimeClasses"].into_iter().chain(schedulers) {
        derived.insert(format!("pods.allow.{list}"), json!(["*"]));
    }
}

/// Returns the next free port if another sidecar of vcluster's has the one in these values.
pub fn other_port(config: &Values, ours: &Values) -> Option<u64> {
    let others = (config.items(SIDECARS).iter()).filter(|it| it["name"] != sidecar::CONTAINER);
    let ports = others.flat_map(|container| container["ports"].as_array().into_iter().flatten());
    let taken = Vec::from_iter(ports.filter_map(|port| port["containerPort"].as_u64()));
    let wanted = helm::with_defaults(ours).get("port").as_u64()?;
    let free = (wanted..).find(|port| !taken.contains(port));
    free.filter(|free| *free != wanted)
}
