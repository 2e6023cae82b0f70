//! The service account tokens that a pod asks for, and their places in its token Secret.

use crate::api::*;

/// The sources of a spec's projected volumes.
pub(crate) fn sources(spec: &PodSpec) -> impl Iterator<Item = &VolumeProjection> {
    (spec.volumes().iter()).flat_map(|volume| volume.projected().sources().iter())
}

/// The tokens that a spec asks for.
pub(crate) fn projections(spec: &PodSpec) -> impl Iterator<Item = &TokenProjection> {
    sources(spec)
        .map(VolumeProjection::service_account_token)
        .filter(|token| !token.is_absent())
}

pub(crate) fn secret_key(index: usize) -> String {
    format!("token-{index}")
}
