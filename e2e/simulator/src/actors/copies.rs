//! This module writes the tenant's budgets, policies, Services and slices, and meddles with their
//! copies on the host.

use serde_json::{Value, json};

use super::{HOST_PREFIX, MANAGED_BY, TENANT_KEY};
use crate::{
    object::Object,
    schedule::{CopyAct, Fate, Name, Shape},
    server::{Request, Resource, Verb},
    world::{
        HOST_NAMESPACE,
        Side::{Host, Virtual},
        World, host_name,
    },
};

/// The operator lists this range for policies and for endpoints.
pub(crate) const LISTED_RANGE: &str = "192.0.2.0/24";
pub(crate) const LISTED_IP: &str = "192.0.2.9";
/// This address is a neighbour's pod's.
const NEIGHBOURS_IP: &str = "10.245.0.9";
pub(crate) const SERVICE_NAME: &str = "kubernetes.io/service-name";

pub(super) fn act(world: &mut World, kind: Resource, name: Name, act: CopyAct) {
    let source = world.get(Virtual, kind, name.namespace, name.name);
    let host_name = host_name(name.namespace, name.name);
    let on_host = world.get(Host, kind, HOST_NAMESPACE, &host_name);
    let is_copy = |it: &Value| !it.meta("annotations")["vcluster.loft.sh/object-name"].is_null();
    let (copy, strangers) = (
        on_host.clone().filter(|it| is_copy(it)),
        on_host.filter(|it| !is_copy(it)),
    );
    let patch_copy = |world: &mut World, patch| {
        (copy.iter()).for_each(|copy| world.patch(Host, kind, copy, Value::clone(patch)));
    };
    let doomed = match act {
        CopyAct::Delete => source.as_ref().map(|it| (Virtual, kind, it.clone())),
        CopyAct::DeleteCopy => copy.clone().map(|it| (Host, kind, it)),
        CopyAct::TakeName(false) => strangers.map(|it| (Host, kind, it)),
        CopyAct::TakeAddress(false) => {
            (world.get(Host, kind, HOST_NAMESPACE, "hosts-own")).map(|it| (Host, kind, it))
        }
        CopyAct::RemoveWebhook => (world.all(Virtual, Resource::Webhook).first())
            .map(|it| (Virtual, Resource::Webhook, it.clone())),
        _ => None,
    };
    if let Some((side, kind, object)) = doomed {
        return world.delete(side, kind, &object, None);
    }
    match act {
        CopyAct::Write(number) => {
            let content = content(world, kind, name, number);
            match source {
                Some(source) => world.patch(Virtual, kind, &source, content),
                None => world.create(Virtual, kind, named(name.namespace, name.name, content)),
            }
        }
        CopyAct::Request(shape, fate) => request(world, name, source.as_deref(), shape, fate),
        CopyAct::EditCopy => patch_copy(world, &edit(kind)),
        CopyAct::Annotate => {
            let annotations = json!({format!("{HOST_PREFIX}note"): "seen"});
            patch_copy(world, &json!({"metadata": {"annotations": annotations}}));
        }
        CopyAct::StripLabel => {
            patch_copy(world, &json!({"metadata": {"labels": {MANAGED_BY: null}}}))
        }
        CopyAct::Finalizer => {
            patch_copy(
                world,
                &json!({"metadata": {"finalizers": [format!("{HOST_PREFIX}hold")]}}),
            );
        }
        CopyAct::TakeName(true) => {
            let content = content(world, kind, name, 0);
            world.create(Host, kind, named(HOST_NAMESPACE, &host_name, content));
        }
        CopyAct::TakeAddress(true) => {
            let content = service(name, Shape::NodePort(None));
            world.create(Host, kind, named(HOST_NAMESPACE, "hosts-own", content));
        }
        CopyAct::Provision => {
            let status = json!({"loadBalancer": {"ingress": [{"ip": format!("198.51.100.{}", world.revision() % 200)}]}});
            (copy.iter()).for_each(|copy| world.patch_status(Host, kind, copy, status.clone()));
        }
        _ => {}
    }
}

/// Removes the finalizer from each copy that is being deleted.
pub(super) fn release(world: &mut World) {
    for kind in world.setting.copied_kinds() {
        for copy in world
            .all(Host, kind)
            .to_vec()
            .iter()
            .filter(|it| it.is_terminating())
        {
            world.patch(Host, kind, copy, json!({"metadata": {"finalizers": null}}));
        }
    }
}

