//! Keeps the virtual cluster's Nodes and CSINodes. A key is the virtual object's address.

use std::collections::{BTreeMap, BTreeSet};

use patch_rules::Side;
use tracing::{info, warn};

use super::{
    Snapshot, additions, csi,
    index::NodeView,
    is_mirrored, mirror,
    neighbours::{self, NEIGHBOURS, Neighbours},
    steering_address,
};
use crate::{
    NodeMode, Permission, Planner, Purpose, Scheduler,
    lock::locked,
    notice::Notice,
    object::{
        address::{Address, Key, Resource},
        api::{Node, View},
    },
    plan::Plan,
    runtime::{
        Change, Context, Controller, Effects, Lane, Operation, Outcome, Priority, Report, Request,
        Step, Traits, Watch, WriteResult,
    },
};

const KINDS: [Resource; 2] = [Resource::NODE, Resource::CSI_NODE];

#[derive(Default)]
pub(crate) struct NodeController {
    view: NodeView,
    neighbours: Neighbours,
    /// Why a rule keeps an object from being mirrored, as last logged.
    refusals: BTreeMap<Address, String>,
    /// The mirrored nodes whose additions the steering may lack: they are abridged, or there is no room.
    unsteered: BTreeSet<Key>,
}

impl NodeController {
    pub fn view(&self) -> NodeView {
        self.view.clone()
    }

    /// An object that was never created can have no event, so only the log can tell of it.
    fn log_refusal(&mut self, key: &Address, plan: &Plan, context: &Context) {
        let is_missing = context.stores.find(key).is_none();
        let Some(Notice { message, .. }) = plan.warnings.first().filter(|_| is_missing) else {
            self.refusals.remove(key);
            return;
        };
        if self.refusals.insert(key.clone(), message.clone()).as_ref() != Some(message) {
            warn!(why = message.as_str(), "{key} is not mirrored");
        }
    }

    fn forget_refusals(&mut self, node: &Key) {
        for resource in KINDS {
            self.refusals
                .remove(&Address::in_virtual(resource, node.clone()));
        }
    }

    fn room_changed(&mut self, node: Key, context: &Context, effects: &mut Effects) {
        let mirror = Address::in_virtual(Resource::NODE, node);
        match context.stores.find(&mirror) {
            Some(_) => effects.enqueue(mirror),
            None => self.neighbours.forget(mirror.key.as_str()),
        }
    }

    fn mirror_changed(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let node = &change.address.key;
        if change.new.is_none() {
            self.neighbours.forget(node.as_str());
        }
        if change.is_another_object() || change.is_edit() {
            self.steer(node, context, effects);
        }
    }

    /// Notes what the tenant has added to the stored node.
    fn steer(&mut self, node: &Key, context: &Context, effects: &mut Effects) {
        let mirror = (context.stores).get(Side::Virtual, Resource::NODE, node.as_str());
        let additions = match mirror.filter(|node| node.source.is_some()) {
            Some(mirror) if mirror.is_abridged => None,
            Some(mirror) => Some(additions::of(Node::of(&mirror.value()))),
            None => Some(Default::default()),
        };
        let budget = &context.stores.budget;
        let is_news = additions.and_then(|it| locked(&self.view.0).steer(node, it, budget));
        match is_news {
            Some(_) => self.unsteered.remove(node),
            None => self.unsteered.insert(node.clone()),
        };
        if is_news == Some(true) {
            effects.wake(steering_address());
        }
    }

    /// In `used` mode with no selector, no plan reads a host node that is neither used nor in the virtual cluster.
    fn want(&self, node: &Key, context: &Context, effects: &mut Effects) {
        let is_virtual = |kind| {
            (context.stores)
                .get(Side::Virtual, kind, node.as_str())
                .is_some()
        };
        let is_wanted =
            KINDS.into_iter().any(is_virtual) || self.view.usage(node.as_str(), context).hosts_pods;
        for resource in KINDS {
            effects.want(Address::on_host(resource, node.as_str()), is_wanted);
        }
    }

