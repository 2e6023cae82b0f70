//! Plans a pod's life: its creation, binding, status and deletion.

mod last_word;
mod lost_marks;
mod placement;

use std::time::Duration;

use super::{
    Snapshot, dropped, limits,
    scheduling::{self, is_replaced},
    status::{self, StatusUpdate},
    translate,
};
use crate::{
    Action, Purpose,
    api::*,
    cluster::{
        nodes::VirtualNode,
        pods::{is_restored, is_virtually_scheduled, mirrored_from, mirrored_mark},
    },
    object::marks,
    plan::{Notice, Plan, Review, Write},
};

/// Our watch does not show a host pod that lacks our label, so such a pod is polled.
const UNWATCHED_POD_POLL: Duration = Duration::from_secs(5);
/// A host name's reservation can lapse without any watch event, so a pod that waits for the name polls.
const RESERVED_NAME_POLL: Duration = Duration::from_secs(1);

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let [host_pod, deleted_host] = [snapshot.host_pod, snapshot.deleted_host.map(Pod::of)]
        .map(|pod| lost_marks::with_marks(snapshot, pod?));
    if let Some((current, marked)) = snapshot.host_pod.zip(host_pod.as_ref()) {
        lost_marks::restore(snapshot, current, marked, plan);
    }
    let snapshot = &Snapshot {
        host_pod: host_pod.as_ref().or(snapshot.host_pod),
        deleted_host: deleted_host
            .as_ref()
            .map(Pod::json)
            .or(snapshot.deleted_host),
        ..*snapshot
    };
    let mut lifecycle = Lifecycle { snapshot, plan };
    let Some(virtual_pod) = snapshot.virtual_pod else {
        return lifecycle.remove_orphan();
    };
    let ours = |host_pod: &&Pod| snapshot.belong_together(virtual_pod, host_pod);
    let is_unmirrored = mirrored_from(virtual_pod).is_none() && !has_run(virtual_pod);
    // A restarted syncer could not tell that this pod had a host pod, so the pod outlives its host pod.
    let ended_unmirrored = is_unmirrored && has_ended(virtual_pod) && !virtual_pod.is_terminating();
    match (
        snapshot.host_pod.filter(ours),
        snapshot.deleted_host_of(virtual_pod),
    ) {
        (Some(host_pod), _) if is_replaced(virtual_pod, host_pod) => {
            lifecycle.remove_replaced(host_pod)
        }
        (Some(host_pod), _) if ended_unmirrored && host_pod.is_terminating() => {}
        // A restore deletes the host pods. Each restored pod gets a new host pod once its old one is gone.
        (Some(host_pod), _) if is_restored(virtual_pod) && host_pod.is_terminating() => {}
        // A grace period of 0 has ended the pod, though a finalizer may keep the object.
        (Some(host_pod), _) if grace(host_pod) == Some(0) => {
            lifecycle.finish_and_delete(virtual_pod, Some(host_pod))
        }
        (Some(host_pod), _) => lifecycle.follow(virtual_pod, host_pod),
        (None, deleted) => {
            lifecycle.remove_orphan();
            let late_create = lifecycle.late_create_for(virtual_pod);
            match deleted {
                _ if lifecycle.plan.confirm || ended_unmirrored => {}
                _ if lifecycle.may_have_missed_an_end(virtual_pod, deleted) => {
                    lifecycle.plan.searches_history = lifecycle.is_confirmed()
                }
                // The previous leader may not have seen this host pod, and may have sent another.
                Some(_) if is_unmirrored && late_create.is_some() => {
                    lifecycle.plan.again_after = late_create
                }
                Some(host_pod) => lifecycle.finish_and_delete(virtual_pod, Some(host_pod)),
                None => lifecycle.without_host_pod(virtual_pod),
            }
        }
    }
    // The previous leader may have replaced this host pod, or mirrored a later status, before our watch shows
    // it. A write then needs live reads.
    let is_behind = |host_pod| status::shows_later_state(virtual_pod, host_pod);
    if snapshot.planner.options.leader_elect
        && (is_unmirrored || snapshot.host_pod.is_some_and(is_behind))
        && snapshot.predates_term(virtual_pod)
        && !lifecycle.plan.actions.is_empty()
    {
        lifecycle.is_confirmed();
    }
}

