//! The values for this project's chart.

use pod_syncer::{Planner, PodSecurity};
use serde_json::{Value, json};

use super::{Args, Mode, Problems, theirs, yaml};
use crate::{
    chart,
    report::{Finding, Status},
    settings::{self, Change, Config, Settings, Setup},
};

const SECURITY: &str = "pods.security";
const NO_RULES: &str = "version: 1\nrules: []\n";

/// Adds to `values` whatever vcluster's settings and the arguments call for.
pub(super) fn fill(args: &Args, theirs: &Config, values: &mut Config, problems: &mut Problems) {
    let config = theirs.over(settings::defaults());
    if let Some(other) = values.text("name").filter(|name| *name != args.name) {
        problems.push(format!(
            "pod-syncer's values are those of the virtual cluster {other}, not of {}",
            args.name
        ));
    }
    identify(args, &config, values);
    // These stay vcluster's own settings, which the syncer only follows.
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
        Mode::Sidecar => fit_into_pod(args, &config, values),
        Mode::Standalone => place_beside(args, &config, values),
    }
}

fn standard_of(vcluster: &Config) -> Option<PodSecurity> {
    vcluster.text(settings::STANDARD)?.parse().ok()
}

/// Whether nobody has chosen a standard, so that the default refuses pods which were admitted so far.
pub(super) fn is_baseline_news(args: &Args, theirs: &Config, values: &Config) -> bool {
    args.pod_security.is_none()
        && values.text(SECURITY).is_none()
        && standard_of(theirs) < Some(PodSecurity::Baseline)
}

/// Writes the standard out, so that the file shows it. [`carry_over`] then raises it to vcluster's.
fn choose_standard(args: &Args, config: &Config, values: &mut Config, problems: &mut Problems) {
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

pub(super) fn mode(values: &Config) -> Mode {
    if values.get("mode") == "standalone" {
        Mode::Standalone
    } else {
        Mode::Sidecar
    }
}

fn identify(args: &Args, config: &Config, values: &mut Config) {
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
    // vcluster's values name the rules' ConfigMap, whatever the release is called.
    let volume = config
        .items(theirs::VOLUMES)
        .iter()
        .find(|volume| volume["name"] == chart::RULES_VOLUME);
    let before =
        volume.and_then(|volume| volume["configMap"]["name"].as_str()?.strip_suffix(".rules"));
    if before.is_some() || !config.is_switched() || mode == Mode::Sidecar {
        unless_given(values, "fullnameOverride", before.unwrap_or("pod-syncer"));
    }
}

/// Makes each change that `doctor` would ask for, and returns what it would then still complain of.
///
/// After the switch, a difference of which `doctor` only warns is the operator's choice.
fn carry_over(args: &Args, config: &Config, values: &mut Config) -> Result<Vec<Finding>, String> {
    let complaints = |values: &Config| {
        let mut findings = check(args, config, values)?;
        let is_choice =
            |it: &Finding| config.is_switched() && it.status == Status::Warn && it.change.is_some();
        findings.retain(|it| it.status != Status::Ok && !is_choice(it));
        Ok::<_, String>(findings)
    };
    let mut rules = Vec::new();
    for finding in complaints(values)?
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
    complaints(values)
}

fn check(args: &Args, config: &Config, values: &Config) -> Result<Vec<Finding>, String> {
    let options = &chart::options(values)?;
    let rules = pod_syncer::builtin_rules().with("rules", values.text("rules").unwrap_or(NO_RULES));
    let planner = Planner::new(&args.name, &args.host_namespace, options.clone())
        .map_err(|why| why.to_string())?;
    let setup = &Setup {
        name: &args.name,
        host_namespace: &args.host_namespace,
        options,
        planner: planner.rules(rules.map_err(|why| why.to_string())?),
    };
    // The host namespace's labels cannot be seen from here.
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

/// With its own scheduler, vcluster sends no pod to one of the host's. Inline CSI drivers are left out, since
/// some mount whatever storage a pod names by its address.
fn allow_what_vcluster_did(values: &mut Config) {
    let schedulers = (values.get("pods.scheduler") != "virtual").then_some("schedulers");
    for list in ["runtimeClasses"].into_iter().chain(schedulers) {
        unless_given(values, &format!("pods.allow.{list}"), json!(["*"]));
    }
}

fn fit_into_pod(args: &Args, config: &Config, values: &mut Config) {
    if let Some(account) = config.text(&format!("{}.name", theirs::ACCOUNT)) {
        values.set("sidecar.serviceAccount", account);
    }
    add_pull_secrets(args, "sidecar.imagePullSecrets", values);
    let others = config
        .items(theirs::SIDECARS)
        .iter()
        .filter(|container| container["name"] != chart::CONTAINER);
    let ports = others.flat_map(|container| container["ports"].as_array().into_iter().flatten());
    let taken = Vec::from_iter(ports.filter_map(|port| port["containerPort"].as_u64()));
    let wanted = chart::effective(values)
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

/// It runs where vcluster does, with what a sidecar would have had.
fn place_beside(args: &Args, config: &Config, values: &mut Config) {
    if !values.is_set("standalone.kubeconfig.secret") {
        let server = format!("https://{}.{}", args.name, args.host_namespace);
        unless_given(values, "standalone.kubeconfig.server", server);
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
        values.set("nodes.leaseInterval", chart::lease_interval(values));
    }
    let scheduling = ["nodeSelector", "tolerations", "priorityClassName"]
        .map(|key| ("controlPlane.statefulSet.scheduling", key));
    for (parent, key) in scheduling
        .into_iter()
        .chain([(theirs::ACCOUNT, "imagePullSecrets")])
    {
        let path = format!("{parent}.{key}");
        if config.is_set(&path) {
            unless_given(
                values,
                &format!("standalone.{key}"),
                config.get(&path).clone(),
            );
        }
    }
    add_pull_secrets(args, "standalone.imagePullSecrets", values);
}

fn add_pull_secrets(args: &Args, path: &str, values: &mut Config) {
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

fn unless_given(values: &mut Config, path: &str, value: impl Into<Value>) {
    if values.get(path).is_null() {
        values.set(path, value);
    }
}
