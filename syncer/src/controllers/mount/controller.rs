//! Keeps the host's copies. A key is the address of the virtual ConfigMap or Secret.

use std::collections::BTreeSet;

use patch_rules::Side;

use super::{
    Mount, copies,
    index::{Content, MountView, Use},
};
use crate::{
    Permission, Planner, Scheduler,
    controllers::{
        links::variables,
        node::NodeView,
        pod::{VirtualNode, host_pod, is_new_owner, is_virtually_scheduled, stands_for, translate},
    },
    lock::locked,
    object::{
        address::{Address, Key, Resource},
        api::{ObjectMeta, Pod, PodSpec, View},
        json::Json,
        marks,
        stored::{Object, Phase},
    },
    plan::{Plan, Write},
    runtime::{
        Change, Context, Controller, Effects, Lane, Operation, Outcome, Priority, Request,
        Selector, Step, Traits, Watch, WriteResult,
    },
};

const KINDS: [Resource; 2] = [Resource::CONFIG_MAP, Resource::SECRET];

/// How many of the pods that use a source are told when it cannot be copied. A pod that waits for
/// the copy says so itself.
const MOST_PODS_WARNED: usize = 20;

pub(crate) struct MountController {
    view: MountView,
    nodes: NodeView,
    /// The pods that an embedder's filter keeps from the host.
    filtered_out: BTreeSet<Key>,
}

impl MountController {
    pub fn new(nodes: NodeView) -> Self {
        Self {
            view: MountView::default(),
            nodes,
            filtered_out: BTreeSet::new(),
        }
    }

    pub fn view(&self) -> MountView {
        self.view.clone()
    }

    fn pod_changed(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let (key, mut index) = (&change.address.key, locked(&self.view.0));
        // A pod that has ended reads nothing, and its copies would count against the host's quota.
        let [old, new] =
            [change.old, change.new].map(|pod| pod.filter(|pod| pod.phase != Phase::Terminal));
        if change.is_another_object() || change.is_edit() || old.is_some() != new.is_some() {
            let mounts = new.map(|pod| mounts_of(pod)).unwrap_or_default();
            for mount in index.set(key, mounts) {
                effects.enqueue(mount.source());
            }
        }
        let Some(pod) = change.new else {
            self.filtered_out.remove(key);
            return;
        };
        // A pod that someone else binds may never go to the host, and its copies must then leave.
        let was_bound = change
            .old
            .is_some_and(|old| old.definition.node_name != pod.definition.node_name);
        if was_bound && host_pod(key, context).is_none() {
            for mount in index.of_pod(key) {
                effects.enqueue(mount.source());
            }
        }
        if let Some(filter) = context
            .planner
            .filter
            .as_ref()
            .filter(|_| !index.of_pod(key).is_empty())
        {
            // In this order, a filter that panics sends no Secret to the host.
            self.filtered_out.insert(key.clone());
            if filter(&pod.value()) {
                self.filtered_out.remove(key);
            }
        }
    }

