//! The conditions under `when`.

use std::sync::Arc;

use serde_json::Value;

use crate::model::{error::Place, path::Path, pattern::Pattern};

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub path: Path,
    pub place: Place,
    pub of_current: bool,
    pub test: Test,
    pub negated: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Exists,
    In(Vec<Literal>),
    Matches(Arc<Pattern>),
}

/// A value with its spelling, so that `equals: 10` fits both the label "10" and the number.
#[derive(Clone, Debug)]
pub(crate) struct Literal {
    pub value: Value,
    pub text: Option<String>,
}
