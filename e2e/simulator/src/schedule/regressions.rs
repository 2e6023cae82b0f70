//! These regression tests are schedules that once broke a guarantee, and that random seeds seldom
//! produce.

mod competitors;
mod copies;

use super::{
    Fault, Feature, HostAct, NAMES, NodeOrMountAct, OWN_NODE, Policy, ProcessFault, RequestFault,
    Role, Schedule, ServiceAct, Setting, Step, TenantAct,
};
use crate::{
    run::replay,
    server::{Resource, Verb},
    world::Side,
};

const TWO_REPLICAS: Setting = Setting {
    leader_elect: true,
    ..Setting::PLAIN
};

fn run(seconds: u16) -> Step {
    Step::Run { seconds, order: 0 }
}

/// Asserts that the schedule passes with each of several jitter seeds, since the bug may show with
/// only one.
fn holds(setting: Setting, steps: &[Step]) {
    for jitter in 0..12 {
        let schedule = Schedule {
            setting: Setting { jitter, ..setting },
            steps: steps.into(),
        };
        let outcome = replay(&schedule, true);
        if let Err(violation) = outcome.verdict {
            panic!("{schedule}\n{}\n{violation}", outcome.transcript);
        }
    }
}

#[test]
fn an_outcome_that_only_an_edit_has_read_is_the_last_word() {
    let pod = NAMES[0];
    let setting = Setting {
        node_mode: pod_syncer::NodeMode::All,
        virtual_scheduler: true,
        ..Setting::PLAIN
    };
    let throttled = Fault::Next {
        side: Side::Host,
        write: false,
        request_fault: RequestFault::Refused(429),
    };
    let steps = [
        Step::Create(pod, vec![Feature::Job]),
        Step::Fault(Fault::Stall(Side::Host, Resource::Pod)),
        Step::Tenant(pod, TenantAct::Bind),
        Step::Tenant(pod, TenantAct::Label(Some(3))),
        run(0),
        Step::Tenant(pod, TenantAct::Delete(Some(0))),
        Step::Host(pod, HostAct::EvictUnderPressure),
        Step::Fault(throttled),
        run(12),
        Step::Host(pod, HostAct::Delete(Some(60))),
        run(16),
    ];
    holds(setting, &steps);
}

#[test]
fn a_standby_keeps_the_outcome_of_a_pod_that_it_has_yet_to_hear_of() {
    let pod = NAMES[0];
    let steps = [
        run(20),
        Step::Replica(Role::Standby, ProcessFault::Partition(Side::Virtual)),
        Step::Create(pod, Vec::new()),
        run(0),
        Step::Host(pod, HostAct::Schedule("node-b")),
        run(0),
        Step::Replica(Role::Leader, ProcessFault::Freeze),
        run(17),
        Step::Host(pod, HostAct::Evict),
    ];
    holds(TWO_REPLICAS, &steps);
}

#[test]
fn a_pod_that_waits_for_a_copy_learns_that_its_node_has_gone() {
    let pod = NAMES[0];
    let setting = Setting {
        node_mode: pod_syncer::NodeMode::All,
        virtual_scheduler: true,
        ..Setting::PLAIN
    };
    for order in [0, 187] {
        let steps = [
            Step::Create(pod, vec![Feature::Mount(Resource::ConfigMap)]),
            run(0),
            Step::Tenant(pod, TenantAct::Bind),
            Step::Deliver { count: 1, order: 0 },
            Step::NodeOrMount(NodeOrMountAct::RemoveHostNode("node-a")),
            Step::Run { seconds: 0, order },
        ];
        holds(setting, &steps);
    }
}

