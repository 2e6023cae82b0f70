//! Reads `when`.

use serde_json::Value;

use crate::{
    model::{
        condition::{Condition, Literal, Test},
        error::{Error, unknown},
        rules::Spent,
    },
    read::{fields::Fields, yaml::Node},
};

impl Condition {
    /// Reads `when`. A rule that changes the object must not look at the current one, or its own
    /// write could switch it on and off.
    pub fn read_all(
        fields: &Fields<'_>,
        may_read_current: bool,
        spent: &mut Spent,
    ) -> Result<Vec<Self>, Error> {
        let nodes = fields
            .optional("when", Node::one_or_more)?
            .unwrap_or_default();
        nodes
            .iter()
            .map(|node| Self::read(node, may_read_current, spent))
            .collect()
    }

    fn read(node: &Node, may_read_current: bool, spent: &mut Spent) -> Result<Self, Error> {
        const KEYS: [&str; 7] = ["path", "of", "equals", "in", "notIn", "exists", "matches"];
        let fields = node.fields("a condition", &KEYS)?;
        let path = fields.require("path")?;
        let of_current = fields.optional("of", |of| match of.text()? {
            "desired" => Ok(false),
            "current" if may_read_current => Ok(true),
            "current" => Err(of
                .place
                .error("`of: current` is only for `keep`, `ignore` and `once`")),
            other => Err(of
                .place
                .error(unknown("object", other, &["desired", "current"]))),
        })?;
        let literals = |list: &Node| {
            list.one_or_more()?
                .iter()
                .map(Literal::read)
                .collect::<Result<_, _>>()
        };
        let (test, negated) = match fields.one_of(&KEYS[2..])? {
            ("equals", value) => (Test::In(vec![Literal::read(value)?]), false),
            ("exists", flag) => (Test::Exists, !flag.flag()?),
            ("matches", regex) => (Test::Matches(regex.pattern(spent)?), false),
            (key, list) => (Test::In(literals(list)?), key == "notIn"),
        };
        Ok(Self {
            path: path.path(spent)?,
            place: path.place.clone(),
            of_current: of_current.unwrap_or(false),
            test,
            negated,
        })
    }
}

impl Literal {
    fn read(node: &Node) -> Result<Self, Error> {
        match node.value(false) {
            Value::Null => Err(node
                .place
                .error("no value; for an absent field write `exists: false`")),
            value => Ok(Self {
                value,
                text: node.text().ok().map(Into::into),
            }),
        }
    }
}
