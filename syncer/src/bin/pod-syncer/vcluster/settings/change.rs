//! A change is the chart value or the rule that replaces one of vcluster's settings.

use std::fmt;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    helm,
    report::{Finding, Status},
};

#[derive(Clone, Debug)]
pub enum Change {
    /// This sets the chart's value at that path, which stands for a flag.
    Value(&'static str, Value),
    Rule(Value),
}

impl Change {
    pub(super) fn value(path: &'static str, value: impl Into<Value>) -> Self {
        Self::Value(path, value.into())
    }

    /// Makes a rule for host pods with these keys, to replace the setting at `path`. Its name holds a digest
    /// of the keys, so different rules get different names.
    pub(super) fn rule(path: &str, mut keys: Value) -> Self {
        let digest = hex::encode(&Sha256::digest(keys.to_string())[..4]);
        let (name, reason) = (format!("vcluster-{digest}"), format!("It replaces {path}."));
        json_patch::merge(
            &mut keys,
            &json!({"name": name, "reason": reason, "kind": "Pod", "to": "host"}),
        );
        Self::Rule(keys)
    }

    /// Returns whether [`rule`](Self::rule) made this rule. After an edit, its digest no longer fits.
    pub fn is_unedited_rule(rule: &Value) -> bool {
        let mut keys = rule.as_object().cloned().unwrap_or_default();
        keys.retain(|key, _| !["name", "reason", "kind", "to"].contains(&key.as_str()));
        let reason = rule["reason"].as_str().unwrap_or_default();
        let path = reason
            .trim_start_matches("It replaces ")
            .trim_end_matches('.');
        matches!(Self::rule(path, keys.into()), Self::Rule(made) if made == *rule)
    }

    /// Fails until the change is applied. Use it for a setting that confines tenants, or that their pods need.
    pub(super) fn required(self, path: &str, value: &str, is_applied: bool) -> Finding {
        match is_applied {
            true => Finding::ok(path, format!("{value} carries over")),
            false => self.finding(
                Status::Fail,
                path,
                &format!("{value} is set, and nothing replaces it"),
            ),
        }
    }

    /// Warns if the change is needed. Use it for a setting whose loss changes only what tenants see.
    pub(super) fn recommended(self, path: &str, is_needed: bool, detail: &str) -> Vec<Finding> {
        Vec::from_iter(is_needed.then(|| self.finding(Status::Warn, path, detail)))
    }

    pub(super) fn finding(self, status: Status, path: &str, detail: &str) -> Finding {
        let finding = Finding::warn(path, detail, self.to_string());
        Finding {
            status,
            change: Some(self),
            ..finding
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // JSON is YAML, so this can be pasted under `rules`.
            Self::Rule(rule) => write!(f, "Add the rule {rule}"),
            Self::Value(path, value) => match helm::flag_for(path, value) {
                (flag, None) => write!(f, "Leave out {flag}"),
                (flag, Some(text)) if text == "true" && value.is_boolean() => {
                    write!(f, "Give {flag}")
                }
                (flag, Some(text)) if text.contains('*') => write!(f, "Give {flag} '{text}'"),
                (flag, Some(text)) => write!(f, "Give {flag} {text}"),
            },
        }
    }
}
