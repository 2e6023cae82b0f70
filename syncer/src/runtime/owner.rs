//! Tracks the host object that owns everything the syncer creates, so that deleting it cleans up the host.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch::{Receiver, Sender};

use super::health::Health;
use crate::api::{Address, json::Json};

const CHECK: &str = "owner";

pub(crate) struct Owner {
    /// The value has the form of an item of `ownerReferences`.
    reference: Sender<Option<Value>>,
    health: Arc<Health>,
}

impl Owner {
    pub(super) fn new(health: Arc<Health>) -> Self {
        Self {
            reference: Sender::default(),
            health,
        }
    }

    /// Records the owner's UID, or its deletion. After a deletion all writes are held until the owner is
    /// back, since the garbage collector removes its dependents and would never remove new ones.
    pub fn follow(&self, address: &Address, uid: Option<&str>) {
        let Some(uid) = uid else {
            let why = format!(
                "{address} is deleted, and with it all that the syncer has made on the host; to go on without it, restart the syncer"
            );
            return self.health.fail(CHECK, "", why, true);
        };
        self.reference.send_replace(Some(json!({
            "apiVersion": address.resource.api_version(),
            "kind": address.resource.kind(),
            "name": address.key.name(),
            "uid": uid,
        })));
        self.health.pass(CHECK, "");
    }

    pub(super) fn subscribe(&self) -> Receiver<Option<Value>> {
        self.reference.subscribe()
    }

    /// Returns the owner as an item of `ownerReferences`.
    pub fn reference(&self) -> Option<Value> {
        self.reference.borrow().clone()
    }

    /// Gives a host object its owner, if there is one.
    pub fn own(&self, object: &mut Value) {
        own(self.reference.borrow().as_ref(), object);
    }

    /// Says whether this host object lacks the owner, as one made before the owner or by an old release does.
    pub fn is_missing_from(&self, object: &Value) -> bool {
        let mut desired = Value::Null;
        self.own(&mut desired);
        lacks_owner(object, &desired)
    }
}

pub(super) fn own(owner: Option<&Value>, object: &mut Value) {
    if let Some(owner) = owner {
        object.at("metadata").put("ownerReferences", json!([owner]));
    }
}

/// Says whether `desired` has an owner that `current` lacks.
pub(crate) fn lacks_owner(current: &Value, desired: &Value) -> bool {
    let [present, wanted] = [current, desired].map(|it| &it["metadata"]["ownerReferences"]);
    let mut present = present.as_array().into_iter().flatten();
    !wanted.is_null() && !present.any(|owner| owner["uid"] == wanted[0]["uid"])
}
