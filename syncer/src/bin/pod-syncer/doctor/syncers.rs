//! Looks for another pod-syncer that would write to the same two clusters.

use jiff::Timestamp;
use kube::api::ListParams;
use patch_rules::Side;

use crate::{
    object::{Kind, MANAGED_BY, Object},
    report::Finding,
    servers::{Scope, Servers},
    vcluster::settings::Setup,
};

const CHECK: &str = "syncers";
const FIX: &str = "Stop all but one, or give each --leader-elect, which is leaderElection.enabled.";

/// A syncer shows by its pod if that is in the host namespace, and otherwise only by its Lease.
pub async fn check(servers: &Servers, setup: &Setup<'_>) -> Option<Finding> {
    let scope = Scope(Side::Host, setup.host_namespace);
    let runs_one = |pod: &Object| {
        !pod.is_finished()
            && !pod.is_terminating()
            && (pod.syncer_flags(setup.name, setup.host_namespace))
                .is_some_and(|flags| !flags.is_on("dry-run"))
    };
    // A tenant could make one of its own pods look like a syncer.
    let not_tenants = ListParams::default().labels(&format!("!{MANAGED_BY}"));
    let pods = servers.search(scope, Kind::Pod, not_tenants, runs_one);
    let pods = pods.await.ok()?;
    let lease = setup.planner.lease_name();
    let lease = (servers.get(scope, Kind::Lease, &lease).await).unwrap_or_default();
    let is_held = (lease.and_then(|it| it.held_until())).is_some_and(|end| end > Timestamp::now());
    let elects = |pod: &Object| {
        (pod.syncer_flags(setup.name, setup.host_namespace))
            .is_some_and(|it| it.is_on("leader-elect"))
    };
    let pods = Vec::from_iter(pods.iter().map(|pod| (&*pod.metadata.name, elects(pod))));
    Some(finding(&pods, is_held, setup.options.leader_elect))
}

/// `pods` has each syncer's pod, and whether it takes the Lease. `elects` says that of these flags.
fn finding(pods: &[(&str, bool)], is_lease_held: bool, elects: bool) -> Finding {
    let names = Vec::from_iter(pods.iter().map(|(name, _)| *name)).join(", ");
    let unelected = pods.iter().find(|(_, elects)| !elects);
    match unelected {
        Some((name, _)) if pods.len() > 1 => {
            let detail =
                format!("the pods {names} each run a syncer, and {name} writes without the Lease");
            Finding::fail(CHECK, detail, FIX)
        }
        Some((name, _)) if is_lease_held => {
            let detail = format!(
                "one syncer holds the Lease, and another in the pod {name} writes without it"
            );
            Finding::fail(CHECK, detail, FIX)
        }
        Some((name, _)) if elects => {
            let detail = format!(
                "the syncer in the pod {name} takes no Lease, so one with these flags would write beside it"
            );
            Finding::warn(CHECK, detail, FIX)
        }
        None if !elects && (is_lease_held || !pods.is_empty()) => {
            let detail =
                "a syncer runs with the Lease, and one with these flags would write beside it";
            Finding::warn(CHECK, detail, FIX)
        }
        _ => Finding::ok(CHECK, "no two are seen that would write at once"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Status::{Fail, Ok, Warn};

    #[test]
    fn two_syncers_may_run_only_if_both_take_the_lease() {
        for (pods, is_lease_held, elects, expected) in [
            (&[][..], false, false, Ok),
            (&[], true, true, Ok),
            (&[], true, false, Warn),
            (&[("a", false)], false, false, Ok),
            (&[("a", false)], false, true, Warn),
            (&[("a", false)], true, false, Fail),
            (&[("a", true)], false, false, Warn),
            (&[("a", true), ("b", true)], true, true, Ok),
            (&[("a", true), ("b", false)], false, true, Fail),
        ] {
            let finding = finding(pods, is_lease_held, elects);
            assert_eq!(finding.status, expected, "{pods:?} {finding:?}");
        }
    }
}
