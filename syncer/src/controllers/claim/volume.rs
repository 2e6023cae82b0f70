//! Plans the PersistentVolume that the tenant sees. It shows the host volume's size, modes, topology and reclaim
//! policy, and nothing of where the data is.

use super::{PROVISIONER, VOLUME, translate::class_of};
use crate::{Action, Planner, api::*, object::marks};

/// vcluster gives this label to the volumes that it makes up for the same purpose.
pub(super) const VCLUSTERS: &str = "vcluster.loft.sh/fake-pv";
/// With this annotation, the virtual cluster leaves the deletion of a released volume to its provisioner.
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// No name under `.invalid` ever resolves.
const NO_SERVER: &str = "pod-syncer.invalid";

/// Returns the name of the claim's volume, which for a new claim is the one that any provisioner would choose.
pub(super) fn name_for(claim: &Claim) -> String {
    match claim.spec().volume_name() {
        "" => format!("pvc-{}", claim.uid()),
        name => name.into(),
    }
}

pub(super) fn address(name: &str) -> Address {
    Address::in_virtual(VOLUME, Key::named(name))
}

/// Says whether the syncer or vcluster made this volume for a claim of this name.
pub(super) fn is_for(volume: &PersistentVolume, claim: &Claim) -> bool {
    let bound_to = volume.spec().claim_ref();
    match volume.annotation(marks::SOURCE) {
        Some(source) => source == claim.key().as_str(),
        None => {
            volume.label(VCLUSTERS).is_some()
                && Key::new(bound_to.namespace(), bound_to.name()) == claim.key()
        }
    }
}

pub(super) fn retains(volume: &PersistentVolume) -> bool {
    volume.spec().reclaim_policy() == "Retain"
}

pub(super) fn plan(
    planner: &Planner,
    claim: &Claim,
    on_host: &PersistentVolume,
    shown: Option<&PersistentVolume>,
) -> Option<Action> {
    let name = name_for(claim);
    let mut desired = shown.cloned().unwrap_or_else(|| new(&name, claim, on_host));
    (desired.metadata_mut().labels_mut()).insert(marks::OWNER, planner.names.cluster.as_str());
    desired.annotate(marks::SOURCE, claim.key().as_str());
    // The tenant may choose `Retain` for itself, and the syncer then keeps the host claim.
    let is_retained = retains(on_host) || shown.is_some_and(retains);
    let spec = desired.spec_mut();
    spec.set_reclaim_policy(if is_retained { "Retain" } else { "Delete" });
    spec.copy(PersistentVolumeSpec::CAPACITY, on_host.spec());
    // The affinity can be set only once.
    if !spec.has(PersistentVolumeSpec::NODE_AFFINITY) {
        spec.copy(PersistentVolumeSpec::NODE_AFFINITY, on_host.spec());
    }
    match shown {
        None => Some(Action::create(address(&name), desired.into_json())),
        Some(shown) => Action::update(address(&name), shown.json(), desired.json()),
    }
}

fn new(name: &str, claim: &Claim, on_host: &PersistentVolume) -> PersistentVolume {
    let mut volume = PersistentVolume::from_json(VOLUME.named(name));
    volume.annotate(PROVISIONED_BY, PROVISIONER);
    volume.set_spec(build!(PersistentVolumeSpec {
        storage_class_name: class_of(claim),
        // A volume needs a source. The virtual cluster would try to attach a CSI volume to nodes, and would
        // report a FlexVolume as expanded whatever the host does. It leaves an NFS volume alone.
        nfs: build!(NfsVolumeSource {
            server: NO_SERVER,
            path: "/",
        }),
        claim_ref: build!(ObjectReference {
            api_version: Resource::CLAIM.api_version(),
            kind: Resource::CLAIM.kind(),
            namespace: claim.namespace(),
            name: claim.name(),
            uid: claim.uid(),
        }),
    }));
    let spec = volume.spec_mut();
    spec.copy(PersistentVolumeSpec::ACCESS_MODES, on_host.spec());
    spec.copy(PersistentVolumeSpec::VOLUME_MODE, on_host.spec());
    volume
}