#[test]
fn a_pod_that_only_a_live_read_has_shown_waits_for_its_own_links() {
    let [.., rival, pod] = NAMES;
    let steps = [
        Step::Create(rival, Vec::new()),
        Step::Service(ServiceAct::Write(pod, 81)),
        Step::Tenant(rival, TenantAct::Delete(Some(60))),
        Step::Create(pod, vec![Feature::Job]),
        Step::Tenant(pod, TenantAct::Delete(Some(60))),
        run(0),
        Step::Service(ServiceAct::Delete(pod)),
        Step::Tenant(pod, TenantAct::Label(Some(3))),
        Step::Tenant(pod, TenantAct::ReleaseFinalizer),
        Step::Create(pod, Vec::new()),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_host_name_that_comes_free_between_two_reads_is_taken() {
    let (first, second) = (NAMES[2], NAMES[3]);
    let steps = [
        Step::Create(first, Vec::new()),
        Step::Create(second, Vec::new()),
        run(0),
        Step::Host(first, HostAct::Finalizer(true)),
        Step::Tenant(first, TenantAct::Delete(Some(0))),
        Step::Create(first, vec![Feature::Job]),
        run(0),
        Step::Host(second, HostAct::Finalizer(false)),
        Step::Deliver { count: 5, order: 0 },
        Step::Tenant(first, TenantAct::Delete(None)),
        Step::Run {
            seconds: 0,
            order: 169,
        },
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_pod_that_is_failed_before_it_is_mirrored_stays_whether_or_not_the_syncer_crashes() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, Vec::new()),
        run(0),
        Step::Tenant(pod, TenantAct::Fail),
    ];
    let setting = Setting {
        last_crash: Some(1),
        ..Setting::PLAIN
    };
    holds(setting, &steps);
}

#[test]
fn the_end_of_a_predecessors_host_pod_does_not_hide_a_pods_own_outcome() {
    let pod = NAMES[0];
    let deliver = |count, order| Step::Deliver { count, order };
    let steps = [
        Step::Create(pod, Vec::new()),
        Step::Tenant(pod, TenantAct::Evict),
        deliver(1, 0),
        deliver(7, 118),
        Step::Create(pod, vec![Feature::Job]),
        deliver(6, 123),
        Step::Fault(Fault::Stall(Side::Virtual, Resource::Pod)),
        Step::Host(pod, HostAct::Schedule("node-b")),
        Step::Host(pod, HostAct::End(0)),
        run(0),
        Step::Fault(Fault::Stall(Side::Host, Resource::Pod)),
        Step::Host(pod, HostAct::Delete(Some(0))),
        run(32),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_new_leader_whose_watch_is_behind_mirrors_no_host_pod_that_has_had_a_successor() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, Vec::new()),
        run(0),
        Step::Fault(Fault::Stall(Side::Host, Resource::Pod)),
        Step::Replica(Role::Leader, ProcessFault::Stop),
        Step::Host(pod, HostAct::Delete(Some(60))),
        run(1),
        Step::Replica(Role::Leader, ProcessFault::Crash),
        run(20),
    ];
    holds(TWO_REPLICAS, &steps);
}