/// Goes by the status, since vcluster leaves no mark on pods that it mirrored and a tenant can remove ours.
fn has_run(virtual_pod: &Pod) -> bool {
    let status = virtual_pod.status();
    status.has(PodStatus::START_TIME) || !status.container_statuses().is_empty()
}

struct Lifecycle<'a> {
    snapshot: &'a Snapshot<'a>,
    plan: &'a mut Plan,
}

impl<'a> Lifecycle<'a> {
    /// Plans for a virtual pod whose host pod exists.
    fn follow(&mut self, virtual_pod: &Pod, host_pod: &Pod) {
        if let Some(asked) = grace(virtual_pod)
            && grace(host_pod).is_none_or(|granted| asked < granted)
        {
            self.delete_host_pod(host_pod, Some(asked));
        }
        let on_different_nodes = node_name(virtual_pod)
            .zip(node_name(host_pod))
            .filter(|(here, there)| here != there);
        match (
            has_ended(virtual_pod),
            has_ended(host_pod),
            on_different_nodes,
        ) {
            // The host pod of an ended pod is stopped, since a Job may already be running a replacement.
            (true, false, _) => {
                if !virtual_pod.is_terminating()
                    && !host_pod.is_terminating()
                    && self.is_confirmed()
                {
                    self.delete_host_pod(host_pod, None);
                }
            }
            // A scheduler in the virtual cluster has bound the restored pod to another node.
            (false, false, Some(_)) if is_restored(virtual_pod) => {
                if !virtual_pod.is_terminating() && self.is_confirmed() {
                    self.delete_host_pod(host_pod, None);
                }
            }
            // Only an unfinished pod is failed. A finished pod keeps its outcome, or its Job would run again.
            (false, false, Some((here, there))) => {
                let why =
                    format!("The pod is bound to node {here}, but the host placed it on {there}.");
                StatusUpdate::unchanged(self.snapshot, virtual_pod)
                    .disrupted(&why)
                    .failed(&why)
                    .send(Some(host_pod), self.plan);
                if !virtual_pod.is_terminating() && !host_pod.is_terminating() {
                    self.delete_host_pod(host_pod, None);
                }
            }
            _ if host_pod.is_terminating() && !virtual_pod.is_terminating() => {
                self.pass_deletion_up(virtual_pod, host_pod)
            }
            (false, false, None)
                if !virtual_pod.is_terminating()
                    && scheduling::is_misplaced(
                        self.snapshot,
                        virtual_pod,
                        host_pod,
                        self.plan,
                    ) =>
            {
                self.release(virtual_pod, host_pod)
            }
            _ => {
                if self.bind(virtual_pod, host_pod) {
                    StatusUpdate::mirrored(self.snapshot, virtual_pod, host_pod)
                        .send(Some(host_pod), self.plan);
                }
            }
        }
    }

    /// Deletes the virtual pod because the host is deleting its host pod, unasked by the tenant.
    fn pass_deletion_up(&mut self, virtual_pod: &Pod, host_pod: &Pod) {
        if !self.bind(virtual_pod, host_pod) {
            return;
        }
        self.status_of_deleted(virtual_pod, host_pod)
            .send(Some(host_pod), self.plan);
        // The server would remove an unbound pod at once, so its deletion waits for its final status.
        if node_name(virtual_pod).is_some() || has_ended(host_pod) {
            self.delete_virtual_pod(virtual_pod, grace(host_pod));
        }
    }

    fn without_host_pod(&mut self, virtual_pod: &Pod) {
        let marked = mirrored_from(virtual_pod).is_some();
        let has_run = has_run(virtual_pod);
        let node = node_name(virtual_pod);
        let is_unknown = |node| self.snapshot.cluster.virtual_node(node) != VirtualNode::Mirrored;
        // A pod that has run on an unknown node may belong to another kubelet. It is left alone until it has
        // ended and is being deleted.
        let is_over = has_ended(virtual_pod) && virtual_pod.is_terminating();
        let may_run_elsewhere = !marked && has_run && !is_over && node.is_some_and(is_unknown);
        if self.is_not_ours(virtual_pod) || may_run_elsewhere {
            return self.plan.waits.extend(node.map(node_address));
        }
        if marked || has_run || virtual_pod.is_terminating() {
            let late_create = self.late_create_for(virtual_pod);
            if !marked && !has_run && late_create.is_some() {
                // An earlier leader's create could still start the pod after we say that it never ran.
                self.plan.again_after = late_create;
            } else if self.may_end(virtual_pod) {
                self.finish_and_delete(virtual_pod, None);
            }
        } else if !has_ended(virtual_pod) {
            self.create_on_host(virtual_pod);
        }
    }

