//! Label selectors, as objects hold them. kube does the matching.

use kube::core::{Expression, Selector, SelectorExt};

use super::*;

/// The requirements of a `LabelSelector`, all as expressions.
pub(crate) fn requirements(selector: &LabelSelector) -> Vec<Requirement> {
    let labels = selector.match_labels().iter();
    labels
        .map(|(key, value)| one_of(key, [value.read()]))
        .chain(selector.match_expressions().iter().cloned())
        .collect()
}

pub(crate) fn one_of<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> Requirement {
    build!(Requirement {
        key: key,
        operator: "In",
        values: Vec::from_iter(values)
    })
}

/// Tells whether labels meet all of some requirements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Matcher(Option<Selector>);

impl Matcher {
    /// With an unknown operator it matches nothing.
    pub fn new(requirements: &[Requirement]) -> Self {
        let expressions = requirements.iter().map(|requirement| {
            let key = requirement.key().to_owned();
            let values = requirement.values().iter().map(|value| value.read().into());
            match requirement.operator() {
                "In" => Some(Expression::In(key, values.collect())),
                "NotIn" => Some(Expression::NotIn(key, values.collect())),
                "Exists" => Some(Expression::Exists(key)),
                "DoesNotExist" => Some(Expression::DoesNotExist(key)),
                _ => None,
            }
        });
        Self(expressions.collect())
    }

    pub fn matches(&self, labels: &Map<Text>) -> bool {
        let labels = labels
            .iter()
            .map(|(key, value)| (key.into(), value.read().into()));
        (self.0.as_ref()).is_some_and(|selector| selector.matches(&labels.collect()))
    }
}

/// Whether a label that a node has, with this value, meets a requirement on its key.
pub(crate) fn meets(value: &str, requirement: &Requirement) -> bool {
    let mut values = requirement.values().iter().map(Text::read);
    let number = |text: &str| text.parse::<i64>().ok();
    match requirement.operator() {
        "In" => values.any(|wanted| wanted == value),
        "NotIn" => values.all(|unwanted| unwanted != value),
        "Exists" => true,
        "Gt" => (number(value).zip(values.next().and_then(number))).is_some_and(|(a, b)| a > b),
        "Lt" => (number(value).zip(values.next().and_then(number))).is_some_and(|(a, b)| a < b),
        _ => false,
    }
}
