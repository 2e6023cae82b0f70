//! Runs a pod's [lifecycle](crate::controllers::pod::lifecycle) from the stores, or from live reads
//! where the stores cannot settle it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use patch_rules::Side;
use tracing::Level;

use super::{
    Explainer, Views,
    history::History,
    host_address, host_pod, log,
    snapshot::{Planning, Pods},
    virtual_address, watches,
};
use crate::{
    Permission, Planner, Purpose,
    controllers::pod::stuck,
    lock::locked,
    object::{
        address::{Address, Key, Resource},
        api::{Pod, View},
        stored::{Object, Phase},
    },
    plan::Plan,
    runtime::{
        Change, Context, Controller, Effects, Lane, Operation, Outcome, Priority, Request, Step,
        Traits, Watch, WriteResult, log::Line,
    },
};

pub(crate) struct LifecycleController {
    views: Views,
    pub(super) history: Arc<Mutex<History>>,
    /// The pods whose host name someone else's pod has, which no store will ever show.
    name_taken: BTreeSet<Key>,
    /// The stored resource version of a host pod that a read found gone, and whose DELETED event
    /// has been waited for.
    awaited_deletions: BTreeMap<Key, u64>,
    /// For a plan that is one status, the host pod's resource version that it was made from.
    status_from: BTreeMap<Key, u64>,
    /// The resource versions that such a status has left, at which there is nothing to plan.
    settled: BTreeMap<Key, [u64; 2]>,
}

impl LifecycleController {
    pub fn new(views: Views) -> Self {
        Self {
            views,
            history: Arc::default(),
            name_taken: BTreeSet::new(),
            awaited_deletions: BTreeMap::new(),
            status_from: BTreeMap::new(),
            settled: BTreeMap::new(),
        }
    }

    pub fn explainer(&self) -> Explainer {
        Explainer {
            views: self.views.clone(),
            history: self.history.clone(),
        }
    }

    fn forget(&mut self, pod: &Key) {
        self.name_taken.remove(pod);
        self.awaited_deletions.remove(pod);
        self.status_from.remove(pod);
        self.settled.remove(pod);
    }

