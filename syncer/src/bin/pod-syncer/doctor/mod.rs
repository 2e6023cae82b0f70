//! `pod-syncer doctor` checks whether `run` would work with these flags, and says how to fix what would not.

mod features;
mod namespace;
mod new_rules;
mod own_pods;
mod permissions;
mod ranges;
mod server;
mod syncers;
mod waiting;
mod workloads;

use std::{future::pending, io::Write, path::PathBuf, process::ExitCode, time::Duration};

use patch_rules::Side;
use pod_syncer::{Builder, FailingCheck, Handle, Options, Planner, SyncedKind};
use serde_json::json;

use self::{features::Features, new_rules::NewRules, server::Server};
use crate::{
    flags::{Flags, Format},
    helm::{self, Values},
    report::{Finding, Report, Status},
    rules::files,
    servers::Servers,
    vcluster::{
        ConfigSecret,
        settings::{Settings, Setup},
    },
};

/// The dry run must have listed both clusters within this time.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// The syncer has a readiness check of this name, which does not keep the other checks from running.
const SERVICE_RANGE: &str = "service-range";

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Take the options and rules from this pod-syncer.yaml of `migrate`, and not from flags, and try the pods that the switch starts (repeatable, as for Helm)
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    #[command(flatten)]
    new: new_rules::Args,
    #[command(flatten)]
    flags: Flags,
}

/// This holds each rule file's name and text.
type RuleFiles = Result<Vec<(String, String)>, files::Error>;

pub async fn run(
    Args {
        output,
        values,
        new,
        flags,
    }: Args,
) -> ExitCode {
    let values = match read_values(values) {
        Ok(values) => values,
        Err(why) => return crate::bad_flags(why),
    };
    let (options, rules) = match values.as_ref().map(|(_, values)| from_values(values)) {
        None => (flags.options(), files::read(&flags.rules)),
        Some(Ok(both)) => both,
        Some(Err(why)) => return crate::bad_flags(why),
    };
    let setup = match Planner::new(&flags.name, &flags.host_namespace, options.clone()) {
        Ok(planner) => Setup {
            name: &flags.name,
            host_namespace: &flags.host_namespace,
            options: &options,
            planner,
        },
        Err(error) => return crate::bad_flags(error),
    };
    let report = Report::new(run_checks(&flags, setup, rules, &new, values).await);
    let text = match output {
        Format::Text => report.to_string(),
        Format::Json => format!("{:#}", json!(report)),
    };
    let printed = writeln!(std::io::stdout(), "{text}");
    ExitCode::from(u8::from(!report.ok || printed.is_err()))
}

/// Merges the files as Helm does. The path is that of the file which names the tenant, as `migrate`'s does.
fn read_values(paths: Vec<PathBuf>) -> Result<Option<(PathBuf, Values)>, String> {
    let (mut own_path, mut all) = (None, Values(json!({})));
    for path in paths {
        let values = Values::read(&path)?;
        if own_path.is_none() || values.is_set("name") {
            own_path = Some(path);
        }
        all.merge(values);
    }
    Ok(own_path.map(|path| (path, all)))
}

fn from_values(values: &Values) -> Result<(Options, RuleFiles), String> {
    Ok((helm::options(values)?, Ok(helm::rule_files(values)?)))
}

/// Runs every check whose server answers, so that one report shows everything that needs a fix.
async fn run_checks(
    flags: &Flags,
    mut setup: Setup<'_>,
    rules: RuleFiles,
    new: &new_rules::Args,
    values: Option<(PathBuf, Values)>,
) -> Vec<Finding> {
    let connections = flags.log_in().await;
    let ((host_finding, host), (tenant_finding, tenant)) = tokio::join!(
        server::connect(Side::Host, connections[0].client()),
        server::connect(Side::Virtual, connections[1].client()),
    );
    let mut findings = vec![host_finding, tenant_finding];
    if let (Some(host), Some(tenant)) = (&host, &tenant) {
        findings.push(server::versions(host.version, tenant.version));
        setup.planner = setup.planner.versions(host.version, tenant.version);
    }
    for (side, server) in [(Side::Host, &host), (Side::Virtual, &tenant)] {
        if let Some(server) = server {
            findings.push(permissions::check(side, &server.client, &setup.planner).await);
        }
    }
    let can_list = findings
        .iter()
        .all(|finding| finding.status != Status::Fail);
    let mut options = setup.options.clone();
    options.dry_run = true;
    // The workload check reads whole pods, and under a memory limit the store may keep only parts of them.
    options.memory_limit = u64::MAX;
    let mut dry_run = flags.builder(&connections, true).options(options);
    let (mut has_rules, mut new_rules) = (false, None);
    match rules.and_then(|files| Ok((files::compile(&files)?, files))) {
        Ok((rules, files)) => {
            let names = files.iter().map(|(name, _)| name.as_str());
            let names: Vec<_> = ["the built-in rules"].into_iter().chain(names).collect();
            let detail = format!("loaded {}; digest {}", names.join(", "), rules.digest());
            findings.push(Finding::ok("rules", detail));
            new_rules = new.load(files, setup.options).unwrap_or_else(|failure| {
                findings.push(*failure);
                None
            });
            (dry_run, has_rules) = (dry_run.rules(rules.clone()), true);
            setup.planner = setup.planner.rules(rules);
        }
        Err(error) => {
            let fix = "Correct the file, and try it with `pod-syncer rules check`.";
            findings.push(Finding::fail("rules", error.to_string(), fix));
        }
    }
    if can_list {
        findings.extend(check_with_dry_run(dry_run, setup.options, has_rules, new_rules).await);
    }
    if let Some(host) = &host {
        findings.extend(check_host(host, tenant.as_ref(), &setup).await);
        if let Some((path, values)) = &values {
            findings.extend(own_pods::check(&host.client, &setup, path, values).await);
        }
    }
    findings
}

