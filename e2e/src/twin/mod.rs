//! `cargo twin`: each manifest runs on the host itself and through the virtual cluster, on one real
//! node. Whatever a tenant could tell the two apart by is a failure, or a known difference.

mod case;
mod compare;
mod coverage;
mod inside;
mod known;
mod normalise;
mod order;
mod play;
mod random;
mod shown;
mod side;
mod stand_in;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};

use self::case::Case;
use self::known::Known;
use crate::object::holds;
use crate::real_node::{self, RealNode, images, install, isolation};

/// The corpus, and the tables beside it.
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/twin");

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
    /// Prints each difference. Fails if one is not known, or if the corpus no longer shows a known one.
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
        if isolation::check().is_err() {
            let arguments: Vec<_> = env::args_os().skip(1).collect();
            return real_node::run_inside(&env::current_exe()?, &arguments).await;
        }

        let stage = bring_up(&self.images).await?.stage();
        let on_node = images::names()?;
        for case in &mut cases {
            for image in stand_in::replace_missing_images(&mut case.objects, &on_node) {
                println!("{}: busybox stands in for {image}", case.name);
            }
        }
        let count = self.random.unwrap_or(if is_corpus { 12 } else { 0 });
        let seeds = self.first_seed..self.first_seed.saturating_add(count);
        cases.extend(random::cases(stage.host(), seeds).await);

        let plays = cases
            .iter()
            .enumerate()
            .map(async |(number, case)| (case, play::play(stage, number, case, &known).await));
        let mut plays = stream::iter(plays).buffer_unordered(AT_ONCE);
        let (mut failed, mut seen) = (0, BTreeSet::new());
        while let Some((case, outcome)) = plays.next().await {
            match outcome {
                Ok(outcome) => {
                    println!("{}: {outcome}", case.name);
                    failed += usize::from(!outcome.unknown.is_empty());
                    seen.extend(outcome.known);
                }
                Err(error) => {
                    println!("{}: FAILED: {error:#}", case.name);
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
        println!("\nAll {} cases agree.", cases.len());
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
    for archive in archives {
        images::import_archive(archive.as_ref())?;
    }
    for cluster in [stage.host(), stage.virtual_cluster()] {
        let dns = "/api/v1/namespaces/kube-system/pods/coredns";
        (cluster.until(dns, "is ready", |pod| holds(pod, "Ready"))).await;
    }
    Ok(node)
}
