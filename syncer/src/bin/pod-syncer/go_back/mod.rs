//! `pod-syncer go-back` finishes the way back to vcluster's own syncer, once Helm has rolled vcluster back.
//!
//! Each run reads both clusters afresh, so it can be stopped and repeated at any point.

mod apply;
mod plan;
mod refusal;
mod report;
mod restart;
mod state;
#[cfg(test)]
mod tests;

use std::{io::Write, process::ExitCode};

use pod_syncer::{Options, Planner};
use serde_json::json;

use self::{plan::Plan, report::Report, state::State};
use crate::{
    flags::{Flags, Format},
    servers::Servers,
};

/// The help shows only these flags. It accepts the others, so that a command line of `doctor` works here too.
const SHOWN_FLAGS: [&str; 8] = [
    "output",
    "dry_run",
    "name",
    "host_namespace",
    "host_kubeconfig",
    "virtual_kubeconfig",
    "virtual_server",
    "accept_new_cluster",
];

const EXIT_CODES: &str = "\
Exit codes:
  0  nothing of the syncer's is left
  1  it refused, or a request failed
  2  a flag is wrong
  3  something is left, so run it again after the restarts";

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES, mut_args = hide_unless_shown)]
pub struct Args {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Change nothing, and say what would be changed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: Flags,
}

fn hide_unless_shown(flag: clap::Arg) -> clap::Arg {
    let is_shown = SHOWN_FLAGS.contains(&flag.get_id().as_str());
    flag.hide(!is_shown)
}

pub async fn run(args: Args) -> ExitCode {
    // The planner checks both names, which go into paths and selectors.
    let flags = &args.flags;
    let planner = match Planner::new(&flags.name, &flags.host_namespace, Options::default()) {
        Ok(planner) => planner,
        Err(error) => return crate::bad_flags(error),
    };
    let mut report = Report::new(args.dry_run);
    if let Err(why) = go_back(flags, &planner, &mut report).await {
        report.errors.push(why);
    }
    let text = match args.output {
        Format::Text => report.to_string(),
        Format::Json => format!("{:#}\n", json!(report)),
    };
    let printed = std::io::stdout().write_all(text.as_bytes());
    for why in &report.errors {
        eprintln!("error: {}", report::printable(why));
    }
    ExitCode::from(match report.done {
        _ if printed.is_err() || !report.errors.is_empty() => 1,
        true => 0,
        false => 3,
    })
}

async fn go_back(flags: &Flags, planner: &Planner, report: &mut Report) -> Result<(), String> {
    let [host, tenant] = flags.log_in().await.map(|connection| connection.client());
    let servers = Servers { host, tenant };
    let state = State::read(&servers, flags, planner).await?;
    refusal::check(&state, flags.options().accept_new_cluster)?;
    let Plan {
        changes,
        records,
        restarts,
        kept,
    } = plan::plan(&state);
    (report.restart, report.kept) = (restarts, kept);
    for changes in [changes, records] {
        // The pairing records must outlast a change that failed, because the next run checks them.
        if !report.errors.is_empty() {
            break;
        }
        for change in changes {
            let outcome = match report.dry_run {
                true => Ok(()),
                false => apply::apply(&servers, &change).await,
            };
            match outcome {
                Ok(()) => report.changes.push(change),
                Err(why) => report.errors.push(why),
            }
        }
    }
    report.conclude();
    Ok(())
}
