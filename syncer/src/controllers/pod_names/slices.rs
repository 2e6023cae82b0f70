//! Plans the EndpointSlices that list the pods.
//!
//! vcluster remembers every pod that a slice has ever listed until the slice is deleted. So a slice is never
//! changed: new pods get a new slice, and a slice is deleted after the last of its pods.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    Action, Purpose,
    api::{json::digest, *},
    object::marks,
    plan::Plan,
};

pub(super) const NAMESPACE: &str = "kube-system";
const SERVICE: &str = "pod-syncer-pod-names";
/// The API allows this many endpoints in one slice.
const MOST_ENDPOINTS: usize = 1000;
/// An endpoint needs an address, and this address is reserved for documentation.
const UNROUTABLE_IP: &str = "192.0.2.1";

pub(super) fn service_address() -> Address {
    Address::in_virtual(Resource::SERVICE, Key::new(NAMESPACE, SERVICE))
}

/// Plans the slices for `pods`, which are the pods that a kubelet may report on.
pub(super) fn plan(
    cluster: &str,
    service_uid: Option<&str>,
    slices: impl Iterator<Item = Value>,
    pods: &BTreeSet<&Key>,
    plan: &mut Plan,
) {
    // vcluster permanently ignores a slice whose Service it does not know yet.
    let Some(service_uid) = service_uid else {
        let create =
            Action::create(service_address(), service().into_json()).with_purpose(Purpose::Record);
        return plan.push(create);
    };
    let (mut unlisted, mut deletes) = (pods.clone(), Vec::new());
    for slice in slices.map(EndpointSlice::from_json) {
        let mut is_needed = false;
        for endpoint in slice.endpoints().iter() {
            let pod = endpoint.target_ref();
            let pod = Key::new(pod.namespace(), pod.name());
            is_needed |= pods.contains(&pod);
            unlisted.remove(&pod);
        }
        if !is_needed && !slice.is_terminating() {
            let address = Address::in_virtual(Resource::ENDPOINT_SLICE, slice.key());
            deletes.push(Action::delete(address, slice.json()));
        }
    }
    for pods in Vec::from_iter(unlisted).chunks(MOST_ENDPOINTS) {
        let slice = slice_of(cluster, service_uid, pods);
        let address =
            Address::in_virtual(Resource::ENDPOINT_SLICE, Key::new(NAMESPACE, slice.name()));
        plan.push(Action::create(address, slice.into_json()).with_purpose(Purpose::Record));
    }
    plan.actions.extend(deletes);
}

/// Builds the Service, with the label that keeps vcluster from copying it to the host.
fn service() -> Service {
    let mut service = Service::from_json(Resource::SERVICE.named(SERVICE));
    let labels = Map::from_iter([(marks::CONTROLLED_BY, marks::CONTROLLER)]);
    service.metadata_mut().set_labels(labels);
    service.set_spec(build!(ServiceSpec { cluster_ip: "None" }));
    service
}

fn slice_of(cluster: &str, service_uid: &str, pods: &[&Key]) -> EndpointSlice {
    let names = Vec::from_iter(pods.iter().map(|pod| pod.as_str())).join(" ");
    let name = format!("{SERVICE}-{}", digest(&names, 16));
    let mut slice = EndpointSlice::from_json(Resource::ENDPOINT_SLICE.named(&name));
    slice.metadata_mut().set_labels(Map::from_iter([
        (marks::OWNER, cluster),
        ("kubernetes.io/service-name", SERVICE),
        ("endpointslice.kubernetes.io/managed-by", marks::CONTROLLER),
        // The host's kube-proxies do not watch slices that have this label.
        ("service.kubernetes.io/headless", ""),
    ]));
    slice
        .metadata_mut()
        .set_owner_references([build!(OwnerReference {
            api_version: Resource::SERVICE.api_version(),
            kind: Resource::SERVICE.kind(),
            name: SERVICE,
            uid: service_uid,
        })]);
    slice.set_address_type("IPv4");
    slice.set_endpoints(Vec::from_iter(pods.iter().map(|pod| {
        build!(Endpoint {
            addresses: [UNROUTABLE_IP],
            conditions: build!(EndpointConditions { ready: false }),
            target_ref: build!(ObjectReference {
                kind: Resource::POD.kind(),
                namespace: pod.namespace(),
                name: pod.name(),
            }),
        })
    })));
    slice
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::json::Json, plan::Write};

    fn keys(names: &str) -> Vec<Key> {
        Vec::from_iter(names.split_whitespace().map(|name| Key::new("a", name)))
    }

    fn stored(names: &str) -> Value {
        let mut slice = slice_of("vc", "u", &Vec::from_iter(&keys(names)));
        slice.metadata_mut().set_namespace(NAMESPACE);
        slice.metadata_mut().set_uid(names);
        slice.into_json()
    }

    /// Returns each write as `+` and the pods of a new slice, or as `-` and the pods of a deleted slice.
    fn writes(slices: &[&str], pods: &str) -> Vec<String> {
        let (pods, mut result) = (keys(pods), Plan::default());
        let slices = slices.iter().map(|names| stored(names));
        let pods = BTreeSet::from_iter(&pods);
        plan("vc", Some("u"), slices, &pods, &mut result);
        let describe = |action: &Action| match action.verb {
            Write::Delete => format!("-{}", action.deleted_uid()),
            _ => {
                let endpoints = EndpointSlice::of(&action.body).endpoints().iter();
                let names = Vec::from_iter(endpoints.map(|it| it.target_ref().name()));
                format!("+{}", names.join(" "))
            }
        };
        Vec::from_iter(result.actions.iter().map(describe))
    }

    #[test]
    fn new_pods_get_a_new_slice_and_one_goes_after_its_last_pod() {
        let table: [(&[&str], _, &[&str]); 6] = [
            (&[], "", &[]),
            (&[], "x y", &["+x y"]),
            (&["x y"], "x y", &[]),
            (&["x y"], "y z", &["+z"]),
            (&["x y", "z"], "z", &["-x y"]),
            (&["x"], "y", &["+y", "-x"]),
        ];
        for (slices, pods, expected) in table {
            assert_eq!(writes(slices, pods), expected, "{slices:?} {pods}");
        }
    }

    #[test]
    fn no_slice_has_more_endpoints_than_the_api_allows() {
        let names = String::from_iter((0..=MOST_ENDPOINTS).map(|number| format!("p{number} ")));
        let writes = writes(&[], &names);
        let sizes = Vec::from_iter(writes.iter().map(|write| write.split(' ').count()));
        assert_eq!(sizes, [MOST_ENDPOINTS, 1]);
    }

    #[test]
    fn the_service_comes_first_and_alone() {
        let (pods, mut result) = (keys("x"), Plan::default());
        let pods = BTreeSet::from_iter(&pods);
        plan("vc", None, std::iter::empty(), &pods, &mut result);
        let names = Vec::from_iter(result.actions.iter().map(|action| action.body.name()));
        assert_eq!(names, [SERVICE]);
    }
}
