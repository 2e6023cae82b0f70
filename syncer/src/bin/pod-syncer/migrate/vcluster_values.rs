//! Makes the values for vcluster's chart. Whatever an earlier run added is replaced, and all else is kept.

use serde_json::{Value, json};

use super::{Args, Mode, Problems, sidecar, syncer_values};
use crate::{
    helm::Values,
    vcluster::{
        NO_NODE, NODE_LABELS, POD_ANNOTATIONS, SIDECARS, SWITCHED_POD, VOLUMES, settings::devices,
    },
};

pub(super) const ACCOUNT: &str = "controlPlane.advanced.serviceAccount";
const VIRTUAL_MANIFESTS: &str = "experimental.deploy.vcluster.manifests";
const HOST_MANIFESTS: &str = "experimental.deploy.host.manifestsTemplate";

/// Each document that `migrate` adds to the user's manifests begins with this, so a later run can find it.
const MARKER: &str = "# pod-syncer:";
const KEEP_NODES: &str = include_str!("keep_nodes.yaml");
const OWN_ACCOUNT: &str = include_str!("account.tpl");

pub(super) fn switched(
    args: &Args,
    mut values: Values,
    ours: &Values,
    problems: &mut Problems,
) -> Values {
    values.set("sync.toHost.pods.enabled", false);
    values.set("sync.fromHost.csiNodes.enabled", false);
    // vcluster's node syncer has no off switch, so it gets a selector that matches nothing.
    values.set("sync.fromHost.nodes.enabled", true);
    values.set("sync.fromHost.nodes.selector.all", false);
    values.set(NODE_LABELS, Value::from_iter([NO_NODE]));
    values.set("sync.fromHost.nodes.syncBackChanges", false);
    if ours.is_set("sync.resourceClaims") {
        for setting in devices::rivals(&values) {
            values.set(&setting, false);
        }
    }
    values.set(&format!("{POD_ANNOTATIONS}.{SWITCHED_POD}"), "true");
    replace_document(&mut values, VIRTUAL_MANIFESTS, Some(KEEP_NODES));

    let is_sidecar = syncer_values::mode(ours) == Mode::Sidecar;
    let container = is_sidecar.then(|| sidecar::container(ours, &args.host_namespace));
    replace_items(&mut values, SIDECARS, &[sidecar::CONTAINER], container);
    let volumes = sidecar::volumes(ours).into_iter().filter(|_| is_sidecar);
    replace_items(
        &mut values,
        VOLUMES,
        &[sidecar::KUBECONFIG_VOLUME, sidecar::RULES_VOLUME],
        volumes,
    );
    let secrets = ours.items("sidecar.imagePullSecrets");
    set_pull_secrets(
        &mut values,
        if is_sidecar { secrets } else { &[] },
        problems,
    );
    values
}

pub(super) fn has_sidecar(values: &Values) -> bool {
    (values.items(SIDECARS).iter()).any(|container| container["name"] == sidecar::CONTAINER)
}

/// vcluster's chart passes its service account's pull secrets on to the tenant's pods. To keep ours from
/// them, a template of ours makes that account instead, in the same release.
fn set_pull_secrets(values: &mut Values, secrets: &[Value], problems: &mut Problems) {
    let enabled = format!("{ACCOUNT}.enabled");
    let was_ours = values
        .text(HOST_MANIFESTS)
        .is_some_and(|text| text.contains(MARKER));
    if !secrets.is_empty() && values.is_off(&enabled) && !was_ours {
        problems.push(format!("{enabled}: vcluster's service account is your own\n  Give it the pull secret yourself, and leave out --image-pull-secret."));
    }
    if !secrets.is_empty() || was_ours {
        values.set(&enabled, secrets.is_empty());
        let account =
            OWN_ACCOUNT.replace("SECRETS", &json!(json!(secrets).to_string()).to_string());
        replace_document(
            values,
            HOST_MANIFESTS,
            Some(&*account).filter(|_| !secrets.is_empty()),
        );
    }
}

/// Replaces the list's items that have these names.
fn replace_items(
    values: &mut Values,
    path: &str,
    names: &[&str],
    items: impl IntoIterator<Item = Value>,
) {
    let others = values
        .items(path)
        .iter()
        .filter(|item| !names.iter().any(|name| item["name"] == *name));
    let all = Vec::from_iter(others.cloned().chain(items));
    if all.is_empty() {
        // The schema of a chart before 0.30 refuses even an empty list of sidecars.
        values.remove(path);
    } else {
        values.set(path, all);
    }
}

/// Replaces our document in a string of manifests. Ours goes first, so the end of the user's text is unchanged.
fn replace_document(values: &mut Values, path: &str, document: Option<&str>) {
    let mut is_ours = false;
    let lines = values.text(path).unwrap_or_default().split_inclusive('\n');
    let others = String::from_iter(lines.filter(|line| {
        let was_ours = is_ours || line.starts_with(MARKER);
        is_ours = was_ours && !line.starts_with("---");
        !was_ours
    }));
    let all = document
        .map(str::trim_end)
        .into_iter()
        .chain(Some(&*others).filter(|text| !text.is_empty()));
    values.set(path, Vec::from_iter(all).join("\n---\n"));
}
