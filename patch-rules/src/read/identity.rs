//! This module protects the fields that no rule may change: those that identify an object, the
//! marks, and a pod's phase.

use crate::model::{
    marks::{MARK_PREFIXES, RELEASE, has_mark_prefix},
    path::{Path, Segment},
};

const FIELDS: [&[&str]; 8] = [
    &["apiVersion"],
    &["kind"],
    &["metadata", "name"],
    &["metadata", "namespace"],
    &["metadata", "uid"],
    &["metadata", "resourceVersion"],
    &["metadata", "ownerReferences"],
    &["status", "phase"],
];

/// Checks that a rule may write to the path. A wildcard over labels or annotations is narrowed so
/// that it skips the marks.
pub(crate) fn writable(path: Path) -> Result<Path, String> {
    let refusal = |what: &str| format!("`{path}` touches {what}, which no rule may change");
    for field in FIELDS {
        if path
            .0
            .iter()
            .zip(field)
            .all(|(segment, key)| segment.names_key(key))
        {
            return Err(refusal(&format!("`{}`", field.join("."))));
        }
    }
    let [metadata, map, rest @ ..] = &path.0[..] else {
        return Ok(path);
    };
    let labels = map.names_key("labels");
    if !(metadata.names_key("metadata") && (labels || map.names_key("annotations"))) {
        return Ok(path);
    }
    let touches_marks = match rest.first() {
        None => {
            return Err(
                refusal("the syncer's marks") + &format!("; `{path}[\"*\"]` is all other keys")
            );
        }
        Some(all) if *all == Segment::Each || *all == Segment::Prefix(String::new()) => {
            let mut segments = path.0.to_vec();
            segments[2] = Segment::Unmarked;
            return Ok(Path(segments.into()));
        }
        Some(key) if labels && key.names_key(RELEASE) => {
            return Err(refusal("the label `release`"));
        }
        Some(key @ (Segment::Key(text) | Segment::Prefix(text))) => {
            has_mark_prefix(text) || MARK_PREFIXES.iter().any(|mark| key.names_key(mark))
        }
        Some(_) => false,
    };
    if touches_marks {
        return Err(refusal(
            "the marks under `vcluster.loft.sh/` or `pod-syncer/`",
        ));
    }
    Ok(path)
}
