//! `pod-syncer migrate`: from vcluster's values, the two files that switch it. It needs no cluster.

mod files;
mod image;
mod ours;
mod theirs;

use std::{path::PathBuf, process::ExitCode};

use serde_json::json;

use self::image::Image;
use crate::settings::{self, Config};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// A container in vcluster's own pod
    Sidecar,
    /// A Deployment beside it
    Standalone,
}

#[derive(clap::Args)]
pub struct Args {
    /// The values that you give vcluster's chart, or the vcluster.yaml of an earlier run
    #[arg(value_name = "VALUES.yaml")]
    input: PathBuf,
    /// The name of vcluster's release
    #[arg(long)]
    name: String,
    /// Its namespace
    #[arg(long, value_name = "NAMESPACE")]
    host_namespace: String,
    /// pod-syncer's image, with a tag or a digest
    #[arg(long, value_name = "REF")]
    image: Image,
    /// The folder for vcluster.yaml and pod-syncer.yaml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where the syncer runs (default: as it does already, or else sidecar)
    #[arg(long)]
    mode: Option<Mode>,
    /// Values for pod-syncer's chart to start from (default: for an upgrade, the pod-syncer.yaml beside VALUES.yaml)
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// A Secret for pulling that image, which tenants' pods do not get (repeatable)
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Vec<String>,
    /// Go on although this setting is not carried over (repeatable)
    #[arg(long, value_name = "SETTING")]
    ignore: Vec<String>,
}

/// All that is wrong, so that one run shows all that there is to mend.
type Problems = Vec<String>;

pub fn run(args: &Args) -> ExitCode {
    let written = read(args).and_then(|(theirs, ours)| {
        let [theirs, ours] = migrate(args, theirs, ours)?;
        files::write(&args.input, &args.out, &theirs, &ours).map_err(|why| vec![why])
    });
    match written {
        Ok(paths) => {
            paths
                .iter()
                .for_each(|path| eprintln!("wrote {}", path.display()));
            ExitCode::SUCCESS
        }
        Err(problems) => {
            problems
                .iter()
                .for_each(|problem| eprintln!("error: {problem}"));
            ExitCode::FAILURE
        }
    }
}

/// vcluster's values, and those of our chart so far.
fn read(args: &Args) -> Result<(Config, Config), Problems> {
    let theirs = Config::read(&args.input).map_err(|why| vec![why])?;
    // A failed export leaves such a file too.
    if theirs.0 == json!({}) {
        eprintln!(
            "warning: {} has no values, so vcluster's defaults are taken",
            args.input.display()
        );
    }
    let ours = match &args.values {
        Some(path) => Config::read(path),
        // The switch has overwritten some of vcluster's settings, which now live only there.
        None if theirs.is_switched() => Config::read(&args.input.with_file_name(files::OURS)).map_err(|why| {
            format!("{why}\n  These values are switched already. Put the values of pod-syncer's release in that file, or give --values.")
        }),
        None => Ok(Config(json!({}))),
    };
    Ok((theirs, ours.map_err(|why| vec![why])?))
}

/// The new values for vcluster's chart, and for ours.
fn migrate(args: &Args, theirs: Config, mut ours: Config) -> Result<[Config; 2], Problems> {
    let mut unknown = settings::unknown(&theirs);
    unknown.retain(|path| !args.ignore.contains(path));
    let mut problems = Vec::from_iter(unknown.iter().map(|path| {
        format!("{path}: vcluster v0.36 has no such setting, or not in this form\n  If it does not bear on pods or nodes, give --ignore {path}")
    }));
    ours::fill(args, &theirs, &mut ours, &mut problems);
    let theirs = theirs::switched(args, theirs, &ours, &mut problems);
    if problems.is_empty() {
        Ok([theirs, ours])
    } else {
        Err(problems)
    }
}

#[cfg(test)]
mod tests;
