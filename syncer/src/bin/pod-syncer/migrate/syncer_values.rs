//! Makes the values for this project's chart.

use pod_syncer::{Planner, PodSecurity};
use serde_json::{Value, json};

use super::{Args, Mode, Problems, sidecar, vcluster_values, yaml};
use crate::{
    helm::{self, Values},
    report::{Finding, Status},
    vcluster::settings::{self, Change, Settings, Setup},
};

const SECURITY: &str = "pods.security";
const NO_RULES: &str = "version: 1\nrules: []\n";

/// Adds to `values` whatever vcluster's settings and the arguments call for.
pub(super) fn fill(args: &Args, theirs: &Values, values: &mut Values, problems: &mut Problems) {
    let config = theirs.over(settings::defaults());
    if let Some(other) = values.text("name").filter(|name| *name != args.name) {
        problems.push(format!(
            "pod-syncer's values are those of the virtual cluster {other}, not of {}",
            args.name
        ));
    }
    set_identity(args, &config, values);
    // The kubelet proxy stays vcluster's, so these two values always follow its settings.
    for way in ["byHostname", "byIP"] {
        let is_on = config.is_set(&format!("networking.advanced.proxyKubelets.{way}"));
        values.set(&format!("nodes.kubeletProxy.{way}"), is_on);
    }
    choose_standard(args, &config, values, problems);
    match carry_over(args, &config, values) {
        Ok(left) => problems.extend(
            left.iter()
                .filter(|it| !args.ignore.contains(&it.check))
                .map(describe),
        ),
        Err(why) => problems.push(format!("pod-syncer's values cannot work: {why}")),
    }
    if !config.is_switched() {
        allow_what_vcluster_did(values);
    }
    match mode(values) {
        Mode::Sidecar => fill_sidecar(args, &config, values),
        Mode::Standalone => fill_standalone(args, &config, values),
    }
}

fn standard_of(vcluster: &Values) -> Option<PodSecurity> {
    vcluster.text(settings::STANDARD)?.parse().ok()
}

/// Returns whether nobody has chosen a Pod Security Standard, so that the default may refuse pods that
/// were admitted so far.
pub(super) fn is_baseline_new(args: &Args, theirs: &Values, values: &Values) -> bool {
    args.pod_security.is_none()
        && values.text(SECURITY).is_none()
        && standard_of(theirs) < Some(PodSecurity::Baseline)
}

/// Sets `pods.security` even to its default, so that the file shows it. [`carry_over`] later raises it
/// if vcluster's standard is stricter.
fn choose_standard(args: &Args, config: &Values, values: &mut Values, problems: &mut Problems) {
    let Some(chosen) = args.pod_security else {
        if values.text(SECURITY).is_none() {
            values.set(SECURITY, PodSecurity::Baseline.as_str());
        }
        return;
    };
    values.set(SECURITY, chosen.as_str());
    let setting = settings::STANDARD;
    if let Some(theirs) = standard_of(config).filter(|theirs| *theirs > chosen)
        && !args.ignore.iter().any(|ignored| ignored == setting)
    {
        problems.push(format!(
            "{setting}: {theirs} is stricter than --pod-security {chosen}\n  To lower the standard, take this setting out of vcluster's values."
        ));
    }
}

pub(super) fn mode(values: &Values) -> Mode {
    if values.get("mode") == "standalone" {
        Mode::Standalone
    } else {
        Mode::Sidecar
    }
}

fn set_identity(args: &Args, config: &Values, values: &mut Values) {
    let mode = args.mode.unwrap_or(mode(values));
    values.set(
        "mode",
        if mode == Mode::Sidecar {
            "sidecar"
        } else {
            "standalone"
        },
    );
    values.set("name", &*args.name);
    values.set("image.repository", &*args.image.repository);
    values.set("image.tag", &*args.image.tag);
    values.set("image.digest", &*args.image.digest);
    // vcluster's values refer to the rules' ConfigMap by name, so that name must not depend on our release's.
    let volume = config
        .items(vcluster_values::VOLUMES)
        .iter()
        .find(|volume| volume["name"] == sidecar::RULES_VOLUME);
    let before =
        volume.and_then(|volume| volume["configMap"]["name"].as_str()?.strip_suffix(".rules"));
    if before.is_some() || !config.is_switched() || mode == Mode::Sidecar {
        set_default(values, "fullnameOverride", before.unwrap_or("pod-syncer"));
    }
}

