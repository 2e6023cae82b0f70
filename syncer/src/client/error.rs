//! Describes why a request failed, and classifies the failure for retries.

use std::{error::Error as _, fmt, time::Duration};

use serde::Deserialize;

use crate::{Action, object::marks::truncate, plan::Write};

/// Messages are cut to this length, since one can quote a whole object and is kept for each refused object.
const LONGEST_MESSAGE: usize = 2048;

/// Holds the `Status` that a server returned, or the reason why no reply came.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RequestError {
    /// The code is 0 if no reply came, in which case a write may or may not have been stored.
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Box<Details>,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Details {
    pub name: String,
    pub causes: Vec<Cause>,
    /// A watch's `ERROR` event has no headers, so it gives its `Retry-After` here.
    retry_after_seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    pub field: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ErrorClass {
    /// The target has changed since the plan was made.
    Conflict,
    /// The server was unreachable or unhealthy. The write may still have been stored.
    Transient,
    /// The server rejects this write, and will do so until something changes.
    Refused,
}

impl RequestError {
    pub fn unanswered(cause: impl fmt::Display) -> Self {
        Self::with_code(0, cause.to_string())
    }

    pub fn with_code(code: u16, message: String) -> Self {
        Self {
            code,
            message,
            ..Self::default()
        }
    }

    pub fn from_kube(error: &kube::Error) -> Self {
        // Only the innermost cause says what happened, such as "connection refused".
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        Self::unanswered(cause.unwrap_or(error))
    }

    /// Completes a parsed `Status`. `retry_after` is the header of that name, in seconds.
    pub fn received(mut self, retry_after: Option<u64>) -> Self {
        // Priority and Fairness asks for 32 s at most. A webhook can ask for anything.
        const LONGEST_RETRY_AFTER: u64 = 32;
        self.message = truncate(&self.message, LONGEST_MESSAGE).into();
        let seconds = retry_after.or(self.details.retry_after_seconds);
        self.retry_after = (self.code == 429)
            .then(|| Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER)));
        self
    }

    /// Classifies this error as the reply to the action's write.
    pub fn class_for(&self, action: &Action) -> ErrorClass {
        let creates = action.verb == Write::Create;
        match self.code {
            // A missing subresource also gives a 404, but that 404 names no object.
            404 if !creates && !self.details.name.is_empty() => ErrorClass::Conflict,
            // Two creates can race for a quota.
            409 if creates && self.reason == "Conflict" => ErrorClass::Transient,
            409 => ErrorClass::Conflict,
            _ => self.class(),
        }
    }

    /// Classifies this error for a request that has no precondition.
    pub fn class(&self) -> ErrorClass {
        match self.code {
            400 | 402..=407 | 409..=428 => ErrorClass::Refused,
            _ => ErrorClass::Transient,
        }
    }

    /// Says whether the failed write may have been stored. A webhook's failure comes before storage.
    pub fn may_hide_a_write(&self) -> bool {
        let is_webhooks = self.is_from_admission()
            || (self.message).starts_with("Internal error occurred: failed calling webhook");
        matches!(self.code, 0 | 500..) && !is_webhooks
    }

    /// Returns the part of an RBAC refusal that names the missing permission.
    pub fn missing_permission(&self) -> Option<&str> {
        let denial = &self.message[self.message.find("User \"")?..];
        (self.code == 403 && !self.is_from_admission() && denial.contains(" cannot "))
            .then_some(denial)
    }

    fn is_from_admission(&self) -> bool {
        self.message.starts_with("admission webhook ")
            || self.message.contains("ValidatingAdmissionPolicy ")
    }

    /// Returns the fields of this object that the server's own validation refused.
    ///
    /// A webhook's causes arrive in the same place, but the server begins its message with the
    /// webhook's name, so a webhook cannot pass for the validation.
    pub fn validation_causes(&self, kind: &str, name: &str) -> &[Cause] {
        let is_validation = self.code == 422
            && (self.message).starts_with(&format!("{kind} \"{name}\" is invalid"));
        if is_validation {
            &self.details.causes
        } else {
            &[]
        }
    }

    /// Says whether the server's watch cache cannot serve this resource. That happens, for example, when the
    /// server cannot decrypt one object of the resource in any namespace.
    pub fn is_watch_cache_down(&self) -> bool {
        self.code == 429 && self.message.contains("storage is (re)initializing")
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.missing_permission()) {
            (0, _) => write!(f, "no answer: {}", self.message),
            (401, _) => f.write_str("401 Unauthorized: the credentials are wrong or have expired"),
            (_, Some(denial)) => write!(f, "missing permission: {denial}"),
            (code, _) => write!(f, "{code}: {}", self.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{Address, Resource};

    fn error(status: Value) -> RequestError {
        RequestError::deserialize(status).unwrap().received(None)
    }

    #[test]
    fn an_answer_is_classed_by_its_code_and_by_the_write() {
        let target = || Address::on_host(Resource::LEASE, "a");
        let create = Action::create(target(), Value::Null);
        let delete = Action::delete(target(), &Value::Null);
        for (action, status, class) in [
            (
                &delete,
                json!({"code": 404, "details": {"name": "a"}}),
                ErrorClass::Conflict,
            ),
            (&delete, json!({"code": 404}), ErrorClass::Refused),
            (
                &create,
                json!({"code": 404, "details": {"name": "ns"}}),
                ErrorClass::Refused,
            ),
            (
                &create,
                json!({"code": 409, "reason": "AlreadyExists"}),
                ErrorClass::Conflict,
            ),
            (
                &create,
                json!({"code": 409, "reason": "Conflict"}),
                ErrorClass::Transient,
            ),
            (
                &delete,
                json!({"code": 409, "reason": "Conflict"}),
                ErrorClass::Conflict,
            ),
            (&create, json!({"code": 413}), ErrorClass::Refused),
            (&create, json!({"code": 401}), ErrorClass::Transient),
            (&create, json!({"code": 429}), ErrorClass::Transient),
            (&create, json!({"code": 500}), ErrorClass::Transient),
            (&create, json!({}), ErrorClass::Transient),
        ] {
            assert_eq!(error(status.clone()).class_for(action), class, "{status}");
        }
    }

    #[test]
    fn a_webhook_passes_neither_for_validation_nor_for_rbac() {
        let invalid = r#"Lease "a" is invalid: spec.x: field is immutable"#;
        let denied = r#"leases is forbidden: User "u" cannot create resource"#;
        let webhook = r#"admission webhook "w" denied the request: "#;
        for (prefix, believed) in [("", true), (webhook, false)] {
            let details = json!({"causes": [{"field": "spec.x"}]});
            let message = format!("{prefix}{invalid}");
            let refusal = error(json!({"code": 422, "message": message, "details": details}));
            assert_eq!(
                !refusal.validation_causes("Lease", "a").is_empty(),
                believed
            );
            let refusal = error(json!({"code": 403, "message": format!("{prefix}{denied}")}));
            assert_eq!(refusal.missing_permission().is_some(), believed);
        }
    }

    #[test]
    fn what_a_server_says_is_bounded() {
        let details = json!({"retryAfterSeconds": u64::MAX});
        let throttled =
            error(json!({"code": 429, "message": "é".repeat(9999), "details": details}));
        assert_eq!(throttled.message.len(), LONGEST_MESSAGE);
        assert_eq!(throttled.retry_after, Some(Duration::from_secs(32)));
    }
}
