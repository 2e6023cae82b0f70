//! Runs a pod's [lifecycle](crate::controllers::pod::lifecycle) from the stores, or from live reads where the
//! stores are not enough.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tracing::Level;

use super::{
    history::{History, is_removal},
    namespace_address, prerequisites,
    snapshot::{Planning, Pods},
};
use crate::{
    Purpose,
    api::{Address, Key, Pod, Resource, Side, View},
    cluster::{
        Indexes,
        nodes::record::is_mirrored,
        pods::{Phase, StoredPod, host_address, host_pod, log, virtual_address},
        watches::UNLABELLED,
    },
    controllers::pod::stuck,
    object::Object,
    plan::Plan,
    runtime::*,
};

pub(super) struct LifecycleController {
    indexes: Indexes,
    history: Arc<Mutex<History>>,
    /// Holds the pods whose host pod may lack our label, and so be missing from the store. The value says
    /// whether a live read has begun since we learnt that.
    unwatched: BTreeMap<Key, bool>,
    /// For each plan that creates a host pod, holds a resource version that the host had reached before it.
    creating_after: BTreeMap<Key, u64>,
    /// Holds the stored resource version of each host pod that a read found gone, once we have waited for its
    /// DELETED event.
    awaited_deletions: BTreeMap<Key, u64>,
    /// For each plan that only writes a status, holds the host pod's resource version that the plan read.
    status_from: BTreeMap<Key, u64>,
    /// Holds both pods' resource versions after such a status write. At these there is nothing to plan.
    settled: BTreeMap<Key, [u64; 2]>,
}

impl LifecycleController {
    pub fn new(indexes: Indexes, history: Arc<Mutex<History>>) -> Self {
        Self {
            indexes,
            history,
            unwatched: BTreeMap::new(),
            creating_after: BTreeMap::new(),
            awaited_deletions: BTreeMap::new(),
            status_from: BTreeMap::new(),
            settled: BTreeMap::new(),
        }
    }

    fn forget(&mut self, pod: &Key) {
        self.history.lock().searches.forget(pod);
        self.creating_after.remove(pod);
        self.awaited_deletions.remove(pod);
        self.status_from.remove(pod);
        self.settled.remove(pod);
    }

    fn plan(&self, request: &Request, pods: Pods, context: &Context) -> Plan {
        let planning = Planning {
            indexes: &self.indexes,
            history: &self.history.lock(),
            context,
            key: &request.key.key,
            refused: request.refused_fields,
            may_search: true,
        };
        planning.lifecycle(pods, |snapshot, plan| {
            let failing = plan
                .needs
                .iter()
                .find_map(|need| Some((need.clone(), context.problem(need)?)));
            if let Some((need, problem)) = failing {
                plan.waits.push(need);
                plan.warnings.push(problem.clone());
            }
            let create = plan
                .actions
                .iter()
                .find(|action| action.purpose == Purpose::Create);
            let failure = create.and_then(|create| request.problem_of(create));
            if let Some(why) = failure.or(plan.warnings.first()).cloned() {
                stuck::plan(snapshot, &why, plan);
            }
        })
    }

    /// Plans from the stores. Returns `None` if the plan needs live reads.
    fn reconcile_stored(&mut self, request: &Request, context: &Context) -> Option<Step> {
        let key = &request.key.key;
        let (virtual_pod, host) = (context.find(request.key), host_pod(key, context));
        let resource_versions = virtual_pod
            .zip(host)
            .map(|(a, b)| [a.resource_version, b.resource_version]);
        if self
            .settled
            .remove(key)
            .is_some_and(|settled| Some(settled) == resource_versions)
        {
            return Some(Step::Idle);
        }
        let on_host = host_address(key, context.planner);
        let step = Step::borrow(
            context,
            [request.key.clone(), on_host, namespace_address(key)],
        );
        if step.is_some() {
            return step;
        }
        let plan = self.plan(
            request,
            Pods {
                virtual_pod,
                host,
                are_live: false,
                is_on_tenants_node: None,
            },
            context,
        );
        if let Some([_, host]) = resource_versions.filter(|_| plan.is_just(Purpose::Status)) {
            self.status_from.insert(key.clone(), host);
        }
        (!plan.confirm).then_some(Step::Apply(plan))
    }

