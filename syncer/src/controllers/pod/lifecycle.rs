//! A pod's life: creation, binding, status and deletion.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    Snapshot, VirtualNode, grace, is_terminal, mirrored_from, mirrored_mark, node_name,
    status::Report, terminating_since, translate,
};
use crate::{
    Action, Purpose,
    object::{
        address::{Address, Key, Resource},
        json::Json,
        marks,
    },
    plan::{Plan, Verb},
};

/// Someone else's pod is outside our watch, so only a read can tell that its name is free.
const FOREIGN_POD_POLL: Duration = Duration::from_secs(5);

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let mut life = Life { snapshot, plan };
    let Some(tenant) = snapshot.tenant else {
        return life.remove_orphan();
    };
    let ours = |host: &&Value| snapshot.belong_together(tenant, host);
    match (
        snapshot.host.filter(ours),
        snapshot.deleted_host.filter(ours),
    ) {
        // A grace of 0 has ended the pod, though a finalizer may keep the object.
        (Some(host), _) if grace(host) == Some(0) => {
            life.say_last_word_then_delete(tenant, Some(host))
        }
        (Some(host), _) => life.follow(tenant, host),
        (None, deleted) => {
            life.remove_orphan();
            match deleted {
                _ if life.plan.confirm => {}
                Some(host) => life.say_last_word_then_delete(tenant, Some(host)),
                None => life.without_host_pod(tenant),
            }
        }
    }
}

struct Life<'a> {
    snapshot: &'a Snapshot<'a>,
    plan: &'a mut Plan,
}

impl<'a> Life<'a> {
    /// Both pods exist.
    fn follow(&mut self, tenant: &Value, host: &Value) {
        if let Some(asked) = grace(tenant)
            && grace(host).is_none_or(|granted| asked < granted)
        {
            self.delete_host_pod(host, Some(asked));
        }
        let on_different_nodes = node_name(tenant)
            .zip(node_name(host))
            .filter(|(here, there)| here != there);
        match (is_terminal(tenant), is_terminal(host), on_different_nodes) {
            // The tenant's Job may have a replacement running already.
            (true, false, _) => {
                if !tenant.is_terminating() && !host.is_terminating() && self.is_confirmed() {
                    self.delete_host_pod(host, None);
                }
            }
            (false, _, Some((here, there))) => {
                let why =
                    format!("The pod is bound to node {here}, but the host placed it on {there}.");
                Report::unchanged(self.snapshot, tenant)
                    .disrupted(&why)
                    .failed(&why)
                    .send(Some(host), self.plan);
                if !tenant.is_terminating() && !host.is_terminating() {
                    self.delete_host_pod(host, None);
                }
            }
            _ if host.is_terminating() && !tenant.is_terminating() => {
                self.pass_deletion_up(tenant, host)
            }
            _ => {
                if self.bind(tenant, host) {
                    Report::mirrored(self.snapshot, tenant, host).send(Some(host), self.plan);
                }
            }
        }
    }

    /// The host is deleting a pod that the tenant has not asked to delete.
    fn pass_deletion_up(&mut self, tenant: &Value, host: &Value) {
        if !self.bind(tenant, host) {
            return;
        }
        self.report_of_deleted(tenant, host)
            .send(Some(host), self.plan);
        // The server removes an unbound pod at once, which would be before its last word.
        if node_name(tenant).is_some() || is_terminal(host) {
            self.delete_virtual_pod(tenant, grace(host));
        }
    }

    fn without_host_pod(&mut self, tenant: &Value) {
        let marked = mirrored_from(tenant).is_some();
        // vcluster leaves no mark on the pods that it mirrored, and a tenant can remove ours.
        let status = &tenant["status"];
        let has_run =
            !status["startTime"].is_null() || !status["containerStatuses"].items().is_empty();
        let node = node_name(tenant).map(|name| (name, self.snapshot.around.virtual_node(name)));
        if !marked {
            let another_kubelets = match node {
                Some((_, VirtualNode::Tenants)) => true,
                Some((_, VirtualNode::Coming | VirtualNode::Missing)) => has_run,
                _ => false,
            };
            if another_kubelets
                || self
                    .snapshot
                    .planner
                    .filter
                    .as_ref()
                    .is_some_and(|wanted| !wanted(tenant))
            {
                return self
                    .plan
                    .waits
                    .extend(node.map(|(name, _)| node_address(name)));
            }
        }
        if marked || has_run || tenant.is_terminating() {
            if self.is_confirmed() {
                self.say_last_word_then_delete(tenant, None);
            }
        } else if !is_terminal(tenant) {
            self.create_on_host(tenant);
        }
    }

    fn create_on_host(&mut self, tenant: &Value) {
        let snapshot = self.snapshot;
        if let Some(holder) = snapshot.host {
            return self.wait_for_name(holder);
        }
        // Creation times are cut to the second.
        let created = tenant["metadata"]["creationTimestamp"].time();
        let predates_us = created.is_some_and(|created| {
            created.duration_since(snapshot.writing_since) < SignedDuration::from_secs(1)
        });
        if let Some(pod) = translate::for_creation(snapshot, tenant, self.plan)
            && (!predates_us || self.is_confirmed())
        {
            self.plan.actions.push(Action::create(
                Purpose::Create,
                snapshot.host_address(),
                pod,
            ));
        }
    }

