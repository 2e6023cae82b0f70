//! This is the benchmark. `docs/contributing/benchmark.md` describes its method.

mod client;
mod driver;
mod figure;
mod node;
mod parts;
mod plot;
mod pod_watch;
mod processes;
mod progress;
mod report;
mod surplus;
mod table;
mod testbed;
mod usage;
mod workload;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, ValueEnum};
use e2e::Version;

use report::Results;
use workload::Workload;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Measures pod-syncer on real control planes.
///
/// It builds the image's binary, unless POD_SYNCER_BIN names one. With VCLUSTER_BIN and
/// VCLUSTER_CHART, `compare`, `bare` and `services` measure vcluster too.
#[derive(Parser)]
#[command(bin_name = "cargo bench-syncer")]
struct Flags {
    /// Take these steps, in this order. Each part replaces only its own earlier results
    #[arg(default_values = ["compare", "bare", "requests", "services", "priority", "bystanders", "growth", "claims", "rounds", "large", "fleet"])]
    steps: Vec<Step>,
    /// Keep the results, as performance.json, in this folder [default: target/bench]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Compare with this pod-syncer binary in the step `baseline`
    #[arg(long, value_name = "BINARY", required_if_eq("steps", "baseline"))]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    sizes: Sizes,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    /// Measure every process's CPU, and memory, latency and requests, for chart-like pods: with
    /// pod-syncer, with vcluster, with both, and directly on the host
    Compare,
    /// Measure the same for bare pods, but not with both syncers
    Bare,
    /// Measure what an API server and its etcd spend on each request, in several forms
    Requests,
    /// Measure CPU and memory with Services, beside vcluster's, and the rate of a log
    Services,
    /// Measure the latency of statuses and deletions during a burst of creates
    Priority,
    /// Measure the cost of unused Secrets and of other tenants' pods
    Bystanders,
    /// Measure ever more pods, and then a restart
    Growth,
    /// Measure the memory for volume claims and for resource claims
    Claims,
    /// Measure memory over many bursts
    Rounds,
    /// Try extreme pods, Services, files and clients, under the chart's memory limit
    Large,
    /// Measure many syncers on one large host, at rest and when its API server restarts
    Fleet,
    /// Measure CPU and memory beside those of --baseline, and print them without saving
    Baseline,
    /// Measure nothing, and write the results into the manual and the README
    Publish,
}

#[derive(Args)]
struct Sizes {
    /// Measure each figure this many times
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    runs: usize,
    /// Run `growth`, `claims`, `rounds` and `fleet`, which take minutes, this many times [default: as --runs]
    #[arg(long, value_parser = at_least(1))]
    long_runs: Option<usize>,
    /// Create this many pods in a burst, and send each of `requests` this often
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    pods: usize,
    /// Create this many Services in `services`
    #[arg(long, default_value_t = 200, value_parser = at_least(1))]
    services: usize,
    /// Read a log of this many MiB in `services`
    #[arg(long, default_value_t = 50, value_parser = RangedU64ValueParser::<usize>::new().range(1..=65536))]
    log_mib: usize,
    /// Measure the latency of this many pods, one at a time
    #[arg(long, default_value_t = 100, value_parser = at_least(1))]
    probes: usize,
    /// Pile up this many bursts in `growth`
    #[arg(long, default_value_t = 10, value_parser = at_least(2))]
    bursts: usize,
    /// Create and delete this many bursts in `rounds`
    #[arg(long, default_value_t = 10, value_parser = at_least(3))]
    rounds: usize,
    /// Create this many unused Secrets, and as many pods of other tenants
    #[arg(long, default_value_t = 5000, value_parser = at_least(1))]
    bystanders: usize,
    /// Create this many claims of each kind in `claims`
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    claims: usize,
    /// Run this many syncers in the fleet, each with an API server of its own
    #[arg(long, default_value_t = 20, value_parser = at_least(3))]
    syncers: usize,
    /// Give the fleet's host this many nodes
    #[arg(long, default_value_t = 1000, value_parser = at_least(51))]
    nodes: usize,
}

impl Sizes {
    fn long_runs(&self) -> usize {
        self.long_runs.unwrap_or(self.runs)
    }
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..)
}

#[tokio::main]
async fn main() -> Result<()> {
    let Flags {
        steps,
        out,
        baseline,
        sizes,
    } = Flags::parse();
    if let Some(binary) = &baseline {
        ensure!(
            binary.is_file(),
            "--baseline {} is not a file",
            binary.display()
        );
    }
    let out = out.unwrap_or_else(|| Path::new(WORKSPACE).join("target/bench"));
    // The earlier results are read now, so that a broken file is found before the measurements and
    // not after them.
    Results::read(&out)?;
    if env::var_os("POD_SYNCER_BIN").is_none() && steps.iter().any(|step| *step != Step::Publish) {
        return start_over_with_release_build();
    }
    let with_peer = env::var_os("VCLUSTER_BIN").is_some();
    let has_a_peer = |step: &Step| matches!(step, Step::Compare | Step::Bare | Step::Services);
    if with_peer && steps.iter().any(has_a_peer) {
        e2e::vcluster::enter_private_network().await?;
    }
    for step in steps {
        let start = Instant::now();
        let mut parts = match step {
            Step::Compare => parts::compare(Workload::ChartLike, &sizes, with_peer).await?,
            Step::Bare => parts::compare(Workload::Bare, &sizes, with_peer).await?,
            Step::Requests => vec![parts::requests(&sizes).await?],
            Step::Services => vec![parts::services(&sizes, with_peer).await?],
            Step::Priority => vec![parts::priority(&sizes).await?],
            Step::Bystanders => vec![parts::bystanders(&sizes).await?],
            Step::Growth => vec![parts::growth(&sizes).await?],
            Step::Claims => vec![parts::claims(&sizes).await?],
            Step::Rounds => vec![parts::rounds(&sizes).await?],
            Step::Large => vec![parts::large(&sizes).await?],
            Step::Fleet => vec![parts::fleet(&sizes).await?],
            Step::Baseline => {
                let binary = baseline.as_deref().context("give --baseline")?;
                vec![parts::baseline(&binary.canonicalize()?, &sizes).await?]
            }
            Step::Publish => {
                Results::publish(&out, Path::new(WORKSPACE))?;
                continue;
            }
        };
        for part in &mut parts {
            part.setting = format!("{} {}", setting()?, part.setting).trim_end().into();
            println!("{}", table::for_terminal(part));
        }
        if step == Step::Baseline {
            continue;
        }
        let mut results = Results::read(&out)?;
        parts.into_iter().for_each(|part| results.replace(part));
        results.write(&out)?;
        let seconds = start.elapsed().as_secs();
        progress::log(&format!("{seconds} s; results are in {}", out.display()));
    }
    Ok(())
}

fn setting() -> Result<String> {
    let versions = match [Version::host().release(), Version::tenant().release()] {
        [host, tenant] if host == tenant => host.to_string(),
        [host, tenant] => format!("{host} on the host and {tenant} in the virtual cluster"),
    };
    Ok(format!(
        "Kubernetes {versions}, {} {} cores, {}.",
        thread::available_parallelism()?,
        env::consts::ARCH,
        jiff::Timestamp::now().strftime("%F"),
    ))
}

/// Builds the release binary, and starts this program again with `POD_SYNCER_BIN` set, since the
/// harness takes the binary from there. It returns only on an error.
fn start_over_with_release_build() -> Result<()> {
    let error = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env("POD_SYNCER_BIN", e2e::shipped_binary("release")?)
        .exec();
    Err(error).context("cannot start over")
}
