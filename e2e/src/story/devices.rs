//! Devices as a driver publishes them, and claims for them. No hardware is behind them.

use serde_json::{Value, json};

use crate::Api;

const API_VERSION: &str = "resource.k8s.io/v1";

/// Makes a class for all devices of the driver `CLASS.example.com`, and publishes `count` of them on each
/// node. With no node, it publishes that many which every node can use.
pub async fn publish(host: &Api, class: &str, nodes: &[&str], count: usize) {
    let driver = format!("{class}.example.com");
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{driver}'")}}]);
    host.apply(&object(
        "DeviceClass",
        class,
        json!({"selectors": selectors}),
    ))
    .await;
    let devices = Value::from_iter((0..count).map(|it| json!({"name": format!("{class}-{it}")})));
    let everywhere = nodes.is_empty().then_some(None);
    for node in nodes.iter().copied().map(Some).chain(everywhere) {
        let pool = node.unwrap_or("network");
        let spec = json!({
            "driver": driver,
            "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1},
            "nodeName": node,
            "allNodes": node.is_none().then_some(true),
            "devices": devices,
        });
        host.create(&object("ResourceSlice", &format!("{class}-{pool}"), spec))
            .await;
    }
}

/// A claim for one device of the class, by the request `device`.
pub fn claim(name: &str, class: &str) -> Value {
    let request = json!({"name": "device", "exactly": {"deviceClassName": class}});
    object(
        "ResourceClaim",
        name,
        json!({"devices": {"requests": [request]}}),
    )
}

/// A template for such claims.
pub fn template(name: &str, class: &str) -> Value {
    object(
        "ResourceClaimTemplate",
        name,
        json!({"spec": claim("", class)["spec"]}),
    )
}

/// A merge patch with which a plain pod's container uses the claim, as `device`.
pub fn using_claim(name: &str) -> Value {
    using(json!({"name": "device", "resourceClaimName": name}))
}

/// Likewise for a claim of its own from the template.
pub fn using_template(name: &str) -> Value {
    using(json!({"name": "device", "resourceClaimTemplateName": name}))
}

/// The path of a namespace's claims.
pub fn claims_path(namespace: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{namespace}/resourceclaims")
}

fn using(claim: Value) -> Value {
    let app =
        json!({"name": "app", "image": "app:1", "resources": {"claims": [{"name": "device"}]}});
    json!({"spec": {"resourceClaims": [claim], "containers": [app]}})
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
