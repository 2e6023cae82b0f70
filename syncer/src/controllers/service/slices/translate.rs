//! Turns a tenant's EndpointSlice into its copy, without the endpoints that the tenant may not reach.

use crate::{
    Cidr, Options,
    api::*,
    object::marks,
    plan::{Notice, Plan},
};

pub(super) const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
/// This controller makes slices from a Service's selector. The host's does the same for the copy.
pub(super) const FROM_SELECTOR: &str = "endpointslice-controller.k8s.io";
const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// Returns the Service that this slice adds endpoints to, if a kube-proxy would use the slice.
pub(super) fn service_of(slice: &EndpointSlice) -> Option<Key> {
    let is_used = slice.label(MANAGED_BY) != Some(FROM_SELECTOR) && slice.address_type() != "FQDN";
    let name = slice.label(SERVICE_NAME).filter(|_| is_used)?;
    Some(Key::new(slice.namespace(), name))
}

/// Returns an empty slice for the host Service of this name.
pub(crate) fn host_slice(service: &str, address_type: &str) -> EndpointSlice {
    let mut slice = EndpointSlice::from_json(Resource::ENDPOINT_SLICE.named(""));
    let labels = [(SERVICE_NAME, service), (MANAGED_BY, marks::CONTROLLER)];
    slice.metadata_mut().set_labels(Map::from_iter(labels));
    slice.set_address_type(address_type);
    slice
}

/// A node forwards a Service's traffic to any endpoint, past the network policies that were written for the
/// Service's address. So an endpoint must be the tenant's own pod, or be in a range that the operator allows.
pub(super) fn translate(
    options: &Options,
    source: &EndpointSlice,
    host_service: &str,
    is_own: impl Fn(&str) -> bool,
    plan: &mut Plan,
) -> EndpointSlice {
    let is_allowed = |ip: &&str| {
        is_own(ip)
            || (ip.parse()).is_ok_and(|ip| Cidr::any_holds(&options.allow_endpoint_range, ip))
    };
    let (mut endpoints, mut refused) = (source.endpoints().clone(), Vec::new());
    endpoints.retain(|endpoint| {
        // The reference names an object of the virtual cluster.
        endpoint.take(Endpoint::TARGET_REF);
        let other = (endpoint.addresses().iter().map(Text::read)).find(|ip| !is_allowed(ip));
        refused.extend(other.map(str::to_owned));
        other.is_none()
    });
    if !refused.is_empty() {
        let why = format!(
            "These endpoints get no traffic, since they are not this cluster's running pods and the operator has not allowed them (--allow-endpoint-range): {}.",
            refused.join(", ")
        );
        plan.warnings.push(Notice {
            topic: Some(String::new()),
            ..Notice::new(Notice::SYNC_REFUSED, why)
        });
    }
    let mut copy = host_slice(host_service, source.address_type());
    copy.set_endpoints(endpoints);
    copy.set_ports(source.ports());
    copy
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{summary, with};

    #[test]
    fn an_endpoint_is_an_own_pod_or_in_an_allowed_range() {
        let options = Options {
            allow_endpoint_range: vec!["192.0.2.0/24".parse().unwrap()],
            ..Options::default()
        };
        for (addresses, is_sent) in [
            (json!(["10.1.0.5"]), true),
            (json!(["192.0.2.9"]), true),
            (json!(["10.1.0.6"]), false),
            (json!(["10.1.0.5", "10.1.0.6"]), false),
            (json!(["192.0.2.010"]), false),
            (json!(["::ffff:192.0.2.9"]), false),
        ] {
            let endpoint = json!({"addresses": addresses, "conditions": {"ready": true}});
            let with_reference = with(endpoint.clone(), json!({"targetRef": {"name": "web"}}));
            let source = EndpointSlice::from_json(json!({"endpoints": [with_reference]}));
            let mut plan = Plan::default();

            let copy = translate(&options, &source, "db", |ip| ip == "10.1.0.5", &mut plan);

            let expected = match is_sent {
                true => (json!([endpoint]), ""),
                false => (Value::Null, "SyncRefused"),
            };
            assert_eq!(
                (copy.endpoints().json().clone(), &*summary(&plan)),
                expected,
                "{addresses}"
            );
        }
    }

    #[test]
    fn only_a_slice_that_the_host_would_not_make_itself_is_copied() {
        let slice = json!({"metadata": {"namespace": "shop", "labels": {SERVICE_NAME: "db"}}, "addressType": "IPv4"});
        let labels = |labels: Value| json!({"metadata": {"labels": labels}});
        for (patch, is_copied) in [
            (json!({}), true),
            (
                labels(json!({MANAGED_BY: "endpointslicemirroring-controller.k8s.io"})),
                true,
            ),
            (labels(json!({MANAGED_BY: FROM_SELECTOR})), false),
            (labels(json!({SERVICE_NAME: null})), false),
            (json!({"addressType": "FQDN"}), false),
        ] {
            let slice = EndpointSlice::from_json(with(slice.clone(), patch));
            assert_eq!(
                service_of(&slice),
                is_copied.then(|| Key::new("shop", "db")),
                "{slice:?}"
            );
        }
    }
}