    fn source_changed(&self, source: &Address, effects: &mut Effects) {
        if let Some(used) = locked(&self.view.0).used.get_mut(&Mount::of(source)) {
            used.invalidate();
            effects.enqueue(source.clone());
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
        let mut index = locked(&self.view.0);
        if index
            .used
            .get_mut(&Mount::of(&source))
            .is_some_and(|used| used.compare(new.as_deref()))
        {
            effects.wake(source.clone());
        }
        effects.enqueue(source);
    }

    /// A pod that never goes to the host must not take its Secrets there.
    fn is_wanted(&self, mount: &Mount, used: &Use, context: &Context) -> bool {
        let runs_elsewhere = |node: &Key| {
            self.nodes.virtual_node(node.as_str(), context) == VirtualNode::Tenants
                || !self.nodes.may_be_named(node.as_str(), context)
        };
        let stored = |key: &Key| {
            context
                .stores
                .get(Side::Virtual, Resource::POD, key.as_str())
        };
        let awaits_scheduler = |pod: &Object| {
            let options = &context.planner.options;
            options.scheduler == Scheduler::Virtual && pod.definition.node_name.is_none() && {
                let pod = pod.with_spec_fields(&[PodSpec::SCHEDULER_NAME.name()]);
                is_virtually_scheduled(options, Pod::of(&pod).spec())
            }
        };
        used.pods.iter().filter_map(stored).any(|pod| {
            if let Some(host_pod) = host_pod(&pod.key, context).filter(|it| stands_for(it, pod)) {
                return !mount.is_left_to_vcluster(&context.planner.names, pod, host_pod);
            }
            let node = pod.definition.node_name.as_ref();
            !(self.filtered_out.contains(&pod.key)
                || awaits_scheduler(pod)
                || node.is_some_and(runs_elsewhere))
        })
    }
}

fn mounts_of(pod: &Object) -> BTreeSet<Mount> {
    let references = translate::references_in(&pod.key, pod.spec());
    let copied = references
        .into_iter()
        .filter(|(resource, _)| KINDS.contains(resource));
    copied
        .map(|(resource, key)| Mount { resource, key })
        .collect()
}

fn digest_of(copy: &Object) -> Option<String> {
    copy.definition.annotation(marks::CONTENT)
}

impl Controller for MountController {
    fn traits(&self) -> Traits {
        Traits::new("mount", |_| "MountFailed")
    }

    fn watches(&self, planner: &Planner) -> Vec<Watch> {
        // A source is read only when a pod needs it, so all that matters is that it has changed.
        let sources = KINDS.map(|resource| Watch {
            trim: |_, _| false,
            ..Watch::of_metadata(Side::Virtual, resource)
        });
        let copies = KINDS.map(|resource| Watch {
            selector: Some(Selector::Label(marks::OWNER, planner.names.cluster.clone())),
            trim: |_, copy| {
                copy.user_metadata.keep(&[
                    ObjectMeta::ANNOTATIONS.name(),
                    ObjectMeta::OWNER_REFERENCES.name(),
                ]);
                copy.keep_identity();
                true
            },
            source: |_, copy| Some(Key::named(&copy.definition.annotation(marks::SOURCE)?)),
            ..Watch::of_metadata(Side::Host, resource)
        });
        [sources, copies].concat()
    }

    fn permissions(&self, _: &Planner) -> Vec<Permission> {
        let read = |resource| Permission::new(Side::Virtual, resource, &["get"]);
        let write = |resource| {
            Permission::new(Side::Host, resource, &["get", "create", "update", "delete"])
        };
        [KINDS.map(read), KINDS.map(write)].concat()
    }

    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        match change.kind() {
            (Side::Virtual, Resource::POD) => self.pod_changed(change, context, effects),
            (Side::Virtual, Resource::CONFIG_MAP | Resource::SECRET) => {
                self.source_changed(change.address, effects)
            }
            (Side::Host, Resource::CONFIG_MAP | Resource::SECRET) => {
                self.copy_changed(change, effects)
            }
            _ if is_new_owner(change, context) => {
                for mount in locked(&self.view.0).used.keys() {
                    effects.enqueue(mount.source());
                }
            }
            _ => {}
        }
    }

    fn on_list(&mut self, kind: (Side, Resource), _: &Context, effects: &mut Effects) {
        // Sources are not stored, so any of them may have changed.
        for (mount, used) in &mut locked(&self.view.0).used {
            if kind == (Side::Virtual, mount.resource) {
                used.invalidate();
                effects.enqueue(mount.source());
            }
        }
    }