    /// Says whether a never mirrored pod is another kubelet's, or is excluded by an embedder's filter.
    fn is_not_ours(&self, virtual_pod: &Pod) -> bool {
        let Snapshot {
            cluster, planner, ..
        } = self.snapshot;
        let is_tenants = |node| cluster.virtual_node(node) == VirtualNode::Tenants;
        mirrored_from(virtual_pod).is_none()
            && (self.snapshot.is_on_tenants_node == Some(true)
                || node_name(virtual_pod).is_some_and(is_tenants)
                || (planner.filter.as_ref()).is_some_and(|wanted| !wanted(virtual_pod.json())))
    }

    /// Says whether live reads have shown that we may end this pod, which has no host pod. If not, the plan
    /// asks for them, since the pod may run on a node of the tenant's that the watch has not shown yet.
    fn may_end(&mut self, virtual_pod: &Pod) -> bool {
        let may_run_elsewhere = mirrored_from(virtual_pod).is_none()
            && node_name(virtual_pod).is_some()
            && self.snapshot.is_on_tenants_node.is_none();
        self.plan.confirm |= may_run_elsewhere;
        self.is_confirmed() && !may_run_elsewhere
    }

    fn create_on_host(&mut self, virtual_pod: &Pod) {
        let snapshot = self.snapshot;
        let is_virtual = is_virtually_scheduled(&snapshot.planner.options, virtual_pod.spec());
        if is_virtual && node_name(virtual_pod).is_none() {
            return;
        }
        if let Some(other) = snapshot.host_pod {
            return self.wait_for_name(other);
        }
        // Another pod of this host name may be between two host pods, and must not lose the name then.
        if virtual_pod.annotation(marks::REPLACING).is_none()
            && snapshot.cluster.is_name_reserved(snapshot.key)
        {
            self.plan.again_after = Some(RESERVED_NAME_POLL);
            return self.plan.waits.push(snapshot.host_address());
        }
        let Some(pod) = translate::for_creation(snapshot, virtual_pod, self.plan) else {
            let is_outside = |node| !snapshot.cluster.may_use_node(node);
            if is_virtual && node_name(virtual_pod).is_some_and(is_outside) {
                self.preempt(virtual_pod, "The pod's node is no longer this cluster's.");
            }
            // If another pod takes the host name meanwhile, that becomes the reason why this one waits.
            return self.plan.waits.push(snapshot.host_address());
        };
        if let Some(wait) = self.late_create_for(virtual_pod) {
            // Our host pod could run and be gone before an earlier leader's create ran the pod again.
            self.plan.again_after = Some(wait);
        } else if let Some(why) = scheduling::untolerated_taint(snapshot, &pod, self.plan) {
            self.preempt(virtual_pod, &why);
            self.plan.warn(Notice::POD_REFUSED, why);
        } else if let Some(wait) = snapshot.paused_for {
            self.plan.again_after = Some(wait);
            let why =
                "The pod's node has just rejected another like it, so it waits for up to a minute.";
            self.plan.warn(Notice::POD_REFUSED, why.into());
        } else if !self.snapshot.predates_term(virtual_pod) || self.is_confirmed() {
            self.plan.push(Action {
                review: Some(Review {
                    adjust: Some(translate::adjust_hosts_writer),
                    ..dropped::review(&pod)
                }),
                ..Action::create(snapshot.host_address(), pod.into_json())
            });
        }
    }

    /// Returns how much longer an earlier leader's create of this pod may still be stored.
    fn late_create_for(&self, virtual_pod: &Pod) -> Option<Duration> {
        let wait = self.snapshot.late_writes_for;
        wait.filter(|_| self.snapshot.predates_term(virtual_pod))
    }

