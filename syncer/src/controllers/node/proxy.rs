//! Gives a node the addresses by which a tenant reaches its kubelet through vcluster's proxy.
//!
//! To be reached by IP, each node needs a host Service that leads to vcluster's pod. vcluster deletes the
//! Service once the node has gone.

use super::Snapshot;
use crate::{Action, Planner, api::*, object::marks, plan::Plan, runtime::Watch};

const KUBELET_PORT: i64 = 10250;
/// vcluster's pod listens on this port.
const PROXY_PORT: i64 = 8443;

/// Replaces the addresses that lead to the kubelet itself with the proxy's addresses.
pub(super) fn readdress(snapshot: &Snapshot, status: &mut NodeStatus) {
    let options = &snapshot.planner.options;
    if !options.kubelet_proxy_by_hostname && !options.kubelet_proxy_by_ip {
        return;
    }
    let name = format!("{}.nodes.vcluster.com", snapshot.name.replace('.', "-"));
    let service = snapshot.proxy.map(Service::of);
    // The nodes `a.b` and `a-b` get the same Service name, so the label says whose Service this is.
    let service = service.filter(|it| it.label(marks::NODE) == Some(snapshot.name));
    let ip = service.and_then(|service| service.spec()[ServiceSpec::CLUSTER_IP].non_empty());
    let own = [
        (
            "Hostname",
            options.kubelet_proxy_by_hostname.then_some(&*name),
        ),
        ("InternalIP", ip.filter(|_| options.kubelet_proxy_by_ip)),
    ];
    let mut others = status.take(NodeStatus::ADDRESSES);
    others.retain(|it| !["Hostname", "InternalIP", "InternalDNS"].contains(&it.r#type()));
    let own = own.into_iter().filter_map(|(r#type, address)| {
        Some(build!(NodeAddress {
            r#type: r#type,
            address: address?
        }))
    });
    status.set_addresses(Vec::from_iter(own.chain(others.iter().cloned())));
    (status.daemon_endpoints_mut().kubelet_endpoint_mut()).set_port(KUBELET_PORT);
}

/// Plans the Service of a node that the virtual cluster already has, since vcluster would delete any other.
pub(super) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let (names, node) = (&snapshot.planner.names, snapshot.name);
    if !snapshot.planner.options.kubelet_proxy_by_ip {
        return;
    }
    let name = names.node_service(node);
    let address = Address::on_host(Resource::SERVICE, &name);
    plan.waits.push(address.clone());
    if snapshot.proxy.is_some() {
        return;
    }
    plan.waits
        .push(Address::on_host(Resource::SERVICE, &names.cluster));
    let vcluster = snapshot.api_service.map_or(Service::absent(), Service::of);
    if vcluster.spec().selector().is_absent() {
        let why = "The kubelet proxy needs the host Service that selects vcluster's pod.";
        return plan.warn("ProxyFailed", why.into());
    }
    let mut service = Service::from_json(Resource::SERVICE.named(&name));
    let labels = [(marks::BELONGS_TO, &*names.cluster), (marks::NODE, node)];
    service.metadata_mut().set_labels(Map::from_iter(labels));
    let is_owned = !snapshot.planner.options.no_owner;
    (service.metadata_mut()).set_owner_references(is_owned.then(|| {
        [build!(OwnerReference {
            api_version: Resource::SERVICE.api_version(),
            kind: Resource::SERVICE.kind(),
            name: vcluster.name(),
            uid: vcluster.uid(),
        })]
    }));
    service.set_spec(build!(ServiceSpec {
        selector: vcluster.spec().selector(),
        ports: [build!(ServicePort {
            name: "kubelet",
            port: KUBELET_PORT,
            target_port: Any::from_json(PROXY_PORT.into())
        })],
    }));
    plan.push(Action::create(address, service.into_json()));
}

/// Watches vcluster's own Service, and the nodes' Services that lead to its proxy.
pub(super) fn watch() -> Watch {
    Watch {
        trims: vec![|Planner { names, .. }, service| {
            let spec = [ServiceSpec::CLUSTER_IP.name(), ServiceSpec::SELECTOR.name()];
            service.keep_only(&spec, &[ObjectMeta::LABELS.name()]);
            let labels = service.user_metadata.inside(ObjectMeta::LABELS.name());
            service.name() == names.cluster || labels.text(marks::BELONGS_TO) == names.cluster
        }],
        ..Watch::new(Side::Host, Resource::SERVICE)
    }
}
