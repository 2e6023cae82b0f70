//! The `pod-syncer` binary connects the library to flags, files, signals, a log and an HTTP port.

mod connection;
mod doctor;
mod explain;
mod flags;
mod go_back;
mod helm;
mod migrate;
mod object;
mod panics;
mod report;
mod rules;
mod run;
mod servers;
mod status;
mod vcluster;
mod yaml;

use std::{io, process::ExitCode, time::Duration};

use backon::ExponentialBuilder;
use clap::Parser;
use tokio::runtime;

// With glibc's allocator, each pod costs a ninth more CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Every retry in the binary waits from 1 s up to 15 s. Jitter then adds up to as much again, so that the
/// syncers of one host do not all retry at the same moment.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_jitter()
    .with_max_delay(Duration::from_secs(15))
    .without_max_times();
/// An attempt that lasted this long has worked, so the backoff starts over after it.
const BACKOFF_RESET: Duration = Duration::from_secs(30);

const EXAMPLES: &str = "\
Examples:
  pod-syncer run --name shop --host-namespace tenant-shop --virtual-kubeconfig admin.conf
  pod-syncer doctor --name shop --host-namespace tenant-shop --virtual-kubeconfig admin.conf
  pod-syncer status --host-kubeconfig ~/.kube/config
  pod-syncer migrate values.yaml --name shop --host-namespace tenant-shop --image REF --out DIR
  pod-syncer explain default/web-0      with those flags, or their POD_SYNCER_* variables
  pod-syncer rules check my-rules.yaml";

/// Mirrors pods and nodes between a virtual Kubernetes cluster and its host.
#[derive(Parser)]
#[command(name = "pod-syncer", version, after_help = EXAMPLES)]
enum Command {
    /// Sync until stopped
    Run(run::Args),
    /// Check that `run` would work with these flags, and say how to mend what would not
    Doctor(doctor::Args),
    /// Show each tenant of a host, with the worst first
    Status(status::Args),
    /// Write the Helm values that switch a vcluster to pod-syncer, or upgrade it
    Migrate(migrate::Args),
    /// After vcluster's rollback, hand the nodes back, list the pods to restart, and clean up
    GoBack(go_back::Args),
    /// Show one pod on both sides, and what happens to it next
    Explain(explain::Args),
    /// Check, test and explain rule files
    #[command(subcommand)]
    Rules(rules::Command),
}

fn main() -> io::Result<ExitCode> {
    let command = Command::parse();
    // All work happens in small steps under one lock, so a second thread only costs a fifth more CPU.
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let code = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(args).await,
            Command::Doctor(args) => doctor::run(args).await,
            Command::Status(args) => status::run(args).await,
            Command::Migrate(args) => migrate::run(&args),
            Command::GoBack(args) => go_back::run(args).await,
            Command::Explain(args) => explain::run(args).await,
            Command::Rules(command) => rules::run(command),
        }
    });
    // Dropping the runtime would wait for a name lookup or an auth-provider's command that hangs.
    runtime.shutdown_background();
    Ok(code)
}

/// Reports invalid flags, and returns the exit code that clap uses for them.
fn bad_flags(error: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(2)
}
