//! Finds the pods that still depend on the syncer, and works out why and by when each must restart.

use std::collections::{BTreeMap, BTreeSet};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::state::State;
use crate::object::{
    Kind, LINKS, MANAGED_BY, OBJECT_NAME, OBJECT_NAMESPACE, OBJECT_UID, Object, RENEW_AT, SENT,
    items,
};

#[derive(Debug, Serialize)]
pub struct Restart {
    pub namespace: String,
    pub name: String,
    /// This is `KIND/NAME`, or `None` if no controller would replace the pod.
    pub workload: Option<String>,
    /// This is `None` if the pod goes on working, although with stale data.
    #[serde(serialize_with = "rfc_3339")]
    pub by: Option<Timestamp>,
    pub reasons: BTreeSet<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    /// The pod needs an object that the syncer had not yet created, or its token cannot be read.
    MissingMount,
    TokenExpires,
    StaleConfigMap,
    StaleSecret,
    StaleServiceLinks,
    /// The pod is already on its way out, and needs its mounts until it has gone.
    Terminating,
}

/// Returns the most urgent restart first.
pub fn restarts(state: &State) -> Vec<Restart> {
    let mounts = (state.host.mounts.iter()).map(|it| ((it.kind, it.metadata.name.as_str()), it));
    let owned = (state.tenant.owned.iter()).map(|it| (it.metadata.uid.as_str(), it));
    let (mounts, owned) = (BTreeMap::from_iter(mounts), BTreeMap::from_iter(owned));
    let restart = |pod: &Object| {
        let need = |((kind, name), is_required)| match mounts.get(&(kind, name)) {
            Some(mount) => Some(need_of(mount, state.now)),
            None if !would_be_ours(pod, name) => None,
            None if is_required => Some((Reason::MissingMount, Some(state.now))),
            None => Some((stale(kind, name.starts_with("links-")), None)),
        };
        let needs = references(pod).into_iter().filter_map(need);
        let (mut reasons, mut deadlines): (BTreeSet<_>, Vec<_>) = needs.unzip();
        reasons.first()?;
        if pod.is_terminating() {
            (reasons, deadlines) = ([Reason::Terminating].into(), Vec::new());
        }
        Some(Restart {
            namespace: pod.annotation(OBJECT_NAMESPACE)?.into(),
            name: pod.annotation(OBJECT_NAME)?.into(),
            workload: pod
                .annotation(OBJECT_UID)
                .and_then(|uid| workload(&owned, uid)),
            by: deadlines.into_iter().flatten().min(),
            reasons,
        })
    };
    let pods = (state.host.pods.iter())
        .filter(|pod| pod.label(MANAGED_BY) == Some(&state.name) && !pod.is_finished());
    let mut restarts = Vec::from_iter(pods.filter_map(restart));
    restarts.sort_by_key(|restart| restart.by.unwrap_or(Timestamp::MAX));
    restarts
}

/// Says why a pod that uses this object of the syncer's must restart, and by when.
fn need_of(mount: &Object, now: Timestamp) -> (Reason, Option<Timestamp>) {
    if mount.annotation(RENEW_AT).is_some() {
        // `None` is less than any time, so one unreadable token decides.
        return match mount.data.values().map(|it| expiry(it)).min().flatten() {
            Some(earliest) => (Reason::TokenExpires, Some(earliest)),
            None => (Reason::MissingMount, Some(now)),
        };
    }
    (stale(mount.kind, mount.annotation(LINKS).is_some()), None)
}

fn stale(kind: Kind, is_links: bool) -> Reason {
    match kind {
        Kind::Secret => Reason::StaleSecret,
        _ if is_links => Reason::StaleServiceLinks,
        _ => Reason::StaleConfigMap,
    }
}

/// Returns whether only the syncer would have created the missing object that this pod names. Each of its names
/// ends in 24 hex digits, and none of vcluster's does.
fn would_be_ours(pod: &Object, name: &str) -> bool {
    let end = name.rsplit('-').next().unwrap_or_default();
    let is_digest = end.len() == 24 && end.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_digest && pod.annotation(SENT).is_some()
}

/// Reads the claim `exp` of a token in a Secret. The server may have granted a longer or a shorter life than
/// the pod asked for, so only the token itself has the real time.
fn expiry(stored: &str) -> Option<Timestamp> {
    let token = BASE64_STANDARD.decode(stored).ok()?;
    let claims = token.split(|byte| *byte == b'.').nth(1)?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}

/// Returns the pod's controller, or that controller's own, as a Deployment is for a ReplicaSet.
fn workload(owned: &BTreeMap<&str, &Object>, pod_uid: &str) -> Option<String> {
    let controller_of = |uid: &str| {
        let owners = items(&owned.get(uid)?.metadata.owner_references);
        owners.iter().find(|owner| owner["controller"] == true)
    };
    let direct = controller_of(pod_uid)?;
    let top = controller_of(direct["uid"].as_str()?).unwrap_or(direct);
    let (kind, name) = top["kind"].as_str().zip(top["name"].as_str())?;
    Some(format!("{kind}/{name}"))
}

/// This holds the ConfigMaps and Secrets that a pod names, each with whether the pod needs it to start.
type References<'a> = BTreeMap<(Kind, &'a str), bool>;

pub fn references(pod: &Object) -> References<'_> {
    let mut found = References::new();
    collect_references("", &pod.spec, &mut found);
    found
}

/// `field` is the name of the field that holds `value`, or holds the list that it is in.
fn collect_references<'a>(field: &str, value: &'a Value, found: &mut References<'a>) {
    let kind = match field {
        "configMap" | "configMapRef" | "configMapKeyRef" => Some(Kind::ConfigMap),
        "secret" | "secretRef" | "secretKeyRef" => Some(Kind::Secret),
        "imagePullSecrets" | "nodePublishSecretRef" | "azureFile" => Some(Kind::Secret),
        // A debug container reads its variables once, and never starts again.
        "ephemeralContainers" => return,
        _ => None,
    };
    if let Some(reference) = kind.zip(value["name"].as_str().or(value["secretName"].as_str())) {
        let is_optional = value["optional"] == true || field == "imagePullSecrets";
        *found.entry(reference).or_default() |= !is_optional;
    }
    for item in items(value) {
        collect_references(field, item, found);
    }
    for (field, inner) in value.as_object().into_iter().flatten() {
        collect_references(field, inner, found);
    }
}

fn rfc_3339<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| format!("{time:.0}")).serialize(serializer)
}
