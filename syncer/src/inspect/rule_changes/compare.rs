//! Compares what two sets of rules make of one object.

use std::collections::BTreeSet;

use patch_rules::{Path, Refusal, Step};
use serde_json::Value;

use super::{Cause, Effect};
use crate::api::json::Json;

/// Holds what one set of rules makes of an object.
pub(super) struct Outcome {
    pub object: Value,
    pub steps: Vec<Step>,
    /// These are the refusals of all rules, with those that only warn.
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Default)]
pub(super) struct Field {
    /// This is the field as a rule would name it.
    pub path: String,
    /// A patch that changes the field has these keys, one inside the other. They end at the first list.
    pub keys: Vec<String>,
    is_in_list: bool,
}

/// Returns each cause of a difference, with the field that it changes, if any. `is_sent` says whether a
/// field's new value would reach the object that the host already has.
pub(super) fn differences(
    [old, new]: &[Outcome; 2],
    is_sent: impl Fn(&Field) -> bool,
) -> Vec<(Cause, Option<String>)> {
    let mut all = Vec::new();
    let cause = |effect, rule: &str, message: Option<&str>| Cause {
        effect,
        rule: rule.into(),
        message: message.map(Into::into),
    };
    let has = |outcome: &Outcome, refusal: &Refusal| {
        let mut known = outcome.refusals.iter();
        known.any(|it| it.rule() == refusal.rule() && effect_of(it) == effect_of(refusal))
    };
    for refusal in new.refusals.iter().filter(|it| !has(old, it)) {
        all.push((
            cause(effect_of(refusal), refusal.rule(), Some(refusal.message())),
            None,
        ));
    }
    if new.refusals.iter().all(Refusal::is_warning) {
        let lifted = old.refusals.iter().filter(|it| !it.is_warning());
        all.extend(lifted.map(|it| (cause(Effect::Allow, it.rule(), None), None)));
    }
    let mut fields = Vec::new();
    diff(&old.object, &new.object, Field::default(), &mut fields);
    for field in fields {
        let effect = if is_sent(&field) {
            Effect::ChangeNow
        } else {
            Effect::ChangeNext
        };
        for rule in rules_behind(&field, [old, new]) {
            all.push((cause(effect, rule, None), Some(field.path.clone())));
        }
    }
    all
}

fn effect_of(refusal: &Refusal) -> Effect {
    match (refusal.is_warning(), refusal.is_denial()) {
        (true, _) => Effect::Warn,
        (false, true) => Effect::Deny,
        (false, false) => Effect::Fail,
    }
}

/// Returns the rules that write to the field in only one of the outcomes. If there are none, a rule that writes
/// to it in both must have been edited.
fn rules_behind<'a>(field: &Field, outcomes: [&'a Outcome; 2]) -> BTreeSet<&'a str> {
    let path = field.path.parse::<Path>().ok();
    let [old, new] = outcomes.map(|outcome| {
        let writes = |step: &&Step| path.as_ref().is_none_or(|path| step.path().overlaps(path));
        BTreeSet::from_iter(outcome.steps.iter().filter(writes).map(Step::rule))
    });
    if old == new { new } else { &old ^ &new }
}

fn diff(old: &Value, new: &Value, field: Field, found: &mut Vec<Field>) {
    if old == new {
        return;
    }
    let known = found.len();
    let is_map = |it: &Value| it.is_object() || it.is_null();
    if is_map(old) && is_map(new) {
        for key in BTreeSet::from_iter(old.entries().chain(new.entries()).map(|(key, _)| key)) {
            diff(&old[key], &new[key], field.key(key), found);
        }
    } else if let Some(names) = item_names([old, new]) {
        for name in names {
            match [old, new].map(|list| list.item("name", name)) {
                [Some(old), Some(new)] => diff(old, new, field.item(name), found),
                _ => found.push(field.item(name)),
            }
        }
    }
    if found.len() == known {
        found.push(field);
    }
}

/// Returns `None` unless every item has a name.
fn item_names(lists: [&Value; 2]) -> Option<BTreeSet<&str>> {
    let items = lists.into_iter().flat_map(|list| list.items());
    items.map(|item| item["name"].as_str()).collect()
}

