//! Plans the writes that one source and its copy need.

use std::time::Duration;

use serde_json::Value;

use super::CopiedKind;
use crate::{
    Action, Planner,
    api::{Address, Key, View, json::Json},
    object::cut,
    plan::{Notice, Plan},
};

/// The watch does not show a host object that lacks our label, so only polling notices its deletion.
const UNWATCHED_POLL: Duration = Duration::from_secs(10);

pub(super) struct Snapshot<'a> {
    pub planner: &'a Planner,
    pub key: &'a Key,
    /// This is `None` only if the server has said that there is no source, or there is no copy to delete.
    pub source: Option<&'a Value>,
    /// This object has the copy's name on the host, whether or not the syncer created it.
    pub on_host: Option<&'a Value>,
    /// Adds the owner reference to a copy.
    pub own: &'a dyn Fn(&mut Value),
}

impl<V: View> CopiedKind<V> {
    pub(super) fn copy_address(&self, source: &Key, planner: &Planner) -> Address {
        Address::on_host(self.resource, &planner.names.host_name(source))
    }

    pub(super) fn plan(&self, snapshot: &Snapshot) -> Plan {
        let Snapshot {
            planner,
            key,
            source,
            on_host,
            ..
        } = *snapshot;
        let (address, mut plan) = (self.copy_address(key, planner), Plan::default());
        let copy = on_host.filter(|it| planner.names.was_made_for(it).as_ref() == Some(key));
        match (source, on_host, copy) {
            (None, _, Some(copy)) if !copy.is_terminating() => {
                plan.push(Action::delete(address, copy));
            }
            (None, ..) => {}
            (Some(_), Some(other), None) => {
                let why = format!(
                    "Another object has this one's name on the host, {}. This one has no effect there until that one is gone.",
                    other.name()
                );
                plan.warn(Notice::HOST_NAME_TAKEN, why);
                plan.waits.push(address);
                plan.again_after = planner
                    .names
                    .stands_for(other)
                    .is_none()
                    .then_some(UNWATCHED_POLL);
            }
            (Some(source), _, copy) => {
                match (self.desired(snapshot, source, copy), copy) {
                    (Err(why), _) => plan.warn("SyncRefused", why),
                    (Ok(desired), None) => plan.push(Action::create(address, desired)),
                    (Ok(desired), Some(copy)) => {
                        plan.actions.extend(Action::update(address, copy, &desired))
                    }
                }
                plan.actions
                    .extend(copy.and_then(|copy| self.status_patch(key, source, copy)));
            }
        }
        plan
    }

    fn desired(
        &self,
        snapshot: &Snapshot,
        source: &Value,
        copy: Option<&Value>,
    ) -> Result<Value, String> {
        if let Some(cut) = cut::of(source).first() {
            return Err(format!(
                "Its {}.{} is too large to be sent to the host.",
                cut.part, cut.field
            ));
        }
        let mut desired = copy.cloned().unwrap_or_else(|| self.resource.named(""));
        (self.translate)(snapshot.planner, V::of(source), V::of_mut(&mut desired))?;
        // The marks come last, so that no translation can lose them.
        snapshot
            .planner
            .names
            .mark_as_copy(self.resource, source, &mut desired);
        (snapshot.own)(&mut desired);
        Ok(desired)
    }

    fn status_patch(&self, key: &Key, source: &Value, copy: &Value) -> Option<Action> {
        let (status, mut desired) = (self.status?, source.clone());
        status(V::of(copy), V::of_mut(&mut desired));
        let address = Address::in_virtual(self.resource, key.clone());
        Action::update_status(address, source, &desired)
    }
}
