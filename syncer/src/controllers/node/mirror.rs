//! Plans the creation, updates and deletion of a virtual Node.

use std::borrow::Cow;

use patch_rules::Kind;

use super::{
    Snapshot, adoption, endpoint, expiry, mutated, ownership, placeholder, proxy, taints,
    tenant_spec,
};
use crate::{
    Action, NodeMode, Scheduler,
    api::*,
    cluster::nodes::{additions, is_shown, may_be_named, record::is_mirrored},
    object::marks,
    plan::{Plan, admission::Admission},
    runtime::refused_fields,
};

/// A host node that has another value in one of these fields is another machine under the same name.
const SET_ONCE: [Field<NodeSpec, Any>; 3] = [
    NodeSpec::PROVIDER_ID,
    NodeSpec::POD_CIDR,
    NodeSpec::POD_CIDRS,
];

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let Snapshot {
        planner,
        host: host_node,
        usage,
        ..
    } = *snapshot;
    let shown = is_shown(&planner.options, host_node, usage);
    match snapshot.tenant.map(Node::of) {
        None if shown => create(snapshot, Node::absent(), plan),
        None => {}
        Some(virtual_node) if !is_mirrored(virtual_node.json()) => {
            if shown {
                plan.warn(
                    "NodeNameTaken",
                    "A host node has this name. It cannot be mirrored while this node exists."
                        .into(),
                );
            }
            expiry::plan(
                snapshot,
                Kind::Node,
                address(snapshot),
                AnyObject::of(virtual_node.json()),
                plan,
            );
        }
        Some(virtual_node) if shown => {
            update(snapshot, virtual_node, plan);
            proxy::plan(snapshot, plan);
        }
        Some(virtual_node) => {
            let host_is_gone =
                host_node.is_none() && planner.options.node_mode != NodeMode::Placeholder;
            // The tenant's additions are stored nowhere else, and its next pods must respect them. The node
            // is not updated meanwhile, since a tenant could forge a mirror to read any host node.
            let is_kept = !host_is_gone
                && planner.options.node_selector.is_none()
                && additions::has_any(virtual_node);
            if is_kept {
                adopt(snapshot, virtual_node, plan);
            } else if !usage.has_bound_pods
                && !virtual_node.is_terminating()
                && (host_is_gone || usage.lingers_for.is_none())
            {
                plan.push(delete(snapshot, virtual_node));
            }
        }
    }
    plan.again_within(usage.lingers_for);
}

fn address(snapshot: &Snapshot) -> Address {
    Address::in_virtual(Resource::NODE, Key::named(snapshot.name))
}

/// Marks a node that is otherwise left unchanged, since vcluster deletes its nodes until they are adopted.
fn adopt(snapshot: &Snapshot, virtual_node: &Node, plan: &mut Plan) {
    let mut desired = virtual_node.clone();
    (desired.metadata_mut().labels_mut()).insert(marks::CONTROLLED_BY, marks::CONTROLLER);
    adoption::mark(virtual_node, &mut desired, snapshot.now, plan);
    let (current, desired) = (virtual_node.json(), desired.json());
    let patch = Action::update(address(snapshot), current, desired);
    plan.actions.extend(patch);
}

/// Builds a deletion that fails if the node has changed, so that a new addition by the tenant is not lost.
fn delete(snapshot: &Snapshot, virtual_node: &Node) -> Action {
    let address = address(snapshot);
    Action::delete(address, virtual_node.json()).only_if_unchanged()
}

/// Plans a create. If the node replaces `predecessor`, it keeps what the tenant added to that node.
fn create(snapshot: &Snapshot, predecessor: &Node, plan: &mut Plan) {
    let before_rules = source(snapshot);
    let (admission, mut source) = mutated(snapshot, Kind::Node, &before_rules, plan);
    let hidden = snapshot.pods_at_risk.hide_taints(&mut source, predecessor);
    let mut node = Node::from_json(Resource::NODE.named(snapshot.name));
    for map in [ObjectMeta::LABELS, ObjectMeta::ANNOTATIONS] {
        node.metadata_mut().copy(map, predecessor.metadata());
    }
    node.set_spec(spec_keeping_taints(&source, predecessor));
    node.set_status(source.status());
    let options = &snapshot.planner.options;
    tenant_spec::add_to_status(predecessor, &mut node, options);
    ownership::merge(
        &source,
        &mut node,
        &mut Node::default(),
        &options.node_write_back,
    );
    tenant_spec::merge_cordon_and_records(&source, predecessor, &mut node, hidden, options);
    if admission.allows_create(node.json(), plan) {
        let create = Action::create(address(snapshot), node.into_json());
        // A placeholder's conditions hold the current time. If something keeps deleting the node, its creates
        // must still count as the same write, so that they pause.
        plan.push(Action {
            digest: 0,
            ..create
        });
    }
}

