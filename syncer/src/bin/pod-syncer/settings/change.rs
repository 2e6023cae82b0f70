//! What replaces one of vcluster's settings.

use std::fmt;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    chart,
    report::{Finding, Status},
};

#[derive(Clone, Debug)]
pub enum Change {
    /// A value of the chart, by its path. Each stands for a flag.
    Value(&'static str, Value),
    Rule(Value),
}

impl Change {
    pub(super) fn value(path: &'static str, value: impl Into<Value>) -> Self {
        Self::Value(path, value.into())
    }

    /// A rule for host pods that has these keys, in place of the setting at `path`. No other such rule has its name.
    pub(super) fn rule(path: &str, mut keys: Value) -> Self {
        let digest = hex::encode(&Sha256::digest(keys.to_string())[..4]);
        let (name, reason) = (format!("vcluster-{digest}"), format!("It replaces {path}."));
        json_patch::merge(
            &mut keys,
            &json!({"name": name, "reason": reason, "kind": "Pod", "to": "host"}),
        );
        Self::Rule(keys)
    }

    /// For a setting that confines tenants, or without which their pods go wrong.
    pub(super) fn required(self, path: &str, value: &str, is_made: bool) -> Finding {
        match is_made {
            true => Finding::ok(path, format!("{value} carries over")),
            false => self.mends(
                Status::Fail,
                path,
                &format!("{value} is set, and nothing replaces it"),
            ),
        }
    }

    /// For a setting whose end tenants would only notice.
    pub(super) fn advised(self, path: &str, is_due: bool, detail: &str) -> Vec<Finding> {
        Vec::from_iter(is_due.then(|| self.mends(Status::Warn, path, detail)))
    }

    pub(super) fn mends(self, status: Status, path: &str, detail: &str) -> Finding {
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
            Self::Value(path, value) => match chart::as_flag(path, value) {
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
