//! Keeps the tenant's cordon and extended resources on a mirrored node, beside the host's.

use crate::{
    Options, Scheduler,
    api::*,
    cluster::nodes::{
        additions::{SPEC, was_cordoned_by_host},
        record::records,
    },
    object::marks,
};

/// [`marks::SENT`] lists the extended resources that came from the host under this key.
const RESOURCES: &str = NodeStatus::CAPACITY.name();

/// Gives `virtual_node` the host's cordon or else the tenant's, and records whether the cordon and each
/// extended resource came from the host. `before` is the virtual node as it is now.
pub(super) fn merge_cordon_and_resources(
    source: &Node,
    before: &Node,
    virtual_node: &mut Node,
    options: &Options,
) {
    let (earlier, mut records) = (records(before), records(virtual_node));
    let [by_host, is_shown] =
        [source, before].map(|node| node.spec().unschedulable() == Some(true));
    let is_cordoned = by_host || is_shown && !was_cordoned_by_host(&earlier);
    (virtual_node.spec_mut()).set_unschedulable(is_cordoned.then_some(true));

    // A resource that the host node has lost counts as the host's until the virtual status loses it too.
    let tenants = tenants_resources(source, before, options);
    let resources = [source, before].map(|node| node.status().capacity().field_names());
    let resources = (resources.into_iter().flatten()).filter(|name| {
        options.scheduler == Scheduler::Virtual && is_extended(name) && tenants.get(name).is_none()
    });
    let cordon = by_host.then_some(NodeSpec::UNSCHEDULABLE.name());
    for (name, keys) in [
        (SPEC, Vec::from_iter(cordon)),
        (RESOURCES, resources.collect()),
    ] {
        records.remove(name);
        for key in keys {
            records
                .entry(name.into())
                .or_default()
                .keys
                .insert(key.into());
        }
    }
    virtual_node.annotate(marks::SENT, serde_json::to_string(&records).ok());
}

/// Returns the extended resources that the tenant has given the node. Only a virtual scheduler uses them.
pub(super) fn tenants_resources(source: &Node, virtual_node: &Node, options: &Options) -> Map<Any> {
    if options.scheduler != Scheduler::Virtual {
        return Map::default();
    }
    let hosts = records(virtual_node)
        .remove(RESOURCES)
        .unwrap_or_default()
        .keys;
    let is_own = |name: &str| {
        is_extended(name) && !hosts.contains(name) && source.status().capacity().get(name).is_none()
    };
    (virtual_node.status().capacity().iter())
        .filter(|(name, _)| is_own(name))
        .collect()
}

fn is_extended(resource: &str) -> bool {
    resource.contains('/')
}
