//! Reads the manifests that the `rules` commands are given, in the forms that people write and save.

use std::path::Path;

use patch_rules::Kind;
use serde_json::Value;

use super::{
    Failure, files,
    workload::{kinds, makes_pods, pod_of},
};

/// Reads a file that holds one object, of a kind that rules act on.
pub(super) fn object(path: &Path) -> Result<(Kind, Value), Failure> {
    let (name, object) = (path.display(), only(path)?);
    let kind = object["kind"]
        .as_str()
        .ok_or_else(|| Failure::Usage(format!("{name} has no `kind`")))?;
    let kind = kind
        .parse()
        .map_err(|why| Failure::Usage(format!("{name}: {why}")))?;
    Ok((kind, object))
}

pub(super) fn namespace(path: &Path) -> Result<Value, Failure> {
    Some(only(path)?)
        .filter(|object| object["kind"] == "Namespace")
        .ok_or_else(|| Failure::Usage(format!("{} is not a Namespace", path.display())))
}

fn only(path: &Path) -> Result<Value, Failure> {
    let name = path.display().to_string();
    let object =
        patch_rules::read_object(&name, &files::text(path)?).map_err(files::Error::from)?;
    let [object] = unlisted(object).try_into().map_err(|items: Vec<_>| {
        let count = items.len();
        Failure::Usage(format!("{name} is a list of {count} objects; give one"))
    })?;
    Ok(object)
}

/// Unwraps a list, which `kubectl get` prints when it is given a selector rather than a name.
fn unlisted(mut object: Value) -> Vec<Value> {
    match object.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![object],
    }
}

/// Returns the pod of a file's only pod or workload, and its Namespace if the file has that too.
pub(super) fn workload(path: &Path) -> Result<(Value, Option<Value>), Failure> {
    let name = path.display().to_string();
    let objects =
        patch_rules::read_objects(&name, &files::text(path)?).map_err(files::Error::from)?;
    let objects: Vec<_> = objects.into_iter().flat_map(unlisted).collect();
    let pod = match objects
        .iter()
        .filter(|it| makes_pods(it))
        .collect::<Vec<_>>()[..]
    {
        [workload] => pod_of(workload),
        [] => Err(format!("no object's `kind` is one of {}", kinds())),
        ref several => Err(format!("{} objects make pods; give one", several.len())),
    };
    let pod = pod.map_err(|why| Failure::Usage(format!("{name}: {why}")))?;
    let named = pod["metadata"].get("namespace");
    let namespace = objects.into_iter().find(|object| {
        object["kind"] == "Namespace"
            && named.is_none_or(|name| *name == object["metadata"]["name"])
    });
    Ok((pod, namespace))
}
