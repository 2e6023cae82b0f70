//! Makes the values for this project's chart.

use pod_syncer::{Planner, PodSecurity};
use serde_json::{Value, json};

use super::{
    Args, Mode, Problems, derived,
    record::{self, Record},
    rule_file::{NO_RULES, OWN_FILE, RuleFile},
    sidecar, vcluster_values,
};
use crate::{
    helm::{self, Values},
    report::{Finding, Status},
    rules::files,
    vcluster::{
        VOLUMES,
        settings::{self, Change, Settings, Setup},
    },
};

pub(super) const SECURITY: &str = "pods.security";
const LEASE_INTERVAL: &str = "nodes.leaseInterval";

/// Brings `values` in line with vcluster's settings and the arguments, and returns the record for the next run.
pub(super) fn fill(
    args: &Args,
    config: &Values,
    before: Option<Record>,
    values: &mut Values,
    problems: &mut Problems,
) -> Result<Record, String> {
    if let Some(other) = values.text("name").filter(|name| *name != args.name) {
        problems.push(format!(
            "pod-syncer's values are those of the virtual cluster {other}, not of {}",
            args.name
        ));
    }
    set_identity(args, config, values);
    // The kubelet proxy stays vcluster's, so these two values always follow its settings.
    for way in ["byHostname", "byIP"] {
        let is_on = config.is_set(&format!("networking.advanced.proxyKubelets.{way}"));
        values.set(&format!("nodes.kubeletProxy.{way}"), is_on);
    }
    let is_standalone = mode(values) == Mode::Standalone;
    // `fill_standalone` writes these two, and writes the right one again below.
    if is_standalone && matches!(values.text(LEASE_INTERVAL), Some("0s" | "30m")) {
        values.remove(LEASE_INTERVAL);
    }

    let (mut now, ignored) = derived::from_settings(args, config, values)?;
    let mut before = before.unwrap_or_else(|| derived::assume_record(config, &now, values));
    if args.pod_security.is_some() {
        before.values.remove(SECURITY);
    }
    choose_standard(args, config, values, problems);
    let own = record::merge(&before.values, &now.values, values);
    // A virtual scheduler is valid only together with its node mode, so `carry_over` sets the two at once.
    let left_out = ignored.into_iter().chain(["pods.scheduler"]);
    for path in left_out.filter(|path| !own.contains_key(*path)) {
        values.remove(path);
    }
    // The file shows the standard even if it is the default.
    if values.text(SECURITY).is_none() {
        values.set(SECURITY, PodSecurity::Baseline.as_str());
    }
    let left = carry_over(args, config, &before, values)?;
    problems.extend(left.iter().map(describe));
    if is_standalone {
        fill_standalone(args, values);
    } else {
        fill_sidecar(args, config, values);
    }
    // A value of the operator's stays theirs even if it equals the derived one, unless it was overwritten.
    now.values
        .retain(|path, _| own.get(path).is_none_or(|own| own != values.get(path)));
    Ok(now)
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

fn choose_standard(args: &Args, config: &Values, values: &mut Values, problems: &mut Problems) {
    let Some(chosen) = args.pod_security else {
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
        .items(VOLUMES)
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
fn carry_over(
    args: &Args,
    config: &Values,
    before: &Record,
    values: &mut Values,
) -> Result<Vec<Finding>, String> {
    // An error must come before the first edit, which would replace a `ruleFiles` that is not a map.
    helm::rule_files(values)?;
    let [file, operators] = [OWN_FILE, "rules"].map(|path| RuleFile::read(values.text(path)));
    let is_declined = |change: &Change| match change {
        Change::Value(..) => true,
        Change::Rule(rule) => {
            before.rules.iter().any(|name| rule["name"] == **name)
                && !(file.removed.iter().chain(&operators.removed))
                    .any(|old| old["reason"] == rule["reason"])
        }
    };
    let unresolved = |values: &Values| {
        let mut findings = check(args, config, values)?;
        let is_choice = |it: &Finding| {
            config.is_switched()
                && it.status == Status::Warn
                && it.change.as_ref().is_some_and(is_declined)
        };
        findings.retain(|it| {
            it.status != Status::Ok && !is_choice(it) && !args.ignore.contains(&it.check)
        });
        Ok::<_, String>(findings)
    };
    if !operators.removed.is_empty() {
        values.set("rules", operators.with(&[]));
    }
    let write = |rules: &[Value], values: &mut Values| match file.with(rules) {
        text if text == NO_RULES => values.remove(OWN_FILE),
        text => values.set(OWN_FILE, text),
    };
    write(&[], values);
    let mut rules = Vec::new();
    for finding in unresolved(values)? {
        match finding.change {
            Some(Change::Value(path, value)) => values.set(path, value),
            Some(Change::Rule(rule)) if !rules.contains(&rule) => rules.push(rule),
            Some(Change::Rule(_)) | None => {}
        }
    }
    write(&rules, values);
    unresolved(values)
}

pub(super) fn check(args: &Args, config: &Values, values: &Values) -> Result<Vec<Finding>, String> {
    let options = &helm::options(values)?;
    let rules = files::compile(&helm::rule_files(values)?);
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

fn fill_sidecar(args: &Args, config: &Values, values: &mut Values) {
    if let Some(account) = config.text(&format!("{}.name", vcluster_values::ACCOUNT)) {
        values.set("sidecar.serviceAccount", account);
    }
    add_pull_secrets(args, "sidecar.imagePullSecrets", values);
    if let Some(port) = derived::other_port(config, values) {
        values.set("port", port);
    }
}

/// Gives the Deployment the kubeconfig and pull secrets that a sidecar would have.
fn fill_standalone(args: &Args, values: &mut Values) {
    if !values.is_set("standalone.kubeconfig.secret") {
        let server = format!("https://{}.{}", args.name, args.host_namespace);
        set_default(values, "standalone.kubeconfig.server", server);
        values.set(
            "standalone.kubeconfig.secret",
            format!("{}-certs", args.name),
        );
        values.set("standalone.kubeconfig.key", "admin.conf");
    }
    if values.text(LEASE_INTERVAL).is_none() {
        values.set(LEASE_INTERVAL, helm::lease_interval(values));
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
