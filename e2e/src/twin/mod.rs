//! `cargo twin`: each manifest runs on the host itself and through the virtual cluster, on one real
//! node. Whatever a tenant could tell the two apart by is a failure, or a known difference.

mod app;
mod case;
mod compare;
mod coverage;
mod inside;
mod known;
mod normalise;
mod order;
mod output;
mod planted;
mod play;
mod random;
mod reported;
mod shown;
mod side;
mod stand_in;
mod translation;
mod untried;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};

pub use self::app::App;
use self::case::Case;
use self::known::Known;
use crate::object::holds;
use crate::real_node::{self, RealNode, images, install, isolation};
use crate::{PlaneOptions, devices};

/// The corpus, and the tables beside it.
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/twin");

/// The address of the host's own `kubernetes` Service.
const HOST_API_IP: &str = "10.96.0.1";

/// The node has room for 110 pods, and each case has its own twice.
const AT_ONCE: usize = 6;

/// What was seen on one side: a value for each key, such as `pod/web container app env HOME`.
type Facts = BTreeMap<String, String>;

/// What to compare.
#[derive(clap::Args)]
pub struct Twin {
    /// Manifests to compare, each by itself. Without any: the corpus, and random pods
    files: Vec<PathBuf>,
    /// A file from `docker save`, with images for the node. Busybox stands in for any other image
    #[arg(long, value_name = "ARCHIVE")]
    images: Vec<PathBuf>,
    /// How many random pods [default: 12 with the corpus, and otherwise none]
    #[arg(long, value_name = "COUNT")]
    random: Option<u64>,
    /// The seed of the first random pod
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
}

impl Twin {
    /// Prints each difference. Fails if one is not known, if a planted one goes unseen, or if the
    /// corpus no longer shows a known one or leaves something untried.
    pub async fn run(self) -> Result<ExitCode> {
        let is_corpus = self.files.is_empty() && self.random.is_none();
        let files = if is_corpus {
            case::corpus()?
        } else {
            self.files.clone()
        };
        // Read first, so that a mistake in a file is told before a node is brought up.
        let cases: Result<Vec<_>> = files.iter().map(|file| Case::read(file)).collect();
        let (mut cases, known) = (cases?, Known::read()?);
        cases.retain(|case| {
            !(case.story.needs_host_scheduler && PlaneOptions::schedules_virtually())
        });
        let from_files = cases.len();
        if isolation::check().is_err() {
            let arguments: Vec<_> = env::args_os().skip(1).collect();
            return real_node::run_inside(&env::current_exe()?, &arguments).await;
        }

        let node = bring_up(&self.images).await?;
        let (stage, on_node) = (node.stage(), images::names()?);
        for case in &mut cases {
            case.stand_ins = stand_in::adapt(&mut case.objects, &on_node);
        }
        let count = self.random.unwrap_or(if is_corpus { 12 } else { 0 });
        let seeds = self.first_seed..self.first_seed.saturating_add(count);
        cases.extend(random::cases(stage.host(), seeds).await);

        let (plain, planted): (Vec<_>, Vec<_>) =
            (cases.iter().enumerate()).partition(|(_, case)| case.story.planted.is_empty());
        let play =
            async |(number, case)| (number, case, play::play(stage, number, case, &known).await);
        // Planted rules act on every pod, so their cases come last and one at a time.
        let planted = stream::iter(planted).then(async |(number, case)| {
            planted::load(node, &case.story.planted).await;
            play((number, case)).await
        });
        let plain = stream::iter(plain).map(play).buffer_unordered(AT_ONCE);
        let mut plays = pin!(plain.chain(planted));
        let (mut failed, mut untried, mut seen) = (0, 0, BTreeSet::new());
        while let Some((number, case, outcome)) = plays.next().await {
            let (name, plants) = (&case.name, &case.story.planted);
            match outcome {
                Ok(outcome) if plants.is_empty() => {
                    println!("{name}: {outcome}");
                    // Only a random pod or a user's own may ask for more than the node has.
                    let must_run = is_corpus && number < from_files;
                    let has_run = outcome.untried.is_empty();
                    failed += usize::from(!outcome.unknown.is_empty() || must_run && !has_run);
                    untried += usize::from(!has_run);
                    seen.extend(outcome.known);
                }
                Ok(outcome) => match &planted::unseen(plants, &outcome.unknown)[..] {
                    [] => println!("{name}: all {} planted differences were seen", plants.len()),
                    unseen => {
                        println!("{name}: UNSEEN: {}. It {outcome}", unseen.join(", "));
                        failed += 1;
                    }
                },
                Err(error) => {
                    println!("{name}: FAILED: {error:#}");
                    failed += 1;
                }
            }
        }

        let (met, unmet): (Vec<_>, Vec<_>) =
            (known.rows().iter()).partition(|row| seen.contains(&row.what));
        println!("\nKnown differences that were seen:");
        met.iter().for_each(|row| println!("- {}", row.what));
        if is_corpus {
            println!("\n{}", coverage::Coverage::of(&cases)?);
        }
        ensure!(failed == 0, "{failed} of {} cases failed", cases.len());
        let unmet: Vec<_> = unmet.iter().map(|row| &row.what).collect();
        ensure!(
            !is_corpus || unmet.is_empty(),
            "these no longer differ, so take them out of known.yaml: {unmet:#?}"
        );
        let passed = cases.len() - untried;
        println!("\nCases that passed: {passed}. Not tried: {untried}.");
        Ok(ExitCode::SUCCESS)
    }
}

/// The real node, with a DNS for each cluster.
async fn bring_up(archives: &[impl AsRef<Path>]) -> Result<&'static RealNode> {
    // The corpus has pods with a `hostPath` and the host's network, which run on the host itself.
    let node = RealNode::enforcing(Some("privileged")).await;
    let stage = node.stage();
    // The pods on the host itself get no defaults either.
    let defaults = stage.host_path(&format!("limitranges/{}", crate::Stage::NAME));
    stage.host().delete(&defaults).await;
    install::start_host_dns(stage.host()).await;
    // They belong to no node, since a kubelet deletes its node's devices if their driver does not run.
    devices::publish(stage.host(), install::DEVICE_CLASS, &[], install::DEVICES).await;
    images::import_e2e()?;
    for archive in archives {
        images::import_archive(archive.as_ref())?;
    }
    for cluster in [stage.host(), stage.virtual_cluster()] {
        let dns = "/api/v1/namespaces/kube-system/pods/coredns";
        (cluster.until(dns, "is ready", |pod| holds(pod, "Ready"))).await;
    }
    Ok(node)
}