#[test]
fn the_rest_of_a_plan_is_dropped_if_its_target_changes_during_a_slow_write() {
    let [.., rival, pod] = NAMES;
    let unanswered = Fault::Next {
        side: Side::Host,
        write: true,
        request_fault: RequestFault::NoReply,
    };
    let steps = [
        Step::Fault(Fault::Stall(Side::Host, Resource::Pod)),
        Step::Create(pod, vec![Feature::Job]),
        run(0),
        Step::Create(rival, Vec::new()),
        run(0),
        Step::Tenant(pod, TenantAct::Deadline),
        Step::Tenant(pod, TenantAct::Label(Some(3))),
        Step::Fault(unanswered),
        Step::Host(pod, HostAct::Delete(Some(0))),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_new_leader_fails_no_pod_whose_second_host_pod_may_be_on_its_way() {
    let pod = NAMES[0];
    let slow = Fault::Next {
        side: Side::Host,
        write: true,
        request_fault: RequestFault::Slow(33),
    };
    let steps = [
        Step::Create(pod, Vec::new()),
        run(0),
        Step::Replica(Role::Leader, ProcessFault::Partition(Side::Host)),
        run(12),
        Step::Resume,
        Step::Host(pod, HostAct::Delete(Some(0))),
        Step::Fault(slow),
        Step::Replica(Role::Leader, ProcessFault::Stop),
        run(1),
        Step::Replica(Role::Leader, ProcessFault::Crash),
    ];
    holds(TWO_REPLICAS, &steps);
}

#[test]
fn a_predecessors_host_pod_takes_no_mount_of_a_pod_on_the_tenants_node_to_the_host() {
    let pod = NAMES[0];
    let features = vec![Feature::Node(OWN_NODE), Feature::Mount(Resource::ConfigMap)];
    let steps = [
        Step::Create(pod, Vec::new()),
        Step::NodeOrMount(NodeOrMountAct::MakeNode(OWN_NODE)),
        run(0),
        Step::NodeOrMount(NodeOrMountAct::Mounted(Resource::ConfigMap, Some(2))),
        Step::Tenant(pod, TenantAct::Evict),
        Step::Create(pod, features),
    ];
    let setting = Setting {
        last_crash: Some(0),
        ..Setting::PLAIN
    };
    holds(setting, &steps);
}

#[test]
fn a_watch_that_expired_during_an_outage_lists_again_without_a_second_long_pause() {
    let setting = Setting {
        node_mode: pod_syncer::NodeMode::All,
        ..Setting::PLAIN
    };
    for seconds in 20..30 {
        let steps = [
            Step::Fault(Fault::Outage(Side::Host)),
            Step::NodeOrMount(NodeOrMountAct::RemoveHostNode("node-b")),
            Step::Fault(Fault::Compact(Side::Host)),
            run(seconds),
        ];
        holds(setting, &steps);
    }
}

#[test]
fn a_copy_whose_repair_is_refused_is_not_read_in_a_loop() {
    let steps = [
        Step::NodeOrMount(NodeOrMountAct::Mounted(Resource::ConfigMap, Some(3))),
        Step::Create(NAMES[0], vec![Feature::Mount(Resource::ConfigMap)]),
        run(0),
        Step::Admission(Policy::RefuseCopies, true),
        Step::Service(ServiceAct::AddApi),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_new_leader_whose_watch_is_behind_takes_no_status_back() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, vec![Feature::Job]),
        run(0),
        Step::Host(pod, HostAct::Schedule("node-a")),
        Step::Host(pod, HostAct::Run { ready: true }),
        run(0),
        Step::Host(pod, HostAct::Exit(0)),
        Step::Replica(Role::Leader, ProcessFault::Stop),
    ];
    holds(TWO_REPLICAS, &steps);
}

#[test]
fn a_pod_is_sent_again_if_a_relist_skips_the_host_pod_that_followed_a_rivals() {
    let [.., pod, rival] = NAMES;
    let throttled = Fault::Next {
        side: Side::Host,
        write: true,
        request_fault: RequestFault::Refused(429),
    };
    let steps = [
        Step::Fault(throttled),
        Step::Create(pod, Vec::new()),
        Step::Create(rival, Vec::new()),
        run(0),
        Step::Fault(Fault::Stall(Side::Host, Resource::Pod)),
        Step::Host(pod, HostAct::Evict),
        run(16),
        Step::Host(pod, HostAct::Evict),
        Step::Fault(Fault::Compact(Side::Host)),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn the_late_news_of_a_predecessors_deletion_does_not_erase_a_pods_outcome() {
    let pod = NAMES[0];
    let setting = Setting {
        pinged: true,
        ..TWO_REPLICAS
    };
    let cut_off = |role, side| Step::Replica(role, ProcessFault::Partition(side));
    let steps = [
        Step::Create(pod, Vec::new()),
        run(0),
        cut_off(Role::Standby, Side::Virtual),
        Step::Host(pod, HostAct::Schedule("node-b")),
        Step::Tenant(pod, TenantAct::Delete(Some(0))),
        Step::Create(pod, Vec::new()),
        run(0),
        cut_off(Role::Leader, Side::Host),
        run(17),
        Step::Host(pod, HostAct::Schedule("node-b")),
        cut_off(Role::Leader, Side::Host),
        run(17),
        Step::Host(pod, HostAct::Delete(None)),
    ];
    holds(setting, &steps);
}

/// Returns a schedule in which a pod is deleted, so that the syncer deletes the ConfigMap that it
/// needed. The pod is created again before the watch has shown that deletion.
fn pod_returns_unwatched(needs: Step, features: &[Feature]) -> Schedule {
    let pod = NAMES[0];
    let steps = vec![
        needs,
        Step::Create(pod, features.into()),
        run(0),
        Step::Fault(Fault::Stall(Side::Host, Resource::ConfigMap)),
        Step::Tenant(pod, TenantAct::Delete(Some(0))),
        run(0),
        Step::Create(pod, features.into()),
        run(12),
    ];
    let setting = Setting::PLAIN;
    Schedule { setting, steps }
}

#[test]
fn a_pod_waits_for_links_whose_deletion_the_watch_has_yet_to_show() {
    let schedule = pod_returns_unwatched(Step::Service(ServiceAct::Write(NAMES[0], 80)), &[]);
    holds(schedule.setting, &schedule.steps);
}

#[test]
fn a_pod_waits_for_a_copy_whose_deletion_the_watch_has_yet_to_show() {
    let source = Step::NodeOrMount(NodeOrMountAct::Mounted(Resource::ConfigMap, Some(1)));
    let schedule = pod_returns_unwatched(source, &[Feature::Mount(Resource::ConfigMap)]);
    holds(schedule.setting, &schedule.steps);
    let traffic = replay(&schedule, true).traffic;
    let last_create = |resource| {
        traffic.iter().rposition(|(side, request)| {
            (*side, request.verb) == (Side::Host, Verb::Post) && request.is_about(resource)
        })
    };
    assert!(last_create(Resource::ConfigMap) < last_create(Resource::Pod));
}

#[test]
fn a_host_pod_that_a_stalled_watch_still_shows_is_looked_for_in_the_history() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, vec![Feature::Job]),
        run(0),
        Step::Host(pod, HostAct::Schedule("node-b")),
        Step::Fault(Fault::Stall(Side::Host, Resource::Pod)),
        Step::Host(pod, HostAct::StripLabel),
        Step::Host(pod, HostAct::End(0)),
        Step::Tenant(pod, TenantAct::Delete(None)),
        run(0),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_pod_that_is_bound_while_its_host_name_is_taken_gets_its_copies() {
    let [.., rival, pod] = NAMES;
    let setting = Setting {
        node_mode: pod_syncer::NodeMode::All,
        virtual_scheduler: true,
        ..Setting::PLAIN
    };
    let steps = [
        Step::Create(pod, vec![Feature::Mount(Resource::Secret)]),
        Step::Create(rival, Vec::new()),
        Step::Tenant(rival, TenantAct::Bind),
        run(0),
        Step::Tenant(pod, TenantAct::Bind),
        Step::Host(rival, HostAct::Delete(Some(0))),
    ];
    holds(setting, &steps);
}

#[test]
fn an_end_that_the_watch_shows_during_a_live_read_is_the_last_word() {
    let pod = NAMES[0];
    let reply_lost = Fault::Next {
        side: Side::Host,
        write: false,
        request_fault: RequestFault::ReplyLost,
    };
    let deliver = |count, order| Step::Deliver { count, order };
    let steps = [
        Step::Create(pod, Vec::new()),
        Step::Fault(Fault::CrashAfterWrites(1)),
        deliver(1, 0),
        Step::Run {
            seconds: 0,
            order: 28,
        },
        Step::Host(pod, HostAct::Finalizer(true)),
        Step::Host(pod, HostAct::Schedule("node-a")),
        run(0),
        Step::Fault(reply_lost),
        Step::Host(pod, HostAct::Delete(Some(0))),
        Step::Tenant(pod, TenantAct::Delete(None)),
        deliver(4, 206),
        Step::Host(pod, HostAct::EvictUnderPressure),
        deliver(2, 209),
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_removal_that_the_watch_shows_during_a_live_read_has_the_last_word() {
    let pod = NAMES[0];
    let reply_lost = Fault::Next {
        side: Side::Host,
        write: false,
        request_fault: RequestFault::ReplyLost,
    };
    let deliver = |count| Step::Deliver { count, order: 0 };
    let steps = [
        Step::Create(pod, vec![Feature::Job]),
        run(0),
        Step::Fault(Fault::Restart(Side::Virtual)),
        Step::Host(pod, HostAct::Schedule("node-b")),
        deliver(6),
        Step::Host(pod, HostAct::Finalizer(true)),
        deliver(5),
        Step::Tenant(pod, TenantAct::Evict),
        deliver(3),
        Step::Fault(reply_lost),
        deliver(6),
        Step::Host(pod, HostAct::End(143)),
        Step::Host(pod, HostAct::Finalizer(false)),
        Step::Run {
            seconds: 0,
            order: 220,
        },
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_pod_that_is_failed_before_it_is_mirrored_gets_its_exit_code_after_a_crash() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, vec![Feature::Job]),
        run(0),
        Step::Host(pod, HostAct::Schedule("node-b")),
        Step::Tenant(pod, TenantAct::Fail),
        Step::Tenant(pod, TenantAct::Delete(None)),
        Step::Deliver { count: 2, order: 0 },
        Step::Host(pod, HostAct::End(143)),
    ];
    let setting = Setting {
        last_crash: Some(3),
        ..Setting::PLAIN
    };
    holds(setting, &steps);
}

#[test]
fn a_standby_that_saw_a_host_pod_go_with_no_node_does_as_a_new_syncer_would() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, Vec::new()),
        run(0),
        Step::Admission(Policy::RefusePods, true),
        Step::Replica(Role::Leader, ProcessFault::Partition(Side::Host)),
        run(17),
        Step::Host(pod, HostAct::Delete(None)),
        Step::Replica(Role::Leader, ProcessFault::Crash),
    ];
    let setting = Setting {
        last_crash: Some(3),
        ..TWO_REPLICAS
    };
    holds(setting, &steps);
}

