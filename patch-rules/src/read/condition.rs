//! This module reads the conditions under `when`.

use serde_json::Value;

use crate::{
    model::{
        condition::{Condition, Literal, Test},
        error::{Error, unknown},
        rules::Usage,
        variable::{Read, Variable},
    },
    read::{
        expression::{Forbidden, expression},
        fields::Fields,
        yaml::Node,
    },
};

impl Condition {
    pub fn read_all(
        fields: &Fields<'_>,
        forbidden: Forbidden<'_>,
        usage: &mut Usage,
    ) -> Result<Vec<Self>, Error> {
        let nodes = fields
            .optional("when", Node::one_or_more)?
            .unwrap_or_default();
        nodes
            .iter()
            .map(|node| Self::read(node, forbidden, usage))
            .collect()
    }

    fn read(node: &Node, forbidden: Forbidden<'_>, usage: &mut Usage) -> Result<Self, Error> {
        const KEYS: [&str; 8] = [
            "path",
            "of",
            "expression",
            "equals",
            "in",
            "notIn",
            "exists",
            "matches",
        ];
        let fields = node.fields("a condition", &KEYS)?;
        if let Some(text) = fields.get("expression") {
            for other in KEYS {
                fields.one_of(&["expression", other])?;
            }
            return expression(text, forbidden, usage).map(Self::Expression);
        }
        let path = fields.require("path")?;
        let variable = fields.optional("of", |of| {
            let name = of.text()?;
            let variable = match name {
                "desired" => Variable::Object,
                "source" => Variable::Source,
                "current" => Variable::OldObject,
                _ => {
                    return Err(of.place.error(unknown(
                        "object",
                        name,
                        &["desired", "source", "current"],
                    )));
                }
            };
            match forbidden
                .iter()
                .find(|(forbidden, _)| *forbidden == variable)
            {
                Some((_, why)) => Err(of.place.error(format!("`of: {name}` {why}"))),
                None => Ok(variable),
            }
        })?;
        let literals = |list: &Node| {
            list.one_or_more()?
                .iter()
                .map(Literal::read)
                .collect::<Result<_, _>>()
        };
        let (test, negated) = match fields.one_of(&KEYS[3..])? {
            ("equals", value) => (Test::In([Literal::read(value)?].into()), false),
            ("exists", flag) => (Test::Exists, !flag.flag()?),
            ("matches", regex) => (Test::Matches(regex.pattern(usage)?), false),
            (key, list) => (Test::In(literals(list)?), key == "notIn"),
        };
        Ok(Self::Path {
            read: Read {
                variable: variable.unwrap_or(Variable::Object),
                path: path.path(usage)?,
            },
            place: path.place.clone(),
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
