//! The tenant's edits of a pod, on their way to the host.
//!
//! Each kind of edit is a write of its own, so that a refused one stops only itself.

mod containers;
mod metadata;
mod placement;
mod readiness;
mod spec;

use patch_rules::{Kind, Side};
use serde_json::Value;

use super::{Snapshot, sent::Sent, translate};
use crate::{Action, Purpose, object::json::Json, plan::Plan};

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let Some((tenant, host)) = snapshot
        .tenant
        .zip(snapshot.host)
        .filter(|(tenant, host)| snapshot.belong_together(tenant, host))
    else {
        // The host pod may be on its way, made from an older state of the virtual one.
        return plan
            .waits
            .extend(snapshot.tenant.map(|_| snapshot.host_address()));
    };
    let Some(mut edits) = Edits::new(snapshot, tenant, host, plan) else {
        return;
    };
    edits.metadata();
    if snapshot.running_pair().is_some() {
        edits.readiness();
        edits.spec();
    }
}

/// Whether the host pod lacks an edit of the virtual pod's spec.
pub(super) fn is_spec_behind(snapshot: &Snapshot, tenant: &Value, host: &Value) -> bool {
    let mut plan = Plan::default();
    if let Some(mut edits) = Edits::new(snapshot, tenant, host, &mut plan) {
        edits.spec();
    }
    plan.actions
        .iter()
        .any(|action| action.purpose != Purpose::Record)
        || !plan.warnings.is_empty()
        || !plan.waits.is_empty()
}

struct Edits<'a> {
    snapshot: &'a Snapshot<'a>,
    tenant: &'a Value,
    host: &'a Value,
    /// The host pod as it would be created now.
    wanted: Value,
    /// Its ephemeral containers, which no create carries, before the rules.
    ephemeral: Value,
    /// What the record would be with every edit sent.
    current: Sent,
    sent: Sent,
    plan: &'a mut Plan,
}

impl<'a> Edits<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        tenant: &'a Value,
        host: &'a Value,
        plan: &'a mut Plan,
    ) -> Option<Self> {
        let mut wanted = translate::host_pod(snapshot, tenant, plan)?;
        let ephemeral = wanted.at("spec").unset("ephemeralContainers");
        translate::apply_rules(snapshot, &mut wanted, plan);
        let current = Sent::of(tenant, &wanted);
        let sent = Sent::read(host).unwrap_or_else(|| Sent::adopt(&current, host));
        Some(Self {
            snapshot,
            tenant,
            host,
            wanted,
            ephemeral,
            current,
            sent,
            plan,
        })
    }

    fn spec(&mut self) {
        self.scheduling();
        self.tolerations();
        self.deadline();
        self.images();
        self.ephemeral_containers();
        self.resources();
    }

    fn enforce(&mut self, subresource: Option<&'static str>, desired: &mut Value) {
        let planner = self.snapshot.planner;
        let target = planner.target(Kind::Pod, Side::Host);
        let target = subresource.map_or(target, |subresource| target.subresource(subresource));
        self.plan
            .note(&planner.rules.enforce(&target, self.host, desired));
    }

    fn patch(
        &mut self,
        purpose: Purpose,
        subresource: Option<&'static str>,
        mut edited: Value,
        sent: &Sent,
    ) {
        sent.write(&mut edited);
        self.plan.actions.extend(Action::patch(
            purpose,
            self.snapshot.host_address(),
            subresource,
            self.host,
            &edited,
        ));
    }
}

#[cfg(test)]
mod tests;