    fn plan(&self, request: &Request, pods: Pods, context: &Context) -> Plan {
        let planning = Planning {
            views: &self.views,
            history: &locked(&self.history),
            context,
            key: &request.key.key,
            refused: request.refused_fields,
        };
        planning.lifecycle(pods, |snapshot, plan| {
            let troubled = plan
                .needs
                .iter()
                .find_map(|need| Some((need.clone(), context.problem(need)?)));
            if let Some((need, problem)) = troubled {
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

    /// `None` if the stores cannot settle it.
    fn reconcile_stored(&mut self, request: &Request, context: &Context) -> Option<Step> {
        let key = &request.key.key;
        let (virtual_pod, host) = (context.stores.find(request.key), host_pod(key, context));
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
        let plan = self.plan(
            request,
            Pods {
                virtual_pod,
                host,
                are_live: false,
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
        // The name may have passed to another pod while the second read was under way.
        let is_overtaken = |(read, stored): (&Arc<Object>, &Arc<Object>)| {
            stored.uid != read.uid && stored.resource_version > read.resource_version
        };
        if pods.host.zip(stored_host).is_some_and(is_overtaken) {
            effects.enqueue(request.key.clone());
            return Step::Idle;
        }
        self.name_taken.remove(key);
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
        // The DELETED event has the exit codes, so it is waited for, for a while.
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
        // A relist may skip the whole life of a pod that only this read has shown.
        let unseen = both.into_iter().filter(|(address, pod)| {
            let stored = context.stores.find(address);
            pod.is_some_and(|pod| stored.is_none_or(|stored| stored.uid != pod.uid))
        });
        plan.waits
            .extend(unseen.map(|(address, _)| address.clone()));
        if is_foreign && plan.again_after.is_some() {
            self.name_taken.insert(key.clone());
        }
        Step::Apply(plan)
    }
}

impl Controller for LifecycleController {
    fn traits(&self) -> Traits {
        Traits {
            reads_when_in_doubt: true,
            leaves_out_refused_fields: true,
            ..Traits::new("pod", Traits::status_or_host_refused)
        }
    }

    fn watches(&self, planner: &Planner) -> Vec<Watch> {
        watches::all(planner)
    }

    fn permissions(&self, _: &Planner) -> Vec<Permission> {
        let on = |side, verbs| Permission::new(side, Resource::POD, verbs);
        vec![
            on(Side::Host, &["get", "create", "delete"]),
            on(Side::Virtual, &["get", "delete"]),
            on(Side::Virtual, &["patch"]).on_subresource("status"),
            on(Side::Virtual, &["create"]).on_subresource("binding"),
        ]
    }

    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        match change.kind() {
            _ if watches::is_new_owner(change, context) => {
                (context.owner).follow(change.address, change.new.map(|it| &*it.uid));
            }
            (Side::Virtual, Resource::POD) => {
                if change.old_is_gone() {
                    self.forget(&change.address.key);
                    effects.reset(change.address.clone());
                }
                if change.new.is_none() {
                    locked(&self.history).virtual_pod_gone(change, context);
                }
                effects.enqueue(change.address.clone());
            }
            (Side::Host, Resource::POD) => {
                locked(&self.history).host_pod_changed(change, context);
                for pod in change.sources() {
                    effects.enqueue(virtual_address(pod));
                }
            }
            _ => {}
        }
    }

    fn on_list(&mut self, kind: (Side, Resource), context: &Context, _: &mut Effects) {
        if kind == (Side::Virtual, Resource::POD) {
            locked(&self.history).virtual_pods_listed(context);
        }
    }

    fn on_settings(&mut self, context: &Context, effects: &mut Effects) {
        self.status_from.clear();
        self.settled.clear();
        for pod in context.stores.all(Side::Virtual, Resource::POD) {
            effects.enqueue(virtual_address(&pod.key));
        }
    }

    fn on_start(&mut self, context: &Context) {
        watches::warn_of_missing(context);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let host = host_pod(&key.key, context);
        let (priority, side, operation) = match (context.stores.find(key), host) {
            (None, host) => {
                host.filter(|host| host.source.as_ref() == Some(&key.key))?;
                (Priority::Status, Side::Host, "delete")
            }
            (Some(pod), Some(host)) if pod.is_terminating && !host.is_terminating => {
                (Priority::Status, Side::Host, "delete")
            }
            (Some(pod), _)
                if pod.is_terminating
                    || pod.phase != Phase::Pending
                    || locked(&self.history).deleted(&key.key).is_some() =>
            {
                (Priority::Status, Side::Virtual, "status")
            }
            (Some(pod), Some(_)) if pod.definition.node_name.is_none() => {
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
        vec![key.clone(), host_address(&key.key, context.planner)]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        let key = &request.key.key;
        let read = |address| Step::Read {
            address,
            confirm_absence: true,
        };
        self.status_from.remove(key);
        let step = match request.reads {
            [] => {
                let trusts_stores = !request.stores_in_doubt && !self.name_taken.contains(key);
                let step = trusts_stores.then(|| self.reconcile_stored(request, context));
                // The host first: a host pod that is read after its virtual pod could be its successor's.
                step.flatten()
                    .unwrap_or_else(|| read(host_address(key, context.planner)))
            }
            [host] => {
                if let Some(host) = host {
                    locked(&self.history).host_pod_read(host, context);
                }
                read(request.key.clone())
            }
            [host, virtual_pod, ..] => {
                let (virtual_pod, host) = (virtual_pod.as_ref(), host.as_ref());
                self.reconcile_live(
                    request,
                    Pods {
                        virtual_pod,
                        host,
                        are_live: true,
                    },
                    context,
                    effects,
                )
            }
        };
        // No DELETED event would come to drop it.
        if context.stores.find(request.key).is_none() {
            self.name_taken.remove(key);
        }
        step
    }

    fn on_result(&mut self, result: &WriteResult, context: &Context, effects: &mut Effects) {
        let (key, action) = (&result.key.key, result.action);
        let status_from = self.status_from.remove(key);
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
            ) if context.stores.is_behind(&action.target)
                && context.stores.find(result.key).is_some() =>
            {
                locked(&self.history).host_pod_created(key, written);
            }
            (Outcome::Written { .. }, Purpose::Fail) => {
                let line = Line {
                    level: Level::WARN,
                    message: format_args!("failed a pod whose outcome is unknown"),
                    why: Some(Pod::of(&action.body).status().message()),
                };
                log(key, &line, context.planner);
            }
            // The next plan shows the failure on the pod.
            (Outcome::Failed { .. }, Purpose::Create) if context.problem(result.key).is_some() => {
                effects.enqueue(result.key.clone());
            }
            _ => {}
        }
    }

    fn log(&self, key: &Address, line: &Line, planner: &Planner) {
        log(&key.key, line, planner);
    }
}
