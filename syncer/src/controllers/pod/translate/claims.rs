//! Keeps a pod from a host claim that has the right name, but holds another claim's data.

use super::admit::wait_for;
use crate::{
    SyncedKind, api::*, cluster::claims::is_usable, controllers::pod::Snapshot, plan::Plan,
};

/// Makes the pod wait unless it may use this claim now. Where vcluster syncs the claims, it has to see to that.
pub(super) fn admit(snapshot: &Snapshot, spec: &PodSpec, key: &Key, plan: &mut Plan) {
    let (planner, cluster) = (snapshot.planner, snapshot.cluster);
    if !planner.options.sync.contains(&SyncedKind::Claims) {
        return;
    }
    let host_name = planner.names.host_name(key);
    let host = cluster
        .host_object(Resource::CLAIM, &host_name)
        .unwrap_or_default();
    let is_ready = cluster
        .virtual_claim(key)
        .map(Claim::from_json)
        .is_some_and(|claim| {
            is_usable(&planner.names, &host, &claim) && !is_anothers_scratch(snapshot, spec, &claim)
        });
    if !is_ready {
        plan.waits
            .push(Address::on_host(Resource::CLAIM, &host_name));
        let why = format!(
            "The pod waits until claim {:?} is ready on the host.",
            key.name()
        );
        wait_for(
            snapshot,
            Address::in_virtual(Resource::CLAIM, key.clone()),
            why,
            plan,
        );
    }
}

/// An ephemeral volume's claim is named after its pod, so an earlier pod's can still be there.
fn is_anothers_scratch(snapshot: &Snapshot, spec: &PodSpec, claim: &Claim) -> bool {
    let volume =
        (claim.name().strip_prefix(snapshot.key.name())).and_then(|it| it.strip_prefix('-'));
    let volume = volume.and_then(|name| spec.volumes().find(Volume::NAME, name));
    let is_pod = |owner: &OwnerReference| {
        snapshot
            .virtual_pod
            .is_some_and(|pod| pod.uid() == owner.uid())
    };
    // An abridged claim shows neither its spec nor its owners.
    volume.is_some_and(|it| it.has(Volume::EPHEMERAL))
        && claim.spec().has(ClaimSpec::ACCESS_MODES)
        && !claim.metadata().owner_references().iter().any(is_pod)
}
