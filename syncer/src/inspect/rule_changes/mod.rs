//! Reports what other rules would do to the pods that exist.

mod compare;
mod survey;

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

/// Describes one thing that one rule would do differently, and to which workloads. Print it, or serialise it.
#[derive(Clone, Debug, Serialize)]
pub struct RuleChange {
    #[serde(flatten)]
    cause: Cause,
    workloads: Vec<Workload>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Cause {
    effect: Effect,
    rule: String,
    /// This is the text of the rule's `deny`, or the reason why the rule fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Effect {
    Deny,
    Fail,
    Warn,
    Allow,
    ChangeNow,
    ChangeNext,
}

#[derive(Clone, Debug, Serialize)]
struct Workload {
    name: String,
    pods: usize,
    fields: BTreeSet<String>,
}

impl RuleChange {
    /// Says whether the rule would keep the workloads' next pods from the host.
    pub fn is_refusal(&self) -> bool {
        matches!(self.cause.effect, Effect::Deny | Effect::Fail)
    }
}

impl fmt::Display for RuleChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = match self.cause.effect {
            Effect::Deny => "would deny the next pods of these workloads",
            Effect::Fail => "would fail on, and so refuse, the next pods of these workloads",
            Effect::Warn => "would warn of the next pods of these workloads",
            Effect::Allow => "would no longer deny the pods of these workloads",
            Effect::ChangeNow => "would change these fields on the host at once",
            Effect::ChangeNext => "would change these fields in the next pods",
        };
        let mut lines = vec![format!("the rule {} {effect}", self.cause.rule)];
        if let Some(message) = &self.cause.message {
            lines[0] += &format!(": {message}");
        }
        for Workload { name, pods, fields } in &self.workloads {
            let plural = if *pods == 1 { "" } else { "s" };
            let colon = if fields.is_empty() { "" } else { ": " };
            let fields = Vec::from_iter(fields.iter().map(String::as_str)).join(", ");
            lines.push(format!("{name} ({pods} pod{plural}){colon}{fields}"));
        }
        // The tenant wrote some of this text, so control characters must not reach a terminal.
        let lines = lines.iter().map(|line| line.replace(char::is_control, " "));
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}
