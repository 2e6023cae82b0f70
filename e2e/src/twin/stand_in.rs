//! Stand-ins for what the node cannot give a manifest: a registry, storage, and one port twice.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::object::{items, name, text};
use crate::real_node::images::APP;

/// What only the real image could run or answer.
const OF_THE_IMAGE: [&str; 6] = [
    "command",
    "args",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
];

/// Changes the objects so that their pods can start, and says what that leaves untried.
pub(super) fn adapt(objects: &mut [Value], images: &[String]) -> BTreeSet<String> {
    let mut untried = BTreeSet::new();
    for object in objects {
        let called = format!("{} {}", text(&object["kind"]), name(object));
        let mut note = |what: String| untried.insert(format!("{called}: {what}"));
        let templates = (object.get_mut("spec"))
            .and_then(|it| it.as_object_mut()?.remove("volumeClaimTemplates"));
        let places = [
            "/spec/jobTemplate/spec/template/spec",
            "/spec/template/spec",
            "/spec",
        ];
        let place = places.into_iter().find(|it| object.pointer(it).is_some());
        let Some(spec) = place.and_then(|place| object.pointer_mut(place)) else {
            continue;
        };
        for volume in replace_claims(spec, items(&templates.unwrap_or_default())) {
            note(format!("an emptyDir stands in for the claim of {volume}"));
        }
        let on_hosts_network = spec["hostNetwork"] == true;
        for (list, is_init) in [("initContainers", true), ("containers", false)] {
            for container in each(spec, list) {
                if let Some(what) = replace_image(container, is_init, images) {
                    note(what);
                }
                if free_ports(container, on_hosts_network) {
                    note("its ports on the node are left out, since both twins run there".into());
                }
            }
        }
    }
    untried
}

/// Returns the names of the volumes that were claims.
fn replace_claims(spec: &mut Value, templates: &[Value]) -> Vec<String> {
    let is_claim = |it: &Value| {
        it.get("persistentVolumeClaim")
            .or(it.get("ephemeral"))
            .is_some()
    };
    let (claims, others): (Vec<_>, Vec<_>) =
        items(&spec["volumes"]).iter().cloned().partition(is_claim);
    let names = claims.iter().map(|claim| text(&claim["name"]));
    let names: Vec<_> = names
        .chain(templates.iter().map(name))
        .map(String::from)
        .collect();
    if !names.is_empty() {
        let stand_ins = names
            .iter()
            .map(|name| json!({"name": name, "emptyDir": {}}));
        spec["volumes"] = others.into_iter().chain(stand_ins).collect();
    }
    names
}

/// Busybox runs for ever, unless it is an init container. An image with `imagePullPolicy: Never` is
/// meant to be missing.
fn replace_image(container: &mut Value, is_init: bool, images: &[String]) -> Option<String> {
    let image = text(&container["image"]).to_owned();
    if image.is_empty() || container["imagePullPolicy"] == "Never" {
        return None;
    }
    container["imagePullPolicy"] = json!("IfNotPresent");
    if images.iter().any(|full| names(&image, full)) {
        return None;
    }
    let fields = container.as_object_mut()?;
    let dropped = OF_THE_IMAGE
        .into_iter()
        .filter(|it| fields.remove(*it).is_some());
    let dropped: Vec<_> = ["own program"].into_iter().chain(dropped).collect();
    let ends = is_init && container["restartPolicy"] != "Always";
    container["image"] = json!(APP);
    container["args"] = json!([if ends { "true" } else { "exec sleep inf" }]);
    let dropped = dropped.join(", ");
    Some(format!(
        "busybox stands in for {image}, without its {dropped}"
    ))
}

/// Whether a manifest's name for an image is that full name.
fn names(image: &str, full: &str) -> bool {
    let full = [Some(full), full.strip_suffix(":latest")];
    let mut prefixes = ["", "docker.io/", "docker.io/library/"].into_iter();
    prefixes.any(|prefix| full.contains(&Some(&format!("{prefix}{image}"))))
}

/// Returns whether the container asked for a port of the node. On the node's network, each port is one.
fn free_ports(container: &mut Value, on_hosts_network: bool) -> bool {
    if on_hosts_network {
        let ports = container.as_object_mut().and_then(|it| it.remove("ports"));
        return ports.is_some();
    }
    let freed = each(container, "ports").filter_map(|it| it.as_object_mut()?.remove("hostPort"));
    freed.count() > 0
}

fn each<'a>(object: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = object.get_mut(list).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_node_lacks_is_replaced_and_each_is_named() {
        let probed = |image| json!({"image": image, "readinessProbe": {}});
        let mut objects = [
            json!({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
                "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
                "template": {"spec": {
                    "initContainers": [{"image": "migrate:2", "command": ["up"]}],
                    "containers": [
                        probed("web"),
                        probed("shop/db:1"),
                        {"image": "x", "imagePullPolicy": "Never", "ports": [{"hostPort": 80}]},
                    ],
                }},
            }}),
        ];
        let untried = adapt(&mut objects, &["docker.io/library/web:latest".into()]);
        let expected = [
            "an emptyDir stands in for the claim of data",
            "busybox stands in for migrate:2, without its own program, command",
            "busybox stands in for shop/db:1, without its own program, readinessProbe",
            "its ports on the node are left out, since both twins run there",
        ];
        assert_eq!(
            untried,
            expected.map(|it| format!("StatefulSet db: {it}")).into()
        );
        let spec = &objects[0]["spec"]["template"]["spec"];
        assert_eq!(spec["volumes"], json!([{"name": "data", "emptyDir": {}}]));
        assert_eq!(spec["initContainers"][0]["args"], json!(["true"]));
        assert!(spec["containers"][0]["readinessProbe"].is_object());
        assert!(spec["containers"][1]["readinessProbe"].is_null());
        assert_eq!(spec["containers"][2]["ports"], json!([{}]));
    }
}