#[test]
fn a_pod_that_has_ended_no_longer_waits_for_its_edit() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, vec![Feature::Requests]),
        Step::Tenant(pod, TenantAct::Resize(3)),
        run(1),
        Step::Host(pod, HostAct::Schedule("node-b")),
        Step::Replica(Role::Leader, ProcessFault::Freeze),
        Step::Host(pod, HostAct::EvictUnderPressure),
    ];
    let setting = Setting {
        host_minor: 31,
        syncs_services: true,
        last_crash: Some(3),
        ..TWO_REPLICAS
    };
    holds(setting, &steps);
}

#[test]
fn a_refused_pod_whose_host_name_is_taken_has_the_reason_that_a_new_syncer_finds() {
    let steps = [(NAMES[3], false), (NAMES[2], true)]
        .map(|(pod, from_template)| Step::Create(pod, vec![Feature::Device { from_template }]));
    let setting = Setting {
        syncs_resource_claims: true,
        last_crash: Some(2),
        ..TWO_REPLICAS
    };
    holds(setting, &steps);
}

#[test]
fn an_event_stays_with_its_pod_when_the_host_name_passes_to_another() {
    let [pod, rival] = [NAMES[3], NAMES[2]];
    let steps = [
        Step::Create(pod, Vec::new()),
        run(0),
        Step::Host(pod, HostAct::Schedule("node-b")),
        Step::Host(pod, HostAct::Event),
        Step::Host(pod, HostAct::Evict),
        run(0),
        Step::Host(pod, HostAct::StripLabel),
        Step::Create(rival, Vec::new()),
        Step::Host(pod, HostAct::Event),
        Step::Deliver {
            count: 1,
            order: 77,
        },
    ];
    holds(Setting::PLAIN, &steps);
}

