//! Turns a tenant's claim into a host claim, and refuses one that could get a volume that is not the tenant's.

use crate::{Planner, api::*, options::allows};

/// Old manifests name their class in this annotation, which wins over the field.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

pub(super) fn class_of(claim: &Claim) -> &str {
    (claim.annotation(CLASS_ANNOTATION)).unwrap_or(claim.spec().storage_class_name())
}

/// Returns the claim that this one is a clone of.
pub(super) fn cloned_claim(claim: &Claim) -> Option<Key> {
    let source = data_source(claim.spec())?;
    let is_claim = source.api_group().is_empty() && source.kind() == Resource::CLAIM.kind();
    let is_near = ["", claim.namespace()].contains(&source.namespace());
    (is_claim && is_near).then(|| Key::new(claim.namespace(), source.name()))
}

/// A server fills in `dataSourceRef` from the older `dataSource`.
fn data_source(spec: &ClaimSpec) -> Option<&DataSourceRef> {
    let older = DataSourceRef::of(spec.data_source().json());
    [spec.data_source_ref(), older]
        .into_iter()
        .find(|it| !it.is_absent())
}

/// Says why a claim may not get a new host claim. One that has its host claim keeps it, whatever is allowed now.
pub(super) fn check(planner: &Planner, claim: &Claim) -> Result<(), String> {
    let (spec, class) = (claim.spec(), class_of(claim));
    if spec.has(ClaimSpec::SELECTOR) {
        return Err(
            "A claim with a selector could get any volume of the host, so it is not supported."
                .into(),
        );
    }
    if class.is_empty() {
        return Err("The claim has no storage class, and only those of the host's classes that the operator allows give a volume.".into());
    }
    if !allows(&planner.options.allow_storage_class, class) {
        return Err(format!(
            "Storage class {class:?} is not allowed on the host. Its operator can allow it with --allow-storage-class."
        ));
    }
    if !spec.volume_attributes_class_name().is_empty() {
        return Err("A VolumeAttributesClass is not supported in this virtual cluster.".into());
    }
    if data_source(spec).is_some() && cloned_claim(claim).is_none() {
        return Err("A claim's data source must be another claim in its namespace.".into());
    }
    Ok(())
}

/// The host claim gets only these fields, since a newer one might name an object of the host's.
pub(super) fn translate(planner: &Planner, claim: &Claim) -> Claim {
    let mut copy = Claim::from_json(Resource::CLAIM.named(""));
    let spec = copy.spec_mut();
    spec.copy(ClaimSpec::ACCESS_MODES, claim.spec());
    spec.copy(ClaimSpec::RESOURCES, claim.spec());
    spec.copy(ClaimSpec::VOLUME_MODE, claim.spec());
    spec.set_storage_class_name(class_of(claim));
    spec.set_data_source_ref(cloned_claim(claim).map(|key| {
        build!(DataSourceRef {
            kind: Resource::CLAIM.kind(),
            name: planner.names.host_name(&key),
        })
    }));
    copy
}