/// Applies each change that `doctor` would ask for, and returns the findings that remain.
///
/// After the switch, a difference that is only a warning is left alone, because the operator chose it.
fn carry_over(args: &Args, config: &Values, values: &mut Values) -> Result<Vec<Finding>, String> {
    let unresolved = |values: &Values| {
        let mut findings = check(args, config, values)?;
        let is_choice =
            |it: &Finding| config.is_switched() && it.status == Status::Warn && it.change.is_some();
        findings.retain(|it| it.status != Status::Ok && !is_choice(it));
        Ok::<_, String>(findings)
    };
    let mut rules = Vec::new();
    for finding in unresolved(values)?
        .into_iter()
        .filter(|it| !args.ignore.contains(&it.check))
    {
        match finding.change {
            Some(Change::Value(path, value)) => values.set(path, value),
            Some(Change::Rule(rule)) if !rules.contains(&rule) => rules.push(rule),
            Some(Change::Rule(_)) | None => {}
        }
    }
    let mut text = values.text("rules").unwrap_or(NO_RULES).to_owned();
    if !rules.is_empty() {
        let new = format!("version: 1\n{}", yaml::text(&json!({"rules": rules})));
        text = if text == NO_RULES {
            new
        } else {
            format!("{}\n---\n{new}", text.trim_end())
        };
    }
    values.set("rules", text);
    unresolved(values)
}

fn check(args: &Args, config: &Values, values: &Values) -> Result<Vec<Finding>, String> {
    let options = &helm::options(values)?;
    let rules = pod_syncer::builtin_rules().with("rules", values.text("rules").unwrap_or(NO_RULES));
    let planner = Planner::new(&args.name, &args.host_namespace, options.clone())
        .map_err(|why| why.to_string())?;
    let setup = &Setup {
        name: &args.name,
        host_namespace: &args.host_namespace,
        options,
        planner: planner.rules(rules.map_err(|why| why.to_string())?),
    };
    // `migrate` has no cluster, so it assumes that the host namespace enforces nothing.
    let enforced = PodSecurity::Privileged;
    Ok(Settings {
        config,
        setup,
        enforced,
    }
    .check_each())
}

fn describe(finding: &Finding) -> String {
    let Finding { check, detail, .. } = finding;
    let fix = match &finding.change {
        Some(_) => "The flag or rule that would replace it does not take effect beside the others.",
        None => finding.fix.as_deref().unwrap_or_default(),
    };
    format!("{check}: {detail}\n  {fix}\n  To go on all the same, give --ignore {check}")
}

/// Allows any runtime class, and any host scheduler unless vcluster runs its own, as vcluster did. Inline
/// CSI drivers are not allowed, since some of them mount any storage that a pod names by its address.
fn allow_what_vcluster_did(values: &mut Values) {
    let schedulers = (values.get("pods.scheduler") != "virtual").then_some("schedulers");
    for list in ["runtimeClasses"].into_iter().chain(schedulers) {
        set_default(values, &format!("pods.allow.{list}"), json!(["*"]));
    }
}

fn fill_sidecar(args: &Args, config: &Values, values: &mut Values) {
    if let Some(account) = config.text(&format!("{}.name", vcluster_values::ACCOUNT)) {
        values.set("sidecar.serviceAccount", account);
    }
    add_pull_secrets(args, "sidecar.imagePullSecrets", values);
    let others = config
        .items(vcluster_values::SIDECARS)
        .iter()
        .filter(|container| container["name"] != sidecar::CONTAINER);
    let ports = others.flat_map(|container| container["ports"].as_array().into_iter().flatten());
    let taken = Vec::from_iter(ports.filter_map(|port| port["containerPort"].as_u64()));
    let wanted = helm::with_defaults(values)
        .get("port")
        .as_u64()
        .unwrap_or_default();
    if let Some(free) = (wanted..)
        .find(|port| !taken.contains(port))
        .filter(|free| *free != wanted)
    {
        values.set("port", free);
    }
}

/// Gives the Deployment vcluster's placement, and the kubeconfig and pull secrets that a sidecar would have.
fn fill_standalone(args: &Args, config: &Values, values: &mut Values) {
    if !values.is_set("standalone.kubeconfig.secret") {
        let server = format!("https://{}.{}", args.name, args.host_namespace);
        set_default(values, "standalone.kubeconfig.server", server);
        values.set(
            "standalone.kubeconfig.secret",
            format!("{}-certs", args.name),
        );
        values.set("standalone.kubeconfig.key", "admin.conf");
    }
    if values
        .text("nodes.leaseInterval")
        .is_none_or(|it| ["0s", "30m"].contains(&it))
    {
        values.set("nodes.leaseInterval", helm::lease_interval(values));
    }
    let scheduling = ["nodeSelector", "tolerations", "priorityClassName"]
        .map(|key| ("controlPlane.statefulSet.scheduling", key));
    for (parent, key) in scheduling
        .into_iter()
        .chain([(vcluster_values::ACCOUNT, "imagePullSecrets")])
    {
        let path = format!("{parent}.{key}");
        if config.is_set(&path) {
            set_default(
                values,
                &format!("standalone.{key}"),
                config.get(&path).clone(),
            );
        }
    }
    add_pull_secrets(args, "standalone.imagePullSecrets", values);
}

fn add_pull_secrets(args: &Args, path: &str, values: &mut Values) {
    for secret in args
        .image_pull_secret
        .iter()
        .map(|name| json!({"name": name}))
    {
        if !values.items(path).contains(&secret) {
            values.set(path, [values.items(path), &[secret]].concat());
        }
    }
}

fn set_default(values: &mut Values, path: &str, value: impl Into<Value>) {
    if values.get(path).is_null() {
        values.set(path, value);
    }
}
