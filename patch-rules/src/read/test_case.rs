//! This module reads an entry under `tests`.

use std::{fmt::Display, str::FromStr};

use serde_json::Value;

use crate::{
    model::{
        error::{Error, ParseError},
        target::{Kind, PodSecurity, Side, Target},
        test_case::{Case, Expects, TestCase, Write},
    },
    read::{copy, fields::Fields, rule::subresource, yaml::Node},
};

const EXPIRY_KEYS: [&str; 4] = ["name", "kind", "object", "expires"];
const WRITE_KEYS: [&str; 16] = [
    "name",
    "kind",
    "to",
    "subresource",
    "server",
    "podSecurity",
    "podSecurityWarn",
    "pod",
    "source",
    "namespaceObject",
    "current",
    "desired",
    "patch",
    "result",
    "denied",
    "warned",
];

impl TestCase {
    pub(crate) fn read(node: &Node) -> Result<Self, Error> {
        let of_expiry = node
            .entries()?
            .iter()
            .any(|entry| ["object", "expires"].contains(&&*entry.key));
        let keys: &[&str] = if of_expiry { &EXPIRY_KEYS } else { &WRITE_KEYS };
        let fields = node.fields("a test", keys)?;
        let kind = implied(&fields, "kind", Kind::Pod)?;
        let (case, expected) = if of_expiry {
            read_expiry(kind, &fields)?
        } else {
            read_write(kind, &fields)?
        };
        let name = fields.require("name")?;
        Ok(Self {
            name: name.text()?.into(),
            place: name.place.clone(),
            case: case.into(),
            expected: expected.into(),
        })
    }
}

/// Reads a test of the `expire` rules, and returns the case and its expected result.
fn read_expiry(kind: Kind, fields: &Fields<'_>) -> Result<(Case, Value), Error> {
    let object = fields.require("object")?.object()?;
    Ok((
        Case::Expiry { kind, object },
        rule_or_flag(fields.require("expires")?)?,
    ))
}

fn rule_or_flag(node: &Node) -> Result<Value, Error> {
    node.flag()
        .map(Value::from)
        .or_else(|_| node.text().map(Value::from))
}

/// Reads a key that a test with `pod` may leave out, since `only` is the one value that it can have
/// there.
fn implied<T: FromStr<Err = ParseError> + PartialEq + Display>(
    fields: &Fields<'_>,
    key: &str,
    only: T,
) -> Result<T, Error> {
    match (fields.get("pod"), fields.get(key)) {
        (None, _) => fields.require(key)?.parse(),
        (_, Some(node)) if node.parse::<T>()? != only => Err(node
            .place
            .error(format!("a test with `pod` has `{key}: {only}`"))),
        _ => Ok(only),
    }
}

/// Reads a test's source and its desired object. Without the second, it is made from the first.
fn objects(kind: Kind, fields: &Fields<'_>) -> Result<(Option<Value>, Option<Value>), Error> {
    if kind.is_copied() {
        let mut others = ["desired", "current", "namespaceObject"].into_iter();
        return match others.find_map(|key| fields.get(key)) {
            Some(node) => Err((node.place).error(format!(
                "a copy is made from the tenant's {kind} alone; give that as `source`"
            ))),
            None => Ok((Some(fields.require("source")?.object()?), None)),
        };
    }
    Ok(match fields.one_of(&["desired", "pod"])? {
        ("desired", desired) => (
            fields.optional("source", Node::object)?,
            Some(desired.object()?),
        ),
        _ => (Some(fields.one_of(&["pod", "source"])?.1.object()?), None),
    })
}

/// Reads a test of a write, and returns the case and its expected result.
fn read_write(kind: Kind, fields: &Fields<'_>) -> Result<(Case, Value), Error> {
    let side = match kind.is_copied() {
        true => copy::side(kind, fields)?,
        false => implied(fields, "to", Side::Host)?,
    };
    let mut target = Target::new(kind, side);
    if let Some(node) = fields.get("subresource") {
        target = target.subresource(subresource(kind, node)?);
    }
    target.server = fields.optional("server", Node::parse)?;
    // A test with a whole `pod` enforces `baseline` by default, as a syncer does. Other tests may
    // give only part of an object, so they enforce no standard.
    let by_default = fields.get("pod").map(|_| PodSecurity::Baseline);
    target.pod_security = fields.optional("podSecurity", Node::parse)?.or(by_default);
    target.pod_security_warn = fields.optional("podSecurityWarn", Node::parse)?;
    let (source, desired) = objects(kind, fields)?;
    let (key, expected) = fields.one_of(&["patch", "result", "denied", "warned"])?;
    if key == "result" && expected.entries()?.is_empty() {
        return Err(expected
            .place
            .error("an empty `result` checks nothing; for no write, use `patch: {}`"));
    }
    let (expects, expected) = match key {
        "patch" => (Expects::Patch, expected.object()?),
        "result" => (Expects::Result, expected.object()?),
        "warned" => (Expects::Warned, rule_or_flag(expected)?),
        _ => (Expects::Denied, rule_or_flag(expected)?),
    };
    let write = Write {
        target,
        source,
        namespace: fields.optional("namespaceObject", Node::object)?,
        current: fields.optional("current", Node::object)?,
        desired,
        expects,
    };
    Ok((Case::Write(write.into()), expected))
}
