//! The rule format, through the public API.

mod allocation;
mod bad_input;
mod copies;
mod deny;
mod digest;
#[cfg(feature = "cel")]
mod expression_limits;
#[cfg(feature = "cel")]
mod expressions;
mod files;
mod layers;
mod limits;
mod patches;
mod properties;
mod scope;
mod verbs;
mod warn_only;

use patch_rules::{Inputs, Kind, Rules, Side, Target, Trace};
use serde_json::Value;

const HOST_POD: Target = Target::new(Kind::Pod, Side::Host);

/// A file of rules for pods that go to the host, each given as the rest of its keys.
fn file(bodies: &[&str]) -> String {
    let rule = |(n, body)| format!("  - {{name: r{n}, kind: Pod, to: host, {body}}}\n");
    let rules: String = bodies.iter().enumerate().map(rule).collect();
    format!("version: 1\nrules:\n{rules}")
}

fn rules(bodies: &[&str]) -> Rules {
    Rules::parse("rules.yaml", &file(bodies)).unwrap_or_else(|error| panic!("{error}"))
}

fn object(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

/// Applies the rules with no source and no namespace.
fn apply(rules: &Rules, target: &Target, current: Option<&Value>, desired: &mut Value) -> Trace {
    rules.apply_with(target, Inputs::default(), current, desired)
}

/// `desired` after the rules. `current` is empty for a create.
fn applied(rules: &Rules, target: &Target, current: &str, desired: &str) -> Value {
    let current = (!current.is_empty()).then(|| object(current));
    let mut desired = object(desired);
    apply(rules, target, current.as_ref(), &mut desired);
    desired
}
