//! Predicts what the virtual cluster's own controllers do about a node's taints.

use super::record::{Part, records, taint_key};
use crate::{api::*, object::Object};

/// [`marks::SENT`](crate::object::marks::SENT) lists under this key the host's taints that the mirror hides,
/// because the host lets pods stay that the tenant's taint manager would evict.
pub(crate) const TOLERATED: &str = "tolerated";

const NO_EXECUTE: &str = "NoExecute";

/// The node lifecycle controller keeps each of these taints on a node for just as long as the node has a
/// condition of this type and status.
const OF_CONDITIONS: [(&str, &str, &str); 6] = [
    ("node.kubernetes.io/disk-pressure", "DiskPressure", "True"),
    (
        "node.kubernetes.io/memory-pressure",
        "MemoryPressure",
        "True",
    ),
    (
        "node.kubernetes.io/network-unavailable",
        "NetworkUnavailable",
        "True",
    ),
    ("node.kubernetes.io/not-ready", "Ready", "False"),
    ("node.kubernetes.io/pid-pressure", "PIDPressure", "True"),
    ("node.kubernetes.io/unreachable", "Ready", "Unknown"),
];

/// Says whether the virtual control plane derives this taint from the node's conditions or its cordon.
pub(crate) fn is_automatic(taint: &Taint) -> bool {
    is_due(taint, Node::absent()).is_some()
}

/// Says whether the node lifecycle controller wants an automatic taint on this node. Returns `None` for any
/// other taint.
pub(crate) fn is_due(taint: &Taint, node: &Node) -> Option<bool> {
    let Some((_, r#type, status)) = OF_CONDITIONS.iter().find(|it| it.0 == taint.key()) else {
        let is_cordon = taint.key() == cordon_taint().key();
        return is_cordon.then(|| node.spec().unschedulable() == Some(true));
    };
    let condition = node.status().conditions().find(NodeCondition::TYPE, r#type);
    Some(condition.is_some_and(|it| it.status() == *status))
}

/// Says whether the node has a taint that evicts pods. This is quick enough to ask for every pod.
pub(crate) fn may_evict(node: &Object) -> bool {
    node.definition.spec_contains(NO_EXECUTE)
}

/// Says whether the taint evicts a virtual pod sooner than its host pod, as it does if the host's admission
/// has added a toleration. To hide an automatic taint would be of no use, since it would be put back.
pub(crate) fn evicts_early(taint: &Taint, virtual_pod: &Pod, host_pod: &Pod) -> bool {
    may_evict_early(taint, virtual_pod) && stay(taint, host_pod) > stay(taint, virtual_pod)
}

/// Says whether the taint [evicts early](evicts_early) if the host pod tolerates it for ever.
pub(crate) fn may_evict_early(taint: &Taint, virtual_pod: &Pod) -> bool {
    taint.effect() == NO_EXECUTE
        && !is_automatic(taint)
        && stay(taint, virtual_pod) < Some(i64::MAX)
}

/// Returns the seconds for which the taint manager lets the pod stay, by the first toleration that fits. `None`
/// is less than any time.
fn stay(taint: &Taint, pod: &Pod) -> Option<i64> {
    let mut tolerations = pod.spec().tolerations().iter();
    let toleration = tolerations.find(|it| tolerates(it, taint))?;
    Some(toleration.toleration_seconds().unwrap_or(i64::MAX))
}

/// Says whether the mirror has a taint from the host that it has yet to hide for this pod.
pub(crate) fn must_be_hidden(virtual_node: &Node, virtual_pod: &Pod, host_pod: &Pod) -> bool {
    let records = records(virtual_node);
    let lists = |name, key: &String| records.get(name).is_some_and(|it| it.keys.contains(key));
    virtual_node.spec().taints().iter().any(|taint| {
        let key = taint_key(taint);
        lists(Part::Taints.name(), &key)
            && !lists(TOLERATED, &key)
            && evicts_early(taint, virtual_pod, host_pod)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_taint_evicts_early_if_only_the_host_pod_may_stay_so_long() {
        let (never, always) = (json!([]), json!([{"operator": "Exists"}]));
        let brief = json!([{"operator": "Exists", "tolerationSeconds": 5}]);
        let not_ready = "node.kubernetes.io/not-ready";
        for (key, effect, tenants, hosts, expected) in [
            ("pool", NO_EXECUTE, &never, &always, true),
            ("pool", NO_EXECUTE, &never, &brief, true),
            ("pool", NO_EXECUTE, &brief, &always, true),
            ("pool", NO_EXECUTE, &brief, &brief, false),
            ("pool", NO_EXECUTE, &never, &never, false),
            ("pool", NO_EXECUTE, &always, &brief, false),
            ("pool", "NoSchedule", &never, &always, false),
            (not_ready, NO_EXECUTE, &never, &always, false),
        ] {
            let taint = Taint::from_json(json!({"key": key, "effect": effect}));
            let [ours, theirs] =
                [tenants, hosts].map(|it| Pod::from_json(json!({"spec": {"tolerations": it}})));
            assert_eq!(
                evicts_early(&taint, &ours, &theirs),
                expected,
                "{key}:{effect} {tenants} {hosts}"
            );
        }
    }
}
