//! Keeps each namespace's ConfigMap for as long as the namespace has a pod with links.

use std::time::Duration;

use tokio::time::Instant;

use super::config_map;
use crate::{
    api::*,
    cluster::{
        Setup,
        service_links::{ServiceLinks, key_of},
        watches::{self, is_new_owner},
    },
    object::marks,
    plan::{Notice, Plan},
    runtime::*,
};

/// While no pod waits for a ConfigMap, it is written at most this often.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// A stored Service with more JSON than this consists mostly of ports.
const SMALL_SERVICE: usize = 1024;

pub(crate) fn register(setup: &mut Setup) {
    setup.watch(watches::service_addresses());
    setup.watch(watches::own_objects(&setup.planner, Resource::CONFIG_MAP));
    let verbs = ["get", "create", "update", "delete"];
    setup.allow(Side::Host, Resource::CONFIG_MAP, &verbs);
    let links = setup.indexes.links.clone();
    setup.add(ControllerOptions::new("links"), LinksController { links });
}

struct LinksController {
    links: ServiceLinks,
}

impl LinksController {
    fn config_map_changed(&self, change: &Change, effects: &mut Effects) {
        let [old, new] = [change.old, change.new]
            .map(|object| object.map(|object| ConfigMap::from_json(object.without_spec())));
        for namespace in (old.iter().chain(&new)).filter_map(|it| it.annotation(marks::LINKS)) {
            self.compare(namespace, new.as_ref(), effects);
            effects.enqueue(key_of(namespace));
        }
    }

    /// Wakes the namespace's pods if the host has what was planned.
    fn compare(&self, namespace: &str, on_host: Option<&ConfigMap>, effects: &mut Effects) {
        let mut index = self.links.0.lock();
        if (index.0.get_mut(namespace)).is_some_and(|it| it.compare(config_map::content(on_host))) {
            effects.wake(key_of(namespace));
        }
    }
}

impl Controller for LinksController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        match change.kind() {
            (Side::Host, Resource::CONFIG_MAP) => self.config_map_changed(change, effects),
            _ if is_new_owner(change, context) => {
                for namespace in self.links.0.lock().0.keys() {
                    effects.enqueue(key_of(namespace));
                }
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, _: &Context, effects: &mut Effects) {
        if let Signal::Invalidated(key) = signal
            && key.resource == Resource::SERVICE
        {
            effects.enqueue(key.clone());
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let namespace = key.key.namespace();
        let address = config_map::address(&context.planner.names, namespace);
        let is_used = self.links.0.lock().0.contains_key(namespace);
        let state = [is_used, context.find(&address).is_some()];
        Lane::of_copy(Priority::Prerequisite, &key.key, &address, state)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        vec![config_map::address(
            &context.planner.names,
            key.key.namespace(),
        )]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        let (names, name) = (&context.planner.names, request.key.key.namespace());
        let (address, mut plan) = (config_map::address(names, name), Plan::default());
        // The watch may not have shown the syncer's last write yet.
        let is_cache_stale = context.stores.is_behind(&address);
        let stored = (context.find(&address)).filter(|_| !matches!(request.reads, [None]));
        let current = stored.map(|it| it.without_spec());
        let mut index = self.links.0.lock();
        let Some(namespace) = index.0.get_mut(name) else {
            config_map::plan(address, None, current.as_ref(), &mut plan);
            return Step::Apply(plan);
        };
        let lacks_owner = current
            .as_ref()
            .is_some_and(|it| context.owner.is_missing_from(it));
        let unverified = stored
            .filter(|stored| lacks_owner || is_cache_stale || !namespace.verified.covers(stored));
        if namespace.is_current() && unverified.is_none() && request.reads.is_empty() {
            return Step::Apply(plan);
        }
        let rest = (namespace.written_at).and_then(|at| WRITE_INTERVAL.checked_sub(at.elapsed()));
        plan.again_after = rest.filter(|rest| !rest.is_zero() && !namespace.is_awaited());
        if plan.again_after.is_some() {
            return Step::Apply(plan);
        }
        let prefix = format!("{name}/");
        let services = || (context.stores).with_prefix(Side::Virtual, Resource::SERVICE, &prefix);
        let large = || services().filter(|service| service.text_len() > SMALL_SERVICE);
        if large().map(|service| service.text_len()).sum::<usize>() > config_map::MOST_PORT_BYTES
            || large().any(|service| service.is_cut())
        {
            plan.warn(Notice::POD_REFUSED, config_map::over_the_limit());
            return Step::Apply(plan);
        }
        let abridged = (services().filter(|service| service.is_abridged))
            .map(|service| Address::in_virtual(Resource::SERVICE, service.key.clone()));
        if let Some(step) = Step::borrow(context, abridged) {
            return step;
        }
        let services = services().map(|service| Service::from_json(service.value()));
        match config_map::desired(names, name, services) {
            Ok(mut desired) => {
                if let Some(desired) = &mut desired {
                    context.owner.own(desired.json_mut());
                }
                namespace.set_planned(config_map::content(desired.as_ref()));
                let wanted = unverified.zip(unverified.and(desired.as_ref()).cloned());
                config_map::plan(address.clone(), desired, current.as_ref(), &mut plan);
                if !plan.actions.is_empty() {
                    return Step::Apply(plan);
                }
                match (wanted, request.reads) {
                    (Some(_), []) => {
                        return Step::Read(address);
                    }
                    (Some((stored, wanted)), [Some(read)]) if read.uid == stored.uid => {
                        (namespace.verified).check(address, read, wanted.into_json(), &mut plan);
                    }
                    _ => {}
                }
                drop(index);
                if plan.actions.is_empty() {
                    self.compare(name, current.as_ref().map(ConfigMap::of), effects);
                }
            }
            Err(why) => plan.warn(Notice::POD_REFUSED, why),
        }
        Step::Apply(plan)
    }

    /// Wakes the pods at once, so that they need not wait for the watch to show the write.
    fn on_result(&mut self, result: &WriteResult, _: &Context, effects: &mut Effects) {
        let name = result.key.key.namespace();
        if let Outcome::Written { .. } = result.outcome {
            self.compare(name, Some(ConfigMap::of(&result.action.body)), effects);
            if let Some(namespace) = self.links.0.lock().0.get_mut(name) {
                namespace.written_at = Some(Instant::now());
                namespace.verified.note_write(result.outcome);
            }
        }
    }
}
