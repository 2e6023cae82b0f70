//! The conditions under `when`.

use regex_lite::Regex;
use serde_json::Value;

use crate::{
    Error, Path,
    error::{Place, unknown},
    fields::Fields,
    patch::same,
    rewrite::read_regex,
    yaml::Node,
};

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub path: Path,
    pub place: Place,
    of_current: bool,
    test: Test,
    negated: bool,
}

#[derive(Clone, Debug)]
enum Test {
    Exists,
    In(Vec<Literal>),
    Matches(Regex),
}

/// A value with its spelling, so that `equals: 10` fits both the label "10" and the number.
#[derive(Clone, Debug)]
struct Literal {
    value: Value,
    text: Option<String>,
}

impl Condition {
    /// Reads `when`. A rule that changes the object must not look at the current one, or its own
    /// write could switch it on and off.
    pub fn read_all(fields: &Fields<'_>, may_read_current: bool) -> Result<Vec<Self>, Error> {
        let nodes = fields
            .optional("when", Node::one_or_more)?
            .unwrap_or_default();
        nodes
            .iter()
            .map(|node| Self::read(node, may_read_current))
            .collect()
    }

    fn read(node: &Node, may_read_current: bool) -> Result<Self, Error> {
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
            ("matches", regex) => (Test::Matches(read_regex(regex)?), false),
            (key, list) => (Test::In(literals(list)?), key == "notIn"),
        };
        Ok(Self {
            path: path.path()?,
            place: path.place.clone(),
            of_current: of_current.unwrap_or(false),
            test,
            negated,
        })
    }

    pub fn holds(&self, current: Option<&Value>, desired: &Value) -> bool {
        let object = if self.of_current {
            current.unwrap_or(&Value::Null)
        } else {
            desired
        };
        let found = self.path.any(object, |value| match &self.test {
            Test::Exists => true,
            Test::In(literals) => literals.iter().any(|literal| literal.is(value)),
            Test::Matches(regex) => value.as_str().is_some_and(|text| regex.is_match(text)),
        });
        found != self.negated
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

    fn is(&self, found: &Value) -> bool {
        match (found, &self.text) {
            (Value::String(found), Some(text)) => found == text,
            (Value::Bool(found), Some(text)) => {
                text.eq_ignore_ascii_case(if *found { "true" } else { "false" })
            }
            (Value::Number(found), Some(text)) => text.parse().as_ref().ok() == Some(found),
            _ => same(&self.value, found),
        }
    }
}
