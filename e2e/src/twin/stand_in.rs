//! The node has no registry, so busybox stands in for an image that it lacks.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::object::text;
use crate::real_node::images::APP;

/// What only the real image could answer.
const OF_THE_IMAGE: [&str; 5] = [
    "command",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
];

/// Returns the images that were replaced. A stand-in runs for ever, unless it is an init container.
/// One with `imagePullPolicy: Never` is meant to be missing.
pub(super) fn replace_missing_images(
    objects: &mut [Value],
    on_node: &[String],
) -> BTreeSet<String> {
    let mut replaced = BTreeSet::new();
    let mut replace = |container: &mut Value, is_init: bool| {
        let image = text(&container["image"]).to_owned();
        if image.is_empty() || container["imagePullPolicy"] == "Never" {
            return;
        }
        container["imagePullPolicy"] = json!("IfNotPresent");
        if on_node.iter().any(|full| names(&image, full)) {
            return;
        }
        for field in OF_THE_IMAGE {
            container.as_object_mut().map(|fields| fields.remove(field));
        }
        let ends = is_init && container["restartPolicy"] != "Always";
        container["image"] = json!(APP);
        container["args"] = json!([if ends { "true" } else { "exec sleep inf" }]);
        replaced.insert(image);
    };
    for object in objects {
        each_container(object, &mut replace);
    }
    replaced
}

/// Whether a manifest's name for an image is that full name.
fn names(image: &str, full: &str) -> bool {
    let full = [Some(full), full.strip_suffix(":latest")];
    let mut prefixes = ["", "docker.io/", "docker.io/library/"].into_iter();
    prefixes.any(|prefix| full.contains(&Some(&format!("{prefix}{image}"))))
}

fn each_container(value: &mut Value, visit: &mut impl FnMut(&mut Value, bool)) {
    for (key, value) in value.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("containers" | "initContainers", Value::Array(containers)) => {
                for container in containers {
                    visit(container, key == "initContainers");
                }
            }
            (_, value) => each_container(value, visit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_image_is_replaced() {
        let probed = |image| json!({"image": image, "readinessProbe": {}});
        let mut objects = [json!({"spec": {"template": {"spec": {
            "initContainers": [probed("migrate:2")],
            "containers": [probed("web"), probed("shop/db:1"), {"image": "x", "imagePullPolicy": "Never"}],
        }}}})];
        let on_node = ["docker.io/library/web:latest".into()];
        let replaced = replace_missing_images(&mut objects, &on_node);
        assert_eq!(Vec::from_iter(replaced), ["migrate:2", "shop/db:1"]);
        let spec = &objects[0]["spec"]["template"]["spec"];
        assert_eq!(spec["initContainers"][0]["args"], json!(["true"]));
        assert!(spec["containers"][0]["readinessProbe"].is_object());
        assert!(spec["containers"][1]["readinessProbe"].is_null());
    }
}
