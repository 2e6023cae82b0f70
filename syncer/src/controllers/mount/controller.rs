//! Keeps the host's copies. A key is the address of the virtual ConfigMap or Secret.

use super::copies;
use crate::{
    Action,
    api::{Address, Key, Resource, Side, json::Json},
    cluster::{
        Setup,
        mounts::{Content, KINDS, Mount, Mounts, Use},
        service_links::variables,
        watches::{self, is_new_owner},
    },
    object::{Object, marks},
    plan::{Plan, Write},
    runtime::*,
};

/// At most this many of a source's pods get an event when it cannot be copied. The pod controller warns
/// separately about a pod that waits for the copy.
const MOST_PODS_WARNED: usize = 20;

pub(crate) fn register(setup: &mut Setup) {
    for resource in KINDS {
        // A source is read only when a pod needs it, so the watch only has to report that it has changed.
        setup.watch(Watch {
            trims: vec![|_, _| false],
            ..Watch::of_metadata(Side::Virtual, resource)
        });
        setup.watch(watches::own_objects(&setup.planner, resource));
        setup.allow(Side::Virtual, resource, &["get"]);
        setup.allow(Side::Host, resource, &["get", "create", "update", "delete"]);
    }
    let options = ControllerOptions {
        refusal_reason: |_| "MountFailed",
        ..ControllerOptions::new("mount")
    };
    let mounts = setup.indexes.mounts.clone();
    setup.add(options, MountController { mounts });
}

struct MountController {
    mounts: Mounts,
}

impl MountController {
    fn source_changed(&self, source: &Address, effects: &mut Effects) {
        if let Some(used) = self.mounts.index.lock().used.get_mut(&Mount::of(source)) {
            used.invalidate();
            effects.enqueue(source.clone());
        }
    }

    fn read_again(&self, kinds: &[Resource], effects: &mut Effects) {
        for (mount, used) in &mut self.mounts.index.lock().used {
            if kinds.contains(&mount.resource) {
                used.invalidate();
                effects.enqueue(mount.source());
            }
        }
    }

    fn copy_changed(&self, change: &Change, effects: &mut Effects) {
        let [old, new] = [change.old, change.new].map(|copy| copy.and_then(|copy| digest_of(copy)));
        let source = change
            .new
            .or(change.old)
            .and_then(|copy| copy.source.clone());
        // A pod's token Secret has a source too, but no digest.
        let Some(key) = source.filter(|_| old.is_some() || new.is_some()) else {
            return;
        };
        let source = Address::in_virtual(change.address.resource, key);
        let mut index = self.mounts.index.lock();
        if index
            .used
            .get_mut(&Mount::of(&source))
            .is_some_and(|used| used.compare(new.as_deref()))
        {
            effects.wake(source.clone());
        }
        effects.enqueue(source);
    }
}

fn digest_of(copy: &Object) -> Option<String> {
    copy.definition.annotation(marks::CONTENT)
}

