//! Plans the writes that one source and its copy need.

use std::{borrow::Cow, time::Duration};

use serde_json::{Value, json};

use super::{Copies, merge::merged};
use crate::{
    Action, Planner,
    api::{Address, AnyObject, Key, Side, View, json::Json},
    object::cut,
    plan::{Notice, Plan, admission::Admission},
    runtime::lacks_owner,
};

/// The watch does not show a host object that lacks our label, so only polling notices its deletion.
const UNWATCHED_POLL: Duration = Duration::from_secs(10);

pub(crate) struct Snapshot<'a> {
    pub planner: &'a Planner,
    pub key: &'a Key,
    pub source: Option<&'a Value>,
    /// This object has the copy's name on the host, whether or not the syncer created it.
    pub on_host: Option<&'a Value>,
    /// Both objects were read from their servers, and not from the stores.
    pub is_live: bool,
    /// Every copy gets this owner reference.
    pub owner: Option<Value>,
}

impl<'a> Snapshot<'a> {
    /// Returns the host's object if it is this source's copy.
    pub fn copy(&self) -> Option<&'a Value> {
        let names = &self.planner.names;
        (self.on_host).filter(|it| names.was_made_for(it).as_ref() == Some(self.key))
    }
}

impl Copies {
    pub fn address(self, source: &Key, planner: &Planner) -> Address {
        Address::on_host(self.resource, &planner.names.host_name(source))
    }

    /// `translate` takes the source, and returns its copy, or `None` if this source needs no copy. Its error
    /// becomes a Warning event on the source, and the host's copy then stays as it is.
    pub fn plan(
        self,
        snapshot: &Snapshot,
        plan: &mut Plan,
        translate: impl FnOnce(&Value, &mut Plan) -> Result<Option<Value>, String>,
    ) {
        let address = self.address(snapshot.key, snapshot.planner);
        let wanted = snapshot
            .source
            .map_or(Ok(None), |source| match cut::of(source).first() {
                Some(cut) => Err(format!(
                    "Its {}.{} is too large to be sent to the host.",
                    cut.part, cut.field
                )),
                None => translate(source, plan),
            });
        match (wanted, snapshot.on_host, snapshot.copy()) {
            (Err(why), ..) => plan.warn(Notice::SYNC_REFUSED, why),
            (Ok(None), _, Some(copy)) if !copy.is_terminating() => {
                // A store may be behind, and a deletion cannot be undone.
                plan.confirm = true;
                plan.push(Action::delete(address, copy).only_if_unchanged());
            }
            (Ok(None), ..) => {}
            (Ok(Some(_)), Some(other), None) => {
                let why = format!(
                    "Another object has this one's name on the host, {}. This one has no effect there until that one is gone.",
                    other.name()
                );
                plan.warn(Notice::HOST_NAME_TAKEN, why);
                plan.waits.push(address);
                let is_watched = snapshot.planner.names.stands_for(other).is_some();
                plan.again_after = (!is_watched).then_some(UNWATCHED_POLL);
            }
            (Ok(Some(wanted)), _, copy) => match (self.desired(snapshot, wanted, plan), copy) {
                (Some(desired), None) => plan.push(Action::create(address, desired)),
                (Some(desired), Some(copy)) => {
                    plan.actions.extend(Action::update(address, copy, &desired))
                }
                (None, _) => {}
            },
        }
    }

    /// Returns what the host must have for a translated source, or `None` if a rule refuses it.
    pub fn desired(self, snapshot: &Snapshot, mut wanted: Value, plan: &mut Plan) -> Option<Value> {
        let (names, source) = (&snapshot.planner.names, snapshot.source?);
        let mut admission = Admission::new(snapshot.planner, self.rules, Side::Host)
            .source(Some(Cow::Borrowed(source)));
        AnyObject::of_mut(&mut wanted)
            .metadata_mut()
            .set_name(names.host_name(snapshot.key));
        admission.mutate(&mut wanted, plan);
        let mut desired = merged(snapshot.copy(), wanted);
        let is_allowed = match snapshot.copy() {
            None => admission.allows_create(&desired, plan),
            Some(copy) => {
                let enforced = admission.enforce(None, copy, &mut desired, plan);
                desired == *copy || admission.allows(None, copy, &desired, enforced, plan)
            }
        };
        // The marks come last, so that no translation and no rule can lose them.
        names.mark_as_copy(self.resource, source, &mut desired);
        let owned =
            (snapshot.owner.as_ref()).map(|it| json!({"metadata": {"ownerReferences": [it]}}));
        if let Some(owned) = owned.filter(|owned| lacks_owner(&desired, owned)) {
            json_patch::merge(&mut desired, &owned);
        }
        is_allowed.then_some(desired)
    }
}
