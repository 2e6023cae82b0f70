//! Describes what the stores keep of claims and volumes. A bound claim has four objects there: both claims and
//! both volumes.

use super::VOLUME;
use crate::{
    api::*,
    object::{Fields, Object as Stored, Raw, Strategy},
    runtime::Watch,
};

/// These objects are too short to repeat themselves, but each repeats most of the others' text.
pub(super) const STRATEGY: &Strategy = &Strategy {
    vocabulary: concat!(
        r#"{"annotations":{"pod-syncer/on-host":"pod-syncer/sent":"{\"annotations\":{\"fields\":[\"accessModes\","#,
        r#"\"resources\",\"storageClassName\",\"volumeMode\"],\"labels\":{}}","pv.kubernetes.io/bind-completed":"yes","#,
        r#""pv.kubernetes.io/bound-by-controller":"yes","vcluster.loft.sh/object-host-name":"","#,
        r#""vcluster.loft.sh/object-host-namespace":"","vcluster.loft.sh/object-kind":"/v1, Kind=PersistentVolumeClaim","#,
        r#""vcluster.loft.sh/object-name":"","vcluster.loft.sh/object-namespace":"","vcluster.loft.sh/object-uid":"","#,
        r#""volume.beta.kubernetes.io/storage-provisioner":"pod-syncer/host","volume.kubernetes.io/selected-node":"","#,
        r#""volume.kubernetes.io/storage-provisioner":"pod-syncer/host"},"labels":{"vcluster.loft.sh/managed-by":"","#,
        r#""vcluster.loft.sh/namespace":""}}{"annotations":{"pod-syncer/source":"","#,
        r#""pv.kubernetes.io/provisioned-by":"pod-syncer/host"},"labels":{"pod-syncer/owner":""}}"#,
        r#"{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}},"volumeName":"pvc-","#,
        r#""storageClassName":"","volumeMode":"Filesystem"}{"accessModes":["ReadWriteOnce"],"#,
        r#""capacity":{"storage":"1Gi"},"claimRef":{"name":"","namespace":""},"nodeAffinity":{"required":"#,
        r#"{"nodeSelectorTerms":[{"matchExpressions":[{"key":"topology.kubernetes.io/zone","operator":"In","#,
        r#""values":[""]}]}]}},"persistentVolumeReclaimPolicy":"Delete","volumeMode":"Filesystem"}"#,
        r#"{"metadata":{"creationTimestamp":"","finalizers":["kubernetes.io/pvc-protection","pod-syncer/host-claim"],"#,
        r#""name":"pvc-","namespace":"","resourceVersion":"","uid":""},"status":{"accessModes":["ReadWriteOnce"],"#,
        r#""capacity":{"storage":"1Gi"},"phase":"Bound"}}"#,
    ),
    ..*Strategy::PLAIN
};

/// A host volume's source is its host claim.
pub(super) fn host_volumes() -> Watch {
    Watch {
        strategy: Some(STRATEGY),
        trims: vec![|planner, volume| {
            let claim =
                Fields::of(volume.spec.as_deref()).inside(PersistentVolumeSpec::CLAIM_REF.name());
            let is_near =
                claim.text(ObjectReference::NAMESPACE.name()) == planner.names.host_namespace;
            trim_volume(volume, &[]);
            volume.keep_identity();
            is_near
        }],
        sources: vec![|_, volume| Some(Key::named(bound_claim(volume).name()))],
        ..Watch::new(Side::Host, VOLUME)
    }
}

/// A virtual volume's source is the claim that it is bound to.
pub(super) fn virtual_volumes() -> Watch {
    Watch {
        strategy: Some(STRATEGY),
        trims: vec![|_, volume| {
            let (status, deleted_at) = (
                volume.status.take(),
                volume.metadata.0.remove_entry("deletionTimestamp"),
            );
            trim_volume(volume, &["labels", "annotations"]);
            volume.metadata.0.extend(deleted_at);
            volume.status = status.map(|mut it| {
                it.keep(&[PersistentVolumeStatus::PHASE.name()]);
                it
            });
            true
        }],
        sources: vec![|_, volume| Some(bound_claim(volume)).filter(|it| !it.name().is_empty())],
        ..Watch::new(Side::Virtual, VOLUME)
    }
}

fn bound_claim(volume: &Stored) -> Key {
    let volume = PersistentVolume::from_json(volume.value());
    let claim = volume.spec().claim_ref();
    Key::new(claim.namespace(), claim.name())
}

/// Drops the volume's source, which can name a Secret, and all else that no plan reads.
fn trim_volume(volume: &mut Raw, user_metadata: &[&str]) {
    let claim_ref = PersistentVolumeSpec::CLAIM_REF.name();
    let kept = [
        PersistentVolumeSpec::ACCESS_MODES.name(),
        PersistentVolumeSpec::CAPACITY.name(),
        PersistentVolumeSpec::NODE_AFFINITY.name(),
        PersistentVolumeSpec::RECLAIM_POLICY.name(),
        PersistentVolumeSpec::VOLUME_MODE.name(),
        claim_ref,
    ];
    volume.keep_only(&kept, user_metadata);
    let mut claim = Fields::of(volume.spec.as_deref()).inside(claim_ref);
    claim.keep(&[
        ObjectReference::NAME.name(),
        ObjectReference::NAMESPACE.name(),
    ]);
    let (claim, mut spec) = (claim.to_json(), Fields::of(volume.spec.as_deref()));
    spec.0.entry(claim_ref).and_modify(|it| *it = &claim);
    volume.spec = Some(spec.to_json().into());
}
