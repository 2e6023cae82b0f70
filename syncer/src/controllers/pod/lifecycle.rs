//! A pod's life: creation, binding, status and deletion.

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
    api::{
        address::{Address, Key, Resource},
        pod::{grace, has_ended, node_name},
        *,
    },
    cluster::{
        nodes::VirtualNode,
        pods::{is_restored, is_virtually_scheduled, mirrored_from, mirrored_mark},
    },
    object::marks,
    plan::{Plan, Write, notice::Notice},
};

/// Our watch does not show a host pod that lacks our label, so only polling tells what becomes of it.
const UNWATCHED_POD_POLL: Duration = Duration::from_secs(5);
/// The pod for which a host name is reserved may turn out not to get a host pod, which no watch shows.
const RESERVED_NAME_POLL: Duration = Duration::from_secs(1);

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let [host_pod, deleted_host] = [snapshot.host_pod, snapshot.deleted_host.map(Pod::of)]
        .map(|pod| lost_marks::marked_again(snapshot, pod?));
    if let Some((current, marked)) = snapshot.host_pod.zip(host_pod.as_ref()) {
        lost_marks::put_back(snapshot, current, marked, plan);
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
    // A new syncer could not tell that such a pod has had a host pod, so it stays when that goes.
    let ended_unmirrored = is_unmirrored && has_ended(virtual_pod) && !virtual_pod.is_terminating();
    match (
        snapshot.host_pod.filter(ours),
        snapshot.deleted_host_of(virtual_pod),
    ) {
        (Some(host_pod), _) if is_replaced(virtual_pod, host_pod) => {
            lifecycle.remove_replaced(host_pod)
        }
        (Some(host_pod), _) if ended_unmirrored && host_pod.is_terminating() => {}
        // A restore deletes the host pods. Each restored pod gets a new one when the old one has gone.
        (Some(host_pod), _) if is_restored(virtual_pod) && host_pod.is_terminating() => {}
        // A grace of 0 has ended the pod, though a finalizer may keep the object.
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
                // The last leader may not have seen this host pod, and may have sent another.
                Some(_) if is_unmirrored && late_create.is_some() => {
                    lifecycle.plan.again_after = late_create
                }
                Some(host_pod) => lifecycle.finish_and_delete(virtual_pod, Some(host_pod)),
                None => lifecycle.without_host_pod(virtual_pod),
            }
        }
    }
    // A standby's watch may have yet to show a host pod that the last leader made in this one's
    // place, or a status that it mirrored.
    let is_behind = |host_pod| status::shows_later_state(virtual_pod, host_pod);
    if snapshot.planner.options.leader_elect
        && (is_unmirrored || snapshot.host_pod.is_some_and(is_behind))
        && snapshot.predates_us(virtual_pod)
        && !lifecycle.plan.actions.is_empty()
    {
        lifecycle.is_confirmed();
    }
}

/// vcluster leaves no mark on the pods that it mirrored, and a tenant can remove ours.
fn has_run(virtual_pod: &Pod) -> bool {
    let status = virtual_pod.status();
    status.has(PodStatus::START_TIME) || !status.container_statuses().is_empty()
}

struct Lifecycle<'a> {
    snapshot: &'a Snapshot<'a>,
    plan: &'a mut Plan,
}

impl<'a> Lifecycle<'a> {
    /// Both pods exist.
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
            // The tenant's Job may have a replacement running already.
            (true, false, _) => {
                if !virtual_pod.is_terminating()
                    && !host_pod.is_terminating()
                    && self.is_confirmed()
                {
                    self.delete_host_pod(host_pod, None);
                }
            }
            // A scheduler in the virtual cluster has placed the restored pod anew.
            (false, false, Some(_)) if is_restored(virtual_pod) => {
                if !virtual_pod.is_terminating() && self.is_confirmed() {
                    self.delete_host_pod(host_pod, None);
                }
            }
            // One that has finished keeps its real outcome, or its Job would run the work again.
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

    /// The host is deleting a pod that the tenant has not asked to delete.
    fn pass_deletion_up(&mut self, virtual_pod: &Pod, host_pod: &Pod) {
        if !self.bind(virtual_pod, host_pod) {
            return;
        }
        self.status_of_deleted(virtual_pod, host_pod)
            .send(Some(host_pod), self.plan);
        // The server removes an unbound pod at once, before it has its final status.
        if node_name(virtual_pod).is_some() || has_ended(host_pod) {
            self.delete_virtual_pod(virtual_pod, grace(host_pod));
        }
    }

