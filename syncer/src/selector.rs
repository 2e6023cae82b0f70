//! Label selectors, as `kubectl -l` takes them and as objects hold them.

use std::str::FromStr;

use serde_json::{Value, json};

use crate::{Error, object::json::Json};

/// A label selector for nodes, such as `pool=tenants,zone in (a,b),!spot`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSelector {
    /// In the form of `matchExpressions`.
    requirements: Vec<Value>,
}

impl NodeSelector {
    pub(crate) fn matches(&self, labels: &Value) -> bool {
        self.requirements
            .iter()
            .all(|requirement| holds(requirement, labels))
    }

    /// The requirements that a pod's `nodeSelector` can express.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &Value)> {
        let single = self
            .requirements
            .iter()
            .filter(|requirement| is_single_label(requirement));
        single.map(|requirement| (requirement["key"].text(), &requirement["values"][0]))
    }

    /// The requirements that need node affinity.
    pub(crate) fn expressions(&self) -> Vec<Value> {
        self.requirements
            .iter()
            .filter(|requirement| !is_single_label(requirement))
            .cloned()
            .collect()
    }
}

fn is_single_label(requirement: &Value) -> bool {
    requirement["operator"] == "In" && requirement["values"].items().len() == 1
}

impl FromStr for NodeSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        const FORMS: &str = "key=value, key!=value, key in (a,b), key notin (a,b), key and !key";
        let mut in_set = false;
        let parts = text.split(|letter| {
            in_set = letter == '(' || (in_set && letter != ')');
            letter == ',' && !in_set
        });
        let requirements = parts.map(|part| {
            requirement(part.trim()).ok_or_else(|| Error::Invalid {
                setting: "node-selector",
                problem: format!("{part:?} is none of {FORMS}"),
            })
        });
        Ok(Self {
            requirements: requirements.collect::<Result<_, _>>()?,
        })
    }
}

fn requirement(text: &str) -> Option<Value> {
    let (key, operator, values): (_, _, Vec<&str>) = if let Some((head, set)) = text.split_once('(')
    {
        let (key, operator) = match head.trim().rsplit_once(' ')? {
            (key, "in") => (key, "In"),
            (key, "notin") => (key, "NotIn"),
            _ => return None,
        };
        (
            key,
            operator,
            set.strip_suffix(')')?.split(',').map(str::trim).collect(),
        )
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, "NotIn", vec![value.trim()])
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        (key, "In", vec![value.trim()])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (text, "Exists", Vec::new())
    };
    let key = key.trim();
    let plain = |word: &str| {
        word.chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    let valid = key
        .splitn(2, '/')
        .all(|part| !part.is_empty() && plain(part))
        && values.iter().all(|value| plain(value));
    let mut requirement = json!({"key": key, "operator": operator});
    requirement.put("values", values);
    valid.then_some(requirement)
}

/// The requirements of a `LabelSelector`, all as expressions.
pub(crate) fn requirements(selector: &Value) -> Vec<Value> {
    let labels = selector["matchLabels"]
        .entries()
        .map(|(key, value)| one_of(key, [value.text()]));
    labels
        .chain(selector["matchExpressions"].items().iter().cloned())
        .collect()
}

pub(crate) fn one_of<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"key": key, "operator": "In", "values": Value::from_iter(values)})
}

pub(crate) fn holds(requirement: &Value, labels: &Value) -> bool {
    let value = &labels[requirement["key"].text()];
    match requirement["operator"].text() {
        "In" => requirement["values"].items().contains(value),
        "NotIn" => !requirement["values"].items().contains(value),
        "Exists" => !value.is_null(),
        "DoesNotExist" => value.is_null(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = json!({"pool": "a", "example.com/zone": "y"});
        for (text, expected) in [
            ("pool=a", true),
            ("pool == a", true),
            ("pool=b", false),
            ("pool!=a", false),
            ("spot!=a", true),
            ("pool, example.com/zone in (x, y),!spot", true),
            ("example.com/zone notin (x,y)", false),
            ("pool=a,spot", false),
        ] {
            assert_eq!(
                text.parse::<NodeSelector>().unwrap().matches(&labels),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn refuses_what_is_no_selector() {
        for text in [
            "",
            "a=b,",
            "a in (b",
            "a within (b)",
            "a b",
            "=b",
            "a=b=c",
            "a: b",
        ] {
            assert!(text.parse::<NodeSelector>().is_err(), "{text}");
        }
    }
}