    fn pod_changed(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let side = change.address.side;
        let [before, after] = [change.old, change.new].map(|pod| {
            let ours = pod.filter(|pod| side == Side::Virtual || pod.source.is_some());
            let definition = &ours?.definition;
            definition
                .node_name
                .as_ref()
                .filter(|_| !definition.is_daemon)
        });
        if before == after {
            return;
        }
        let mut index = locked(&self.view.0);
        let emptied = before.filter(|node| index.remove(side, node));
        let first_used = after.filter(|node| index.add(side, node));
        let forgotten = emptied.map(|_| index.prune(context.planner.options.node_linger));
        drop(index);
        for node in forgotten.iter().flatten() {
            self.forget_refusals(node);
        }
        for node in emptied
            .into_iter()
            .chain(first_used)
            .chain(forgotten.iter().flatten())
        {
            self.want(node, context, effects);
            enqueue(node, effects);
            // Whether a pod may name the node depends on its use.
            effects.wake(Address::on_host(Resource::NODE, node.as_str()));
        }
    }
}

fn enqueue(node: &Key, effects: &mut Effects) {
    for resource in KINDS {
        effects.enqueue(Address::in_virtual(resource, node.clone()));
    }
    // The pods that wait for this node must not wait for one that will never come.
    effects.wake(Address::in_virtual(Resource::NODE, node.clone()));
}

impl Controller for NodeController {
    fn traits(&self) -> Traits {
        Traits {
            leaves_out_refused_fields: true,
            ..Traits::new("node", Traits::status_or_host_refused)
        }
    }

    fn watches(&self, planner: &Planner) -> Vec<Watch> {
        let virtual_nodes = Watch {
            source: |_, node| is_mirrored(&node.without_spec()).then(|| node.key.clone()),
            ..Watch::new(Side::Virtual, Resource::NODE)
        };
        let options = &planner.options;
        let on_host = |resource| Watch {
            by_name: options.node_mode == NodeMode::Used && options.node_selector.is_none(),
            ..Watch::new(Side::Host, resource)
        };
        let host_nodes = Watch {
            trim: |planner, node| {
                if let Some(status) = node
                    .status
                    .as_mut()
                    .filter(|_| !planner.options.node_images)
                {
                    status.0.remove("images");
                }
                true
            },
            ..on_host(Resource::NODE)
        };
        let mut watches = vec![virtual_nodes, Watch::new(Side::Virtual, Resource::CSI_NODE)];
        if planner.options.node_mode != NodeMode::Placeholder {
            watches.extend([host_nodes, on_host(Resource::CSI_NODE)]);
        }
        watches.extend((planner.options.scheduler == Scheduler::Virtual).then(neighbours::watch));
        watches
    }

