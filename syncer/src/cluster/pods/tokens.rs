//! Finds the service account tokens that a pod asks for, and their keys in its token Secret.

use crate::api::*;

pub(crate) fn sources(spec: &PodSpec) -> impl Iterator<Item = &VolumeProjection> {
    (spec.volumes().iter()).flat_map(|volume| volume.projected().sources().iter())
}

pub(crate) fn projections(spec: &PodSpec) -> impl Iterator<Item = &TokenProjection> {
    sources(spec)
        .map(VolumeProjection::service_account_token)
        .filter(|token| !token.is_absent())
}

pub(crate) fn secret_key(index: usize) -> String {
    format!("token-{index}")
}