#[test]
fn a_pod_whose_host_pod_is_replaced_keeps_its_host_name() {
    let [pod, rival] = [NAMES[2], NAMES[3]];
    let no_reply = Fault::Next {
        side: Side::Host,
        write: true,
        request_fault: RequestFault::NoReply,
    };
    let steps = [
        Step::NodeOrMount(NodeOrMountAct::LabelVirtualNode("node-a")),
        run(0),
        Step::Create(pod, Vec::new()),
        Step::NodeOrMount(NodeOrMountAct::RemoveHostNode("node-a")),
        Step::Deliver {
            count: 1,
            order: 31,
        },
        Step::Create(rival, Vec::new()),
        Step::Fault(no_reply),
        run(0),
    ];
    let setting = Setting {
        node_mode: pod_syncer::NodeMode::All,
        last_crash: Some(2),
        ..Setting::PLAIN
    };
    holds(setting, &steps);
}

#[test]
fn a_second_host_pod_gets_the_debug_containers_too() {
    let pod = NAMES[0];
    let steps = [
        Step::Create(pod, Vec::new()),
        Step::Tenant(pod, TenantAct::Debug),
        Step::Replica(Role::Leader, ProcessFault::Stop),
        run(2),
        Step::Host(pod, HostAct::Delete(Some(60))),
    ];
    holds(TWO_REPLICAS, &steps);
}

#[test]
fn a_pod_that_waits_loses_its_copies_when_the_node_that_it_names_closes() {
    let [pod, waiting, ..] = NAMES;
    let features = vec![
        Feature::Node("node-a"),
        Feature::Mount(Resource::Secret),
        Feature::Claim,
    ];
    let setting = Setting {
        last_crash: Some(0),
        ..Setting::PLAIN
    };
    for closing in [
        Step::Host(pod, HostAct::Delete(Some(60))),
        Step::NodeOrMount(NodeOrMountAct::RemoveHostNode("node-a")),
    ] {
        let steps = [
            Step::NodeOrMount(NodeOrMountAct::Mounted(Resource::Secret, Some(2))),
            Step::Create(waiting, features.clone()),
            Step::Create(pod, Vec::new()),
            run(0),
            Step::Host(pod, HostAct::Schedule("node-a")),
            run(0),
            closing,
        ];
        holds(setting, &steps);
    }
}
