//! Keeps the tenant's cordon, conditions and extended resources on a mirrored node, beside the host's.

use std::collections::BTreeSet;

use crate::{
    Options, Scheduler,
    api::*,
    cluster::nodes::{
        additions::{SPEC, was_cordoned_by_host},
        record::{recorded_keys, records},
        taints::TOLERATED,
    },
    object::marks,
};

/// [`marks::SENT`] lists the extended resources that came from the host under this key.
const RESOURCES: &str = NodeStatus::CAPACITY.name();
/// [`marks::SENT`] lists the conditions that came from the host under this key, except the standard ones.
const CONDITIONS: &str = NodeStatus::CONDITIONS.name();
/// Kubernetes acts on these conditions, so they are always the host's.
const STANDARD_CONDITIONS: [&str; 5] = [
    "DiskPressure",
    "MemoryPressure",
    "NetworkUnavailable",
    "PIDPressure",
    "Ready",
];

/// Gives `virtual_node` the host's cordon or else the tenant's. It records the `hidden` taints, and whether
/// the cordon, each condition and each extended resource came from the host. `before` is the virtual node as
/// it is now.
pub(super) fn merge_cordon_and_records(
    source: &Node,
    before: &Node,
    virtual_node: &mut Node,
    hidden: BTreeSet<String>,
    options: &Options,
) {
    let (earlier, mut records) = (records(before), records(virtual_node));
    let [by_host, is_shown] =
        [source, before].map(|node| node.spec().unschedulable() == Some(true));
    let is_cordoned = by_host || is_shown && !was_cordoned_by_host(&earlier);
    (virtual_node.spec_mut()).set_unschedulable(is_cordoned.then_some(true));

    // What the host node has lost counts as the host's until the virtual status loses it too.
    let hosts = |names: &dyn Fn(&Node) -> BTreeSet<String>, record| {
        &(&names(source) | &names(before)) - &tenants(names, record, source, before)
    };
    let cordon = by_host.then(|| NodeSpec::UNSCHEDULABLE.name().into());
    for (name, keys) in [
        (SPEC, BTreeSet::from_iter(cordon)),
        (
            RESOURCES,
            hosts(&|node| resources(node, options), RESOURCES),
        ),
        (CONDITIONS, hosts(&conditions, CONDITIONS)),
        (TOLERATED, hidden),
    ] {
        records.remove(name);
        if !keys.is_empty() {
            records.entry(name.into()).or_default().keys = keys;
        }
    }
    virtual_node.annotate(marks::SENT, serde_json::to_string(&records).ok());
}

/// Adds the tenant's conditions and extended resources to the status of `source`.
pub(super) fn add_to_status(virtual_node: &Node, source: &mut Node, options: &Options) {
    let shown = virtual_node.status();
    for name in tenants(
        &|node| resources(node, options),
        RESOURCES,
        source,
        virtual_node,
    ) {
        // A kubelet makes all of an extended resource allocatable.
        for map in [NodeStatus::CAPACITY, NodeStatus::ALLOCATABLE] {
            source
                .status_mut()
                .at(map)
                .insert(&name, shown.capacity().get(&name));
        }
    }
    let own = tenants(&conditions, CONDITIONS, source, virtual_node);
    if !own.is_empty() {
        let own = shown
            .conditions()
            .iter()
            .filter(|it| own.contains(it.r#type()));
        let mut all = Vec::from_iter(source.status().conditions().iter().chain(own).cloned());
        // Keeping the order in which the conditions stand avoids a needless write.
        let place = |condition: &NodeCondition| {
            shown
                .conditions()
                .iter()
                .position(|it| it.r#type() == condition.r#type())
        };
        all.sort_by_key(|it| place(it).unwrap_or(usize::MAX));
        source.status_mut().set_conditions(all);
    }
}

/// Returns those `names` of the virtual node that the host neither has nor is recorded to have given it.
fn tenants(
    names: &dyn Fn(&Node) -> BTreeSet<String>,
    record: &str,
    source: &Node,
    virtual_node: &Node,
) -> BTreeSet<String> {
    let unknown = &names(virtual_node) - &names(source);
    match unknown.is_empty() {
        true => unknown,
        false => &unknown - &recorded_keys(virtual_node, record),
    }
}

/// Returns the names of the node's extended resources. Only a virtual scheduler has a use for a tenant's.
fn resources(node: &Node, options: &Options) -> BTreeSet<String> {
    (node.status().capacity().field_names())
        .filter(|name| options.scheduler == Scheduler::Virtual && name.contains('/'))
        .map(String::from)
        .collect()
}

fn conditions(node: &Node) -> BTreeSet<String> {
    (node.status().conditions().iter().map(NodeCondition::r#type))
        .filter(|name| !STANDARD_CONDITIONS.contains(name))
        .map(String::from)
        .collect()
}