    fn permissions(&self, planner: &Planner) -> Vec<Permission> {
        let write =
            |resource| Permission::new(Side::Virtual, resource, &["create", "patch", "delete"]);
        let mut all = Vec::from(KINDS.map(write));
        all.push(
            Permission::new(Side::Virtual, Resource::NODE, &["patch"]).on_subresource("status"),
        );
        if !planner.options.node_write_back.is_empty() {
            all.push(Permission::new(Side::Host, Resource::NODE, &["patch"]));
        }
        if planner.options.kubelet_proxy_by_ip {
            all.push(Permission::new(Side::Host, Resource::SERVICE, &["create"]));
        }
        all
    }

    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let Address {
            side,
            resource,
            key,
        } = change.address;
        if *side == Side::Virtual && KINDS.contains(resource) && change.is_another_object() {
            self.want(key, context, effects);
            if change.old_is_gone() {
                effects.reset(change.address.clone());
            }
        }
        if *side == Side::Host && KINDS.contains(resource) && change.new.is_none() {
            self.forget_refusals(key);
        }
        if change.kind() == (Side::Virtual, Resource::NODE) {
            self.mirror_changed(change, context, effects);
        }
        match *resource {
            NEIGHBOURS => {
                if let Some(node) = self.neighbours.note(change) {
                    self.room_changed(node, context, effects);
                }
            }
            Resource::POD => self.pod_changed(change, context, effects),
            Resource::NODE => enqueue(key, effects),
            Resource::CSI_NODE => effects.enqueue(Address::in_virtual(*resource, key.clone())),
            _ => {}
        }
    }

    fn on_list_begun(&mut self, (_, resource): (Side, Resource)) {
        if resource == NEIGHBOURS {
            self.neighbours.list_begun();
        }
    }

    fn on_list(
        &mut self,
        (_, resource): (Side, Resource),
        context: &Context,
        effects: &mut Effects,
    ) {
        if resource == NEIGHBOURS {
            for node in self.neighbours.list_ended() {
                self.room_changed(node, context, effects);
            }
        }
    }

    fn on_settings(&mut self, context: &Context, effects: &mut Effects) {
        for side in [Side::Host, Side::Virtual] {
            for object in KINDS
                .iter()
                .flat_map(|resource| context.stores.all(side, *resource))
            {
                enqueue(&object.key, effects);
            }
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let (options, name) = (&context.planner.options, key.key.as_str());
        let may_be_shown = || {
            let is_used = self.view.usage(name, context).hosts_pods;
            let on_host = context.stores.get(Side::Host, key.resource, name).is_some();
            match options.node_mode {
                NodeMode::Placeholder => is_used && key.resource == Resource::NODE,
                NodeMode::Used => on_host && (is_used || options.node_selector.is_some()),
                NodeMode::All => on_host,
            }
        };
        let operation = match context.stores.find(key) {
            Some(_) if key.resource == Resource::NODE => "status",
            Some(_) => "patch",
            None if may_be_shown() => "create",
            None => return None,
        };
        Some(Lane::new(
            Priority::Start,
            Operation::on(key, operation),
            "",
        ))
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        let (planner, name) = (context.planner, key.key.as_str());
        let mut targets = vec![key.clone(), Address::on_host(key.resource, name)];
        if key.resource == Resource::CSI_NODE {
            // It is not written for this key, but must have been listed.
            targets.push(Address::on_host(Resource::NODE, name));
        }
        if planner.options.kubelet_proxy_by_ip {
            targets.push(Address::on_host(
                Resource::SERVICE,
                &planner.names.node_service(name),
            ));
        }
        targets
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        let (key, name) = (request.key, request.key.key.as_str());
        let node = Address::in_virtual(Resource::NODE, key.key.clone());
        let read = BTreeSet::from([key.clone(), node.clone()]);
        if let Some(step) = Step::borrow(context, read) {
            return step;
        }
        if self.unsteered.contains(name) {
            self.steer(&key.key, context, effects);
        }
        let both = |resource| {
            [Side::Host, Side::Virtual].map(|side| context.stores.value(side, resource, name))
        };
        let [host, virtual_node] = both(Resource::NODE);
        let (planner, names) = (context.planner, &context.planner.names);
        let service = |name: &str| context.stores.value(Side::Host, Resource::SERVICE, name);
        let services = (planner.options.kubelet_proxy_by_ip)
            .then(|| [service(&names.node_service(name)), service(&names.cluster)]);
        let [proxy, api_service] = services.unwrap_or_default();
        let (neighbours, news_due) = match key.resource {
            Resource::NODE => self.neighbours.sums_for(name),
            _ => Default::default(),
        };
        let (nodes, usage) = (
            [host.as_ref(), virtual_node.as_ref()],
            self.view.usage(name, context),
        );
        let snapshot = Snapshot {
            neighbours,
            proxy: proxy.as_ref(),
            api_service: api_service.as_ref(),
            refused: request.refused_fields,
            ..Snapshot::new(planner, name, nodes, usage, context.now())
        };
        let mut plan = Plan::default();
        if key.resource == Resource::NODE {
            mirror::plan(&snapshot, &mut plan);
            plan.again_within(news_due);
            let mirror = context.stores.find(&node).filter(|it| it.source.is_some());
            if mirror.is_some_and(|it| it.is_cut() || self.unsteered.contains(name)) {
                let why = "The syncer has no memory for so many labels and taints on nodes, so pods are placed without some of this node's.";
                plan.warn("EditRefused", why.into());
            }
            if virtual_node.is_none() && plan.actions.is_empty() {
                effects.wake(key.clone());
            }
        } else {
            let [host, mirrored] = both(key.resource);
            csi::plan(&snapshot, host.as_ref(), mirrored.as_ref(), &mut plan);
        }
        self.log_refusal(key, &plan, context);
        Step::Apply(plan)
    }

    fn on_result(&mut self, result: &WriteResult, _: &Context, effects: &mut Effects) {
        let action = result.action;
        if action.purpose != Purpose::Expire || !matches!(result.outcome, Outcome::Written { .. }) {
            return;
        }
        let rule = result.rules.last().map_or("", String::as_str);
        info!(rule, "expired {}", action.target);
        let message = format!("Deleted at the end of its grace period, by the rule {rule:?}.");
        effects.report(Report {
            subject: action.target.clone(),
            uid: action.deleted_uid().into(),
            notice: Notice::new("Expired", message),
            is_warning: false,
        });
    }
}
