//! This module reads an entry under `expire`.

use std::time::Duration;

use crate::{
    model::{
        condition::Condition,
        error::{Error, quote},
        expiry::Expiry,
        rules::Usage,
        target::Kind,
        variable::Variable,
    },
    read::yaml::Node,
};

const ONE_OBJECT: &str = "is not for `expire` rules, which look at one object";
const HIDDEN: [(Variable, &str); 3] = [
    (Variable::Source, ONE_OBJECT),
    (Variable::OldObject, ONE_OBJECT),
    (Variable::Namespace, ONE_OBJECT),
];

impl Expiry {
    pub(crate) fn read(node: &Node, usage: &mut Usage) -> Result<Self, Error> {
        let keys = ["name", "reason", "kind", "namePrefix", "when", "after"];
        let fields = node.fields("an `expire` rule", &keys)?;
        fields.optional("reason", Node::text)?;
        let kind = fields.require("kind")?;
        if !matches!(kind.parse()?, Kind::Node | Kind::CsiNode) {
            return Err(kind.place.error("only a Node or a CSINode can expire"));
        }
        Ok(Self {
            name: fields.name()?,
            kind: kind.parse()?,
            name_prefix: fields.optional("namePrefix", name_prefix)?,
            when: Condition::read_all(&fields, &HIDDEN, usage)?,
            after: fields.optional("after", duration)?,
        })
    }
}

fn name_prefix(node: &Node) -> Result<String, Error> {
    match node.text()? {
        // An empty prefix is more likely a template's unset variable than a wish to delete every
        // node.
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
