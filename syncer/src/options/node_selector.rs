//! Parses `--node-selector`, which has the syntax of `kubectl -l`. The `kube` crate has no such parser.

use std::str::FromStr;

use crate::{Error, api::*};

/// Selects nodes by label, with a text such as `pool=tenants,zone in (a,b),!spot`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSelector {
    requirements: Vec<Requirement>,
    matcher: Matcher,
}

impl NodeSelector {
    pub(crate) fn matches(&self, labels: &Map<Text>) -> bool {
        self.matcher.matches(labels)
    }

    /// Returns the requirements that a pod's `nodeSelector` can express.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.requirements.iter().filter_map(as_single_label)
    }

    /// Returns the requirements that need node affinity.
    pub(crate) fn expressions(&self) -> Vec<&Requirement> {
        self.requirements
            .iter()
            .filter(|requirement| as_single_label(requirement).is_none())
            .collect()
    }
}

fn as_single_label(requirement: &Requirement) -> Option<(&str, &str)> {
    let mut values = requirement.values().iter();
    let value = values.next().filter(|_| values.len() == 0)?;
    (requirement.operator() == "In").then(|| (requirement.key(), value.read()))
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
        let requirements: Vec<Requirement> = requirements.collect::<Result<_, _>>()?;
        Ok(Self {
            matcher: Matcher::new(&requirements),
            requirements,
        })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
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
    let mut requirement = build!(Requirement {
        key: key,
        operator: operator
    });
    requirement.set_values(values);
    valid.then_some(requirement)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
                text.parse::<NodeSelector>()
                    .unwrap()
                    .matches(Map::of(&labels)),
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
