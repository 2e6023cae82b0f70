//! Defines the messages that the tenant sees as events.

use crate::object::marks::truncate;

/// Messages are truncated, since they can quote a tenant's text of any length and are kept in memory.
const LONGEST_MESSAGE: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    pub reason: &'static str,
    pub message: String,
    /// Notices of one reason and topic are counted on one event. `None` makes the message the topic.
    pub topic: Option<String>,
}

impl Notice {
    /// A server or the syncer has failed, as opposed to refusing the object.
    pub const SYNC_FAILED: &str = "SyncFailed";
    /// The syncer itself keeps a pod off the host, permanently or for now.
    pub const POD_REFUSED: &str = "PodRefused";
    /// The syncer keeps a copied object, or a part of it, off the host.
    pub const SYNC_REFUSED: &str = "SyncRefused";
    /// The tenant's edit of an object does not take effect.
    pub const EDIT_REFUSED: &str = "EditRefused";
    /// Another object has the name that this object would get on the host.
    pub const HOST_NAME_TAKEN: &str = "HostNameTaken";
    /// A rule that only warns would stop this write. The notice's topic is the rule's name.
    pub const WOULD_BE_DENIED: &str = "WouldBeDenied";

    /// The syncer makes no write for now.
    pub const WRITES_HELD: &str = "WritesHeld";
    /// A network policy's copy allows less than the policy does.
    pub const POLICY_NARROWED: &str = "PolicyNarrowed";
    /// The host's autoscaler adds no node for a pod.
    pub const NO_NEW_NODE: &str = "NoNewNode";
    /// The host has stored a pod without some of its fields.
    pub const FIELDS_DROPPED: &str = "FieldsDropped";

    /// Says whether a warning of this reason is about an object that has reached the host all the same.
    pub fn is_advice(reason: &str) -> bool {
        let advice = [
            Self::POLICY_NARROWED,
            Self::NO_NEW_NODE,
            Self::FIELDS_DROPPED,
            Self::WOULD_BE_DENIED,
        ];
        advice.contains(&reason)
    }

    pub fn new(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message: truncate(&message, LONGEST_MESSAGE).into(),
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
}