    fn reconcile_live(
        &mut self,
        request: &Request,
        pods: Pods,
        context: &Context,
        effects: &mut Effects,
    ) -> Step {
        let (key, names) = (&request.key.key, &context.planner.names);
        let (on_host, stored_host) = (host_address(key, context.planner), host_pod(key, context));
        // Another host pod may have taken the name while the virtual pod was being read.
        let is_overtaken = |(read, stored): (&Arc<Object>, &Arc<Object>)| {
            stored.uid != read.uid && stored.resource_version > read.resource_version
        };
        let is_replaced = |read: &Arc<Object>| {
            self.history.lock().has_created_after(read, names)
                && names.source(&read.without_spec()).is_none()
        };
        if pods.host.zip(stored_host).is_some_and(is_overtaken)
            || pods.host.is_some_and(is_replaced)
        {
            effects.enqueue(request.key.clone());
            return Step::Idle;
        }
        // The watch may also have shown a later state of the host pod that was read, or its removal.
        let is_later = |stored: &&Arc<Object>| {
            !stored.is_abridged && pods.host.is_some_and(|read| stored.is_same_or_newer(read))
        };
        let is_there = |read: &&Arc<Object>| !self.history.lock().saw_removal(key, read);
        let pods = Pods {
            host: stored_host.filter(is_later).or(pods.host.filter(is_there)),
            ..pods
        };
        if let Some(step) = Step::borrow(context, [namespace_address(key)]) {
            return step;
        }
        if self.unwatched.get(key) == Some(&true) {
            self.unwatched.remove(key);
        }
        let source = pods
            .host
            .and_then(|host| names.source(&host.without_spec()));
        let is_foreign = pods.host.is_some() && source.is_none();
        let both = [(request.key, pods.virtual_pod), (&on_host, pods.host)];
        for (address, pod) in both.into_iter().take(if is_foreign { 1 } else { 2 }) {
            if let Some(pod) = pod {
                effects.expect(address.clone(), pod.resource_version);
            }
        }
        // The host pod's DELETED event has the exit codes, so we wait a while for that event.
        if let Some(stored) = stored_host.filter(|host| host.source.as_ref() == Some(key))
            && pods.virtual_pod.is_some()
            && source.is_none_or(|source| source.pod != *key)
            && self
                .awaited_deletions
                .insert(key.clone(), stored.resource_version)
                != Some(stored.resource_version)
        {
            effects.expect_change(on_host, stored.resource_version);
            effects.enqueue(request.key.clone());
            return Step::Apply(Plan::default());
        }
        let mut plan = self.plan(request, pods, context);
        if plan.confirm
            && let Some(node) = pods.virtual_pod.and_then(|pod| pod.node_name().cloned())
        {
            return Step::List(Address::in_virtual(Resource::NODE, node));
        }
        if let Some(pod) = pods.virtual_pod.filter(|_| plan.searches_history) {
            let mut history = self.history.lock();
            let newest = stored_host.or(history.deleted(key)).cloned();
            let question = history.searches.ask(pod, newest.as_ref(), context);
            effects.search_history(request.key.clone(), question);
            // An empty plan would have the runtime forget how often the create has failed.
            if plan.actions.is_empty() {
                return Step::Idle;
            }
        }
        // A relist may skip the whole life of a pod that only this read has shown, so the plan waits on it.
        let unseen = both.into_iter().filter(|(address, pod)| {
            let stored = context.find(address);
            pod.is_some_and(|pod| stored.is_none_or(|stored| stored.uid != pod.uid))
        });
        plan.waits
            .extend(unseen.map(|(address, _)| address.clone()));
        if is_foreign && plan.again_after.is_some() {
            self.unwatched.insert(key.clone(), false);
        }
        Step::Apply(plan)
    }
}

