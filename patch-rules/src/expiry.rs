//! One entry under `expire`.

use std::time::Duration;

use serde_json::Value;

use crate::{Error, Kind, condition::Condition, error::quote, fields::Name, yaml::Node};

/// A rule that lets an object be deleted after a while, though it is not a mirror.
#[derive(Clone, Debug)]
pub struct Expiry {
    pub(crate) name: Name,
    pub(crate) kind: Kind,
    name_prefix: Option<String>,
    pub(crate) when: Vec<Condition>,
    after: Option<Duration>,
}

impl Expiry {
    /// The rule's name.
    pub fn name(&self) -> &str {
        &self.name.text
    }

    /// How long the object may live. `None` leaves that to the caller.
    pub fn after(&self) -> Option<Duration> {
        self.after
    }

    pub(crate) fn read(node: &Node) -> Result<Self, Error> {
        let keys = ["name", "reason", "kind", "namePrefix", "when", "after"];
        let fields = node.fields("an `expire` rule", &keys)?;
        fields.optional("reason", Node::text)?;
        let kind = fields.require("kind")?;
        if kind.parse::<Kind>()? == Kind::Pod {
            return Err(kind.place.error("only a Node or a CSINode can expire"));
        }
        Ok(Self {
            name: fields.name()?,
            kind: kind.parse()?,
            name_prefix: fields.optional("namePrefix", name_prefix)?,
            when: Condition::read_all(&fields, false)?,
            after: fields.optional("after", duration)?,
        })
    }

    pub(crate) fn matches(&self, kind: Kind, object: &Value) -> bool {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        self.kind == kind
            && self
                .name_prefix
                .as_deref()
                .is_none_or(|prefix| name.starts_with(prefix))
            && self
                .when
                .iter()
                .all(|condition| condition.holds(None, object))
    }
}

fn name_prefix(node: &Node) -> Result<String, Error> {
    match node.text()? {
        // More likely a template's unset variable than a wish to delete every node.
        "" => Err(node
            .place
            .error("the prefix is empty; to match every name, leave `namePrefix` out")),
        text if text.contains('*') => Err(node
            .place
            .error("a prefix is plain text; leave the `*` out")),
        text => Ok(text.into()),
    }
}

fn duration(node: &Node) -> Result<Duration, Error> {
    let text = node.text()?;
    let signed = text.parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| {
            node.place.error(format!(
                "{} is not a duration such as 90s, 5m or 1h30m",
                quote(text)
            ))
        })
}
