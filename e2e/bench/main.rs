//! The benchmark. `docs/contributing/benchmark.md` gives its method.

mod client;
mod figure;
mod node;
mod parts;
mod plot;
mod progress;
mod report;
mod rig;
mod site;
mod surplus;
mod usage;
mod view;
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
/// VCLUSTER_CHART, `compare` and `bare` measure vcluster too.
#[derive(Parser)]
#[command(bin_name = "cargo bench-syncer")]
struct Flags {
    /// What to do, in this order. Each part replaces only its own earlier results
    #[arg(default_values = ["compare", "bare", "priority", "bystanders", "growth", "rounds", "large", "fleet"])]
    steps: Vec<Step>,
    /// The folder for performance.{json,md,svg} [default: target/bench]
    #[arg(long)]
    out: Option<PathBuf>,
    /// The pod-syncer binary that `baseline` compares with
    #[arg(long, value_name = "BINARY", required_if_eq("steps", "baseline"))]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    sizes: Sizes,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    /// CPU, memory, latency and requests for chart-like pods, beside vcluster's and the pair's
    Compare,
    /// The same for bare pods, beside vcluster's
    Bare,
    /// Status and deletion during a burst of creates
    Priority,
    /// Unused Secrets, and other tenants' pods
    Bystanders,
    /// Ever more pods, and then a restart
    Growth,
    /// Memory over many bursts
    Rounds,
    /// Extreme pods, Services, files and clients, under the chart's memory limit
    Large,
    /// Many syncers on one large host: at rest, and when its API server restarts
    Fleet,
    /// CPU and memory for chart-like pods, beside those of --baseline. It is printed, and not saved
    Baseline,
    /// Measure nothing, and copy the results so far into docs/
    Publish,
}

#[derive(Args)]
struct Sizes {
    /// How often each figure is measured
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    runs: usize,
    /// Likewise for `growth`, `rounds` and `fleet`, which take minutes a run [default: as --runs]
    #[arg(long, value_parser = at_least(1))]
    long_runs: Option<usize>,
    /// Pods in a burst
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    pods: usize,
    /// Pods whose latency is measured one at a time
    #[arg(long, default_value_t = 100, value_parser = at_least(1))]
    probes: usize,
    /// Bursts that `growth` piles up
    #[arg(long, default_value_t = 10, value_parser = at_least(2))]
    bursts: usize,
    /// Bursts that come and go in `rounds`
    #[arg(long, default_value_t = 10, value_parser = at_least(3))]
    rounds: usize,
    /// Unused Secrets, and as many pods of other tenants
    #[arg(long, default_value_t = 5000, value_parser = at_least(1))]
    bystanders: usize,
    /// Syncers in the fleet, each with an API server of its own
    #[arg(long, default_value_t = 20, value_parser = at_least(3))]
    syncers: usize,
    /// Nodes of the fleet's host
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
    // A file that cannot be read is better found before the work than after it.
    Results::read(&out)?;
    if env::var_os("POD_SYNCER_BIN").is_none() && steps.iter().any(|step| *step != Step::Publish) {
        return start_over_with_release_build();
    }
    let with_peer = env::var_os("VCLUSTER_BIN").is_some();
    if with_peer && (steps.contains(&Step::Compare) || steps.contains(&Step::Bare)) {
        e2e::vcluster::enter_private_network().await?;
    }
    for step in steps {
        let start = Instant::now();
        let mut part = match step {
            Step::Compare => parts::compare(Workload::ChartLike, &sizes, with_peer).await?,
            Step::Bare => parts::compare(Workload::Bare, &sizes, with_peer).await?,
            Step::Priority => parts::priority(&sizes).await?,
            Step::Bystanders => parts::bystanders(&sizes).await?,
            Step::Growth => parts::growth(&sizes).await?,
            Step::Rounds => parts::rounds(&sizes).await?,
            Step::Large => parts::large(&sizes).await?,
            Step::Fleet => parts::fleet(&sizes).await?,
            Step::Baseline => {
                let binary = baseline.as_deref().context("give --baseline")?;
                let mut part = parts::baseline(&binary.canonicalize()?, &sizes).await?;
                part.setting = setting()?;
                println!("{}", report::table(&part));
                continue;
            }
            Step::Publish => {
                Results::read(&out)?.publish(&Path::new(WORKSPACE).join("docs"))?;
                continue;
            }
        };
        part.setting = format!("{} {}", setting()?, part.setting).trim_end().into();
        println!("{}", report::table(&part));
        let mut results = Results::read(&out)?;
        results.replace(part);
        results.write(&out)?;
        let seconds = start.elapsed().as_secs();
        progress::say(&format!("{seconds} s; results are in {}", out.display()));
    }
    Ok(())
}

fn setting() -> Result<String> {
    Ok(format!(
        "Kubernetes {} on the host and {} in the virtual cluster, {} {} cores for everything, {}.",
        Version::host().release(),
        Version::tenant().release(),
        thread::available_parallelism()?,
        env::consts::ARCH,
        jiff::Timestamp::now().strftime("%F"),
    ))
}

/// Returns only on an error. The harness takes the binary from the environment.
fn start_over_with_release_build() -> Result<()> {
    let error = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env("POD_SYNCER_BIN", e2e::shipped_binary("release")?)
        .exec();
    Err(error).context("cannot start over")
}
