//! Runs the [plan](super::plan) of each claim. A key is the claim's address.

use std::sync::Arc;

use tracing::warn;

use super::{
    CLAIMS, VOLUME,
    events::{self, CLAIM_EVENT},
    plan::{SELECTED_NODE, Snapshot, plan},
    stored,
    translate::cloned_claim,
    volume,
};
use crate::{
    Permission, Scheduler,
    api::*,
    cluster::{
        Setup,
        claims::{is_made_for, is_usable},
        pods::{Phase, StoredPod},
    },
    copied::{self, Copies},
    object::{Object as Stored, marks},
    plan::Plan,
    runtime::*,
};

pub(super) fn register(setup: &mut Setup) {
    for watch in CLAIMS.watches(&setup.planner) {
        let strategy = Some(stored::STRATEGY);
        setup.watch(Watch { strategy, ..watch });
    }
    CLAIMS.allow(setup);
    setup.watch(events::watch());
    setup.watch(stored::host_volumes());
    setup.watch(stored::virtual_volumes());
    setup.allow(Side::Virtual, VOLUME, &["create", "patch"]);
    let patch = Permission::new(Side::Virtual, Resource::CLAIM, &["patch"]);
    setup.allow_only(patch.clone().on_subresource("status"));
    setup.allow_only(patch);
    setup.add(Copies::options("claim"), ClaimController);
}

struct ClaimController;

/// Returns the names of the host claims of a pod that has a node and has not started. Unless the pod went past
/// the host's scheduler, these are bound already.
fn awaited_claims(pod: &Stored) -> Vec<Key> {
    let is_placed =
        pod.phase() == Phase::Pending && pod.node_name().is_some() && !pod.is_terminating;
    if !is_placed
        || !pod
            .definition
            .spec_contains(Volume::PERSISTENT_VOLUME_CLAIM.name())
    {
        return Vec::new();
    }
    let pod = Pod::from_json(pod.with_spec_fields(&[PodSpec::VOLUMES.name()]));
    let claims = pod
        .spec()
        .volumes()
        .iter()
        .map(|it| it.persistent_volume_claim().claim_name());
    Vec::from_iter(claims.filter(|it| !it.is_empty()).map(Key::named))
}

/// Returns the node for which the host must make the volume, if the host's scheduler will not choose one.
fn node_for(source: &Claim, copy: Option<&Claim>, context: &Context) -> Option<String> {
    let is_mirrored = |node: &&str| {
        (context.in_virtual(Resource::NODE, node)).is_some_and(|it| it.source.is_some())
    };
    let chosen = source.annotation(SELECTED_NODE).filter(is_mirrored);
    if let Some(node) = chosen.filter(|_| context.planner.options.scheduler == Scheduler::Virtual) {
        return Some(node.into());
    }
    let unbound = copy.filter(|it| {
        it.spec().volume_name().is_empty() && it.annotation(SELECTED_NODE).is_none()
    })?;
    let mut pods = context.stores.all(Side::Host, Resource::POD);
    let pod = pods.find(|pod| awaited_claims(pod).contains(&Key::named(unbound.name())))?;
    pod.node_name().map(Key::to_string)
}

fn snapshot_plan(
    claims: &copied::Snapshot,
    live_volume: Option<&Option<Arc<Stored>>>,
    context: &Context,
) -> Plan {
    let (source, copy) = (claims.source.map(Claim::of), claims.copy().map(Claim::of));
    let (planner, mut waits) = (context.planner, Vec::new());
    let mut find = |address: Address| {
        let found = context.find(&address);
        // A wait takes memory, and a change of the claim's own volume queues the claim without one.
        if found.is_none_or(|it| it.source.as_ref() != Some(claims.key)) {
            waits.push(address);
        }
        found.map(|it| it.value())
    };
    let shown = source.and_then(|it| find(volume::address(&volume::name_for(it))));
    let shown = live_volume.map_or(shown, |it| it.as_ref().map(|it| it.value()));
    let host_volume = copy
        .and_then(|it| context.on_host(VOLUME, it.spec().volume_name()))
        .map(|it| it.value());
    let waits_for_original = source
        .filter(|_| copy.is_none())
        .and_then(cloned_claim)
        .is_some_and(|key| {
            let host = find(CLAIMS.address(&key, planner));
            let both = host.zip(find(Address::in_virtual(Resource::CLAIM, key)));
            !both.is_some_and(|(host, original)| {
                is_usable(&planner.names, &host, Claim::of(&original))
            })
        });
    let node = source.and_then(|source| node_for(source, copy, context));
    let mut plan = plan(&Snapshot {
        claims,
        volume: shown.as_ref().map(PersistentVolume::of),
        host_volume: host_volume.as_ref().map(PersistentVolume::of),
        node: node.as_deref(),
        waits_for_original,
        now: context.now(),
    });
    plan.waits.extend(waits);
    plan
}

