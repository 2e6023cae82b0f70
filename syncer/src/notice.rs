//! What the tenant is told.

use patch_rules::Side;

use crate::{
    client::{ErrorClass, RequestError},
    object::marks::cut,
};

/// A message can quote a tenant's text of any length, and is kept for as long as it holds.
const LONGEST_MESSAGE: usize = 2048;

/// Something that the tenant should see as an event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    pub reason: &'static str,
    pub message: String,
    /// Notices of one reason and topic are counted on one event. `None` makes the message the topic.
    pub topic: Option<String>,
}

impl Notice {
    /// The reason for a fault of a server or of the syncer, as opposed to a refusal.
    pub const SYNC_FAILED: &str = "SyncFailed";

    pub fn new(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message: cut(&message, LONGEST_MESSAGE).into(),
            topic: None,
        }
    }

    pub fn topic(&self) -> &str {
        self.topic.as_ref().unwrap_or(&self.message)
    }

    pub fn of_panic() -> Self {
        let message =
            "This object has met a bug in pod-syncer, which goes on trying. Its log says where.";
        Self::new(Self::SYNC_FAILED, message.into())
    }

    /// `refusal_reason` is the reason if the server has refused, and not failed.
    pub fn of_error(
        refusal_reason: &'static str,
        side: Side,
        error: &RequestError,
        topic: String,
    ) -> Self {
        let (reason, message) = match error.class() {
            ErrorClass::Refused => (
                refusal_reason,
                format!("The {side} cluster refused: {}", error.message),
            ),
            // The cause may name the host's address, which is the operator's business.
            _ if error.code == 0 => (
                Self::SYNC_FAILED,
                format!("The {side} cluster does not answer."),
            ),
            _ => (
                Self::SYNC_FAILED,
                format!("The {side} cluster failed: {error}"),
            ),
        };
        Self {
            reason,
            message,
            topic: Some(topic),
        }
    }
}