    fn wait_for_name(&mut self, other: &Pod) {
        let name = other.name();
        self.plan.waits.push(self.snapshot.host_address());
        match self.snapshot.planner.names.source(other.json()) {
            // The name is held by an earlier host pod of this virtual name, which is being removed.
            Some(source) if source.pod == *self.snapshot.key => {}
            Some(source) => {
                let message = format!(
                    "Pod {} has the same name on the host, {name}. This pod waits until that one is gone.",
                    source.pod
                );
                self.plan.warn(Notice::HOST_NAME_TAKEN, message);
            }
            None => {
                let message = format!(
                    "A host pod that is not this cluster's has the name {name}. This pod waits until that one is gone."
                );
                self.plan.warn(Notice::HOST_NAME_TAKEN, message);
                self.plan.again_after = Some(UNWATCHED_POD_POLL);
            }
        }
    }

    /// Binds the pod to its host pod's node, if that is due. Returns false while the node is about to be
    /// mirrored, or to lose a taint. The status then waits too, so that the pod does not run without a node.
    fn bind(&mut self, virtual_pod: &Pod, host_pod: &Pod) -> bool {
        let gated = !virtual_pod.spec().scheduling_gates().is_empty();
        let due = node_name(virtual_pod).is_none() && !virtual_pod.is_terminating() && !gated;
        let Some(node) = node_name(host_pod).filter(|_| due) else {
            return true;
        };
        let cluster = self.snapshot.cluster;
        match cluster.virtual_node(node) {
            VirtualNode::Mirrored | VirtualNode::Tenants
                if !cluster.is_about_to_tolerate(node, [virtual_pod, host_pod]) =>
            {
                let mut mark = vec![(marks::MIRRORED, Some(mirrored_mark(virtual_pod, host_pod)))];
                limits::keep_fitting(virtual_pod, &mut mark);
                let binding = build!(Binding {
                    api_version: "v1",
                    kind: "Binding",
                    metadata: build!(ObjectMeta {
                        name: virtual_pod.name(),
                        uid: virtual_pod.uid(),
                        annotations: Map::from_iter(mark)
                    }),
                    target: build!(ObjectReference {
                        api_version: "v1",
                        kind: "Node",
                        name: node
                    }),
                });
                self.plan.push(Action::guarded(
                    Purpose::Bind,
                    self.snapshot.virtual_address(),
                    Write::Bind,
                    virtual_pod.json(),
                    binding.into_json(),
                ));
                true
            }
            // The pod garbage collector would delete a pod that is bound to a missing node.
            missing => {
                self.plan.waits.push(node_address(node));
                missing == VirtualNode::Missing
            }
        }
    }

    /// Deletes a host pod of this virtual name if its virtual pod is gone, or mirrors another host pod.
    fn remove_orphan(&mut self) {
        let names = &self.snapshot.planner.names;
        if let Some(host_pod) = self.snapshot.host_pod
            && names
                .source(host_pod.json())
                .is_some_and(|source| source.pod == *self.snapshot.key)
            && grace(host_pod) != Some(0)
            && self.is_confirmed()
        {
            self.delete_host_pod(host_pod, Some(0));
        }
    }

    /// Says whether the snapshot comes from live reads, and if not, makes the plan ask for them. A store may
    /// be behind, so a write that cannot be undone needs live reads.
    fn is_confirmed(&mut self) -> bool {
        self.plan.confirm |= !self.snapshot.confirmed;
        self.snapshot.confirmed
    }

    fn delete_host_pod(&mut self, host_pod: &Pod, grace: Option<i64>) {
        self.plan
            .push(Action::delete(self.snapshot.host_address(), host_pod.json()).with_grace(grace));
    }

    fn delete_virtual_pod(&mut self, virtual_pod: &Pod, grace: Option<i64>) {
        self.plan.push(
            Action::delete(self.snapshot.virtual_address(), virtual_pod.json()).with_grace(grace),
        );
    }
}

fn node_address(name: &str) -> Address {
    Address::in_virtual(Resource::NODE, Key::named(name))
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod unseen_tests;
