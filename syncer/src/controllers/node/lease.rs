//! Renews each mirrored node's Lease, as its kubelet would. Otherwise a node lifecycle controller in the
//! virtual cluster would consider the node dead. A key is the Lease's address.
//!
//! The controller needs no watch of Leases, since nothing else writes them.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    Action, Permission, Purpose,
    api::*,
    cluster::Setup,
    plan::{Plan, Write},
    runtime::*,
};

const NAMESPACE: &str = "kube-node-lease";

pub(super) fn register(setup: &mut Setup) {
    let (interval, renewed) = (setup.planner.options.node_lease_interval, BTreeMap::new());
    if !interval.is_zero() && !setup.planner.options.dry_run {
        let verbs = ["get", "create", "patch"];
        setup.allow_only(
            Permission::new(Side::Virtual, Resource::LEASE, &verbs).in_namespace(NAMESPACE),
        );
        setup.add(
            ControllerOptions::new("lease"),
            LeaseController { interval, renewed },
        );
    }
}

struct LeaseController {
    interval: Duration,
    /// Records each node's last renewal. A Lease with no entry may not exist, and is read before a write.
    renewed: BTreeMap<Key, Instant>,
}

/// Says whether the host still gets heartbeats from the node's kubelet.
fn has_heartbeat(node: &Node) -> bool {
    let conditions = node.status().conditions();
    (conditions.find(NodeCondition::TYPE, "Ready")).is_none_or(|ready| ready.status() != "Unknown")
}

/// Builds the write. The node owns its Lease, so the garbage collector deletes the Lease with the node.
fn renewal(lease: Address, node: &Node, exists: bool, every: Duration, now: Timestamp) -> Action {
    let mut body = Lease::from_json(Resource::LEASE.named(node.name()));
    body.metadata_mut()
        .set_owner_references([build!(OwnerReference {
            api_version: Resource::NODE.api_version(),
            kind: Resource::NODE.kind(),
            name: node.name(),
            uid: node.uid(),
        })]);
    let seconds = i32::try_from(every.as_secs().saturating_mul(2)).unwrap_or(i32::MAX);
    body.set_spec(build!(LeaseSpec {
        holder_identity: node.name(),
        lease_duration_seconds: i64::from(seconds.max(1)),
    }));
    let untimed = body.clone();
    body.spec_mut()
        .set_renew_time(Any::from_json(format!("{now:.6}").into()));
    let (purpose, body) = (Purpose::Update, body.into_json());
    let action = if exists {
        Action::guarded(purpose, lease, Write::Merge(None), &Value::Null, body)
    } else {
        Action::create(lease, body).with_purpose(purpose)
    };
    // The intent leaves out the time, so that a refused renewal backs off although each try differs.
    action.with_intent(&untimed)
}

impl Controller for LeaseController {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        if change.kind() == (Side::Virtual, Resource::NODE) {
            let node = &change.address.key;
            let lease = Address::in_virtual(Resource::LEASE, Key::new(NAMESPACE, node.as_str()));
            if change.old_is_gone() {
                self.renewed.remove(node);
                effects.reset(lease.clone());
            }
            effects.enqueue(lease);
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let node = context.in_virtual(Resource::NODE, key.key.name())?;
        node.source.as_ref()?;
        Some(Lane::new(Priority::Status, Operation::on(key, "patch"), ""))
    }

    fn targets(&self, _: &Address, _: &Context) -> Vec<Address> {
        Vec::new()
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let (name, mut plan) = (request.key.key.name(), Plan::default());
        let node = context.in_virtual(Resource::NODE, name);
        let Some(node) = node.filter(|node| node.source.is_some()) else {
            return Step::Apply(plan);
        };
        let renewed = self.renewed.get(name);
        let rest = renewed.and_then(|at| self.interval.checked_sub(at.elapsed()));
        plan.again_after = rest.filter(|rest| !rest.is_zero());
        let read = Address::in_virtual(Resource::NODE, node.key.clone());
        if let Some(step) = Step::borrow(context, plan.again_after.is_none().then_some(read)) {
            return step;
        }
        let node = Node::from_json(node.without_spec());
        if plan.again_after.is_some() || !has_heartbeat(&node) {
            return Step::Apply(plan);
        }
        let exists = match (renewed, request.reads) {
            (Some(_), _) => true,
            (None, [lease, ..]) => lease.is_some(),
            (None, []) => {
                return Step::Read(request.key.clone());
            }
        };
        let action = renewal(
            request.key.clone(),
            &node,
            exists,
            self.interval,
            context.now(),
        );
        plan.push(action);
        Step::Apply(plan)
    }

    fn on_result(&mut self, result: &WriteResult, context: &Context, _: &mut Effects) {
        let name = result.key.key.name();
        let node = context.in_virtual(Resource::NODE, name);
        match (result.outcome, node) {
            (Outcome::Written { .. }, Some(node)) => {
                self.renewed.insert(node.key.clone(), Instant::now())
            }
            _ => self.renewed.remove(name),
        };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_lapses_when_the_hosts_has() {
        for (ready, expected) in [("True", true), ("False", true), ("Unknown", false)] {
            let node = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
            assert_eq!(has_heartbeat(Node::of(&node)), expected, "{ready}");
        }
    }

    #[test]
    fn a_renewal_is_in_microseconds_and_names_its_node() {
        let node = json!({"metadata": {"name": "n1", "uid": "u1"}});
        let lease = Address::in_virtual(Resource::LEASE, Key::new(NAMESPACE, "n1"));
        let (every, now) = (Duration::from_secs(20), Timestamp::UNIX_EPOCH);
        let body = renewal(lease, Node::of(&node), true, every, now).body;
        let time = "1970-01-01T00:00:00.000000Z";
        let spec = json!({"holderIdentity": "n1", "leaseDurationSeconds": 40, "renewTime": time});
        assert_eq!(body["spec"], spec);
        assert_eq!(body["metadata"]["ownerReferences"][0]["uid"], "u1");
    }
}
