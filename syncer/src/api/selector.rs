//! Reads the label selectors in API objects. The `kube` crate does the matching.

use kube::core::{Expression, Selector, SelectorExt};

use super::*;

/// Returns the selector's `matchLabels` and `matchExpressions` as one list of expressions.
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

/// Says whether a set of labels meets all the given requirements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Matcher(Option<Selector>);

impl Matcher {
    /// Builds a matcher, which matches nothing if any operator is unknown.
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

/// Says whether a node label with this value meets a requirement on the label's key.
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

/// This label tells the nodes apart. Its value need not be the node's name.
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
