//! The host object that owns what the syncer makes there, so that all of it goes when that does.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch::{Receiver, Sender};

use super::health::Health;
use crate::{
    api::{address::Address, json::Json},
    plan::{Plan, Write},
};

const CHECK: &str = "owner";

pub(crate) struct Owner {
    /// As an item of `ownerReferences`.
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

    /// Notes the owner's UID, or that it has been deleted. The host then collects what it owned, and
    /// whatever was made again would stay for ever. So all writes are held until it is back.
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

    /// Gives a host object its owner, if there is one.
    pub fn own(&self, object: &mut Value) {
        own(self.reference.borrow().as_ref(), object);
    }

    /// Whether this host object was made before the owner, or by a release that gave none.
    pub fn is_missing_from(&self, object: &Value) -> bool {
        let mut desired = Value::Null;
        self.own(&mut desired);
        lacks_owner(object, &desired)
    }

    /// Gives the owner to each object that the plan creates or replaces.
    pub fn own_all(&self, plan: &mut Plan) {
        for action in &mut plan.actions {
            if matches!(action.verb, Write::Create | Write::Replace) {
                self.own(&mut action.body);
            }
        }
    }
}

pub(super) fn own(owner: Option<&Value>, object: &mut Value) {
    if let Some(owner) = owner {
        object.at("metadata").put("ownerReferences", json!([owner]));
    }
}

/// Whether `desired` has an owner that `current` has not.
pub(crate) fn lacks_owner(current: &Value, desired: &Value) -> bool {
    let [present, wanted] = [current, desired].map(|it| &it["metadata"]["ownerReferences"]);
    let mut present = present.as_array().into_iter().flatten();
    !wanted.is_null() && !present.any(|owner| owner["uid"] == wanted[0]["uid"])
}
