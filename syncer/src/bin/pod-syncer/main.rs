//! The `pod-syncer` binary: wires the library to flags, files, signals, a log and an HTTP port.

mod backoff;
mod chart;
mod connection;
mod doctor;
mod explain;
mod flags;
mod listener;
mod migrate;
mod panics;
mod reload;
mod report;
mod routes;
mod rules;
mod run;
mod settings;
mod vcluster;
mod yaml;

use std::{io, process::ExitCode};

use clap::Parser;
use tokio::runtime;

// With glibc's, a pod costs a ninth more CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  pod-syncer run --name shop --host-namespace tenant-shop --virtual-kubeconfig admin.conf
  pod-syncer doctor --name shop --host-namespace tenant-shop --virtual-kubeconfig admin.conf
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
    /// Write the Helm values that switch a vcluster to pod-syncer, or upgrade it
    Migrate(migrate::Args),
    /// Show one pod on both sides, and what happens to it next
    Explain(explain::Args),
    /// Check, test and explain rule files
    #[command(subcommand)]
    Rules(rules::Command),
}

fn main() -> io::Result<ExitCode> {
    let command = Command::parse();
    // The work is a stream of small steps under one lock: two threads cost a fifth more CPU.
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let code = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(args).await,
            Command::Doctor(args) => doctor::run(args).await,
            Command::Migrate(args) => migrate::run(&args),
            Command::Explain(args) => explain::run(args).await,
            Command::Rules(command) => rules::run(command),
        }
    });
    // Dropping it would wait for a name lookup or an auth-provider's command that hangs.
    runtime.shutdown_background();
    Ok(code)
}

/// Ends a command whose flags cannot work, with the exit code that clap uses for that.
fn bad_flags(error: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(2)
}
