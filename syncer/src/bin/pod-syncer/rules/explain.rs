//! `rules explain` shows the result of the rules for one object, and which rule did what.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use patch_rules::{Desired, Inputs, Kind, Rules, Side, Step, Target, Trace, Translation, Version};
use serde_json::{Value, json};

use super::{Failure, files, manifest, preview};

#[derive(clap::Args)]
pub struct Arguments {
    /// A tenant's pod or workload, in YAML or JSON, to translate as `run` would
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["current", "desired", "source", "to"])]
    pod: Option<PathBuf>,
    /// A tenant's ConfigMap or Secret, to show what its copy would have besides the data
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["pod", "current", "desired", "source", "to", "namespace_object"])]
    copy: Option<PathBuf>,
    /// The object as the target has it, in YAML or JSON; leave it out for a create
    #[arg(long, value_name = "FILE")]
    current: Option<PathBuf>,
    /// The object as it should be, before the rules
    #[arg(long, value_name = "FILE", required_unless_present_any = ["pod", "copy"])]
    desired: Option<PathBuf>,
    /// The object that the desired one comes from (default: the desired one)
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// The virtual Namespace, for rules that read it
    #[arg(long, value_name = "FILE")]
    namespace_object: Option<PathBuf>,
    /// The server written to
    #[arg(long, value_name = "host|virtual", required_unless_present_any = ["pod", "copy"])]
    to: Option<Side>,
    /// The subresource written to, such as status
    #[arg(long, value_name = "NAME", requires = "current")]
    subresource: Option<String>,
    /// The target's version; without it, no rule with a server range applies, or with --pod the newest's do
    #[arg(long, value_name = "VERSION")]
    server: Option<Version>,
    /// Rule files, or directories of them, to add to the built-in rules
    #[arg(long, value_name = "FILE|DIR")]
    rules: Vec<PathBuf>,
    /// Print a JSON patch (RFC 6902) instead of a merge patch
    #[arg(long, requires = "current")]
    json_patch: bool,
    #[command(flatten)]
    syncer: preview::SyncerFlags,
}

/// Only the object or the patch goes to `out`, so that it can be piped. The trace goes to standard error.
pub(super) fn run(arguments: &Arguments, out: &mut impl Write) -> Result<(), Failure> {
    let rules = files::compile(&files::read(&arguments.rules)?)?;
    let namespace = (arguments.namespace_object.as_deref())
        .map(manifest::namespace)
        .transpose()?;
    if let Some(source) = &arguments.copy {
        return copy(arguments, &rules, source, out);
    }
    match (&arguments.pod, &arguments.desired, arguments.to) {
        (Some(pod), ..) => {
            let preview = (arguments.syncer).preview(pod, namespace, rules, arguments.server)?;
            writeln!(out, "{:#}", preview.host_pod)?;
            report(&preview.trace, |_| true)?;
            (preview.refusal).map_or(Ok(()), |why| Err(Failure::Verdict(why)))
        }
        (None, Some(desired), Some(to)) => patch(arguments, &rules, desired, to, namespace, out),
        _ => Err(Failure::Usage(
            "give --pod, --copy, or --desired and --to".into(),
        )),
    }
}

fn copy(
    arguments: &Arguments,
    rules: &Rules,
    path: &Path,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let (kind, source) = manifest::object(path)?;
    if !kind.is_copied() {
        return Err(Failure::Usage(format!(
            "--copy takes a ConfigMap or a Secret, not a {kind}"
        )));
    }
    let (copy, trace) = rules.shape_copy(&target(arguments, kind, Side::Host), &source);
    writeln!(out, "{copy:#}")?;
    report(&trace, |_| true)
}

fn target(arguments: &Arguments, kind: Kind, to: Side) -> Target {
    let target = arguments.syncer.with_standards(Target::new(kind, to));
    if arguments.server.is_none() {
        eprintln!("note: without --server, no rule with a `server` range applies");
    }
    arguments
        .server
        .map_or(target, |version| target.server(version))
}

fn patch(
    arguments: &Arguments,
    rules: &Rules,
    desired: &Path,
    to: Side,
    namespace: Option<Value>,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let (kind, mut desired) = manifest::object(desired)?;
    if kind.is_copied() {
        return Err(Failure::Usage(format!("give a {kind} with --copy")));
    }
    let of_kind = |flag, path: Option<&Path>| match path.map(manifest::object).transpose()? {
        Some((other, _)) if other != kind => Err(Failure::Usage(format!(
            "{flag} is a {other}, and --desired a {kind}"
        ))),
        found => Ok(found.map(|(_, object)| object)),
    };
    let current = of_kind("--current", arguments.current.as_deref())?;
    let source = of_kind("--source", arguments.source.as_deref())?;
    let given = Translation::assumed(&desired, source.as_ref(), namespace.as_ref());
    let inputs = Inputs::default()
        .source(&given.source)
        .namespace(&given.namespace);
    let mut target = target(arguments, kind, to);
    if let Some(name) = &arguments.subresource {
        let name = kind
            .subresource(name)
            .map_err(|why| Failure::Usage(why.to_string()))?;
        target = target.subresource(name);
    }

    let trace = rules.apply_with(&target, inputs, current.as_ref(), &mut desired);
    let of_status = arguments.subresource.as_deref() == Some("status");
    let output = match &current {
        None => desired,
        Some(current) => {
            let current = writable(current, of_status);
            let desired = Desired::Object(writable(&desired, of_status));
            let plan = Rules::default().plan_with(&target, Inputs::default(), &current, desired);
            let plan = plan.map_err(|error| Failure::Verdict(error.to_string()))?;
            if arguments.json_patch {
                json!(plan.json_patch().unwrap_or_default())
            } else {
                plan.merge_patch().unwrap_or(json!({}))
            }
        }
    };
    writeln!(out, "{output:#}")?;

    report(&trace, |step| {
        current.is_none() || step.path().to_string().starts_with("status") == of_status
    })
}

/// Prints the steps that `is_relevant` selects, and fails if a rule refuses the write.
fn report(trace: &Trace, is_relevant: impl Fn(&&Step) -> bool) -> Result<(), Failure> {
    let steps: Vec<_> = trace.steps().iter().filter(is_relevant).collect();
    if steps.is_empty() {
        eprintln!("no rule changed anything");
    }
    for steps in steps.chunk_by(|a, b| a.rule() == b.rule()) {
        steps.iter().for_each(|step| eprintln!("rule {step}"));
        if let Some(reason) = steps[0].reason() {
            eprintln!("     {reason}");
        }
    }
    for failure in trace.skipped() {
        eprintln!("skipped: {failure}");
    }
    for warning in trace.warnings() {
        eprintln!("warning: {warning}");
    }
    (trace.refusal()).map_or(Ok(()), |refusal| Err(Failure::Verdict(refusal.to_string())))
}

/// Keeps only the fields that one write can change, because two saved manifests also differ in their
/// names, UIDs and versions.
fn writable(object: &Value, of_status: bool) -> Value {
    if of_status {
        return json!({"status": object["status"]});
    }
    let metadata = &object["metadata"];
    json!({
        "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
        "spec": object["spec"],
    })
}
