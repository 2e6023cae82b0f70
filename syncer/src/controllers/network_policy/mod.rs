//! Copies the tenant's NetworkPolicies to the host, whose network enforces them.
//!
//! Policies add up, so whatever a copy allows is allowed in spite of the operator's own policies. A copy
//! therefore allows nothing but the tenant's pods, its control plane and the ranges that the operator lists.
//! The translation never refuses a policy, since the pods that it selects would then stay open. It leaves out
//! what it cannot allow, and says so in an event.

mod control_plane;
mod ranges;
mod rules;
mod selectors;

use patch_rules::Kind;

use self::rules::Translator;
use crate::{
    SyncedKind,
    api::{view::views, *},
    cluster::Setup,
    copied::{CopiedKind, Translation},
    plan::Notice,
};

views! {
    Policy { metadata: ObjectMeta, spec: PolicySpec }
    PolicySpec {
        pod_selector: LabelSelector, policy_types: List<Text>, ingress: List<Rule>, egress: List<Rule>,
    }
    /// Ingress and egress rules both use this view. A [`Direction`] names the field with their peers.
    Rule { ports: List<Port> }
    Port { protocol: Text, port: Any, end_port: Int }
    Peer { pod_selector: LabelSelector, namespace_selector: LabelSelector, ip_block: IpBlock }
    IpBlock { cidr: Text, except: List<Text> }
}

/// Holds the names in which ingress and egress differ.
#[derive(Clone, Copy)]
struct Direction {
    policy_type: &'static str,
    rules: Field<PolicySpec, List<Rule>>,
    peers: Field<Rule, List<Peer>>,
}

const INGRESS: Direction = Direction {
    policy_type: "Ingress",
    rules: PolicySpec::INGRESS,
    peers: Field::new("from"),
};
const EGRESS: Direction = Direction {
    policy_type: "Egress",
    rules: PolicySpec::EGRESS,
    peers: Field::new("to"),
};

const POLICIES: CopiedKind<Policy> = CopiedKind {
    name: "network-policy",
    resource: Resource(&ApiResource::namespaced(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "networkpolicies",
    )),
    rules: Kind::NetworkPolicy,
    // vcluster's own syncer may have left rules here that are not confined.
    exclusive_fields: &[PolicySpec::INGRESS.name(), PolicySpec::EGRESS.name()],
    translate,
};

pub(super) fn register(setup: &mut Setup) {
    let kinds = &setup.planner.options.sync;
    if kinds.contains(&SyncedKind::NetworkPolicies) {
        setup.watch(control_plane::watch());
        POLICIES.register(setup);
    }
}

fn translate(with: Translation, source: &Policy, copy: &mut Policy) -> Result<(), String> {
    let (planner, own) = (with.planner, source.spec());
    let namespace = source.metadata().namespace();
    let servers = control_plane::servers(&planner.options, with.api_service);
    let mut translator = Translator::new(planner, namespace, &servers);
    let spec = copy.spec_mut();
    spec.copy(PolicySpec::POLICY_TYPES, own);

    let known = [
        PolicySpec::POD_SELECTOR.name(),
        PolicySpec::POLICY_TYPES.name(),
        PolicySpec::INGRESS.name(),
        PolicySpec::EGRESS.name(),
    ];
    let selected = rules::check_fields(own, &known)
        .and_then(|()| selectors::of_pods(&planner.names, namespace, own.pod_selector(), None));
    match selected {
        Ok(selector) => {
            spec.set_pod_selector(selector);
            for direction in [INGRESS, EGRESS] {
                // Kubernetes ignores the rules of a direction that `policyTypes` does not name.
                if (own.policy_types().iter()).any(|it| it.read() == direction.policy_type) {
                    let rules = translator.rules(direction, &own[direction.rules]);
                    spec.put(direction.rules, rules);
                }
            }
        }
        // The host cannot tell which pods are meant, so the copy isolates all that might be.
        Err(why) => {
            spec.set_pod_selector(selectors::of_namespace(&planner.names, namespace));
            translator.leave_out(
                "spec",
                &format!(
                    "{why}, so the copy selects every pod of the namespace and allows nothing"
                ),
            );
        }
    }
    if let Some(message) = translator.message() {
        with.plan.warn(Notice::POLICY_NARROWED, message);
    }
    Ok(())
}

#[cfg(test)]
mod property_tests;
#[cfg(test)]
mod tests;