fn update(snapshot: &Snapshot, virtual_node: &Node, plan: &mut Plan) {
    let (planner, current) = (snapshot.planner, virtual_node.json());
    let host_node = snapshot.host.map(Node::of);
    let before_rules = source(snapshot);
    let (admission, mut source) = mutated(snapshot, Kind::Node, &before_rules, plan);
    let hidden = snapshot.pods_at_risk.hide_taints(&mut source, virtual_node);

    if !admission.has_failed()
        && is_another_machine(source.spec(), virtual_node.spec())
        && !virtual_node.is_terminating()
    {
        // The node is recreated at once, since Kubernetes deletes a missing node's pods after 40 s.
        plan.push(delete(snapshot, virtual_node).blocking());
        return create(snapshot, virtual_node, plan);
    }

    let mut desired = virtual_node.clone();
    *desired.spec_mut() = spec_keeping_taints(&source, virtual_node);
    for field in SET_ONCE {
        if virtual_node.spec().has(field) {
            desired.spec_mut().copy(field, virtual_node.spec());
        }
    }
    let mut written_back = host_node.cloned().unwrap_or_default();
    // The tenant may not change a node that is outside the node selector.
    let prefixes = if may_be_named(&planner.options, snapshot.host, snapshot.usage) {
        &planner.options.node_write_back[..]
    } else {
        &[]
    };
    ownership::merge(&source, &mut desired, &mut written_back, prefixes);
    tenant_spec::merge_cordon_and_records(
        &source,
        virtual_node,
        &mut desired,
        hidden,
        &planner.options,
    );
    adoption::mark(virtual_node, &mut desired, snapshot.now, plan);
    let enforced = admission.enforce(None, current, desired.json_mut(), plan);
    refused_fields::leave_out(snapshot.refused, current, desired.json_mut());
    desired.set_status(virtual_node.status());
    let patch = Action::update(address(snapshot), current, desired.json())
        .filter(|_| admission.allows(None, current, desired.json(), enforced, plan));
    plan.actions.extend(patch);

    update_status(
        snapshot,
        virtual_node,
        &admission,
        before_rules.clone(),
        plan,
    );
    if let Some(host_node) = host_node
        && !prefixes.is_empty()
        && !admission.has_failed()
        && *host_node != written_back
    {
        write_back(snapshot, virtual_node, host_node, written_back, plan);
    }
}

fn is_another_machine(new: &NodeSpec, old: &NodeSpec) -> bool {
    (SET_ONCE.into_iter()).any(|field| new.has(field) && old.has(field) && new[field] != old[field])
}

fn update_status(
    snapshot: &Snapshot,
    virtual_node: &Node,
    admission: &Admission,
    mut source: Node,
    plan: &mut Plan,
) {
    let current = virtual_node.json();
    admission.apply_to_status(current, source.json_mut(), plan);
    tenant_spec::add_to_status(virtual_node, &mut source, &snapshot.planner.options);
    let mut desired = virtual_node.clone();
    desired.set_status(source.take(Node::STATUS));
    refused_fields::leave_out(snapshot.refused, current, desired.json_mut());
    plan.actions.extend(Action::update_status(
        address(snapshot),
        current,
        desired.json(),
    ));
}

/// Sends only labels and taints, whatever else a rule asks for.
fn write_back(
    snapshot: &Snapshot,
    virtual_node: &Node,
    host_node: &Node,
    mut desired: Node,
    plan: &mut Plan,
) {
    let admission = Admission::new(snapshot.planner, Kind::Node, Side::Host)
        .source(Some(Cow::Borrowed(virtual_node.json())));
    let (current, mut ruled) = (host_node.json(), desired.clone());
    let enforced = admission.enforce(None, current, ruled.json_mut(), plan);
    desired.metadata_mut().set_labels(ruled.metadata().labels());
    desired.spec_mut().set_taints(ruled.spec().taints());
    let address = Address::on_host(Resource::NODE, snapshot.name);
    let patch = Action::update(address, current, desired.json())
        .filter(|_| admission.allows(None, current, desired.json(), enforced, plan));
    plan.actions.extend(patch);
}

fn spec_keeping_taints(source: &Node, virtual_node: &Node) -> NodeSpec {
    let mut spec = if source.has(Node::SPEC) {
        source.spec().clone()
    } else {
        build!(NodeSpec {})
    };
    spec.set_taints(virtual_node.spec().taints());
    spec
}

/// Returns what the tenant may see of the host's node, before the rules are applied.
fn source(snapshot: &Snapshot) -> Node {
    let Some(host_node) = snapshot.host else {
        let mut node = placeholder::node(snapshot);
        proxy::readdress(snapshot, node.status_mut());
        endpoint::advertise(&snapshot.planner.options, &mut node);
        return node;
    };
    let mut source = Node::of(host_node).clone();
    let options = &snapshot.planner.options;
    // A node outside the selector is shown only for the pods that it still runs, and must get no more.
    if options.scheduler == Scheduler::Virtual
        && !may_be_named(options, snapshot.host, snapshot.usage)
    {
        source.spec_mut().set_unschedulable(true);
    }
    taints::hide_tolerated(snapshot.planner, &mut source);
    // Each cluster's TTL controller sets this by its own cluster's size, and would keep undoing a copy.
    source.annotate("node.alpha.kubernetes.io/ttl", None::<&str>);
    endpoint::advertise(options, &mut source);
    let status = source.status_mut();
    if !options.node_images {
        status.take(NodeStatus::IMAGES);
    }
    proxy::readdress(snapshot, status);
    if let Some(allocatable) = status.existing(NodeStatus::ALLOCATABLE) {
        snapshot.neighbours.deduct_from(allocatable);
    }
    // These fields name other tenants' volumes, and change with other tenants' pods.
    status.take(NodeStatus::VOLUMES_ATTACHED);
    status.take(NodeStatus::VOLUMES_IN_USE);
    // The heartbeat time is pinned to the transition time, so that a heartbeat causes no write.
    for condition in status.each(NodeStatus::CONDITIONS) {
        *condition.last_heartbeat_time_mut() =
            condition[NodeCondition::LAST_TRANSITION_TIME].clone();
    }
    source
}
