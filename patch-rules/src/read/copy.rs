//! This module checks a rule for a copy on the host. A rule for a ConfigMap or a Secret gives the copy
//! labels, annotations and a type, and never sees its data.

use crate::{
    model::{
        error::Error,
        path::{Path, Segment},
        rule::Rule,
        target::{Kind, Side},
    },
    read::{fields::Fields, yaml::Node},
};

const DATA: [&str; 3] = ["data", "binaryData", "stringData"];
const VERBS: [&str; 5] = ["pass", "set", "remove", "rewrite", "deny"];

/// Reads `to`, which for a copy can only be the host.
pub(crate) fn side(kind: Kind, fields: &Fields<'_>) -> Result<Side, Error> {
    let node = fields.require("to")?;
    match node.parse()? {
        Side::Virtual if kind.is_host_only() => {
            Err((node.place).error(format!("a {kind} is only copied `to: host`")))
        }
        side => Ok(side),
    }
}

pub(crate) fn check_verb(kind: Kind, verb: &str, body: &Node) -> Result<(), Error> {
    let why = match (kind.is_copied(), verb) {
        (true, _) if !VERBS.contains(&verb) => {
            format!(
                "`{verb}` is not for a {kind}; use one of: {}",
                VERBS.join(", ")
            )
        }
        (false, "pass") => format!("`pass` is only for a ConfigMap or a Secret, not a {kind}"),
        _ => return Ok(()),
    };
    Err(body.place.error(why))
}

pub(crate) fn check_paths(rule: &Rule) -> Result<(), Error> {
    if let Some(back) = rule.back.first() {
        return Err(back.place.error("nothing goes `back` from a copy"));
    }
    if !rule.kind.is_copied() {
        return Ok(());
    }
    if let Some(action) = (rule.actions.iter()).find(|it| !is_writable(rule.kind, &it.path)) {
        return Err(action.place.error(format!(
            "`{}` is not a label, an annotation or a Secret's `type`, and a rule changes nothing else in a copy",
            action.path
        )));
    }
    let mut reads = rule.placed_reads();
    match reads.find(|(read, _)| DATA.iter().any(|field| read.path.is_under(field))) {
        Some((read, place)) => Err(place.error(format!(
            "`{}` is a {}'s data, which no rule may read",
            read.path, rule.kind
        ))),
        None => Ok(()),
    }
}

fn is_writable(kind: Kind, path: &Path) -> bool {
    match &path.0[..] {
        [Segment::Key(field)] => kind == Kind::Secret && field == "type",
        [Segment::Key(field), Segment::Key(map), _] => {
            field == "metadata" && (map == "labels" || map == "annotations")
        }
        _ => false,
    }
}
