//! How much of each pod's spec [its life](super::lifecycle) depends on. Parsing the rest, for every
//! status, would be much of a pod's cost.

use patch_rules::{Kind, Side};
use serde_json::Value;

use super::{mirrored_from, status::has_unobserved_edits};
use crate::Planner;

/// All that is read of a virtual pod's spec, unless [`whole_virtual_spec`] holds.
pub(crate) const VIRTUAL_SPEC: [&str; 5] = [
    "containers",
    "ephemeralContainers",
    "initContainers",
    "nodeName",
    "schedulingGates",
];

/// A pod that is not mirrored yet may be filtered or translated. `tenant` needs no spec.
pub(crate) fn whole_virtual_spec(planner: &Planner, tenant: &Value) -> bool {
    mirrored_from(tenant).is_none()
        || has_unobserved_edits(tenant)
        || planner.rules.looks_into(Kind::Pod, Side::Virtual, "spec")
}

/// Otherwise only the host pod's node name is read.
pub(crate) fn whole_host_spec(tenant: Option<&Value>) -> bool {
    tenant.is_some_and(has_unobserved_edits)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controllers::pod::fixtures::{Story, tenant};

    #[test]
    fn a_spec_is_left_out_only_where_nothing_reads_it() {
        let live = || Story::running(tenant());
        let rule = |path| {
            let when = format!("when: [{{path: {path}, exists: true}}]");
            live().rules(&format!(
                "{{name: r, kind: Pod, to: virtual, {when}, remove: status.a}}"
            ))
        };
        let edited = live().on_virtual(json!({"metadata": {"generation": 2}}));
        for (case, story, expected) in [
            ("new", Story::new(tenant()), (true, false)),
            ("mirrored", live(), (false, false)),
            ("edited", edited, (true, true)),
            ("a rule reads its spec", rule("spec.os"), (true, false)),
            ("a rule reads its status", rule("status.a"), (false, false)),
        ] {
            let whole = whole_virtual_spec(&story.planner, story.tenant());
            assert_eq!(
                (whole, whole_host_spec(story.tenant.as_ref())),
                expected,
                "{case}"
            );
        }
    }
}