    fn wait_for_name(&mut self, holder: &Value) {
        let name = holder.name();
        self.plan.waits.push(self.snapshot.host_address());
        match self.snapshot.planner.names.source(holder) {
            // Its own predecessor, which is being removed.
            Some(source) if source.pod == *self.snapshot.key => {}
            Some(source) => {
                let message = format!(
                    "Pod {} has the same name on the host, {name}. This pod waits until that one is gone.",
                    source.pod
                );
                self.plan.warn("HostNameTaken", message);
            }
            None => {
                let message = format!(
                    "A host pod that is not this cluster's has the name {name}. This pod waits until that one is gone."
                );
                self.plan.warn("HostNameTaken", message);
                self.plan.again_after = Some(FOREIGN_POD_POLL);
            }
        }
    }

    /// `host` is the host pod's last known state.
    fn say_last_word_then_delete(&mut self, tenant: &Value, host: Option<&Value>) {
        const LOST: &str = "The pod's host pod is gone, and its outcome is unknown.";
        if let Some(host) = host
            && !self.bind(tenant, host)
        {
            return;
        }
        let unchanged = || Report::unchanged(self.snapshot, tenant);
        let report = match host {
            Some(host) if is_terminal(host) => self.report_of_deleted(tenant, host),
            _ if is_terminal(tenant) => unchanged(),
            Some(host) => self
                .report_of_deleted(tenant, host)
                .disrupted(LOST)
                .failed(LOST),
            None if mirrored_from(tenant).is_none()
                && tenant["status"]["startTime"].is_null()
                && tenant.is_terminating() =>
            {
                unchanged().failed("The pod was deleted before it started.")
            }
            None => unchanged().disrupted(LOST).failed(LOST),
        };
        report.send(host, self.plan);
        if grace(tenant) != Some(0) {
            self.delete_virtual_pod(tenant, Some(0));
        }
    }

    /// The status of a host pod that is being deleted, or has been.
    fn report_of_deleted<'t>(&self, tenant: &'t Value, host: &Value) -> Report<'t>
    where
        'a: 't,
    {
        let report = Report::mirrored(self.snapshot, tenant, host);
        // A Job that ignores disruptions must still count a pod that had failed by itself.
        let finished = is_terminal(host)
            && (self.snapshot.finished_undisturbed
                || finished_before_deletion(host, self.snapshot.deletion_asked));
        // Once the tenant has asked for the deletion, it is no disruption.
        if finished
            || is_terminal(tenant)
            || tenant.is_terminating()
            || host["status"]["phase"] == "Succeeded"
        {
            return report;
        }
        report.disrupted("The host deleted the pod.")
    }

    /// Binds if that is due. False while the node is on its way: a status should not overtake it.
    fn bind(&mut self, tenant: &Value, host: &Value) -> bool {
        let gated = !tenant["spec"]["schedulingGates"].items().is_empty();
        let due = node_name(tenant).is_none() && !tenant.is_terminating() && !gated;
        let Some(node) = node_name(host).filter(|_| due) else {
            return true;
        };
        match self.snapshot.around.virtual_node(node) {
            VirtualNode::Mirrored | VirtualNode::Tenants => {
                let binding = json!({
                    "apiVersion": "v1",
                    "kind": "Binding",
                    "metadata": {"name": tenant.name(), "uid": tenant.uid(), "annotations": {marks::MIRRORED: mirrored_mark(tenant, host)}},
                    "target": {"apiVersion": "v1", "kind": "Node", "name": node},
                });
                self.plan.actions.push(Action::guarded(
                    Purpose::Bind,
                    self.snapshot.virtual_address(),
                    Verb::Bind,
                    tenant,
                    binding,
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

    /// Deletes a host pod of this virtual name whose virtual pod is gone, or has had another.
    fn remove_orphan(&mut self) {
        let names = &self.snapshot.planner.names;
        if let Some(host) = self.snapshot.host
            && names
                .source(host)
                .is_some_and(|source| source.pod == *self.snapshot.key)
            && grace(host) != Some(0)
            && self.is_confirmed()
        {
            self.delete_host_pod(host, Some(0));
        }
    }

    /// A cache may be behind, so what cannot be undone needs a live read. Asks for one if so.
    fn is_confirmed(&mut self) -> bool {
        self.plan.confirm |= !self.snapshot.confirmed;
        self.snapshot.confirmed
    }

    fn delete_host_pod(&mut self, host: &Value, grace: Option<i64>) {
        self.plan.actions.push(Action::delete(
            Purpose::Delete,
            self.snapshot.host_address(),
            host,
            grace,
        ));
    }

    fn delete_virtual_pod(&mut self, tenant: &Value, grace: Option<i64>) {
        self.plan.actions.push(Action::delete(
            Purpose::Delete,
            self.snapshot.virtual_address(),
            tenant,
            grace,
        ));
    }
}

fn node_address(name: &str) -> Address {
    Address::in_virtual(Resource::NODE, Key::named(name))
}

/// For a pod that was first seen both finished and terminating.
fn finished_before_deletion(host: &Value, first_asked: Option<i64>) -> bool {
    let containers = ["initContainerStatuses", "containerStatuses"]
        .iter()
        .flat_map(|list| host["status"][list].items());
    let finished = containers
        .filter_map(|container| container["state"]["terminated"]["finishedAt"].time())
        .max();
    finished
        .zip(first_asked.or_else(|| terminating_since(host)))
        .is_some_and(|(finished, asked)| finished.as_second() < asked)
}

#[cfg(test)]
mod tests;
