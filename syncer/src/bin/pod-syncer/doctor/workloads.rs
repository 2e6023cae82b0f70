//! Reports the workloads that the syncer would harm.

use pod_syncer::{Harm, Impact};

use crate::report::Finding;

const CHECK: &str = "workloads";

pub fn findings(impacts: Vec<Impact>) -> Vec<Finding> {
    if impacts.is_empty() {
        return vec![Finding::ok(
            CHECK,
            "none would be evicted, unscheduled, refused or over a quota",
        )];
    }
    let finding = |Impact {
                       harm,
                       cause,
                       remedy,
                       workloads,
                       ..
                   }| {
        let outcome = match harm {
            Harm::Evicted => "would be evicted",
            Harm::Unscheduled => "would be unscheduled",
            Harm::Refused => "would be refused at the next rollout",
            Harm::OverQuota => "would go over a quota at the next rollout",
            _ => return Finding::warn(CHECK, cause, remedy),
        };
        // The tenant wrote some of this text, so control characters must not reach the terminal.
        let detail =
            format!("{} {outcome}: {cause}", workloads.join(", ")).replace(char::is_control, " ");
        Finding::fail(CHECK, detail, remedy)
    };
    impacts.into_iter().map(finding).collect()
}
