//! The container and the volumes that `migrate` adds to vcluster's pod.

use serde_json::{Value, json};

use crate::helm::{self, Values};

pub const CONTAINER: &str = "pod-syncer";
pub const RULES_VOLUME: &str = "pod-syncer-rules";
pub const KUBECONFIG_VOLUME: &str = "pod-syncer-virtual";

/// Completes the chart's `container.yaml` from the chart's values.
pub fn container(values: &Values, host_namespace: &str) -> Value {
    let base = Values(helm::chart_file(include_str!("../helm/container.yaml")));
    let all = helm::with_defaults(values);
    let mut flags = helm::flags(values);
    flags.insert("host-namespace".into(), host_namespace.into());
    flags.insert("listen".into(), format!("0.0.0.0:{}", all.get("port")));
    let variables = Vec::from_iter(flags.iter().map(|(flag, argument)| {
        let name = format!("POD_SYNCER_{}", flag.to_uppercase().replace('-', "_"));
        json!({"name": name, "value": argument})
    }));
    let [repository, tag] =
        ["image.repository", "image.tag"].map(|path| all.text(path).unwrap_or_default());
    let digest = all.text("image.digest").map(|digest| format!("@{digest}"));
    let env = [base.items("env"), &variables, all.items("extraEnv")].concat();
    let mut from_values = Values(json!({
        "image": format!("{repository}:{tag}{}", digest.unwrap_or_default()),
        "imagePullPolicy": all.get("image.pullPolicy"),
        "env": env,
        "ports": [{"name": CONTAINER, "containerPort": all.get("port")}],
        "resources": all.get("resources"),
        "securityContext": all.get("securityContext"),
    }));
    if !all.is_set("sidecar.readinessProbe") {
        from_values.set("readinessProbe", Value::Null);
    }
    from_values.over(base.0).0
}

/// Both volumes are optional, so that neither keeps vcluster's pod from starting.
pub fn volumes(values: &Values) -> [Value; 2] {
    let text = |path| values.text(path).unwrap_or_default();
    let kubeconfig = json!({
        "secretName": format!("{}-certs", text("name")),
        "optional": true,
        "items": [{"key": "admin.conf", "path": "kubeconfig"}],
    });
    let rules = json!({"name": format!("{}.rules", text("fullnameOverride")), "optional": true});
    [
        json!({"name": KUBECONFIG_VOLUME, "secret": kubeconfig}),
        json!({"name": RULES_VOLUME, "configMap": rules}),
    ]
}
