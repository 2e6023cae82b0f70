//! One entry under `expire`.

use std::time::Duration;

use crate::model::{condition::Condition, rule::Name, target::Kind};

/// A rule that lets an object be deleted after a while, though it is not a mirror.
#[derive(Clone, Debug)]
pub struct Expiry {
    pub(crate) name: Name,
    pub(crate) kind: Kind,
    pub(crate) name_prefix: Option<String>,
    pub(crate) when: Vec<Condition>,
    pub(crate) after: Option<Duration>,
}

impl Expiry {
    /// The rule's name.
    pub fn name(&self) -> &str {
        &self.name.text
    }

    /// How long the object may live. `None` leaves that to the caller.
    pub fn after(&self) -> Option<Duration> {
        self.after
    }
}
