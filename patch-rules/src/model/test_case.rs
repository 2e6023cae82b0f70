//! This module defines an entry under `tests`.

use std::sync::Arc;

use serde_json::Value;

use crate::model::{
    error::Place,
    target::{Kind, Target},
};

/// A test case is one of the tests that a rule file carries.
#[derive(Clone, Debug)]
pub struct TestCase {
    pub(crate) name: Arc<str>,
    pub(crate) place: Place,
    pub(crate) case: Arc<Case>,
    pub(crate) expected: Arc<Value>,
}

#[derive(Clone, Debug)]
pub(crate) enum Case {
    Write(Box<Write>),
    Expiry { kind: Kind, object: Value },
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub target: Target,
    pub source: Option<Value>,
    pub namespace: Option<Value>,
    pub current: Option<Value>,
    /// This is `None` if the source is a tenant's object that still has to be translated or copied.
    pub desired: Option<Value>,
    pub expects: Expects,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expects {
    Patch,
    Result,
    Denied,
    Warned,
}

impl TestCase {
    /// Returns the test's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the name of the file that holds the test.
    pub fn file(&self) -> &str {
        &self.place.source.name
    }

    /// Returns the test's line in its file, counted from 1.
    pub fn line(&self) -> usize {
        self.place.line
    }
}
