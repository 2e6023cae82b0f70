//! The findings of `doctor` and `migrate`, and the report that prints them as text or JSON.

use std::fmt;

use serde::Serialize;

use crate::vcluster::settings::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub status: Status,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// These fields say for programs what `detail` says for people.
    #[serde(flatten)]
    pub data: Option<serde_json::Value>,
    /// This is set if `migrate` can apply the fix by itself.
    #[serde(skip)]
    pub change: Option<Change>,
}

impl Finding {
    pub fn ok(check: &str, detail: impl Into<String>) -> Self {
        Self {
            check: check.into(),
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
            data: None,
            change: None,
        }
    }

    pub fn warn(check: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status: Status::Warn,
            fix: Some(fix.into()),
            ..Self::ok(check, detail)
        }
    }

    pub fn fail(check: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status: Status::Fail,
            ..Self::warn(check, detail, fix)
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    /// This is true if no check failed.
    pub ok: bool,
    checks: Vec<Finding>,
}

impl Report {
    pub fn new(checks: Vec<Finding>) -> Self {
        let ok = checks.iter().all(|finding| finding.status != Status::Fail);
        Self { ok, checks }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indented = |text: &str| text.trim_end().replace('\n', "\n           ");
        for Finding {
            check,
            status,
            detail,
            fix,
            ..
        } in &self.checks
        {
            let status = match status {
                Status::Ok => "ok  ",
                Status::Warn => "warn",
                Status::Fail => "FAIL",
            };
            writeln!(f, "{status}  {check}: {}", indented(detail))?;
            if let Some(fix) = fix {
                writeln!(f, "      fix: {}", indented(fix))?;
            }
        }
        let count = |status| {
            self.checks
                .iter()
                .filter(|finding| finding.status == status)
                .count()
        };
        let [passed, warned, failed] = [Status::Ok, Status::Warn, Status::Fail].map(count);
        write!(f, "\n{passed} passed, {warned} warned, {failed} failed")
    }
}