impl Controller for ClaimController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        CLAIMS.on_change(change, context, effects);
        let host_claims = match change.kind() {
            (Side::Host, VOLUME | CLAIM_EVENT) => Vec::from_iter(change.sources().cloned()),
            (Side::Host, Resource::POD) if change.old.is_none_or(|it| it.node_name().is_none()) => {
                change
                    .new
                    .map(|pod| awaited_claims(pod))
                    .unwrap_or_default()
            }
            (Side::Virtual, VOLUME) => {
                for claim in change.sources() {
                    effects.enqueue(Address::in_virtual(Resource::CLAIM, claim.clone()));
                }
                return;
            }
            _ => return,
        };
        for claim in host_claims
            .iter()
            .filter_map(|name| context.on_host(Resource::CLAIM, name))
        {
            if let Some(source) = &claim.source {
                effects.enqueue(Address::in_virtual(Resource::CLAIM, source.clone()));
            }
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        CLAIMS.on_signal(signal, context, effects);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        CLAIMS.lane(key, context)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        let source = context.find(key).map(|it| Claim::from_json(it.value()));
        let shown = source.map(|it| volume::address(&volume::name_for(&it)));
        Vec::from_iter(CLAIMS.targets(key, context).into_iter().chain(shown))
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        // The tenant may have chosen `Retain` just before it deleted the claim. And the volume of a claim that
        // the watch has yet to show is not among the targets, so the store may lack the last write to it.
        if let [_, Some(source)] = request.reads
            && (source.is_terminating
                || context
                    .find(request.key)
                    .is_none_or(|it| it.uid != source.uid))
        {
            return Step::List(volume::address(&volume::name_for(Claim::of(
                &source.value(),
            ))));
        }
        if let Some(step) = Step::borrow(
            context,
            self.targets(request.key, context).into_iter().skip(2),
        ) {
            return step;
        }
        CLAIMS.reconcile(request, context, |claims| {
            pass_events_on(claims, context, effects);
            snapshot_plan(claims, request.reads.get(2), context)
        })
    }

    fn on_result(&mut self, result: &WriteResult, _: &Context, _: &mut Effects) {
        let is_left_over = Claim::of(&result.action.body)
            .label(marks::LEFT_OVER)
            .is_some();
        if is_left_over && matches!(result.outcome, Outcome::Written { .. }) {
            warn!(
                claim = result.key.key.as_str(),
                host_claim = result.action.name(),
                "a host claim is left over, and is kept until you delete it or let a claim adopt it"
            );
        }
    }
}

fn pass_events_on(claims: &copied::Snapshot, context: &Context, effects: &mut Effects) {
    let Some((source, copy)) = claims.source.map(Claim::of).zip(claims.copy()) else {
        return;
    };
    let (planner, host_claim) = (context.planner, Claim::of(copy));
    // A recorder names an event after its object.
    let prefix = format!("{}.", host_claim.name());
    for event in context.stores.with_prefix(Side::Host, CLAIM_EVENT, &prefix) {
        if event
            .source
            .as_ref()
            .is_some_and(|it| it.name() == host_claim.name())
        {
            effects.evict(Address::on_host(CLAIM_EVENT, event.key.name()));
            let report = events::report(planner, Event::of(&event.value()), source, host_claim);
            if let Some(report) = report.filter(|_| is_made_for(&planner.names, copy, source)) {
                effects.report(report);
            }
        }
    }
}