    fn on_needed(&mut self, address: &Address, effects: &mut Effects) {
        // It may not have been wanted until now.
        if KINDS.contains(&address.resource) {
            effects.enqueue(address.clone());
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let mount = Mount::of(key);
        let copy = mount.copy(&context.planner.names);
        let is_used = locked(&self.view.0).used.contains_key(&mount);
        let verb = match (is_used, context.stores.find(&copy)) {
            (true, None) => "create",
            (true, Some(_)) => "update",
            (false, Some(_)) => "delete",
            (false, None) => return None,
        };
        Some(Lane::new(
            Priority::Prerequisite,
            Operation::on(&copy, verb),
            key.key.namespace(),
        ))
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
        let stored =
            (context.stores.find(&address)).filter(|_| !matches!(request.reads, [_, None]));
        // The watch is overdue with a write of ours, so no pod goes by the stored copy.
        let is_doubted =
            stored.is_some() && context.stores.is_behind(&address) && request.reads.len() < 2;
        let copy = stored.map(|copy| copy.value());
        let copied = copy
            .as_ref()
            .and_then(|copy| copy.annotation(marks::CONTENT));
        let mut index = locked(&self.view.0);
        let used = match index.used.get_mut(&mount) {
            Some(used) if self.is_wanted(&mount, used, context) => used,
            unwanted => {
                unwanted.into_iter().for_each(Use::invalidate);
                copies::plan(names, &mount, None, copy.as_ref(), &mut plan);
                return Step::Apply(plan);
            }
        };
        let source = request
            .reads
            .first()
            .map(|source| source.as_ref().map(|source| source.value()));
        if let Some(source) = &source {
            copies::plan(names, &mount, source.as_ref(), copy.as_ref(), &mut plan);
            if used.content == Content::Reading {
                used.content = Content::Known(source.as_ref().map(copies::content));
                used.api_keys = variables::api_keys(context.planner, source.as_ref());
            }
        }
        let was_in_sync = used.in_sync;
        let is_in_sync = used.compare(copied) && !is_doubted;
        used.in_sync = is_in_sync;
        // This key waits for its own source while it reads that, so a wake also runs it once more.
        if is_in_sync && !was_in_sync {
            effects.wake(request.key.clone());
        }
        let is_unverified = is_doubted
            || stored.is_some_and(|copy| !used.verified.covers(copy))
            || copy
                .as_ref()
                .is_some_and(|copy| context.owner.is_missing_from(copy));
        let read = |address, confirm_absence| Step::Read {
            address,
            confirm_absence,
        };
        match (source, request.reads.get(1)) {
            (None, _) if !is_in_sync || is_unverified => {
                used.content = Content::Reading;
                return read(request.key.clone(), copy.is_some());
            }
            (Some(Some(_)), None) if is_unverified && plan.actions.is_empty() => {
                return read(address, false);
            }
            (Some(Some(source)), Some(Some(read)))
                if plan.actions.is_empty() && stored.is_some_and(|copy| copy.uid == read.uid) =>
            {
                let mut desired = copies::desired(names, &mount, &source);
                context.owner.own(&mut desired);
                used.verified.check(address, read, desired, &mut plan);
            }
            _ => {}
        }
        context.owner.own_all(&mut plan);
        Step::Apply(plan)
    }

    /// The pods need not wait for the watch to show the write.
    fn on_result(&mut self, result: &WriteResult, _: &Context, effects: &mut Effects) {
        let WriteResult {
            key,
            action,
            outcome,
            ..
        } = *result;
        if let Outcome::Written { .. } = outcome
            && action.verb != Write::Delete
            && let Some(used) = locked(&self.view.0).used.get_mut(&Mount::of(key))
        {
            used.verified.note_write(outcome);
            if used.compare(action.body.annotation(marks::CONTENT)) {
                effects.wake(key.clone());
            }
        }
    }

    fn subjects(&self, key: &Address) -> Vec<Address> {
        let index = locked(&self.view.0);
        let pods = index
            .used
            .get(&Mount::of(key))
            .into_iter()
            .flat_map(|used| &used.pods);
        let address = |pod: &Key| Address::in_virtual(Resource::POD, pod.clone());
        pods.take(MOST_PODS_WARNED).map(address).collect()
    }
}
