//! `pod-syncer doctor`: whether `run` would work with these flags, and how to mend what would not.

mod namespace;
mod permissions;
mod report;
mod server;
mod settings;

use std::{future::pending, io::Write, process::ExitCode, time::Duration};

use patch_rules::Side;
use pod_syncer::{Builder, Options, Planner};
use serde_json::{Value, json};

use self::{
    report::{Finding, Report, Status},
    server::Server,
    settings::Settings,
};
use crate::{
    flags::{Flags, Format},
    rules::files,
    vcluster,
};

/// How long both clusters may take to list.
const LIST_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    flags: Flags,
}

/// What the flags ask for.
struct Setup<'a> {
    name: &'a str,
    host_namespace: &'a str,
    options: &'a Options,
    planner: Planner,
}

impl Setup<'_> {
    /// What the syncer makes of a new virtual pod, even if it would refuse one so bare.
    fn host_pod(&self, spec: &Value) -> Value {
        let mut pod = json!({
            "metadata": {"namespace": "default", "name": "probe", "uid": "probe"},
            // With cluster DNS it might wait for the Service.
            "spec": {"dnsPolicy": "Default", "containers": [{"name": "probe", "image": "probe"}]},
        });
        json_patch::merge(&mut pod["spec"], spec);
        let preview = self.planner.preview(&pod, None);
        preview.map(|preview| preview.host_pod).unwrap_or_default()
    }
}

pub async fn run(Args { output, flags }: Args) -> ExitCode {
    let options = flags.options();
    let setup = match Planner::new(&flags.name, &flags.host_namespace, options.clone()) {
        Ok(planner) => Setup {
            name: &flags.name,
            host_namespace: &flags.host_namespace,
            options: &options,
            planner,
        },
        Err(error) => return crate::bad_flags(error),
    };
    let report = Report::new(examine(&flags, setup).await);
    let text = match output {
        Format::Text => report.to_string(),
        Format::Json => format!("{:#}", json!(report)),
    };
    let printed = writeln!(std::io::stdout(), "{text}");
    ExitCode::from(u8::from(!report.ok || printed.is_err()))
}

/// Makes every check whose server answers, so that one run shows all that there is to mend.
async fn examine(flags: &Flags, mut setup: Setup<'_>) -> Vec<Finding> {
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
    if findings
        .iter()
        .all(|finding| finding.status != Status::Fail)
    {
        findings.push(pairing(flags.builder(&connections, true)).await);
    }

    match files::read(&flags.rules).and_then(|files| Ok((files::compile(&files)?, files))) {
        Ok((rules, files)) => {
            let names = files.iter().map(|(name, _)| name.as_str());
            let names: Vec<_> = ["the built-in rules"].into_iter().chain(names).collect();
            findings.push(Finding::ok("rules", format!("loaded {}", names.join(", "))));
            setup.planner = setup.planner.rules(rules);
        }
        Err(error) => {
            let fix = "Correct the file, and try it with `pod-syncer rules check`.";
            findings.push(Finding::fail("rules", error.to_string(), fix));
        }
    }
    if let Some(host) = &host {
        findings.extend(examine_host(host, &setup).await);
    }
    findings
}

/// Starts a dry run, which lists both clusters and reads whom each was paired with.
async fn pairing(dry_run: Builder) -> Finding {
    let fix = "Check both kubeconfigs, --name and --host-namespace.";
    let syncer = match dry_run.build() {
        Ok(syncer) => syncer,
        Err(error) => return Finding::fail("pairing", error.to_string(), fix),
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
    tokio::select! {
        () = handle.ready() => Finding::ok("pairing", "neither cluster is paired with another"),
        why = fault => Finding::fail("pairing", why, fix),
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