impl Controller for LifecycleController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        match change.kind() {
            (Side::Virtual, Resource::POD) => {
                if change.old_is_gone() {
                    self.forget(&change.address.key);
                    effects.reset(change.address.clone());
                }
                if change.new.is_none() {
                    self.history.lock().virtual_pod_gone(change, context);
                }
                effects.enqueue(change.address.clone());
            }
            (Side::Host, Resource::POD) => {
                let is_removal = is_removal(change);
                self.history
                    .lock()
                    .host_pod_changed(change, is_removal, context);
                // A host pod that has left the watch without being removed may still be running.
                let left = change.old.filter(|_| change.old_is_gone() && !is_removal);
                self.unwatched
                    .extend(left.and_then(|host| Some((host.source.clone()?, false))));
                for pod in change.sources() {
                    effects.enqueue(virtual_address(pod));
                }
            }
            (Side::Host, UNLABELLED) => {
                for pod in change.sources() {
                    self.unwatched.insert(pod.clone(), false);
                    effects.enqueue(virtual_address(pod));
                }
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        match signal {
            Signal::Listed(Side::Virtual, Resource::POD) => {
                self.history.lock().virtual_pods_listed(context)
            }
            Signal::SettingsChanged => {
                self.status_from.clear();
                self.settled.clear();
                for pod in context.stores.all(Side::Virtual, Resource::POD) {
                    effects.enqueue(virtual_address(&pod.key));
                }
            }
            Signal::Started => prerequisites::warn_of_missing(context),
            Signal::HistorySearched(key, result) => {
                let mut history = self.history.lock();
                history.searched(&key.key, result);
                // If the virtual pod is already gone, no later event would clear this search.
                if context.find(key).is_none() {
                    history.searches.forget(&key.key);
                }
                effects.enqueue(key.clone());
            }
            _ => {}
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let host = host_pod(&key.key, context);
        let (priority, side, operation) = match (context.find(key), host) {
            (None, host) => {
                let is_orphan = host.is_some_and(|host| host.source.as_ref() == Some(&key.key));
                if !is_orphan && !self.unwatched.contains_key(&key.key) {
                    return None;
                }
                (Priority::Status, Side::Host, "delete")
            }
            (Some(pod), Some(host)) if pod.is_terminating && !host.is_terminating => {
                (Priority::Status, Side::Host, "delete")
            }
            (Some(pod), _)
                if pod.is_terminating
                    || pod.phase() != Phase::Pending
                    || self.history.lock().deleted(&key.key).is_some() =>
            {
                (Priority::Status, Side::Virtual, "status")
            }
            (Some(pod), Some(_)) if pod.node_name().is_none() => {
                (Priority::Start, Side::Virtual, "binding")
            }
            (Some(_), Some(_)) => (Priority::Start, Side::Virtual, "status"),
            (Some(_), None) => (Priority::Create, Side::Host, "create"),
        };
        Some(Lane::new(
            priority,
            Operation::new(side, Resource::POD, operation),
            key.key.namespace(),
        ))
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        // The watch may never show what has become of a host pod that no longer matches its selector.
        let is_watched = !self.unwatched.contains_key(&key.key);
        let host = is_watched.then(|| host_address(&key.key, context.planner));
        [key.clone()].into_iter().chain(host).collect()
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        let key = &request.key.key;
        let read = Step::ReadToConfirm;
        self.status_from.remove(key);
        self.creating_after.remove(key);
        let step = match request.reads {
            // The search's answer queues the key again.
            [] if self.history.lock().searches.is_running(key) => Step::Idle,
            [] => {
                let unwatched = self.unwatched.get_mut(key);
                let trusts_stores = !request.stores_may_be_stale && unwatched.is_none();
                unwatched.into_iter().for_each(|is_read| *is_read = true);
                let step = trusts_stores.then(|| self.reconcile_stored(request, context));
                // The host pod is read first. If read second, it could belong to a newer pod of this name.
                step.flatten()
                    .unwrap_or_else(|| read(host_address(key, context.planner)))
            }
            [host] => {
                if let Some(host) = host {
                    self.history.lock().host_pod_read(host, context);
                }
                read(request.key.clone())
            }
            [host, virtual_pod, node @ ..] => {
                let is_tenants = |node: &Arc<Object>| !is_mirrored(&node.without_spec());
                let pods = Pods {
                    virtual_pod: virtual_pod.as_ref(),
                    host: host.as_ref(),
                    are_live: true,
                    is_on_tenants_node: node.first().map(|it| it.as_ref().is_some_and(is_tenants)),
                };
                self.reconcile_live(request, pods, context, effects)
            }
        };
        if let Step::Apply(plan) = &step
            && plan.actions.iter().any(|it| it.purpose == Purpose::Create)
        {
            let reached = self.history.lock().searches.reached;
            self.creating_after.insert(key.clone(), reached);
        }
        step
    }

    fn on_result(&mut self, result: &WriteResult, context: &Context, effects: &mut Effects) {
        let (key, action) = (&result.key.key, result.action);
        let status_from = self.status_from.remove(key);
        let is_stored = context.find(result.key).is_some();
        if let Some(after) = self.creating_after.remove(key).filter(|_| is_stored)
            && let Outcome::Failed {
                may_be_stored: true,
                ..
            } = result.outcome
        {
            self.history.lock().searches.may_have_been_sent(key, after);
        }
        match (result.outcome, action.purpose) {
            (
                Outcome::Written {
                    resource_version: Some(written),
                },
                Purpose::Status,
            ) => {
                self.settled
                    .extend(status_from.map(|host| (key.clone(), [written, host])));
            }
            (
                Outcome::Written {
                    resource_version: Some(written),
                },
                Purpose::Create,
            ) if is_stored => self.history.lock().host_pod_created(key, written, context),
            (Outcome::Written { .. }, Purpose::Fail) => {
                let line = Line {
                    level: Level::WARN,
                    message: format_args!("failed a pod whose outcome is unknown"),
                    why: Some(Pod::of(&action.body).status().message()),
                };
                log(result.key, &line, context.planner);
            }
            // The next plan shows the failure on the pod.
            (Outcome::Failed { .. }, Purpose::Create) if context.problem(result.key).is_some() => {
                effects.enqueue(result.key.clone());
            }
            _ => {}
        }
    }
}