/// Turns a merge patch into a new object.
fn named(namespace: &str, name: &str, content: Value) -> Value {
    let mut object = json!({"metadata": {"namespace": namespace, "name": name}});
    json_patch::merge(&mut object, &content);
    object
}

fn request(world: &mut World, name: Name, source: Option<&Value>, shape: Shape, fate: Fate) {
    let mut request = match source {
        // A Service cannot become headless, or stop being so.
        Some(source) if shape == Shape::Headless || source["spec"]["clusterIP"] == "None" => return,
        Some(source) => Request::new(
            Verb::Merge,
            Resource::Service.path(source),
            service(name, shape),
        ),
        None => {
            let mut object = named(name.namespace, name.name, service(name, shape));
            (object["apiVersion"], object["kind"]) = ("v1".into(), "Service".into());
            Request::new(
                Verb::Post,
                Resource::Service.collection(name.namespace),
                object,
            )
        }
    };
    match world.tenant.review(&request) {
        Some(review) => world.reviews.push((review, fate)),
        None => drop(world.send(Virtual, &mut request)),
    }
}

fn service(name: Name, shape: Shape) -> Value {
    let (kind, port) = match shape {
        Shape::ClusterIp { port } => ("ClusterIP", json!({"port": port})),
        Shape::NodePort(Some(node_port)) => {
            ("NodePort", json!({"port": 80, "nodePort": node_port}))
        }
        Shape::NodePort(None) => ("NodePort", json!({"port": 80})),
        Shape::LoadBalancer => ("LoadBalancer", json!({"port": 80})),
        Shape::Headless => ("ClusterIP", json!({"port": 80})),
    };
    let mut spec = json!({"type": kind, "ports": [port], "selector": {TENANT_KEY: name.name}});
    spec.put(
        "clusterIP",
        json!((shape == Shape::Headless).then_some("None")),
    );
    json!({"spec": spec})
}

/// Returns a merge patch that gives an object of this kind all its content.
fn content(world: &World, kind: Resource, name: Name, number: u8) -> Value {
    let pods = json!({"matchLabels": {TENANT_KEY: number.to_string()}});
    match kind {
        Resource::Budget => json!({"spec": {"minAvailable": number, "selector": pods}}),
        Resource::NetworkPolicy => {
            let ports = json!([{"protocol": "TCP", "port": 80 + u16::from(number)}]);
            let peers = match number {
                1 => json!({"from": [{"namespaceSelector": {}}], "ports": ports}),
                2 => json!({"ports": ports}),
                _ => json!({"from": [{"ipBlock": {"cidr": "10.245.0.0/16"}}], "ports": ports}),
            };
            let ingress = (number > 0).then_some([peers]);
            json!({"spec": {"podSelector": pods, "policyTypes": ["Ingress"], "ingress": ingress}})
        }
        Resource::EndpointSlice => {
            let pod = world.host_pod(name);
            let pods_ip = pod.as_ref().and_then(|pod| pod["status"]["podIP"].as_str());
            let ips = match (number, pods_ip) {
                (0, _) => vec![LISTED_IP],
                (1, _) | (_, None) => vec![NEIGHBOURS_IP, LISTED_IP],
                (_, Some(ip)) => vec![ip],
            };
            json!({
                "metadata": {"labels": {SERVICE_NAME: name.name}},
                "addressType": "IPv4",
                "endpoints": Vec::from_iter(ips.iter().map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}}))),
                "ports": [{"name": "", "protocol": "TCP", "port": 80}],
            })
        }
        _ => service(name, Shape::ClusterIp { port: 80 }),
    }
}

/// Returns a change of a field that the tenant owns.
fn edit(kind: Resource) -> Value {
    match kind {
        Resource::Budget => json!({"spec": {"minAvailable": 9}}),
        Resource::NetworkPolicy => json!({"spec": {"policyTypes": ["Egress"]}}),
        Resource::EndpointSlice => json!({"ports": [{"name": "", "protocol": "TCP", "port": 9}]}),
        _ => json!({"spec": {"selector": {TENANT_KEY: "edited"}}}),
    }
}
