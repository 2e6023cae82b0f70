//! In each of these schedules, another controller once made the syncer loop.

use pod_syncer::NodeMode;

use super::{holds, run};
use crate::{
    run::replay,
    schedule::{
        Competition, Fault, Feature, HostAct, NAMES, Name, NodeOrMountAct, RequestFault, Schedule,
        Setting, Step, TenantAct, Undo,
    },
    server::{Resource, Verb},
    world::Side,
};

const POD: Name = NAMES[0];
const NODE: &str = "node-a";

/// Each host node has a `NoExecute` taint, which the host's admission makes each pod tolerate.
const TOLERATED_TAINTS: Setting = Setting {
    competition: Some(Competition {
        node_controllers: true,
        problem_detector: false,
        dedicated_nodes: true,
        host_tolerates: true,
        not_ready_rule: false,
        lag: 0,
    }),
    ..Setting::PLAIN
};

/// Returns the steps that start a pod on [`NODE`].
fn start(features: Vec<Feature>) -> Vec<Step> {
    vec![
        Step::Create(POD, features),
        run(0),
        Step::Host(POD, HostAct::Schedule(NODE)),
        Step::Host(POD, HostAct::Run { ready: true }),
        run(1),
    ]
}

/// Asserts that the schedule passes, and returns how many writes to a path with this ending the
/// servers got.
fn writes(competition: Competition, steps: Vec<Step>, ending: &str) -> usize {
    let setting = Setting {
        competition: Some(competition),
        ..Setting::PLAIN
    };
    let schedule = Schedule { setting, steps };
    let outcome = replay(&schedule, true);
    if let Err(violation) = outcome.verdict {
        panic!("{schedule}\n{}\n{violation}", outcome.transcript);
    }
    let requests = outcome.traffic.iter().map(|(_, request)| request);
    requests
        .filter(|it| it.verb != Verb::Get && it.path.split('?').next().unwrap().ends_with(ending))
        .count()
}

#[test]
fn a_taint_that_the_hosts_admission_tolerates_evicts_nothing() {
    for dedicated_nodes in [true, false] {
        let competition = Competition {
            node_controllers: true,
            host_tolerates: true,
            dedicated_nodes,
            ..Competition::default()
        };
        let mut steps = start(Vec::new());
        steps.push(Step::NodeOrMount(NodeOrMountAct::DedicateHostNode(
            NODE, true,
        )));
        assert_eq!(writes(competition, steps, "/tenants/pods"), 1);
    }
}

#[test]
fn a_binding_waits_until_the_node_hides_the_taint() {
    let setting = Setting {
        node_mode: NodeMode::All,
        ..TOLERATED_TAINTS
    };
    let steps = [
        Step::Create(POD, Vec::new()),
        run(0),
        Step::Host(POD, HostAct::Schedule("node-b")),
        Step::Run {
            seconds: 0,
            order: 36,
        },
    ];
    holds(setting, &steps);
}

/// A host node has a `NoExecute` taint only once a step adds it.
fn later_taints(node_mode: NodeMode) -> Setting {
    let competition = (TOLERATED_TAINTS.competition).map(|it| Competition {
        dedicated_nodes: false,
        ..it
    });
    Setting {
        node_mode,
        competition,
        ..Setting::PLAIN
    }
}

#[test]
fn a_binding_waits_for_a_taint_that_is_on_its_way_to_the_node() {
    let steps = [
        Step::Create(POD, Vec::new()),
        run(0),
        Step::Host(POD, HostAct::Schedule("node-b")),
        Step::NodeOrMount(NodeOrMountAct::DedicateHostNode("node-b", true)),
        Step::Run {
            seconds: 0,
            order: 159,
        },
    ];
    let setting = Setting {
        syncs_claims: true,
        ..later_taints(NodeMode::All)
    };
    holds(setting, &steps);
}

#[test]
fn a_new_taint_evicts_no_pod_whose_host_pod_has_lost_its_label() {
    let mut steps = start(Vec::new());
    steps.extend([
        Step::Undo(Undo::HostPodMark),
        run(1),
        Step::NodeOrMount(NodeOrMountAct::DedicateHostNode(NODE, true)),
    ]);
    holds(later_taints(NodeMode::Used), &steps);
}

#[test]
fn a_status_does_not_wait_for_a_node_whose_create_is_paused() {
    let mut steps = vec![Step::Undo(Undo::Node), run(0), run(1)];
    steps.extend(start(Vec::new()));
    let setting = Setting {
        node_mode: NodeMode::All,
        competition: Some(Competition::default()),
        ..Setting::PLAIN
    };
    holds(setting, &steps);
}

