//! Keeps the virtual cluster's Nodes and CSINodes. A key is the virtual object's address.

use std::collections::{BTreeMap, BTreeSet};

use tracing::{info, warn};

use super::{
    Snapshot, csi, mirror,
    neighbours::{self, NEIGHBOURS, Neighbours},
    proxy, taints,
};
use crate::{
    NodeMode, Permission, Purpose, Scheduler,
    api::{Address, Key, Resource, Side},
    cluster::{
        Setup,
        nodes::{KINDS, Nodes, Pending},
        pods::host_address,
        watches,
    },
    plan::{Notice, Plan},
    runtime::*,
};

pub(super) fn register(setup: &mut Setup) {
    let options = setup.planner.options.clone();
    setup.watch(Watch::new(Side::Virtual, Resource::CSI_NODE));
    if options.node_mode != NodeMode::Placeholder {
        setup.watch(watches::of_host_nodes(&options, Resource::CSI_NODE));
    }
    if options.scheduler == Scheduler::Virtual {
        setup.watch(neighbours::watch());
    }
    for resource in KINDS {
        setup.allow(Side::Virtual, resource, &["create", "patch", "delete"]);
    }
    setup.allow_only(
        Permission::new(Side::Virtual, Resource::NODE, &["patch"]).on_subresource("status"),
    );
    if !options.node_write_back.is_empty() {
        setup.allow(Side::Host, Resource::NODE, &["patch"]);
    }
    if options.kubelet_proxy_by_ip {
        setup.watch(proxy::watch());
        setup.allow(Side::Host, Resource::SERVICE, &["create"]);
    }
    let controller = NodeController {
        nodes: setup.indexes.nodes.clone(),
        neighbours: Neighbours::default(),
        refusals: BTreeMap::new(),
    };
    setup.add(
        ControllerOptions {
            leaves_out_refused_fields: true,
            ..ControllerOptions::new("node")
        },
        controller,
    );
}

struct NodeController {
    nodes: Nodes,
    neighbours: Neighbours,
    /// Holds the last logged reason why a rule keeps each object from being mirrored.
    refusals: BTreeMap<Address, String>,
}

impl NodeController {
    /// Logs a rule's refusal, since an object that was never created can have no event.
    fn log_refusal(&mut self, key: &Address, plan: &Plan, context: &Context) {
        let is_missing = context.find(key).is_none();
        let Some(Notice { message, .. }) = plan.warnings.first().filter(|_| is_missing) else {
            self.refusals.remove(key);
            return;
        };
        if self.refusals.insert(key.clone(), message.clone()).as_ref() != Some(message) {
            warn!(why = message.as_str(), "{key} is not mirrored");
        }
    }

    fn forget_refusals(&mut self, node: &Key) {
        self.nodes.set_pending(node, None);
        for resource in KINDS {
            self.refusals
                .remove(&Address::in_virtual(resource, node.clone()));
        }
    }

    fn neighbours_changed(&mut self, node: Key, context: &Context, effects: &mut Effects) {
        let mirror = Address::in_virtual(Resource::NODE, node);
        match context.find(&mirror) {
            Some(_) => effects.enqueue(mirror),
            None => self.neighbours.forget(mirror.key.as_str()),
        }
    }
}

fn enqueue(node: &Key, effects: &mut Effects) {
    for resource in KINDS {
        effects.enqueue(Address::in_virtual(resource, node.clone()));
    }
    // The pods that wait for this node are woken too, in case it will never be mirrored.
    effects.wake(Address::in_virtual(Resource::NODE, node.clone()));
}

