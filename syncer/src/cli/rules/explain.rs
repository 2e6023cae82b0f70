//! `rules explain`

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use patch_rules::{Kind, Rules, Side, Target, Version};
use serde_json::{Value, json};

use super::{Failure, files};

#[derive(clap::Args)]
pub struct Arguments {
    /// The object as the target has it, in YAML or JSON; leave it out for a create
    #[arg(long, value_name = "FILE")]
    current: Option<PathBuf>,
    /// The object as it should be, before the rules
    #[arg(long, value_name = "FILE")]
    desired: PathBuf,
    /// The server written to
    #[arg(long, value_name = "host|virtual")]
    to: Side,
    /// The subresource written to, such as status
    #[arg(long, value_name = "NAME", requires = "current")]
    subresource: Option<String>,
    /// The target's version; without it, no rule with a server range applies
    #[arg(long, value_name = "VERSION")]
    server: Option<Version>,
    /// Rule files, or directories of them, to add to the built-in rules
    #[arg(long, value_name = "FILE|DIR")]
    rules: Vec<PathBuf>,
    /// Print a JSON patch (RFC 6902) instead of a merge patch
    #[arg(long, requires = "current")]
    json_patch: bool,
}

/// The patch goes to `out` alone, so that it can be piped; the trace goes to standard error.
pub(super) fn run(arguments: &Arguments, out: &mut impl Write) -> Result<(), Failure> {
    let rules = files::compile(&files::read(&arguments.rules)?)?;
    let (kind, mut desired) = manifest(&arguments.desired)?;
    let current = match arguments.current.as_deref().map(manifest).transpose()? {
        Some((other, _)) if other != kind => {
            return Err(Failure::Usage(format!(
                "--current is a {other}, and --desired a {kind}"
            )));
        }
        current => current.map(|(_, object)| object),
    };
    let mut target = Target::new(kind, arguments.to);
    if let Some(name) = &arguments.subresource {
        let name = kind
            .subresource(name)
            .map_err(|why| Failure::Usage(why.to_string()))?;
        target = target.subresource(name);
    }
    match arguments.server {
        Some(version) => target = target.server(version),
        None => eprintln!("note: without --server, no rule with a `server` range applies"),
    }

    let trace = rules.apply(&target, current.as_ref(), &mut desired);
    let of_status = arguments.subresource.as_deref() == Some("status");
    let output = match &current {
        None => desired,
        Some(current) => {
            let current = writable(current, of_status);
            let plan = Rules::default().plan(&target, &current, writable(&desired, of_status));
            if arguments.json_patch {
                json!(plan.json_patch().unwrap_or_default())
            } else {
                plan.merge_patch().unwrap_or(json!({}))
            }
        }
    };
    writeln!(out, "{output:#}")?;

    let steps: Vec<_> = (trace.steps().iter())
        .filter(|step| {
            current.is_none() || step.path().to_string().starts_with("status") == of_status
        })
        .collect();
    if steps.is_empty() {
        eprintln!("no rule changed anything");
    }
    for steps in steps.chunk_by(|a, b| a.rule() == b.rule()) {
        steps.iter().for_each(|step| eprintln!("rule {step}"));
        if let Some(reason) = steps[0].reason() {
            eprintln!("     {reason}");
        }
    }
    Ok(())
}

fn manifest(path: &Path) -> Result<(Kind, Value), Failure> {
    let name = path.display().to_string();
    let mut object =
        patch_rules::read_object(&name, &files::text(path)?).map_err(files::Error::from)?;
    // What `kubectl get` saves when it is given a selector rather than a name.
    if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut) {
        let [item] = &mut items[..] else {
            return Err(Failure::Usage(format!(
                "{name} is a list of {} objects; give one",
                items.len()
            )));
        };
        object = item.take();
    }
    let kind = object["kind"]
        .as_str()
        .ok_or_else(|| Failure::Usage(format!("{name} has no `kind`")))?;
    let kind = kind
        .parse()
        .map_err(|why| Failure::Usage(format!("{name}: {why}")))?;
    Ok((kind, object))
}

/// What one write can change. Two saved manifests also differ in their names, UIDs and versions.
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
