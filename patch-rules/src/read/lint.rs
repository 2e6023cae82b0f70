//! This module finds rules that load, but most likely do not do what their author meant.

use serde_json::Value;

use crate::model::{
    condition::Condition,
    error::{Error, did_you_mean, quote},
    expression::Expression,
    path::{Path, Segment},
    rule::{Edit, Rewrite, Rule},
    rules::Rules,
    target::{Kind, Side},
    variable::Variable,
};

impl Rules {
    /// Warns of each path in the rules for `kind` that its JSON Schema lacks, and of each value of
    /// the wrong type. Such rules still work, since a server may be newer than the schema.
    ///
    /// It also warns of a condition on a host pod's name or namespace, of `${...}` in plain text,
    /// of a `deny` that can never stop a write, of reading in a copy what only its source has, and
    /// of an expression that mixes types.
    pub fn lint(&self, kind: Kind, schema: &Value) -> Vec<Error> {
        let schema = Schema(schema);
        let rules = || self.0.rules.iter().filter(|rule| rule.kind == kind);
        let expiries = self.0.expiries.iter().filter(|expiry| expiry.kind == kind);
        let conditions: Vec<_> = rules()
            .flat_map(|rule| rule.conditions())
            .chain(expiries.flat_map(|expiry| &expiry.when))
            .collect();
        let tests = conditions.iter().filter_map(|when| match when {
            Condition::Expression(expression) => Some(&**expression),
            Condition::Path { .. } => None,
        });
        let values = rules().flat_map(|rule| rule.expressions().map(|(_, value)| value));
        let tested = conditions
            .iter()
            .flat_map(|when| when.reads().iter().map(|read| (read, when.place())));
        let computed = rules()
            .flat_map(|rule| rule.expressions())
            .flat_map(|(_, expression)| {
                expression
                    .reads()
                    .iter()
                    .map(|read| (read, &expression.place))
            });
        let read = tested
            .chain(computed)
            .filter(|(read, _)| read.variable != Variable::Namespace);
        let read = read.map(|(read, place)| (&read.path, place, None));
        let actions = rules().flat_map(|rule| rule.actions.iter().chain(&rule.back));
        let written = actions.map(|action| (&action.path, &action.place, Some(&action.edit)));
        let warnings = read.chain(written).filter_map(|(path, place, edit)| {
            let why = schema.check(path, edit).err()?;
            Some(place.error(format!("`{path}` does not fit a {kind}: {why}")))
        });
        warnings
            .chain(rules().flat_map(|rule| likely_mistakes(rule)))
            .chain(tests.chain(values).filter_map(mixes_types))
            .chain(self.reads_of_what_no_copy_has(kind))
            .collect()
    }

    /// A copy starts with none of its source's metadata, and with its type only in a few cases.
    fn reads_of_what_no_copy_has(&self, kind: Kind) -> Vec<Error> {
        let rules = (self.0.rules.iter()).filter(|rule| rule.kind == kind && kind.is_copied());
        let written = rules.clone().flat_map(|rule| &rule.actions);
        (rules.flat_map(|rule| rule.placed_reads()))
            .filter(|(read, _)| read.variable == Variable::Object)
            .filter(|(read, _)| !written.clone().any(|it| it.path.overlaps(&read.path)))
            .map(|(read, place)| {
                place.error(format!(
                    "`{}` is the copy's here, and no rule gives it one; for the tenant's, read it in `source`",
                    read.path
                ))
            })
            .collect()
    }
}

fn likely_mistakes(rule: &Rule) -> Vec<Error> {
    const PLAIN: &str = "`${...}` is plain text here, and nothing fills it in";
    let mut warnings = Vec::new();
    if (rule.kind, rule.to) == (Kind::Pod, Side::Host) {
        warnings.extend(rule.conditions().filter_map(on_translated_name));
    }
    for action in &rule.actions {
        let advice = match &action.edit {
            Edit::Set(value) if has_placeholder(value) => "to compute a value, use `expression`",
            Edit::Rewrite(rewrite) if matches!(&**rewrite, Rewrite::Prefix { to, .. } if is_template(to)) => {
                "only a `regex` has groups"
            }
            _ => continue,
        };
        warnings.push(action.place.error(format!("{PLAIN}; {advice}")));
    }
    if let Some(denial) = &rule.denial {
        if is_template(&denial.message) {
            warnings.push(denial.place.error(PLAIN));
        }
        if (rule.kind, rule.to) == (Kind::Pod, Side::Virtual) {
            warnings.push(denial.place.error("only a status is written to a virtual pod, and `deny` never stops that; use `to: host`"));
        }
    }
    warnings
}

fn mixes_types(expression: &Expression) -> Option<Error> {
    let how = expression.program().ok()?.mixed_types.as_ref()?;
    Some(expression.place.error(format!(
        "Kubernetes would refuse this mix of types: {how}; it runs as if each part were in `dyn(...)`"
    )))
}

fn on_translated_name(condition: &Condition) -> Option<Error> {
    let hosts = (condition.reads().iter())
        .filter(|read| matches!(read.variable, Variable::Object | Variable::OldObject));
    let path = hosts
        .map(|read| read.path.to_string())
        .find(|path| ["metadata.name", "metadata.namespace"].contains(&path.as_str()))?;
    let advice = match condition {
        Condition::Path { .. } => "add `of: source`".into(),
        Condition::Expression(_) => format!("write `source.{path}`"),
    };
    Some(condition.place().error(format!(
        "`{path}` is the host's here; for the tenant's, {advice}"
    )))
}

fn is_template(text: &str) -> bool {
    text.split_once("${")
        .is_some_and(|(_, rest)| rest.contains('}'))
}

fn has_placeholder(value: &Value) -> bool {
    match value {
        Value::String(text) => is_template(text),
        Value::Array(items) => items.iter().any(has_placeholder),
        Value::Object(map) => map.values().any(has_placeholder),
        _ => false,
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
            Some(Edit::Add(item)) => self.fits(field, &Value::Array(vec![Value::clone(item)])),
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

    /// Returns the schema of the value that `segment` selects, or null if the schema does not
    /// describe it.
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
