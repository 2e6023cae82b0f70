//! Why a request did not succeed.

use std::{error::Error as _, fmt};

use serde::Deserialize;
use serde_json::Value;

/// A server's `Status`, or what kept it from answering.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Failure {
    /// 0 if no answer came, in which case a write may or may not have been made.
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Value,
}

impl Failure {
    pub fn unanswered(cause: impl fmt::Display) -> Self {
        Self {
            message: cause.to_string(),
            ..Self::default()
        }
    }

    pub fn from_error(error: &kube::Error) -> Self {
        // Only the innermost cause says what happened, such as "connection refused".
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        Self::unanswered(cause.unwrap_or(error))
    }

    /// The part of an RBAC refusal that names the missing permission.
    pub fn missing_permission(&self) -> Option<&str> {
        let denial = &self.message[self.message.find("User \"")?..];
        (self.code == 403 && denial.contains(" cannot ")).then_some(denial)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.missing_permission()) {
            (0, _) => write!(f, "no answer: {}", self.message),
            (401, _) => f.write_str("401 Unauthorized: the credentials are wrong or have expired"),
            (_, Some(denial)) => write!(f, "missing permission: {denial}"),
            (code, _) => write!(f, "{code}: {}", self.message),
        }
    }
}