impl Controller for NodeController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let Address {
            side,
            resource,
            key,
        } = change.address;
        match change.kind() {
            (_, NEIGHBOURS) => {
                for node in self.neighbours.note(change).into_iter().flatten() {
                    self.neighbours_changed(node, context, effects);
                }
                return;
            }
            _ if !KINDS.contains(resource) => return,
            (Side::Virtual, _) if change.old_is_gone() => effects.reset(change.address.clone()),
            (Side::Host, _) if change.new.is_none() => self.forget_refusals(key),
            _ => {}
        }
        if *resource == Resource::CSI_NODE {
            return effects.enqueue(Address::in_virtual(*resource, key.clone()));
        }
        if *side == Side::Virtual && change.new.is_none() {
            self.neighbours.forget(key.as_str());
        }
        enqueue(key, effects);
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        match signal {
            Signal::Invalidated(node) if node.resource == Resource::NODE => {
                if self.lane(node, context).is_none() {
                    self.forget_refusals(&node.key);
                }
                enqueue(&node.key, effects);
            }
            Signal::ListBegun(Side::Host, NEIGHBOURS) => self.neighbours.list_begun(),
            Signal::Listed(_, NEIGHBOURS) => {
                for node in self.neighbours.list_ended() {
                    self.neighbours_changed(node, context, effects);
                }
            }
            Signal::SettingsChanged => {
                for side in [Side::Host, Side::Virtual] {
                    for object in KINDS
                        .iter()
                        .flat_map(|resource| context.stores.all(side, *resource))
                    {
                        enqueue(&object.key, effects);
                    }
                }
            }
            _ => {}
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let (options, name) = (&context.planner.options, key.key.as_str());
        let may_be_shown = || {
            let is_used = self.nodes.usage(name, context).hosts_pods;
            let on_host = context.on_host(key.resource, name).is_some();
            match options.node_mode {
                NodeMode::Placeholder => is_used && key.resource == Resource::NODE,
                NodeMode::Used => on_host && (is_used || options.node_selector.is_some()),
                NodeMode::All => on_host,
            }
        };
        let operation = match context.find(key) {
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
            // A CSINode's plan does not write the host's Node, but the Nodes must have been listed.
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
        self.nodes.end_linger(&key.key, context, effects);
        if self.nodes.lacks_additions(name) {
            self.nodes.record_additions(&key.key, context, effects);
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
        let ((neighbours, sums_due), pods_at_risk) = match key.resource {
            Resource::NODE => (
                self.neighbours.sums_for(name),
                taints::PodsAtRisk::on(name, context),
            ),
            _ => Default::default(),
        };
        let (nodes, usage) = (
            [host.as_ref(), virtual_node.as_ref()],
            self.nodes.usage(name, context),
        );
        let snapshot = Snapshot {
            neighbours,
            pods_at_risk,
            proxy: proxy.as_ref(),
            api_service: api_service.as_ref(),
            refused: request.refused_fields,
            ..Snapshot::new(planner, name, nodes, usage, context.now())
        };
        let mut plan = Plan::default();
        if key.resource == Resource::NODE {
            mirror::plan(&snapshot, &mut plan);
            plan.again_within(sums_due);
            for (pod, _) in &snapshot.pods_at_risk.unpaired {
                let in_virtual = Address::in_virtual(Resource::POD, pod.clone());
                plan.waits.extend([in_virtual, host_address(pod, planner)]);
            }
            let mirror = context.find(&node).filter(|it| it.source.is_some());
            if mirror.is_some_and(|it| it.is_cut() || self.nodes.lacks_additions(name)) {
                let why = "The syncer has no memory for so many labels and taints on nodes, so pods are placed without some of this node's.";
                plan.warn(Notice::EDIT_REFUSED, why.into());
            }
            let is_refused = plan.actions.is_empty() && !plan.warnings.is_empty();
            let pending = match taints::added_by(&plan, virtual_node.as_ref()) {
                _ if is_refused => Some(Pending::Refusal),
                new => (!new.is_empty()).then_some(Pending::Taints(new)),
            };
            let has_changed = self.nodes.set_pending(&key.key, pending);
            if is_refused || has_changed || virtual_node.is_none() && plan.actions.is_empty() {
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
