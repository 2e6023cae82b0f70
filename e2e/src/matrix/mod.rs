//! `cargo matrix`: the scenarios on any pairs of Kubernetes versions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::syncer::built;
use crate::tasks::wait::poll;
use crate::{Controllers, PlaneOptions, Process, Version, scratch_dir, syncer_binary};

/// The scenarios whose outcome can depend on a server's version, as filters on their names. Nearly
/// all share one pair of control planes.
const CORE: &[&str] = &[
    "conformance::a_test_node",
    "last_word::job_survives_eviction",
    "last_word::job_survives_forced",
    "last_word::a_real_failure",
    "last_word::a_pod_that_stops_cleanly",
    "at_most_once::a_finished_pod",
    "at_most_once::a_new_pod_of_the_same_name_never",
    "grace::",
    "one_owner::",
    "quiet::",
    "workloads::edits::labels",
    "workloads::edits::images",
    "workloads::edits::gates",
    "workloads::edits::debug_containers",
    "workloads::edits::the_tenants_readiness_gate",
    "workloads::tokens::tokens_are_the_virtual_servers",
    "workloads::mounts::copies_come_before",
    "workloads::events::the_real_schedulers",
    "workloads::placement::topology_spread",
    "nodes::csi::",
    "rules::standards::",
    "services::services_have_the_hosts_addresses",
    "network_policies::",
    "disruption_budgets::a_copy_is_repaired",
    "claims::claims_get_volumes",
];

/// Those of [`CORE`] that are about the host's scheduler, or on which no scheduler bears.
const SKIPPED_WITH_A_VIRTUAL_SCHEDULER: [&str; 9] = [
    "grace::a_pod_that_was_never_scheduled",
    "workloads::edits::gates",
    "workloads::placement::topology_spread",
    "nodes::csi::",
    "rules::standards::",
    "services::",
    "network_policies::",
    "disruption_budgets::",
    "claims::",
];

/// The first version that refuses a change of `qosClass`.
const QOS_IS_IMMUTABLE: u32 = 32;
/// The first version that resizes a pod in place.
const CAN_RESIZE: u32 = 33;
const LONGEST_RUN: Duration = Duration::from_secs(3600);

/// Which scenarios to run, and where.
#[derive(clap::Args)]
pub struct Matrix {
    /// HOST:VIRTUAL, such as 1.34:1.29; `ci` for the newest pair, the extreme skews and the 1.31 to
    /// 1.32 boundary; `published` for each version with itself, the oldest and the newest
    #[arg(value_name = "PAIRS", required = true, value_parser = pairs)]
    pairs: Vec<BTreeSet<Skew>>,
    /// Run every scenario, not only those that a server's version bears on
    #[arg(long)]
    all: bool,
    /// Give the virtual cluster a scheduler, and run the syncer with `--scheduler virtual`
    #[arg(long, conflicts_with = "all")]
    virtual_scheduler: bool,
}

/// A host's version, and a virtual cluster's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Skew {
    host: Version,
    tenant: Version,
}

impl fmt::Display for Skew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host {}, virtual {}", self.host, self.tenant)
    }
}

fn pairs(text: &str) -> Result<BTreeSet<Skew>> {
    let (oldest, newest) = (Version::oldest(), Version::newest());
    let pairs = match text {
        "ci" => {
            let (before, after) = ("1.31".parse()?, "1.32".parse()?);
            let skews = [(oldest, newest), (before, after)];
            let both_ways = skews.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
            both_ways.chain([(newest, newest)]).collect()
        }
        "published" => Version::all()
            .into_iter()
            .flat_map(|each| [(each, each), (each, oldest), (each, newest)])
            .flat_map(|(a, b)| [(a, b), (b, a)])
            .collect(),
        _ => {
            let (host, tenant) = text
                .split_once(':')
                .context("give HOST:VIRTUAL, such as 1.34:1.29, or `ci` or `published`")?;
            vec![(host.parse()?, tenant.parse()?)]
        }
    };
    let skew = |(host, tenant)| Skew { host, tenant };
    Ok(pairs.into_iter().map(skew).collect())
}

/// What one run of the scenarios came to.
struct Outcome {
    passed: usize,
    failed: usize,
    /// Whether the test program itself said that all is well. One that crashes names no failure.
    clean: bool,
}

impl Outcome {
    fn read(log: &str, clean: bool) -> Self {
        let results = log
            .lines()
            .filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
        let with = |verdict| results.clone().filter(move |(_, said)| *said == verdict);
        Self {
            passed: with("ok").count(),
            failed: with("FAILED").count(),
            clean,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.clean, self.failed) {
            (true, _) => write!(f, "{} pass", self.passed),
            (false, 0) => f.write_str("**did not finish**"),
            (false, failed) => write!(f, "**{failed} of {} fail**", failed + self.passed),
        }
    }
}

impl Matrix {
    /// Runs one pair after another, and prints the table. Fails if any scenario does.
    pub async fn run(self) -> Result<ExitCode> {
        let scenarios = built(&["test", "--no-run", "--test"], "scenarios")?;
        let names = Command::new(&scenarios).arg("--list").output()?.stdout;
        let names = String::from_utf8(names)?;
        let mut outcomes = BTreeMap::new();
        for skew in self.pairs.iter().flatten().collect::<BTreeSet<_>>() {
            let filters = if self.all { Vec::new() } else { core(*skew) };
            for filter in &filters {
                ensure!(
                    names.contains(filter),
                    "no scenario matches {filter:?}: correct the list in e2e/src/matrix/mod.rs"
                );
            }
            let start = Instant::now();
            let outcome = run_on(*skew, &scenarios, &filters, self.virtual_scheduler).await?;
            eprintln!("{skew}: {outcome} in {:.0?}", start.elapsed());
            outcomes.insert(*skew, outcome);
        }
        println!("\n{}", table(&outcomes));
        if outcomes.values().all(|outcome| outcome.clean) {
            return Ok(ExitCode::SUCCESS);
        }
        Ok(ExitCode::FAILURE)
    }
}

