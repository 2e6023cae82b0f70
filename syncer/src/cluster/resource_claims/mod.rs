//! Provides what both the pods' and the claims' controllers must know about a resource claim: whether it may
//! go to the host, and whether a pod may use its copy there.

mod allowed;
mod fields;

pub(crate) use self::{
    allowed::{check, check_class},
    fields::*,
};
use crate::{
    api::{Object as _, *},
    object::marks,
    runtime::Context,
};

pub(crate) const FLAG: &str = "--sync resource-claims";

/// Says why a pod cannot use a claim.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unusable {
    /// The claim may be on its way, so this text is worth showing only after a while.
    NotYet(String),
    Refused(String),
}

/// Yields the pod's own name for each of its claims, and the claim's key. The key is `None` until the virtual
/// cluster's controller has made the claim from its template.
pub(crate) fn of_pod(pod: &Pod) -> impl Iterator<Item = (&str, Option<Key>)> {
    let generated = (pod.status().resource_claim_statuses()).by(PodResourceClaim::NAME);
    pod.spec().resource_claims().iter().map(move |claim| {
        let named = claim[PodResourceClaim::RESOURCE_CLAIM_NAME].non_empty();
        let name = named.or_else(|| {
            generated.get(claim.name())?[PodResourceClaim::RESOURCE_CLAIM_NAME].non_empty()
        });
        let key = name.map(|name| Key::new(pod.namespace(), name));
        (claim.name(), key)
    })
}

/// The plans that wait for this address run again when a server begins to serve the API.
pub(crate) fn api_address() -> Address {
    Address::on_host(Resource::RESOURCE_CLAIM, "")
}

/// Returns an error if either server lacks the API.
pub(crate) fn check_api(context: &Context) -> Result<(), String> {
    let resource = Resource::RESOURCE_CLAIM;
    let mut sides = [Side::Host, Side::Virtual].into_iter();
    match sides.find(|side| context.stores.is_unserved(*side, resource)) {
        Some(side) => Err(format!(
            "The {side} cluster does not serve {}, which came with Kubernetes 1.34.",
            resource.api_version()
        )),
        None => Ok(()),
    }
}

/// Returns the UID of the claim's host copy, if a new pod may use that.
pub(crate) fn usable_copy(key: &Key, context: &Context) -> Result<Box<str>, Unusable> {
    use Unusable::{NotYet, Refused};
    let (planner, name) = (context.planner, key.name());
    let address = Address::in_virtual(Resource::RESOURCE_CLAIM, key.clone());
    let Some(claim) = context.find(&address) else {
        let why = format!("The pod waits for resource claim {name:?}, which does not exist.");
        return Err(NotYet(why));
    };
    if claim.is_terminating {
        return Err(Refused(format!(
            "Resource claim {name:?} is being deleted."
        )));
    }
    // The watch gives a source only to an allowed claim. Unlike the spec, that survives abridging.
    if claim.source.is_none() {
        let why = check(&planner.options, ResourceClaim::of(&claim.value())).err();
        let why = why.unwrap_or_default();
        return Err(Refused(format!(
            "Resource claim {name:?} is refused. {why}"
        )));
    }
    let copy = context.on_host(Resource::RESOURCE_CLAIM, planner.names.host_name(key));
    let own = copy.filter(|copy| {
        copy.source.as_ref() == Some(key)
            && copy.definition.annotation(marks::OBJECT_UID).as_deref() == Some(&claim.uid)
            && !copy.is_terminating
    });
    own.map(|copy| copy.uid.clone()).ok_or_else(|| {
        let cause = context
            .problem(&address)
            .map(|it| format!(" {}", it.message));
        let cause = cause.unwrap_or_default();
        NotYet(format!(
            "The pod waits for resource claim {name:?} to reach the host.{cause}"
        ))
    })
}

/// Returns the host's device classes that give their devices to pods which ask for this extended resource.
pub(crate) fn classes_behind(resource: &str, context: &Context) -> Vec<Key> {
    let classes = context.stores.all(Side::Host, Resource::DEVICE_CLASS);
    classes
        .filter(|class| DeviceClassSpec::of(&class.spec()).extended_resource_name() == resource)
        .map(|class| class.key.clone())
        .collect()
}
