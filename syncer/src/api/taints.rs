//! Matches taints and tolerations as the scheduler does.

use super::*;

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let numbers = || {
        taint
            .value()
            .parse::<i64>()
            .ok()
            .zip(toleration.value().parse().ok())
    };
    let fits = |own: &str, taints: &str| own.is_empty() || own == taints;
    let value_fits = match toleration.operator() {
        "Exists" => true,
        "Equal" | "" => toleration.value() == taint.value(),
        "Gt" => numbers().is_some_and(|(taints, own)| taints > own),
        "Lt" => numbers().is_some_and(|(taints, own)| taints < own),
        _ => false,
    };
    value_fits && fits(toleration.key(), taint.key()) && fits(toleration.effect(), taint.effect())
}

/// Returns the taint that a pod must tolerate to be scheduled onto a cordoned node.
pub(crate) fn cordon_taint() -> Taint {
    build!(Taint {
        key: "node.kubernetes.io/unschedulable",
        effect: "NoSchedule"
    })
}
