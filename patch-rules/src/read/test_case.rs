//! Reads one entry under `tests`.

use serde_json::Value;

use crate::{
    model::{
        error::Error,
        target::{Kind, Target},
        test_case::{Case, TestCase},
    },
    read::{fields::Fields, rule::subresource, yaml::Node},
};

const EXPIRY_KEYS: [&str; 4] = ["name", "kind", "object", "expires"];
const WRITE_KEYS: [&str; 9] = [
    "name",
    "kind",
    "to",
    "subresource",
    "server",
    "current",
    "desired",
    "patch",
    "result",
];

impl TestCase {
    pub(crate) fn read(node: &Node) -> Result<Self, Error> {
        let of_expiry = node
            .entries()?
            .iter()
            .any(|entry| ["object", "expires"].contains(&&*entry.key));
        let keys: &[&str] = if of_expiry { &EXPIRY_KEYS } else { &WRITE_KEYS };
        let fields = node.fields("a test", keys)?;
        let kind = fields.require("kind")?.parse()?;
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

/// The case, and what it expects.
fn read_expiry(kind: Kind, fields: &Fields<'_>) -> Result<(Case, Value), Error> {
    let object = fields.require("object")?.object()?;
    let expires = fields.require("expires")?;
    let expected = expires
        .flag()
        .map(Value::from)
        .or_else(|_| expires.text().map(Value::from))?;
    Ok((Case::Expiry { kind, object }, expected))
}

/// The case, and what it expects.
fn read_write(kind: Kind, fields: &Fields<'_>) -> Result<(Case, Value), Error> {
    let mut target = Target::new(kind, fields.require("to")?.parse()?);
    if let Some(node) = fields.get("subresource") {
        target = target.subresource(subresource(kind, node)?);
    }
    target.server = fields.optional("server", Node::parse)?;
    let current = fields.optional("current", Node::object)?;
    let desired = fields.require("desired")?.object()?;
    let (key, expected) = fields.one_of(&["patch", "result"])?;
    if key == "result" && expected.entries()?.is_empty() {
        return Err(expected
            .place
            .error("an empty `result` checks nothing; for no write, use `patch: {}`"));
    }
    let case = Case::Write {
        target,
        current,
        desired,
        expects_patch: key == "patch",
    };
    Ok((case, expected.object()?))
}