    fn without_host_pod(&mut self, virtual_pod: &Pod) {
        let marked = mirrored_from(virtual_pod).is_some();
        let has_run = has_run(virtual_pod);
        let node = node_name(virtual_pod);
        let is_unknown = |node| self.snapshot.cluster.virtual_node(node) != VirtualNode::Mirrored;
        // A pod that has run on a node that we do not know may be another kubelet's, until all that is
        // left to do is to remove it.
        let is_over = has_ended(virtual_pod) && virtual_pod.is_terminating();
        let may_be_anothers = !marked && has_run && !is_over && node.is_some_and(is_unknown);
        if self.is_not_ours(virtual_pod) || may_be_anothers {
            return self.plan.waits.extend(node.map(node_address));
        }
        if marked || has_run || virtual_pod.is_terminating() {
            let late_create = self.late_create_for(virtual_pod);
            if !marked && !has_run && late_create.is_some() {
                // The pod could yet start, after we have said that it never did.
                self.plan.again_after = late_create;
            } else if self.may_end(virtual_pod) {
                self.finish_and_delete(virtual_pod, None);
            }
        } else if !has_ended(virtual_pod) {
            self.create_on_host(virtual_pod);
        }
    }

    /// Whether a pod that was never mirrored is another kubelet's, or is kept back by an embedder's filter.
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

    /// Whether live reads have shown that a pod with no host pod is ours to end. If not, the plan asks for
    /// them. The watch may have yet to show a node that the tenant has made, whose kubelet has the pod.
    fn may_end(&mut self, virtual_pod: &Pod) -> bool {
        let may_be_anothers = mirrored_from(virtual_pod).is_none()
            && node_name(virtual_pod).is_some()
            && self.snapshot.is_on_tenants_node.is_none();
        self.plan.confirm |= may_be_anothers;
        self.is_confirmed() && !may_be_anothers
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
        // A pod whose host pod we replace must not lose its name by that.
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
            return;
        };
        if let Some(wait) = self.late_create_for(virtual_pod) {
            // A host pod of ours could run and go before the earlier leader's create is stored.
            self.plan.again_after = Some(wait);
        } else if let Some(why) = scheduling::untolerated_taint(snapshot, &pod, self.plan) {
            self.preempt(virtual_pod, &why);
            self.plan.warn(Notice::POD_REFUSED, why);
        } else if let Some(wait) = snapshot.paused_for {
            self.plan.again_after = Some(wait);
            let why =
                "The pod's node has just rejected another like it, so it waits for up to a minute.";
            self.plan.warn(Notice::POD_REFUSED, why.into());
        } else if !self.snapshot.predates_us(virtual_pod) || self.is_confirmed() {
            self.plan.actions.push(Action {
                review: Some(dropped::review(&pod)),
                ..Action::create(Purpose::Create, snapshot.host_address(), pod.into_json())
            });
        }
    }

    /// For how long an earlier leader's create of the pod may still be stored.
    fn late_create_for(&self, virtual_pod: &Pod) -> Option<Duration> {
        let wait = self.snapshot.late_writes_for;
        wait.filter(|_| self.snapshot.predates_us(virtual_pod))
    }

    fn wait_for_name(&mut self, other: &Pod) {
        let name = other.name();
        self.plan.waits.push(self.snapshot.host_address());
        match self.snapshot.planner.names.source(other.json()) {
            // Its own predecessor, which is being removed.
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

    /// Binds the pod if it needs that. False while its node is not mirrored yet: the status then
    /// waits too, so that a pod does not run before it has a node.
    fn bind(&mut self, virtual_pod: &Pod, host_pod: &Pod) -> bool {
        let gated = !virtual_pod.spec().scheduling_gates().is_empty();
        let due = node_name(virtual_pod).is_none() && !virtual_pod.is_terminating() && !gated;
        let Some(node) = node_name(host_pod).filter(|_| due) else {
            return true;
        };
        match self.snapshot.cluster.virtual_node(node) {
            VirtualNode::Mirrored | VirtualNode::Tenants => {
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
                self.plan.actions.push(Action::guarded(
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

    /// Deletes a host pod of this virtual name if its virtual pod is gone, or was mirrored from
    /// another host pod.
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

    /// A cache may be behind, so what cannot be undone needs a live read. If the snapshot is not
    /// from one, the plan asks for it.
    fn is_confirmed(&mut self) -> bool {
        self.plan.confirm |= !self.snapshot.confirmed;
        self.snapshot.confirmed
    }

    fn delete_host_pod(&mut self, host_pod: &Pod, grace: Option<i64>) {
        self.plan.actions.push(Action::delete(
            Purpose::Delete,
            self.snapshot.host_address(),
            host_pod.json(),
            grace,
        ));
    }

    fn delete_virtual_pod(&mut self, virtual_pod: &Pod, grace: Option<i64>) {
        self.plan.actions.push(Action::delete(
            Purpose::Delete,
            self.snapshot.virtual_address(),
            virtual_pod.json(),
            grace,
        ));
    }
}

fn node_address(name: &str) -> Address {
    Address::in_virtual(Resource::NODE, Key::named(name))
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod unseen_tests;
