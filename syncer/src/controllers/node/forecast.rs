//! Predicts a virtual node as it would be once the syncer has made its writes.

use super::{Snapshot, mirror, taints};
use crate::{
    api::*,
    cluster::nodes::{Nodes, Usage},
    plan::{Plan, Write},
    runtime::Context,
};

/// Returns `None` if the node would not exist once `--node-linger` has passed.
pub(crate) fn forecast(index: &Nodes, name: &str, context: &Context) -> Option<Node> {
    let [host, mut node] =
        [Side::Host, Side::Virtual].map(|side| context.stores.value(side, Resource::NODE, name));
    let usage = Usage {
        lingers_for: None,
        ..index.usage(name, context)
    };
    let (nodes, mut plan) = ([host.as_ref(), node.as_ref()], Plan::default());
    let snapshot = Snapshot {
        pods_at_risk: taints::PodsAtRisk::on(name, context),
        ..Snapshot::new(context.planner, name, nodes, usage, context.now())
    };
    mirror::plan(&snapshot, &mut plan);
    for action in plan
        .actions
        .into_iter()
        .filter(|it| it.side() == Side::Virtual)
    {
        match (action.verb, &mut node) {
            (Write::Delete, _) => node = None,
            (Write::Merge(_), Some(node)) => json_patch::merge(node, &action.body),
            _ => node = Some(action.body),
        }
    }
    node.map(Node::from_json)
}
