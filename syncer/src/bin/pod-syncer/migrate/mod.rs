//! `pod-syncer migrate` reads vcluster's values, and writes the two values files that switch it to
//! pod-syncer. It needs no cluster.
//!
//! In this folder, `theirs` are the values of vcluster's chart, and `ours` are those of this project's.

mod derived;
mod files;
mod image;
mod record;
mod resources;
mod rule_file;
mod security_context;
pub mod sidecar;
mod syncer_values;
mod vcluster_values;
mod yaml;

use std::{path::PathBuf, process::ExitCode};

use pod_syncer::{PodSecurity, Version};
use serde_json::json;

pub use self::{files::VCLUSTER_FILE, record::Record};
use self::{image::Image, rule_file::RuleFile};
use crate::{
    helm::Values,
    vcluster::{chart, settings},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// A container in vcluster's own pod
    Sidecar,
    /// A Deployment beside vcluster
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
    /// The namespace of vcluster's release
    #[arg(long, value_name = "NAMESPACE")]
    host_namespace: String,
    /// pod-syncer's image, with a tag or a digest
    #[arg(long, value_name = "REF")]
    image: Image,
    /// The folder for vcluster.yaml and pod-syncer.yaml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The version of vcluster's chart that runs (default: as given last time, or else one from 0.30 on)
    #[arg(long, value_name = "VERSION")]
    chart_version: Option<Version>,
    /// Where the syncer runs (default: as it does already, or else sidecar)
    #[arg(long)]
    mode: Option<Mode>,
    /// The Pod Security Standard for tenants' pods (default: as it is already, or else vcluster's, but at least baseline)
    #[arg(long, value_name = "privileged|baseline|restricted")]
    pod_security: Option<PodSecurity>,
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

/// Problems are collected, so that one run shows everything that needs a fix.
type Problems = Vec<String>;

pub fn run(args: &Args) -> ExitCode {
    let written = read(args).and_then(|(theirs, ours)| {
        let is_new = syncer_values::is_baseline_new(args, &theirs, &ours);
        let is_reordered = RuleFile::read(ours.text("rules")).has_earlier_rule();
        let [theirs, ours] = migrate(args, theirs, ours)?;
        let paths = files::write(&args.input, &args.out, &theirs, &ours).map_err(|why| vec![why])?;
        if is_new {
            eprintln!("note: the baseline Pod Security Standard will now apply to new pods; `pod-syncer doctor` names those it would refuse, and --pod-security chooses another");
        }
        if is_reordered {
            eprintln!("note: the rules that migrate wrote have moved from `rules` to `ruleFiles.migrate`, and now act before yours; `pod-syncer rules explain --pod` shows the result for a pod");
        }
        if let Some(version) = args.chart_version.filter(|version| *version >= chart::KNOWN.end) {
            eprintln!("note: vcluster's chart {version} is newer than those that migrate knows, so run `pod-syncer doctor` before you apply the files");
        }
        Ok(paths)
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

/// Reads vcluster's values, and the values of our chart to start from.
fn read(args: &Args) -> Result<(Values, Values), Problems> {
    let theirs = Values::read(&args.input).map_err(|why| vec![why])?;
    let ours = match &args.values {
        Some(path) => Values::read(path),
        // An earlier run overwrote some of vcluster's settings, which only our values file still has.
        None if theirs.is_switched() => Values::read(&args.input.with_file_name(files::SYNCER_FILE)).map_err(|why| {
            format!("{why}\n  These values are switched already. Put the values of pod-syncer's release in that file, or give --values.")
        }),
        None => Ok(Values(json!({}))),
    };
    Ok((theirs, ours.map_err(|why| vec![why])?))
}

/// Returns the new values for vcluster's chart and for ours.
fn migrate(args: &Args, mut theirs: Values, mut ours: Values) -> Result<[Values; 2], Problems> {
    let mut unknown = settings::unknown(&theirs);
    unknown.retain(|path| !args.ignore.contains(path));
    let mut problems = Vec::from_iter(unknown.iter().map(|path| {
        format!("{path}: vcluster 0.20 to 0.37 has no such setting, or not in this form\n  If it does not bear on pods or nodes, give --ignore {path}")
    }));
    let record = Record::of(&ours).map_err(|why| vec![why])?;
    let version = args
        .chart_version
        .or(record.as_ref().and_then(Record::version));
    // A sidecar that was added on top of vcluster's resources is admitted as it is, so it stays on top.
    let shares = resources::give_back(&mut theirs) || !vcluster_values::has_sidecar(&theirs);
    let config = theirs.over(version.map_or_else(settings::defaults, settings::defaults_of));

    match syncer_values::fill(args, &config, record, &mut ours, &mut problems) {
        Ok(mut record) => {
            record.chart_version = version.map(|version| version.to_string());
            record.write(&mut ours);
        }
        Err(why) => problems.push(format!("pod-syncer's values cannot work: {why}")),
    }
    resources::check(&ours, &mut problems);
    let is_sidecar = syncer_values::mode(&ours) == Mode::Sidecar;
    if is_sidecar && shares {
        resources::take_share(&mut theirs, &config, &ours);
    }
    let obstacles = version.map(|version| chart::obstacles(version, &config, is_sidecar));
    problems.extend(obstacles.into_iter().flatten().map(|it| it.join("\n  ")));
    let mut not_text = settings::not_text(&theirs, !is_sidecar);
    not_text.retain(|path| !args.ignore.contains(path));
    problems.extend(not_text.iter().map(|path| {
        format!("{path}: each entry must be text, and not null, a number or a boolean\n  Put it in quotes, or take it out.")
    }));
    let theirs = vcluster_values::switched(args, theirs, &ours, &mut problems);
    if problems.is_empty() {
        Ok([theirs, ours])
    } else {
        Err(problems)
    }
}

#[cfg(test)]
mod tests;
