//! Checks vcluster's settings for resource claims and device classes, which `--sync resource-claims` replaces.

use pod_syncer::SyncedKind;
use serde_json::json;

use super::{Change, Settings, Values};
use crate::report::Finding;

const CLAIMS: [&str; 2] = [
    "sync.toHost.resourceClaims",
    "sync.toHost.resourceClaimTemplates",
];
const CLASSES: &str = "sync.fromHost.deviceClasses";
const ALLOWED: &str = "pods.allow.deviceClasses";

/// Returns those of vcluster's switches that are on, and that must be off while the syncer has the claims. With
/// templates on, vcluster stops the controller that makes claims from them.
pub fn rivals(config: &Values) -> Vec<String> {
    let switches = (CLAIMS.into_iter().chain([CLASSES])).map(|it| format!("{it}.enabled"));
    switches.filter(|it| config.is_set(it)).collect()
}

fn is_on(config: &Values, path: &str) -> bool {
    config.is_set(&format!("{path}.enabled"))
}

fn syncer_has_claims(settings: &Settings) -> bool {
    (settings.options().sync).contains(&SyncedKind::ResourceClaims)
}

pub fn claims(settings: &Settings, path: &str) -> Vec<Finding> {
    if !is_on(settings.config, path) {
        return Vec::new();
    }
    let (change, enabled) = (
        Change::value("sync.resourceClaims", true),
        format!("{path}.enabled"),
    );
    let mut findings = vec![change.required(&enabled, "it", syncer_has_claims(settings))];
    findings.extend(patches(settings, path));
    findings
}

/// Unless a selector narrows them, vcluster lets a claim ask for any class, even one that it does not show.
pub fn classes(settings: &Settings, path: &str) -> Vec<Finding> {
    let (config, allowed) = (settings.config, &settings.options().allow_device_class);
    let (is_shown, has_claims) = (
        is_on(config, path),
        CLAIMS.iter().any(|it| is_on(config, it)),
    );
    let selector = format!("{path}.selector");
    let is_narrowed = is_shown
        && ["matchLabels", "matchExpressions"]
            .iter()
            .any(|it| config.is_set(&format!("{selector}.{it}")));
    let detail = "pods could get no device of any class";
    let fix =
        format!("Give --allow-device-class, which is {ALLOWED}, for each class that it selects.");
    let mut findings = if !is_narrowed {
        let is_needed = (is_shown || has_claims) && allowed.is_empty();
        Change::value(ALLOWED, json!(["*"])).recommended(
            &format!("{path}.enabled"),
            is_needed,
            detail,
        )
    } else if allowed.iter().any(|class| class == "*") {
        vec![Finding::fail(
            &selector,
            "claims could ask for any class",
            fix,
        )]
    } else {
        Vec::from_iter(
            (has_claims && allowed.is_empty()).then(|| Finding::warn(&selector, detail, fix)),
        )
    };
    findings.extend(patches(settings, path).filter(|_| is_shown && has_claims));
    findings
}

fn patches(settings: &Settings, path: &str) -> Option<Finding> {
    let path = format!("{path}.patches");
    let fix = "Write what they do to claims as rules of the kind ResourceClaim, and remove them.";
    (settings.config.is_set(&path))
        .then(|| Finding::fail(&path, "vcluster's patches are not applied", fix))
}

/// `migrate` switches these settings off itself, so only `doctor` asks for this.
pub fn left_on(settings: &Settings) -> Vec<Finding> {
    let is_due = settings.config.is_switched() && syncer_has_claims(settings);
    let rivals = rivals(settings.config).into_iter().filter(|_| is_due);
    let detail = "vcluster and the syncer would both sync resource claims or device classes";
    let fix = "Switch it off in vcluster's values, as `pod-syncer migrate` does.";
    rivals
        .map(|path| Finding::fail(&path, detail, fix))
        .collect()
}
