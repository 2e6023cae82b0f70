//! Plans the writes that one Service and its copy need.

use jiff::Timestamp;

use super::{SERVICES, addresses, reservation, translate::translate};
use crate::{
    Action,
    api::*,
    copied::Snapshot,
    plan::{Notice, Plan},
};

/// A Service has this condition while it shows an address that the host has not given it.
pub(super) const NO_ADDRESS: &str = "pod-syncer/NoAddress";

pub(super) fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let (source, copy) = (
        snapshot.source.map(Service::of),
        snapshot.copy().map(Service::of),
    );
    let mut plan = Plan {
        again_after: copy.and_then(|copy| reservation::remaining(copy, source, now)),
        ..Plan::default()
    };
    if plan.again_after.is_some() {
        return plan;
    }
    if let Some(source) = source {
        plan_status(source, copy.unwrap_or(Service::absent()), now, &mut plan);
    }
    SERVICES.plan(snapshot, &mut plan, |source, _| {
        let source = Service::of(source);
        // A cluster IP cannot be changed, so a copy that has another one is deleted first.
        if copy.is_some_and(|it| it.spec().cluster_ip() != source.spec().cluster_ip()) {
            return Ok(None);
        }
        Ok(translate(snapshot.planner, source)?.map(Service::into_json))
    });
    if copy.is_some_and(reservation::is_for_create) {
        plan.would_deny = warnings_of_create(snapshot);
    }
    plan
}

/// The webhook creates the copy before the Service exists, so the warnings of that create had no object to go to.
fn warnings_of_create(snapshot: &Snapshot) -> Vec<Notice> {
    let mut plan = Plan::default();
    let before = Snapshot {
        on_host: None,
        owner: None,
        ..*snapshot
    };
    SERVICES.plan(&before, &mut plan, |source, _| {
        Ok(translate(snapshot.planner, Service::of(source))?.map(Service::into_json))
    });
    plan.would_deny
}

fn plan_status(source: &Service, copy: &Service, now: Timestamp, plan: &mut Plan) {
    let mut desired = source.clone();
    // A server refuses this status for any other type, and the copy can be a step behind in its type.
    if source.spec().r#type() == "LoadBalancer" {
        let [shown, on_host] = [source, copy].map(|it| it.status().load_balancer().ingress());
        if !is_same_ingress(shown, on_host) {
            (desired.status_mut().load_balancer_mut()).set_ingress(on_host);
        }
    }

    let missing = match addresses::is_routed(source.spec()) {
        true => addresses::missing(source.spec(), copy.spec()),
        false => Vec::new(),
    };
    let message = (!missing.is_empty()).then(|| {
        format!(
            "The host has not given this Service {}, which may lead nowhere or to someone else. Its events say why. To get another, delete the Service and create it again.",
            missing.join(" or ")
        )
    });
    let shown = source
        .status()
        .conditions()
        .find(Condition::TYPE, NO_ADDRESS);
    if shown.map(Condition::message) != message.as_deref() {
        let mut conditions = desired.status_mut().take(ServiceStatus::CONDITIONS);
        conditions.retain(|it| it.r#type() != NO_ADDRESS);
        if let Some(message) = message {
            // The host's watch may just be behind the tenant's.
            plan.confirm = true;
            conditions.push(build!(Condition {
                r#type: NO_ADDRESS,
                status: "True",
                reason: "NotOnHost",
                message: message,
                last_transition_time: now,
            }));
        }
        desired.status_mut().set_conditions(conditions);
    }
    let address = Address::in_virtual(Resource::SERVICE, source.key());
    (plan.actions).extend(Action::update_status(
        address,
        source.json(),
        desired.json(),
    ));
}

/// Servers before 1.30 drop `ipMode` and later ones default it, so it counts only where both sides have it.
fn is_same_ingress(a: &List<LoadBalancerIngress>, b: &List<LoadBalancerIngress>) -> bool {
    let is_same = |(a, b): (&LoadBalancerIngress, &LoadBalancerIngress)| {
        let [mut a, mut b] = [a.clone(), b.clone()];
        let modes = [&mut a, &mut b].map(|it| it.take(LoadBalancerIngress::IP_MODE));
        a == b && (modes[0] == modes[1] || modes.iter().any(Text::is_absent))
    };
    a.iter().len() == b.iter().len() && a.iter().zip(b.iter()).all(is_same)
}
