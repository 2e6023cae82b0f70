//! `pod-syncer doctor`: whether `run` would work with these flags, and how to mend what would not.

mod namespace;
mod permissions;
mod server;
mod workloads;

use std::{
    future::pending,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use patch_rules::Side;
use pod_syncer::{Builder, Options, Planner};
use serde_json::json;

use self::server::Server;
use crate::{
    chart,
    flags::{Flags, Format},
    report::{Finding, Report, Status},
    rules::files,
    settings::{Config, Settings, Setup},
    vcluster,
};

/// How long both clusters may take to list.
const LIST_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Take the options and rules from this pod-syncer.yaml of `migrate`, and not from flags
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

/// The name and the text of each.
type RuleFiles = Result<Vec<(String, String)>, files::Error>;

pub async fn run(
    Args {
        output,
        values,
        flags,
    }: Args,
) -> ExitCode {
    let (options, rules) = match values.as_deref().map(from_values) {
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
    let report = Report::new(examine(&flags, setup, rules).await);
    let text = match output {
        Format::Text => report.to_string(),
        Format::Json => format!("{:#}", json!(report)),
    };
    let printed = writeln!(std::io::stdout(), "{text}");
    ExitCode::from(u8::from(!report.ok || printed.is_err()))
}

fn from_values(path: &Path) -> Result<(Options, RuleFiles), String> {
    let values = Config::read(path)?;
    let rules = values
        .text("rules")
        .map(|text| (format!("rules of {}", path.display()), text.into()));
    Ok((chart::options(&values)?, Ok(Vec::from_iter(rules))))
}

/// Makes every check whose server answers, so that one run shows all that there is to mend.
async fn examine(flags: &Flags, mut setup: Setup<'_>, rules: RuleFiles) -> Vec<Finding> {
    let connections = flags.log_in().await;
    let ((host_finding, host), (tenant_finding, tenant)) = tokio::join!(
        server::reach(Side::Host, connections[0].client()),
        server::reach(Side::Virtual, connections[1].client()),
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
    // It looks at all of each pod, so none may be abridged.
    options.memory_limit = u64::MAX;
    let mut dry_run = flags.builder(&connections, true).options(options);
    let mut has_rules = false;
    match rules.and_then(|files| Ok((files::compile(&files)?, files))) {
        Ok((rules, files)) => {
            let names = files.iter().map(|(name, _)| name.as_str());
            let names: Vec<_> = ["the built-in rules"].into_iter().chain(names).collect();
            findings.push(Finding::ok("rules", format!("loaded {}", names.join(", "))));
            (dry_run, has_rules) = (dry_run.rules(rules.clone()), true);
            setup.planner = setup.planner.rules(rules);
        }
        Err(error) => {
            let fix = "Correct the file, and try it with `pod-syncer rules check`.";
            findings.push(Finding::fail("rules", error.to_string(), fix));
        }
    }
    if can_list {
        findings.extend(try_out(dry_run, has_rules).await);
    }
    if let Some(host) = &host {
        findings.extend(examine_host(host, &setup).await);
    }
    findings
}

/// Starts a dry run, which lists both clusters and reads whom each was paired with. Without the
/// user's rules, what it would do to the workloads says nothing.
async fn try_out(dry_run: Builder, has_rules: bool) -> Vec<Finding> {
    let fix = "Check both kubeconfigs, --name and --host-namespace.";
    let syncer = match dry_run.build() {
        Ok(syncer) => syncer,
        Err(error) => return vec![Finding::fail("pairing", error.to_string(), fix)],
    };
    let handle = syncer.handle();
    let fault = async {
        let deadline = tokio::time::Instant::now() + LIST_LIMIT;
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let is_overdue = deadline.elapsed() > Duration::ZERO;
            let mut failing = handle.failing_checks().into_iter();
            if let Some(fault) = failing.find(|check| is_overdue || !check.is_starting()) {
                return fault.reason().to_owned();
            }
        }
    };
    let look = async {
        tokio::select! {
            () = handle.ready() => {}
            why = fault => return vec![Finding::fail("pairing", why, fix)],
        }
        let mut findings = vec![Finding::ok(
            "pairing",
            "neither cluster is paired with another",
        )];
        if has_rules {
            findings.extend(workloads::findings(handle.impact().await));
        }
        findings
    };
    tokio::select! {
        findings = look => findings,
        () = syncer.run(pending()) => unreachable!("it runs until it is cancelled"),
    }
}

async fn examine_host(host: &Server, setup: &Setup<'_>) -> Vec<Finding> {
    let (admission, enforced) = namespace::admission(&host.client, setup).await;
    let mut findings = vec![admission];
    findings.extend(namespace::surroundings(&host.client, setup).await);
    match vcluster::Source::new(host.client.clone(), setup.host_namespace, setup.name)
        .read()
        .await
    {
        Ok(Some(config)) => findings.extend(
            Settings {
                config: &config,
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
    findings
}
