//! These schedules are about Services and claims.

use super::*;
use crate::schedule::{Competition, CopyAct, DataAct, Fate, Shape};

const SERVICES: Setting = Setting {
    syncs_services: true,
    ..Setting::PLAIN
};

fn service(act: CopyAct) -> Step {
    Step::Copy(Resource::Service, NAMES[0], act)
}

fn request(shape: Shape, fate: Fate) -> Step {
    service(CopyAct::Request(shape, fate))
}

#[test]
fn a_services_controller_waits_for_the_watch_to_show_the_webhooks_write() {
    let steps = [
        request(Shape::NodePort(Some(30001)), Fate::Refused),
        run(0),
        Step::Fault(Fault::Stall(Side::Host, Resource::Service)),
        request(Shape::ClusterIp { port: 81 }, Fate::Stored),
        run(0),
    ];
    // A stalled watch excuses a conflict, so the oracle would not object to one here.
    let outcome = replay(
        &Schedule {
            setting: SERVICES,
            steps: steps.into(),
        },
        true,
    );
    outcome.verdict.unwrap();
    assert!(
        !outcome.transcript.contains("has been modified"),
        "{}",
        outcome.transcript
    );
}

#[test]
fn the_late_edit_of_a_deleted_service_leaves_its_successors_copy_alone() {
    let steps = [
        request(Shape::ClusterIp { port: 80 }, Fate::Stored),
        run(0),
        service(CopyAct::DeleteCopy),
        service(CopyAct::TakeAddress(true)),
        request(Shape::LoadBalancer, Fate::Stored),
        service(CopyAct::Delete),
        request(Shape::LoadBalancer, Fate::Stored),
    ];
    let setting = Setting {
        competition: Some(Competition::default()),
        ..SERVICES
    };
    holds(setting, &steps);
}

#[test]
fn an_edit_of_a_slice_that_follows_another_at_once_reaches_the_host() {
    let slice = |content| Step::Copy(Resource::EndpointSlice, NAMES[0], CopyAct::Write(content));
    let deliver = |order| Step::Deliver { count: 1, order };
    let steps = [
        Step::Create(NAMES[0], Vec::new()),
        request(Shape::LoadBalancer, Fate::Stored),
        slice(1),
        run(0),
        Step::Host(NAMES[0], HostAct::Schedule("node-a")),
        Step::Host(NAMES[0], HostAct::Run { ready: true }),
        run(0),
        slice(2),
        deliver(0),
        slice(0),
        deliver(88),
    ];
    holds(SERVICES, &steps);
}

#[test]
fn a_claim_that_only_a_live_read_has_shown_gets_its_volume_once() {
    let claim = |act| Step::Data(NAMES[0], act);
    let steps = [
        claim(DataAct::Create),
        run(0),
        claim(DataAct::Controllers),
        claim(DataAct::Forget),
        claim(DataAct::Restore(1)),
    ];
    let setting = Setting {
        syncs_claims: true,
        ..Setting::PLAIN
    };
    holds(setting, &steps);
}
