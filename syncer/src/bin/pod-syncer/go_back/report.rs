//! What one run of `go-back` has done and what is left, as text or JSON.

use std::fmt;

use serde::Serialize;

use super::{
    plan::{Action, Change},
    restart::{Reason, Restart},
};
use crate::object::Address;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// This is true if nothing of the syncer's is left.
    pub done: bool,
    pub dry_run: bool,
    pub changes: Vec<Change>,
    pub restart: Vec<Restart>,
    /// These objects stay until no pod uses them.
    pub kept: Vec<Address>,
    pub errors: Vec<String>,
}

impl Report {
    pub fn new(dry_run: bool) -> Self {
        Self {
            dry_run,
            ..Self::default()
        }
    }

    /// Works out `done`, once every change has been tried.
    pub fn conclude(&mut self) {
        let would_change = self.dry_run && !self.changes.is_empty();
        self.done = !would_change
            && self.restart.is_empty()
            && self.kept.is_empty()
            && self.errors.is_empty();
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Change { action, object } in &self.changes {
            let verb = match (action, self.dry_run) {
                (Action::HandBack { .. }, false) => "handed back",
                (Action::HandBack { .. }, true) => "would hand back",
                (Action::Remove, false) => "removed",
                (Action::Remove, true) => "would remove",
            };
            writeln!(f, "{verb} {object}")?;
        }
        let gap = if self.changes.is_empty() { "" } else { "\n" };
        if self.done {
            writeln!(f, "{gap}Nothing of pod-syncer's is left.")
        } else if !self.restart.is_empty() {
            writeln!(f, "{gap}{}", table(&self.restart))?;
            writeln!(
                f,
                "Restart these pods, and then run this again to remove what they use."
            )
        } else {
            // No pod of the tenant's explains why these stay, so the operator needs their names.
            (self.kept.iter()).try_for_each(|object| {
                writeln!(
                    f,
                    "kept {object}: a host pod still uses the syncer's objects"
                )
            })
        }
    }
}

fn table(restarts: &[Restart]) -> String {
    let mut rows = vec![["RESTART BY", "POD", "WORKLOAD", "WHY"].map(String::from)];
    rows.extend(restarts.iter().map(row));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [a, b, c] = [0, 1, 2].map(|column| width(column).unwrap_or_default());
    let lines = rows.iter();
    (lines.map(|[by, pod, workload, why]| format!("{by:a$}  {pod:b$}  {workload:c$}  {why}\n")))
        .collect()
}

fn row(restart: &Restart) -> [String; 4] {
    let reasons = restart.reasons.iter().map(|reason| match reason {
        Reason::MissingMount => "missing mount",
        Reason::TokenExpires => "token expires",
        Reason::StaleConfigMap => "stale ConfigMap",
        Reason::StaleSecret => "stale Secret",
        Reason::StaleServiceLinks => "stale service links",
        Reason::Terminating => "terminating",
    });
    [
        (restart.by).map_or("-".into(), |by| format!("{by:.0}")),
        printable(&format!("{}/{}", restart.namespace, restart.name)),
        printable(restart.workload.as_deref().unwrap_or("-")),
        Vec::from_iter(reasons).join(", "),
    ]
}

/// The tenant writes owners' names and webhooks' messages, so their control characters must not reach the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
