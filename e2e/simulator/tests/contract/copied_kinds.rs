//! These requests try each branch of the model's Services, and the generations of the other copied
//! kinds.

use serde_json::{Value, json};
use simulator::{
    Request,
    Verb::{self, Delete, Merge, Post},
};

pub const SERVICES: &str = "/api/v1/namespaces/edge/services";

pub fn service(name: &str, spec: Value) -> Request {
    let mut service = json!({"metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": [{"port": 80}]}});
    json_patch::merge(&mut service["spec"], &spec);
    Request::new(Post, SERVICES, service)
}

pub fn on(verb: Verb, target: &str, body: Value) -> Request {
    Request::new(verb, format!("{SERVICES}/{target}"), body)
}

pub fn requests() -> Vec<Request> {
    let dry_run = |request: Request| Request {
        path: request.path + "?dryRun=All",
        ..request
    };
    let edit = |name, spec: Value| on(Merge, name, json!({"spec": spec}));
    let status =
        |name: &str, status: Value| on(Merge, &format!("{name}/status"), json!({"status": status}));
    let at = |port: u16| json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]});
    let provisioned = json!({"loadBalancer": {"ingress": [{"ip": "198.51.100.1"}]}});
    let mut requests = vec![
        service("a", json!({})),
        service("a", json!({})),
        service("a", json!({"clusterIP": "10.96.0.10"})),
        service("b", json!({"clusterIP": "10.96.0.10"})),
        dry_run(service("b", json!({"clusterIP": "198.51.100.77"}))),
        dry_run(service(
            "b",
            json!({"clusterIP": "2001:db8::77", "ipFamilies": ["IPv6"]}),
        )),
        dry_run(service("b", json!({}))),
        service("headless", json!({"clusterIP": "None"})),
        service("b", at(30000)),
        service("c", at(30000)),
        edit(
            "a",
            json!({"clusterIP": "10.96.0.77", "clusterIPs": ["10.96.0.77"]}),
        ),
        edit(
            "a",
            json!({"clusterIP": null, "clusterIPs": null, "ipFamilies": null, "selector": {"app": "b"}}),
        ),
        edit("a", at(30000)),
        edit("a", json!({"ports": [{"port": 80, "nodePort": 30009}]})),
        dry_run(edit("a", at(30001))),
        status("a", provisioned.clone()),
        edit("a", json!({"type": "LoadBalancer"})),
        status("a", provisioned),
        edit("a", json!({"ports": [{"port": 81}]})),
        on(Merge, "a", json!({"status": {"loadBalancer": null}})),
        edit("a", json!({"type": "ClusterIP"})),
        on(Delete, "a", json!({})),
        service("c", json!({"clusterIP": "10.96.0.10"})),
    ];
    let slice = json!({"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]});
    for (group, resource, object, change) in [
        (
            "policy",
            "poddisruptionbudgets",
            json!({"spec": {"minAvailable": 1}}),
            json!({"spec": {"minAvailable": 2}}),
        ),
        (
            "networking.k8s.io",
            "networkpolicies",
            json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}),
            json!({"spec": {"ingress": [{}]}}),
        ),
        (
            "discovery.k8s.io",
            "endpointslices",
            slice,
            json!({"endpoints": null}),
        ),
    ] {
        let collection = format!("/apis/{group}/v1/namespaces/edge/{resource}");
        let (path, mut object) = (format!("{collection}/one"), object);
        object["metadata"] = json!({"name": "one"});
        requests.push(Request::new(Post, collection, object));
        let metadata = ["labels", "annotations"].map(|map| json!({"metadata": {map: {"a": "b"}}}));
        requests.extend(
            metadata
                .into_iter()
                .chain([change])
                .map(|it| Request::new(Merge, &path, it)),
        );
    }
    requests
}