fn core(skew: Skew) -> Vec<&'static str> {
    // Each of these starts other servers where the run's do not fit it.
    let on_qos = if skew.tenant.minor() < QOS_IS_IMMUTABLE {
        "status_flows::qos_classes_differ_on_a_server_that_would_store"
    } else {
        "status_flows::qos_classes_differ_on_a_server_that_would_refuse"
    };
    let on_resize = match [skew.host, skew.tenant].map(|side| side.minor() >= CAN_RESIZE) {
        [true, true] => Some("workloads::resize::a_resize_reaches"),
        [false, true] => Some("workloads::resize::where_the_host_is_too_old"),
        [_, false] => None,
    };
    [CORE, &[on_qos], on_resize.as_slice()].concat()
}

async fn run_on(
    skew: Skew,
    scenarios: &Path,
    filters: &[&str],
    virtual_scheduler: bool,
) -> Result<Outcome> {
    let mut command = Command::new(scenarios);
    command
        .args(filters)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("POD_SYNCER_BIN", syncer_binary()?)
        .env("POD_SYNCER_E2E_HOST", skew.host.to_string())
        .env("POD_SYNCER_E2E_VIRTUAL", skew.tenant.to_string());
    if virtual_scheduler {
        command.env(PlaneOptions::SCHEDULER_VARIABLE, "virtual");
        command.args(SKIPPED_WITH_A_VIRTUAL_SCHEDULER.map(|filter| format!("--skip={filter}")));
    }
    // The scenarios' own run has vcluster's controllers on the newest pair.
    if skew.host == skew.tenant && std::env::var_os(Controllers::VARIABLE).is_none() {
        command.env(Controllers::VARIABLE, "default");
    }
    let dir = scratch_dir("matrix")?;
    let process = Process::spawn(command, &dir.path().join("scenarios.log"))?;
    let status = poll(LONGEST_RUN, async || process.exit_status()).await;
    let clean = status.is_some_and(|status| status.success());
    let log = process.log();
    if !clean {
        eprintln!("--- {skew}\n{log}");
    }
    Ok(Outcome::read(&log, clean))
}

/// In Markdown, as docs/compatibility.md has it.
fn table(outcomes: &BTreeMap<Skew, Outcome>) -> String {
    let hosts: BTreeSet<_> = outcomes.keys().map(|skew| skew.host).collect();
    let tenants: BTreeSet<_> = outcomes.keys().map(|skew| skew.tenant).collect();
    let row = |first: &str, cell: &dyn Fn(Version) -> String| {
        let cells: Vec<_> = tenants.iter().copied().map(cell).collect();
        format!("| {first} | {} |\n", cells.join(" | "))
    };
    let mut table = row("Host", &|tenant| format!("Virtual {tenant}"));
    table += &row("---", &|_| "---".into());
    for host in hosts {
        table += &row(&host.to_string(), &|tenant| {
            let outcome = outcomes.get(&Skew { host, tenant });
            outcome.map_or("not run".into(), Outcome::to_string)
        });
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skew(text: &str) -> Skew {
        pairs(text).unwrap().pop_first().unwrap()
    }

    #[test]
    fn the_published_pairs_are_each_version_with_itself_the_oldest_and_the_newest() {
        let published = pairs("published").unwrap();
        let ends = [Version::oldest(), Version::newest()];
        for host in Version::all() {
            for tenant in Version::all() {
                let wanted = host == tenant || ends.contains(&host) || ends.contains(&tenant);
                assert_eq!(published.contains(&Skew { host, tenant }), wanted);
            }
        }
    }

    #[test]
    fn the_ci_pairs_cross_each_boundary_both_ways() {
        let (old, new) = (Version::oldest(), Version::newest());
        let wanted = format!("{new}:{new} {old}:{new} {new}:{old} 1.31:1.32 1.32:1.31");
        assert_eq!(pairs("ci").unwrap(), wanted.split(' ').map(skew).collect());
    }

    #[test]
    fn a_bad_pair_is_told_what_would_do() {
        for (text, advice) in [("1.34", "HOST:VIRTUAL"), ("1.34:1.2", "choose one of")] {
            let error = pairs(text).unwrap_err().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }

    #[test]
    fn the_table_tells_a_pass_from_a_failure_a_crash_and_no_run() {
        let good =
            "running 2 tests\ntest a::b ... ok\ntest c has been running for over 60 seconds\n";
        let bad = format!("{good}test c ... FAILED\n\ntest result: FAILED. 1 passed\n");
        let outcomes = BTreeMap::from([
            (skew("1.31:1.31"), Outcome::read(good, true)),
            (skew("1.31:1.32"), Outcome::read(&bad, false)),
            (skew("1.32:1.31"), Outcome::read(good, false)),
        ]);
        assert_eq!(
            table(&outcomes),
            "| Host | Virtual 1.31 | Virtual 1.32 |\n\
             | --- | --- | --- |\n\
             | 1.31 | 1 pass | **1 of 2 fail** |\n\
             | 1.32 | **did not finish** | not run |\n"
        );
    }
}