#[test]
fn a_binding_still_waits_when_the_write_that_hides_the_taint_fails() {
    let setting = Setting {
        node_mode: NodeMode::All,
        ..TOLERATED_TAINTS
    };
    for code in [409, 500] {
        let steps = [
            Step::Create(POD, Vec::new()),
            run(0),
            Step::Fault(Fault::Next {
                side: Side::Virtual,
                write: true,
                request_fault: RequestFault::Refused(code),
            }),
            Step::Host(POD, HostAct::Schedule(NODE)),
        ];
        holds(setting, &steps);
    }
}

#[test]
fn a_pod_that_ends_before_its_binding_does_not_wait_for_the_taint() {
    let steps = [
        Step::Create(POD, vec![Feature::Job]),
        run(0),
        Step::Host(POD, HostAct::Schedule(NODE)),
        Step::Host(POD, HostAct::End(0)),
        Step::Run {
            seconds: 0,
            order: 167,
        },
    ];
    let setting = Setting {
        pinged: true,
        ..TOLERATED_TAINTS
    };
    holds(setting, &steps);
}

#[test]
fn a_placeholder_that_is_deleted_each_time_is_made_less_and_less_often() {
    let setting = Setting {
        node_mode: NodeMode::Placeholder,
        competition: Some(Competition {
            lag: 5,
            ..Competition::default()
        }),
        ..Setting::PLAIN
    };
    let mut steps = start(Vec::new());
    steps.push(Step::Undo(Undo::Node));
    holds(setting, &steps);
}

#[test]
fn a_taint_that_the_host_pod_does_not_tolerate_evicts_once() {
    let competition = Competition {
        node_controllers: true,
        ..Competition::default()
    };
    let mut steps = start(Vec::new());
    steps.push(Step::NodeOrMount(NodeOrMountAct::DedicateHostNode(
        NODE, true,
    )));
    assert_eq!(writes(competition, steps, "/tenants/pods"), 2);
}

#[test]
fn a_rule_that_tolerates_not_ready_starts_no_fight_with_the_node_controller() {
    let competition = Competition {
        node_controllers: true,
        not_ready_rule: true,
        ..Competition::default()
    };
    let mut steps = start(Vec::new());
    for status in ["False", "True"] {
        steps.extend([
            Step::NodeOrMount(NodeOrMountAct::HostNodeCondition(NODE, "Ready", status)),
            run(12),
            Step::NodeOrMount(NodeOrMountAct::TaintByCondition(NODE)),
            run(65),
        ]);
    }
    assert_eq!(writes(competition, steps, "/events"), 0);
}

#[test]
fn a_problem_detectors_condition_stays() {
    let competition = Competition {
        problem_detector: true,
        ..Competition::default()
    };
    let written = writes(competition, start(Vec::new()), "/nodes/node-a/status");
    assert_eq!(written, 1);
}

/// Seventy minutes are long enough for the pauses to reach their limit.
#[test]
fn the_pauses_double_against_a_controller_that_never_gives_way() {
    for undo in Undo::ALL {
        let features = vec![
            Feature::Mount(Resource::ConfigMap),
            Feature::Token,
            Feature::ReadinessGate,
        ];
        let mut steps = vec![
            Step::NodeOrMount(NodeOrMountAct::Mounted(Resource::ConfigMap, Some(1))),
            Step::NodeOrMount(NodeOrMountAct::TaintHostNode(NODE, true)),
        ];
        steps.extend(start(features));
        steps.extend([
            Step::Tenant(POD, TenantAct::Approve(true)),
            Step::Host(POD, HostAct::Event),
            run(1),
            Step::Host(POD, HostAct::Run { ready: true }),
            Step::Undo(undo),
            run(4200),
        ]);
        let all = writes(Competition::default(), steps, "");
        assert!(all < 200, "{undo:?} causes {all} writes");
    }
}

#[test]
fn a_pod_ends_while_its_writes_are_undone() {
    for undo in Undo::ALL {
        let mut steps = start(vec![Feature::Job]);
        steps.extend([
            Step::Undo(undo),
            run(300),
            Step::Host(POD, HostAct::End(0)),
            run(1),
            Step::Tenant(POD, TenantAct::Delete(None)),
            run(1),
        ]);
        assert_eq!(writes(Competition::default(), steps, "/tenants/pods"), 1);
    }
}
