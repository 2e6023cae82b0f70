//! Says how much of each pod's spec the [lifecycle](super::lifecycle) reads. Parsing the rest for every
//! status would be much of a pod's cost. The table tests trim their pods in the same way.

use patch_rules::Kind;
use serde_json::Value;

use super::status::has_unobserved_edits;
use crate::{Planner, api::*, cluster::pods::mirrored_from};

/// The lifecycle reads only these fields of a virtual pod's spec, unless [`whole_virtual_spec`] is true.
pub(crate) const VIRTUAL_SPEC: [&str; 7] = [
    PodSpec::CONTAINERS.name(),
    PodSpec::EPHEMERAL_CONTAINERS.name(),
    PodSpec::INIT_CONTAINERS.name(),
    PodSpec::NODE_NAME.name(),
    PodSpec::RESOURCE_CLAIMS.name(),
    PodSpec::RESTART_POLICY.name(),
    PodSpec::SCHEDULING_GATES.name(),
];

/// Says whether the whole spec is read. A pod that is not mirrored yet may be filtered or translated, and a
/// pod that has no node may be steered. Of the spec, `virtual_pod` needs only the node name.
pub(crate) fn whole_virtual_spec(planner: &Planner, virtual_pod: &Value) -> bool {
    let virtual_pod = Pod::of(virtual_pod);
    mirrored_from(virtual_pod).is_none()
        || node_name(virtual_pod).is_none()
        || has_unobserved_edits(virtual_pod)
        || planner
            .rules
            .looks_into(Kind::Pod, Side::Virtual, Pod::SPEC.name())
}

/// Says whether the host pod's whole spec is read. If not, only its node name is read.
pub(crate) fn whole_host_spec(planner: &Planner, virtual_pod: Option<&Value>) -> bool {
    let target = planner.target(Kind::Pod, Side::Virtual);
    virtual_pod.map(Pod::of).is_some_and(has_unobserved_edits)
        || planner.rules.reads_source(&target, Pod::SPEC.name())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        controllers::pod::fixtures::{Story, with_parsed_specs},
        fixtures::{tenant, with},
    };

    #[test]
    #[should_panic = "it reads a field that is not parsed for it"]
    fn a_table_test_fails_if_its_plan_reads_any_other_field() {
        let story = Story::running(with(tenant(), json!({"spec": {"hostNetwork": true}})));
        story.plan(|snapshot, plan| {
            let reads_more = |snapshot: &super::super::Snapshot, plan: &mut crate::plan::Plan| {
                plan.confirm = snapshot
                    .virtual_pod
                    .unwrap()
                    .spec()
                    .has(PodSpec::HOST_NETWORK);
            };
            with_parsed_specs(reads_more, snapshot, plan);
        });
    }

    #[test]
    fn a_spec_is_left_out_only_where_nothing_reads_it() {
        let live = || Story::running(tenant());
        let rule = |path| {
            let when = format!("when: [{{path: {path}, exists: true}}]");
            live().rules(&format!(
                "{{name: r, kind: Pod, to: virtual, {when}, remove: status.a}}"
            ))
        };
        #[cfg(feature = "cel")]
        let computing = |expression| {
            let set = format!("set: {{path: status.a, expression: {expression}}}");
            live().rules(&format!("{{name: r, kind: Pod, to: virtual, {set}}}"))
        };
        let edited = live().on_virtual(json!({"metadata": {"generation": 2}}));
        for (case, story, expected) in [
            ("new", Story::new(tenant()), (true, false)),
            ("mirrored", live(), (false, false)),
            ("edited", edited, (true, true)),
            ("a rule reads its spec", rule("spec.os"), (true, false)),
            #[cfg(feature = "cel")]
            (
                "an expression reads its spec",
                computing("object.spec.os"),
                (true, false),
            ),
            #[cfg(feature = "cel")]
            ("or the host's", computing("source.spec.os"), (true, true)),
            ("a rule reads its status", rule("status.a"), (false, false)),
        ] {
            let whole = whole_virtual_spec(&story.planner, story.tenant());
            assert_eq!(
                (
                    whole,
                    whole_host_spec(&story.planner, story.tenant.as_ref())
                ),
                expected,
                "{case}"
            );
        }
    }
}
