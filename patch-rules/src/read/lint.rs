//! Compares the rules' paths with a kind's schema.

use serde_json::Value;

use crate::model::{
    error::{Error, did_you_mean, quote},
    path::{Path, Segment},
    rule::Edit,
    rules::Rules,
    target::Kind,
};

impl Rules {
    /// Warns of each path in the rules for `kind` that its JSON Schema lacks, and of each value of
    /// the wrong type. Such rules still work, since a server may be newer than the schema.
    pub fn lint(&self, kind: Kind, schema: &Value) -> Vec<Error> {
        let schema = Schema(schema);
        let rules = || self.0.rules.iter().filter(|rule| rule.kind == kind);
        let expiries = self.0.expiries.iter().filter(|expiry| expiry.kind == kind);
        let conditions = rules()
            .flat_map(|rule| &rule.when)
            .chain(expiries.flat_map(|expiry| &expiry.when));
        let read = conditions.map(|when| (&when.path, &when.place, None));
        let actions = rules().flat_map(|rule| rule.actions.iter().chain(&rule.back));
        let written = actions.map(|action| (&action.path, &action.place, Some(&action.edit)));
        let warnings = read.chain(written).filter_map(|(path, place, edit)| {
            let why = schema.check(path, edit).err()?;
            Some(place.error(format!("`{path}` does not fit a {kind}: {why}")))
        });
        warnings.collect()
    }
}

#[derive(Clone, Copy)]
struct Schema<'a>(&'a Value);

impl<'a> Schema<'a> {
    fn check(self, path: &Path, edit: Option<&Edit>) -> Result<(), String> {
        let field = path
            .0
            .iter()
            .try_fold(self.0, |parent, segment| self.child(parent, segment))?;
        match edit {
            Some(Edit::Set(value)) => self.fits(field, value),
            Some(Edit::Rewrite(_)) => match self.resolve(field)["type"].as_str() {
                None | Some("string") => Ok(()),
                Some(other) => Err(format!(
                    "only text can be rewritten, and this is of type {other}"
                )),
            },
            _ => Ok(()),
        }
    }

    fn resolve(self, node: &'a Value) -> &'a Value {
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
        let target = reference.and_then(|reference| self.0.pointer(reference.strip_prefix('#')?));
        target.unwrap_or(node)
    }

    /// The schema one segment down. Null where it says nothing.
    fn child(self, parent: &'a Value, segment: &Segment) -> Result<&'a Value, String> {
        let parent = self.resolve(parent);
        match (parent["type"].as_str(), segment) {
            (Some("array"), Segment::Each | Segment::Index(_)) => Ok(&parent["items"]),
            (Some("array"), Segment::Where { key, .. }) => {
                self.field(&parent["items"], key).map(|_| &parent["items"])
            }
            (Some("array"), _) => {
                Err("a list needs [*] or [name=value] before its items' fields".into())
            }
            (Some("object"), Segment::Key(key)) => self.field(parent, key),
            (Some("object"), Segment::Where { .. }) => {
                Err("[name=value] selects from a list, and this is a map".into())
            }
            (Some("object"), _) => Ok(&parent["additionalProperties"]),
            (Some(other), _) => Err(format!("it goes inside a value of type {other}")),
            (None, _) => Ok(&Value::Null),
        }
    }

    fn field(self, parent: &'a Value, key: &str) -> Result<&'a Value, String> {
        let parent = self.resolve(parent);
        let Some(fields) = parent["properties"].as_object() else {
            return Ok(&parent["additionalProperties"]);
        };
        fields.get(key).ok_or_else(|| {
            let advice = did_you_mean(key, fields.keys().map(String::as_str));
            format!(
                "there is no field {}{}",
                quote(key),
                advice.unwrap_or_default()
            )
        })
    }

    fn fits(self, field: &'a Value, value: &Value) -> Result<(), String> {
        let field = self.resolve(field);
        match (field["type"].as_str(), value) {
            (Some("object"), Value::Object(map)) => map
                .iter()
                .try_for_each(|(key, value)| self.fits(self.field(field, key)?, value)),
            (Some("array"), Value::Array(items)) => items
                .iter()
                .try_for_each(|item| self.fits(&field["items"], item)),
            (None, _)
            | (_, Value::Null)
            | (Some("string"), Value::String(_))
            | (Some("boolean"), Value::Bool(_))
            | (Some("integer" | "number"), Value::Number(_)) => Ok(()),
            (Some("string"), Value::Bool(_) | Value::Number(_)) => {
                Err(format!("the field is text, so put {value} in quotes"))
            }
            (Some(wanted), _) => Err(format!(
                "{} is not of type {wanted}",
                quote(&value.to_string())
            )),
        }
    }
}