/// Starts a dry run, which lists both clusters and checks their pairing. The workloads are checked only
/// if the user's rules have loaded, because the result depends on them.
async fn check_with_dry_run(
    dry_run: Builder,
    options: &Options,
    has_rules: bool,
    new_rules: Option<NewRules>,
) -> Vec<Finding> {
    let fix = "Check both kubeconfigs, --name and --host-namespace.";
    let syncer = match dry_run.build() {
        Ok(syncer) => syncer,
        Err(error) => return vec![Finding::fail("pairing", error.to_string(), fix)],
    };
    let handle = syncer.handle();
    let checks = async {
        let misfit = match started(&handle).await {
            Ok(misfit) => misfit,
            Err(failure) => return vec![Finding::fail("pairing", failure.reason(), fix)],
        };
        let mut findings = vec![Finding::ok(
            "pairing",
            "neither cluster is paired with another",
        )];
        if options.sync.contains(&SyncedKind::Services) {
            findings.push(service_range(misfit));
        }
        if has_rules {
            findings.extend(waiting::findings(handle.waiting().await));
            findings.extend(workloads::findings(handle.impact().await));
        }
        if let Some(new_rules) = new_rules {
            findings.extend(new_rules.check(&handle).await);
        }
        findings
    };
    tokio::select! {
        findings = checks => findings,
        () = syncer.run(pending()) => unreachable!("it runs until it is cancelled"),
    }
}

/// Waits until the dry run has started up. Returns the check of the Service ranges if that one fails, and any
/// other failing check as the error.
async fn started(handle: &Handle) -> Result<Option<FailingCheck>, FailingCheck> {
    let deadline = tokio::time::Instant::now() + LIST_TIMEOUT;
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let is_overdue = deadline.elapsed() > Duration::ZERO;
        let (starting, failed): (Vec<_>, Vec<_>) =
            (handle.failing_checks().into_iter()).partition(|it| it.is_starting() && !is_overdue);
        if let Some(other) = failed.iter().find(|it| it.name() != SERVICE_RANGE) {
            return Err(other.clone());
        } else if starting.is_empty() {
            return Ok(failed.into_iter().next());
        }
    }
}

fn service_range(misfit: Option<FailingCheck>) -> Finding {
    let fix = "Give the virtual API server the host's --service-cluster-ip-range, or one that holds it. From 1.33 you can instead add a ServiceCIDR with that range to the virtual cluster.";
    match misfit {
        Some(check) => Finding::fail(SERVICE_RANGE, check.reason(), fix),
        None => Finding::ok(
            SERVICE_RANGE,
            "the virtual API server accepts the host's addresses",
        ),
    }
}

async fn check_host(host: &Server, tenant: Option<&Server>, setup: &Setup<'_>) -> Vec<Finding> {
    let secret = ConfigSecret::new(host.client.clone(), setup.host_namespace, setup.name);
    let config = secret.read().await;
    let may_have_vcluster = !matches!(config, Ok(None));
    let (admission, enforced) = namespace::admission(&host.client, setup).await;
    let mut findings = vec![admission];
    findings.extend(namespace::services_and_account(&host.client, setup, may_have_vcluster).await);
    match &config {
        Ok(Some(config)) => findings.extend(
            Settings {
                config,
                setup,
                enforced,
            }
            .check(),
        ),
        Ok(None) => findings.push(Finding::ok(
            "vcluster",
            format!("the host namespace has no vcluster named {}", setup.name),
        )),
        Err(error) => {
            let fix = "Make that Secret readable: until then, no setting of vcluster's is checked.";
            findings.push(Finding::fail("vcluster", error.to_string(), fix));
        }
    }
    let Some(tenant) = tenant else {
        return findings;
    };
    let servers = &Servers {
        host: host.client.clone(),
        tenant: tenant.client.clone(),
    };
    if let Ok(vcluster) = config.as_ref().map(Option::as_ref) {
        findings.extend(
            Features {
                servers,
                setup,
                vcluster,
            }
            .check()
            .await,
        );
    }
    findings.extend(syncers::check(servers, setup).await);
    findings.extend(ranges::check(servers, setup).await);
    findings
}
