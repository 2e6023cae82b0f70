//! Shows the host's allocation on the tenant's claim, as a scheduler would have written it.
//!
//! The virtual cluster's own controller writes here too. It reserves an allocated claim for a bound pod,
//! removes the reservation of a pod that has ended, and after the last one removes the allocation and the
//! finalizer. So the syncer never removes a single reservation, and never adds one for a pod that has ended.

use super::plan::{Pods, User};
use crate::{
    Action, Scheduler,
    api::{json::fingerprint, *},
    cluster::resource_claims::*,
    copied::Snapshot,
    plan::Plan,
};

/// A scheduler gives a claim this finalizer before it allocates, so that the claim outlives its pods.
pub(super) const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// No node has this label.
const PLACED_BY_HOST: &str = "pod-syncer/placed-by-host";

/// Plans the next write to `claim`. Each write needs the version that the one before it has left.
pub(super) fn plan(
    snapshot: &Snapshot,
    claim: &ResourceClaim,
    copy: &ResourceClaim,
    pods: &impl Pods,
    plan: &mut Plan,
) {
    let wanted = wanted(snapshot, claim, copy, pods, plan);
    let is_allocated = |status: &ResourceClaimStatus| status.has(ResourceClaimStatus::ALLOCATION);
    let is_protected = (claim.metadata().finalizers().iter()).any(|it| it.read() == FINALIZER);
    let address = Address::in_virtual(Resource::RESOURCE_CLAIM, claim.key());
    let mut desired = claim.clone();
    if is_allocated(&wanted) && !is_protected && !claim.is_terminating() {
        desired.metadata_mut().finalizers_mut().push(FINALIZER);
    } else if !is_allocated(&wanted) && !is_allocated(claim.status()) && is_protected {
        (desired.metadata_mut().finalizers_mut()).retain(|it| it.read() != FINALIZER);
    } else {
        if is_allocated(&wanted) || is_allocated(claim.status()) {
            *desired.status_mut() = wanted;
        }
        return (plan.actions).extend(Action::update_status(address, claim.json(), desired.json()));
    }
    // Each new user of a claim needs the same finalizer again, which is no dispute with another writer.
    let occasion = (desired.metadata().finalizers(), wanted.reserved_for());
    let update = Action::update(address, claim.json(), desired.json()).map(|update| Action {
        digest: fingerprint(&occasion),
        ..update.with_intent(&occasion)
    });
    plan.actions.extend(update);
}

fn wanted(
    snapshot: &Snapshot,
    claim: &ResourceClaim,
    copy: &ResourceClaim,
    pods: &impl Pods,
    plan: &mut Plan,
) -> ResourceClaimStatus {
    let (shown, on_host) = (claim.status(), copy.status());
    let mut status = build!(ResourceClaimStatus {});
    if on_host.allocation().is_absent() {
        return status;
    }
    let allocation = for_tenant(snapshot, claim, on_host.allocation());
    if shown.allocation().is_absent() {
        status.set_allocation(allocation);
    } else if is_same(shown.allocation(), &allocation) {
        status = shown.clone();
    } else {
        // An allocation cannot change, so the earlier one is removed first.
        return status;
    }
    let is_pod = |it: &&Consumer| it.api_group().is_empty() && it.resource() == "pods";
    for consumer in on_host.reserved_for().iter().filter(is_pod) {
        match pods.user(consumer) {
            // A server refuses a new reservation of a claim that is being deleted.
            User::Bound(pod, uid) if !claim.is_terminating() => {
                if status.reserved_for().find(Consumer::UID, &uid).is_none() {
                    status.reserved_for_mut().push(build!(Consumer {
                        resource: "pods",
                        name: pod.name(),
                        uid: &*uid
                    }));
                }
            }
            // A virtual scheduler would take the allocation away from a claim that only an unbound pod has.
            User::Pending(address) => plan.waits.push(address),
            User::Bound(..) | User::Nobody => {}
        }
    }
    if status.reserved_for().is_empty() {
        return build!(ResourceClaimStatus {});
    }
    let devices = device_statuses(on_host, status.allocation());
    status.set_devices(devices);
    status
}

/// Leaves out what the tenant has not asked for: the class's parameters, and what rules or the host have added.
fn for_tenant(snapshot: &Snapshot, claim: &ResourceClaim, on_host: &Allocation) -> Allocation {
    let asked = claim.spec().devices();
    let mut allocation = on_host.clone();
    let devices = allocation.devices_mut();
    let mut results = devices.take(AllocatedDevices::RESULTS);
    results.retain(|result| {
        result.take(AllocatedDevice::ADMIN_ACCESS);
        let request = result.request().split('/').next().unwrap_or_default();
        asked
            .requests()
            .find(DeviceRequest::NAME, request)
            .is_some()
    });
    devices.set_results(results);
    let mut config = devices.take(AllocatedDevices::CONFIG);
    config.retain(|config| (asked.config().iter()).any(|own| own.opaque() == config.opaque()));
    devices.set_config(config);
    // A virtual scheduler binds a pod whose claims are allocated, and could choose another node than the host.
    let is_scheduled_twice = snapshot.planner.options.scheduler == Scheduler::Virtual;
    if is_scheduled_twice && !names_one_node(allocation.node_selector()) {
        let nowhere = build!(NodeSelectorTerm {
            match_expressions: [one_of(PLACED_BY_HOST, ["true"])]
        });
        allocation.set_node_selector(build!(NodeSelectorTerms {
            node_selector_terms: [nowhere]
        }));
    }
    allocation
}

fn names_one_node(selector: &NodeSelectorTerms) -> bool {
    let terms = selector.node_selector_terms();
    let mut fields = terms.iter().flat_map(|term| term.match_fields().iter());
    terms.iter().len() == 1 && fields.any(|it| it.operator() == "In")
}

/// Compares only the fields that every server keeps, since a feature gate can drop the others.
fn is_same(shown: &Allocation, wanted: &Allocation) -> bool {
    fn devices(allocation: &Allocation) -> impl Iterator<Item = [&str; 4]> {
        let results = allocation.devices().results().iter();
        results.map(|it| [it.request(), it.driver(), it.pool(), it.device()])
    }
    devices(shown).eq(devices(wanted)) && shown.node_selector() == wanted.node_selector()
}

/// Leaves out a driver's free text, which can name whoever else uses a device.
fn device_statuses(on_host: &ResourceClaimStatus, shown: &Allocation) -> List<DeviceStatus> {
    let mut statuses = on_host.devices().clone();
    statuses.retain(|status| {
        status.take(DeviceStatus::DATA);
        (status.each(DeviceStatus::CONDITIONS)).for_each(|it| it.set_message(""));
        let device = [status.driver(), status.pool(), status.device()];
        (shown.devices().results().iter()).any(|it| [it.driver(), it.pool(), it.device()] == device)
    });
    statuses
}
