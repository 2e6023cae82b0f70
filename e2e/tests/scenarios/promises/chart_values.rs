//! Today's chart takes a release's values, and makes of them what that release's chart made.

use e2e::helm::Helm;
use e2e::object::{items, merged, name};
use e2e::{Migration, Version};
use serde_json::{Value, json};

use super::release::{HOST_NAMESPACE, Release, container, documents};

/// Each text and number among `values`.
fn leaves(values: &Value) -> Vec<String> {
    match values {
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

async fn assert_renders_as_before(release: &Release, file: &str) {
    let values = documents(&release.read(format!("chart/{file}.yaml"))).remove(0);
    let values = merged(values, &json!({"name": "vc"}));
    let version = format!("--kube-version={}", Version::host().release());
    let namespace = format!("--namespace={HOST_NAMESPACE}");
    let command = ["template", "pod-syncer", Helm::CHART, &namespace, &version];
    let helm = Helm::offline().await.unwrap();

    let now = documents(&helm.run(&command, &values).await.unwrap());

    let then = release.rendered(file);
    // `migrate` now writes the sidecar that this ConfigMap held.
    for old in then.iter().filter(|old| name(old) != "pod-syncer.vcluster") {
        let what = format!("{file}: the {} {}", old["kind"], name(old));
        let new = now
            .iter()
            .find(|new| new["kind"] == old["kind"] && name(new) == name(old))
            .unwrap_or_else(|| panic!("{what} is no longer rendered"));
        // `helm upgrade` fails on a change of a Deployment's selector or of a binding's role.
        for kept in ["/spec/selector", "/roleRef", "/subjects"] {
            assert_eq!(new.pointer(kept), old.pointer(kept), "{what}: {kept}");
        }
        let (old, new) = (old.to_string(), new.to_string());
        for value in leaves(&values) {
            let is_lost = old.contains(&value) && !new.contains(&value);
            assert!(!is_lost, "{what} no longer has {value:?}");
        }
    }
    let new = match values["mode"] == "sidecar" {
        true => Migration::with_chart_values(HOST_NAMESPACE, &json!({}), &values)
            .unwrap()
            .sidecar(),
        false => container(&now),
    };
    let old = container(&then);
    // Pods now wait for DNS by default, so that variable is no longer needed.
    let is_needed = |variable: &&Value| variable["name"] != "POD_SYNCER_WAIT_FOR_DNS";
    for variable in items(&old["env"]).iter().filter(is_needed) {
        let is_set = items(&new["env"]).contains(variable);
        assert!(is_set, "{file} no longer sets {variable}");
    }
}

#[tokio::test]
async fn the_released_defaults_render_as_before() {
    for release in Release::with("chart/every-value.yaml") {
        assert_renders_as_before(&release, "values").await;
    }
}

#[tokio::test]
async fn every_released_value_renders_as_before() {
    for release in Release::with("chart/every-value.yaml") {
        assert_renders_as_before(&release, "every-value").await;
    }
}
