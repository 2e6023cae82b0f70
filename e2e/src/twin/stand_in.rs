//! Stand-ins for what the node cannot give a manifest: a registry, its storage classes, and one port twice.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::object::{name, text};
use crate::real_node::{images::APP, storage::CLASSES};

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
    let is_claim = |object: &Value| object["kind"] == "PersistentVolumeClaim";
    let claims = objects.iter().filter(|it| is_claim(it));
    let claims = Vec::from_iter(claims.map(|it| name(it).to_owned()));
    for object in objects {
        let called = format!("{} {}", text(&object["kind"]), name(object));
        let mut note =
            |what: Option<String>| untried.extend(what.map(|it| format!("{called}: {it}")));
        if is_claim(object) {
            note(replace_class(object));
        }
        if let Some(spec) = object.get_mut("spec") {
            each(spec, "volumeClaimTemplates").for_each(|it| note(replace_class(it)));
        }
        let places = [
            "/spec/jobTemplate/spec/template/spec",
            "/spec/template/spec",
            "/spec",
        ];
        let place = places.into_iter().find(|it| object.pointer(it).is_some());
        let Some(spec) = place.and_then(|place| object.pointer_mut(place)) else {
            continue;
        };
        for volume in each(spec, "volumes") {
            note((volume.pointer_mut("/ephemeral/volumeClaimTemplate")).and_then(replace_class));
            note(replace_absent_claim(volume, &claims));
        }
        let on_hosts_network = spec["hostNetwork"] == true;
        for (list, is_init) in [("initContainers", true), ("containers", false)] {
            for container in each(spec, list) {
                note(replace_image(container, is_init, images));
                if free_ports(container, on_hosts_network) {
                    note(Some(
                        "its ports on the node are left out, since both twins run there".into(),
                    ));
                }
            }
        }
    }
    untried
}

/// Gives a claim, or a template for claims, the default class if the host lacks its own.
fn replace_class(claim: &mut Value) -> Option<String> {
    let class = claim.pointer_mut("/spec/storageClassName")?;
    let (own, default) = (class.as_str()?.to_owned(), CLASSES[0]);
    if own.is_empty() || CLASSES.contains(&&*own) {
        return None;
    }
    *class = json!(default);
    Some(format!("the storage class {default} stands in for {own}"))
}

/// `claims` are those that the file has. A pod would wait for any other for ever.
fn replace_absent_claim(volume: &mut Value, claims: &[String]) -> Option<String> {
    let claim = volume["persistentVolumeClaim"]["claimName"]
        .as_str()?
        .to_owned();
    if claims.contains(&claim) {
        return None;
    }
    *volume = json!({"name": volume["name"], "emptyDir": {}});
    Some(format!(
        "an emptyDir stands in for the claim {claim}, which the file lacks"
    ))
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
        let of_class = |class| json!({"spec": {"storageClassName": class}});
        let claimed = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        let mut objects = [
            json!({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
                "volumeClaimTemplates": [of_class("ssd"), of_class("immediate"), {}],
                "template": {"spec": {
                    "volumes": [claimed("absent"), claimed("own"), {"ephemeral": {"volumeClaimTemplate": of_class("local")}}],
                    "initContainers": [{"image": "migrate:2", "command": ["up"]}],
                    "containers": [
                        probed("web"),
                        probed("shop/db:1"),
                        {"image": "x", "imagePullPolicy": "Never", "ports": [{"hostPort": 80}]},
                    ],
                }},
            }}),
            json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "own"}}),
        ];
        let untried = adapt(&mut objects, &["docker.io/library/web:latest".into()]);
        let expected = [
            "an emptyDir stands in for the claim absent, which the file lacks",
            "the storage class standard stands in for local",
            "the storage class standard stands in for ssd",
            "busybox stands in for migrate:2, without its own program, command",
            "busybox stands in for shop/db:1, without its own program, readinessProbe",
            "its ports on the node are left out, since both twins run there",
        ];
        assert_eq!(
            untried,
            expected.map(|it| format!("StatefulSet db: {it}")).into()
        );
        let spec = &objects[0]["spec"]["template"]["spec"];
        assert_eq!(
            spec["volumes"][0],
            json!({"name": "absent", "emptyDir": {}})
        );
        assert_eq!(spec["volumes"][1], claimed("own"));
        assert_eq!(
            objects[0]["spec"]["volumeClaimTemplates"][0],
            of_class("standard")
        );
        assert_eq!(spec["initContainers"][0]["args"], json!(["true"]));
        assert!(spec["containers"][0]["readinessProbe"].is_object());
        assert!(spec["containers"][1]["readinessProbe"].is_null());
        assert_eq!(spec["containers"][2]["ports"], json!([{}]));
    }
}