impl Controller for MountController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        match change.kind() {
            (Side::Virtual, Resource::CONFIG_MAP | Resource::SECRET) => {
                self.source_changed(change.address, effects)
            }
            (Side::Host, Resource::CONFIG_MAP | Resource::SECRET) => {
                self.copy_changed(change, effects)
            }
            _ if is_new_owner(change, context) => {
                for mount in self.mounts.index.lock().used.keys() {
                    effects.enqueue(mount.source());
                }
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, _: &Context, effects: &mut Effects) {
        match signal {
            // No pod may have wanted this source until now.
            Signal::Needed(source) | Signal::Invalidated(source)
                if KINDS.contains(&source.resource) =>
            {
                effects.enqueue(source.clone())
            }
            // Sources are not stored, so after a relist any of them may have changed.
            Signal::Listed(Side::Virtual, resource) => self.read_again(&[resource], effects),
            Signal::SettingsChanged => self.read_again(&KINDS, effects),
            _ => {}
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let mount = Mount::of(key);
        let copy = mount.copy(&context.planner.names);
        let is_used = self.mounts.index.lock().used.contains_key(&mount);
        let state = [is_used, context.find(&copy).is_some()];
        Lane::of_copy(Priority::Prerequisite, &key.key, &copy, state)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        vec![Mount::of(key).copy(&context.planner.names)]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        let (names, mount, mut plan) = (
            &context.planner.names,
            Mount::of(request.key),
            Plan::default(),
        );
        let address = mount.copy(names);
        let stored = (context.find(&address)).filter(|_| !matches!(request.reads, [_, None]));
        // The watch has not yet shown the syncer's last write, so no pod may rely on the stored copy.
        let is_cache_stale =
            stored.is_some() && context.stores.is_behind(&address) && request.reads.len() < 2;
        let copy = stored.map(|copy| copy.value());
        let copied = copy
            .as_ref()
            .and_then(|copy| copy.annotation(marks::CONTENT));
        let delete = |copy| Action::delete(address.clone(), copy);
        let is_wanted = self.mounts.is_wanted(&mount, context);
        let mut index = self.mounts.index.lock();
        let unread = index.unread_in(mount.key.namespace()).cloned();
        let used = match index.used.get_mut(&mount) {
            Some(used) if is_wanted => used,
            unwanted => {
                unwanted.into_iter().for_each(Use::invalidate);
                match unread.filter(|_| copy.is_some()) {
                    Some(pod) => plan.waits.push(Address::in_virtual(Resource::POD, pod)),
                    None => plan.actions.extend(copy.as_ref().map(delete)),
                }
                return Step::Apply(plan);
            }
        };
        let mut desired = None;
        if let Some(source) = request.reads.first() {
            let source = source.as_ref().map(|source| source.value());
            if let Some(source) = &source {
                desired = copies::desired(context.planner, &mount, source, &mut plan);
                let Some(desired) = &mut desired else {
                    // Running pods may still mount an earlier copy, so that is left as it is.
                    used.invalidate();
                    return Step::Apply(plan);
                };
                context.owner.own(desired);
            }
            if used.content == Content::Reading {
                let digest = desired
                    .as_ref()
                    .and_then(|it| it.annotation(marks::CONTENT));
                used.content = Content::Known(digest.map(Into::into));
                used.api_keys = variables::api_keys(context.planner, source.as_ref());
            }
        }
        let was_in_sync = used.in_sync;
        let is_in_sync = used.compare(copied) && !is_cache_stale;
        used.in_sync = is_in_sync;
        // A wake also reruns this key, which waits for its source during a read, so only a change wakes.
        if is_in_sync && !was_in_sync {
            effects.wake(request.key.clone());
        }
        let is_unverified = is_cache_stale
            || stored.is_some_and(|copy| !used.verified.covers(copy))
            || copy
                .as_ref()
                .is_some_and(|copy| context.owner.is_missing_from(copy));
        match (request.reads, desired, stored) {
            ([], ..) if !is_in_sync || is_unverified => {
                used.content = Content::Reading;
                return match copy {
                    Some(_) => Step::ReadToConfirm(request.key.clone()),
                    None => Step::Read(request.key.clone()),
                };
            }
            ([None, ..], ..) => plan.actions.extend(copy.as_ref().map(delete)),
            (_, Some(desired), None) => plan.push(Action::create(address, desired)),
            // The store lacks the data, and most of what others have added, which an update must keep.
            ([_], Some(desired), _)
                if is_unverified || desired.annotation(marks::CONTENT) != copied =>
            {
                return Step::Read(address);
            }
            ([_, Some(read)], Some(desired), Some(stored)) if stored.uid == read.uid => {
                used.verified.check(address, read, desired, &mut plan);
            }
            _ => {}
        }
        Step::Apply(plan)
    }

    /// Wakes the pods at once, so that they need not wait for the watch to show the write.
    fn on_result(&mut self, result: &WriteResult, _: &Context, effects: &mut Effects) {
        let WriteResult {
            key,
            action,
            outcome,
            ..
        } = *result;
        if let Outcome::Written { .. } = outcome
            && action.verb != Write::Delete
            && let Some(used) = self.mounts.index.lock().used.get_mut(&Mount::of(key))
        {
            used.verified.note_write(outcome);
            if used.compare(action.body.annotation(marks::CONTENT)) {
                effects.wake(key.clone());
            }
        }
    }

    fn event_subjects(&self, key: &Address) -> Vec<Address> {
        let index = self.mounts.index.lock();
        let pods = index
            .used
            .get(&Mount::of(key))
            .into_iter()
            .flat_map(|used| &used.pods);
        let address = |pod: &Key| Address::in_virtual(Resource::POD, pod.clone());
        pods.take(MOST_PODS_WARNED).map(address).collect()
    }
}
