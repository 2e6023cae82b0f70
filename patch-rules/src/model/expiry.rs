//! This module defines an entry under `expire`.

use std::time::Duration;

use crate::model::{condition::Condition, rule::Name, target::Kind};

/// An expiry is a rule that lets an object be deleted after a while, although the object is not a
/// mirror.
#[derive(Clone, Debug)]
pub struct Expiry {
    pub(crate) name: Name,
    pub(crate) kind: Kind,
    pub(crate) name_prefix: Option<String>,
    pub(crate) when: Vec<Condition>,
    pub(crate) after: Option<Duration>,
}

impl Expiry {
    /// Returns the rule's name.
    pub fn name(&self) -> &str {
        &self.name.text
    }

    /// Returns how long the object may live. `None` leaves that choice to the caller.
    pub fn after(&self) -> Option<Duration> {
        self.after
    }
}