impl Field {
    fn key(&self, key: &str) -> Self {
        let mut inner = self.clone();
        inner.path += &match (is_plain(key), self.path.is_empty()) {
            (true, true) => key.into(),
            (true, false) => format!(".{key}"),
            (false, _) => format!("[{key:?}]"),
        };
        inner.keys.extend((!self.is_in_list).then(|| key.into()));
        inner
    }

    fn item(&self, name: &str) -> Self {
        let name = if is_plain(name) {
            name.into()
        } else {
            format!("{name:?}")
        };
        Self {
            path: format!("{}[name={name}]", self.path),
            keys: self.keys.clone(),
            is_in_list: true,
        }
    }
}

fn is_plain(text: &str) -> bool {
    (text.chars()).all(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '_'))
}

#[cfg(test)]
mod tests {
    use patch_rules::{Inputs, Kind, Rules, Side, Target};
    use serde_json::json;

    use super::*;

    fn outcome(rules: &[&str]) -> Outcome {
        let rules = Vec::from_iter(
            rules
                .iter()
                .map(|it| format!("{{kind: Pod, to: host, {it}}}")),
        );
        let rules = Rules::parse(
            "f",
            &format!("{{version: 1, rules: [{}]}}", rules.join(",")),
        )
        .unwrap();
        let (target, inputs) = (Target::new(Kind::Pod, Side::Host), Inputs::default());
        let mut object = json!({"spec": {"containers": [{"name": "my-app", "image": "a"}]}});
        let steps = rules
            .shape(&target, inputs, None, &mut object)
            .steps()
            .into();
        let refusals = rules.judge_all(&target, inputs, None, &object);
        Outcome {
            object,
            steps,
            refusals,
        }
    }

    #[test]
    fn each_difference_is_put_down_to_its_rule() {
        let pin = "name: pin, set: {path: 'spec.containers[*].image', value: b}";
        let repin = &*pin.replace("value: b", "value: c");
        let mirror =
            "name: mirror, rewrite: {path: 'spec.containers[*].image', prefix: {from: b, to: m/b}}";
        let label = r#"name: label, set: {path: 'metadata.labels["a.b/c"]', value: d}"#;
        let env =
            r#"name: env, set: {path: 'spec.containers[*].env[name="A.B"]', value: {name: A.B}}"#;
        let pool = "name: pool, add: {path: spec.tolerations, value: {key: a}}";
        let (deny, other) = ("name: no, deny: No.", "name: other, deny: No.");
        let warn = "name: no, deny: No., warnOnly: true";
        let image = "spec.containers[name=my-app].image";
        let rows: [(&[&str], &[&str], String); _] = [
            (&[pin, deny], &[pin, deny], String::new()),
            (&[], &[pin], format!("ChangeNext pin {image}")),
            (&[pin], &[], format!("ChangeNext pin {image}")),
            (
                &[pin, pool],
                &[repin, pool],
                format!("ChangeNext pin {image}"),
            ),
            (&[pin], &[pin, mirror], format!("ChangeNext mirror {image}")),
            (
                &[],
                &[label, pool],
                r#"ChangeNow label metadata.labels["a.b/c"]; ChangeNext pool spec.tolerations"#
                    .into(),
            ),
            (
                &[pin],
                &[pin, env],
                r#"ChangeNext env spec.containers[name=my-app].env[name="A.B"]"#.into(),
            ),
            (&[], &[deny, other], "Deny no ; Deny other ".into()),
            (&[], &[warn], "Warn no ".into()),
            (&[warn], &[deny], "Deny no ".into()),
            (&[deny], &[warn], "Warn no ; Allow no ".into()),
            (&[deny, other], &[other], String::new()),
        ];
        for (old, new, expected) in rows {
            let is_sent = |field: &Field| field.keys == ["metadata", "labels", "a.b/c"];

            let found = differences(&[old, new].map(outcome), is_sent).into_iter();

            let lines = found.map(|(it, field)| {
                format!("{:?} {} {}", it.effect, it.rule, field.unwrap_or_default())
            });
            assert_eq!(
                Vec::from_iter(lines).join("; "),
                expected,
                "{old:?} to {new:?}"
            );
        }
    }
}
