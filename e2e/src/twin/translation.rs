//! The host pod that the manual promises for a pod.
//!
//! It is worked out here again from `docs/pods.md`, so that a fault in the syncer's own translation
//! shows. Whatever this module does not change must reach the host as the tenant wrote it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::HOST_API_IP;
use crate::Stage;
use crate::object::{host_name, items, name, text, uid};
use crate::real_node::images::APP;
use crate::real_node::install::HOST_DNS_IP;

const HOSTS: &str = "pod-syncer-hosts";
const NAMESPACE: &str = "vcluster.loft.sh/namespace";
const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// What a translation depends on besides the pod.
pub(super) struct Setting<'a> {
    pub host_namespace: &'a str,
    pub schedules_virtually: bool,
    /// The ConfigMaps and Secrets of the pod's namespace.
    pub sources: &'a [Value],
}

/// Returns the [`comparable`] part of the host pod that a direct pod would have as a virtual pod.
///
/// It has the direct side's addresses and UID, which that side's normaliser knows.
pub(super) fn promised(pod: &Value, setting: &Setting) -> Option<Value> {
    let mut spec = pod["spec"].clone();
    if setting.schedules_virtually {
        spec.get("nodeName")?;
        for judged in ["nodeSelector", "affinity", "topologySpreadConstraints"] {
            take(&mut spec, judged);
        }
    }
    assign_identity(&mut spec);
    redirect_references(pod, &mut spec);
    redirect_resource_claims(pod, &mut spec);
    project_tokens(pod, &mut spec);
    link_services(pod, setting.sources, &mut spec);
    assign_dns(pod, &mut spec);
    assign_host_name(pod, &mut spec);
    redirect_host_paths(setting.host_namespace, &mut spec);
    confine_selectors(pod, &mut spec);
    let host_pod = json!({"metadata": metadata(pod), "spec": spec});
    Some(comparable(&host_pod))
}

/// Returns a host pod's spec, labels and annotations, less what the manual leaves open.
pub(super) fn comparable(host_pod: &Value) -> Value {
    let mut spec = host_pod["spec"].clone();
    for helper in list(&mut spec, "initContainers").filter(|it| it["name"] == HOSTS) {
        *helper = json!({"name": HOSTS, "image": helper["image"]});
    }
    for volume in list(&mut spec, "volumes").filter(|it| it["name"] == HOSTS) {
        take(&mut volume["emptyDir"], "sizeLimit");
    }
    // Neither the order nor the form of a selector's requirements means anything.
    each_field(&mut spec, &mut |field, selector| {
        if field == "labelSelector" {
            let all = requirements(selector).into_iter();
            *selector = json!(BTreeSet::from_iter(all.map(|it| it.to_string())));
        }
    });
    let without = |map: &str, marks: &[&str]| {
        let mut map = host_pod["metadata"][map].as_object().cloned()?;
        map.retain(|key, _| !marks.iter().any(|mark| key.starts_with(mark)));
        Some(map)
    };
    json!({"spec": spec, "metadata": {
        "labels": without("labels", &["vcluster.loft.sh/ns-label-"]),
        "annotations": without("annotations", &["vcluster.loft.sh/", "pod-syncer/"]),
    }})
}

/// The name of the Secret that holds a pod's tokens.
pub(super) fn token_secret(pod: &Value) -> String {
    unique("token", &format!("{}:{}", Stage::NAME, uid(pod)))
}

/// The host name of a pod that does not set one, before its dots become dashes.
pub(super) fn default_host_name(pod: &Value) -> &str {
    cut(name(pod), 63).trim_end_matches(['-', '.'])
}

fn metadata(pod: &Value) -> Value {
    let mut labels = json!({NAMESPACE: namespace(pod), MANAGED_BY: Stage::NAME});
    for (key, value) in pod["metadata"]["labels"].as_object().into_iter().flatten() {
        labels[host_label(key)] = value.clone();
    }
    let mut owners = items(&pod["metadata"]["ownerReferences"]).iter();
    let controller = owners.find(|owner| owner["controller"] == true);
    let is_daemon = controller.is_some_and(|owner| owner["kind"] == "DaemonSet");
    let dispensable = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    let dispensable = text(&pod["metadata"]["annotations"][dispensable]);
    let has_local_data = items(&pod["spec"]["volumes"]).iter().any(|volume| {
        let scratch = volume.get("emptyDir");
        (volume["hostPath"].is_object() || scratch.is_some_and(|it| it["medium"] != "Memory"))
            && dispensable.split(',').all(|name| volume["name"] != name)
    });
    let is_safe = is_daemon || controller.is_some() && !has_local_data;
    let mut annotations = json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict": is_safe.to_string(),
        "cluster-autoscaler.kubernetes.io/daemonset-pod": is_daemon.then_some("true"),
    });
    let own = pod["metadata"]["annotations"].as_object();
    for (key, value) in own.into_iter().flatten() {
        annotations[key] = value.clone();
    }
    json!({"labels": labels, "annotations": annotations})
}

fn assign_identity(spec: &mut Value) {
    for field in ["serviceAccountName", "serviceAccount"] {
        spec[field] = json!(format!("vc-workload-{}", Stage::NAME));
    }
    spec["automountServiceAccountToken"] = json!(false);
    take(spec, "priorityClassName");
    spec["priority"] = json!(0);
    spec["preemptionPolicy"] = json!("PreemptLowerPriority");
}

/// Points the spec at the copies of ConfigMaps and Secrets, and at the marks for the downward API.
fn redirect_references(pod: &Value, spec: &mut Value) {
    let copy = |reference: &mut Value| {
        for field in ["name", "secretName"] {
            if let Some(Value::String(name)) = reference.get_mut(field) {
                *name = unique(name, &format!("{}/{}/{name}", Stage::NAME, namespace(pod)));
            }
        }
    };
    list(spec, "imagePullSecrets").for_each(copy);
    for volume in list(spec, "volumes") {
        if take(volume, "ephemeral").is_object() {
            let claim = format!("{}-{}", name(pod), text(&volume["name"]));
            volume["persistentVolumeClaim"] = json!({"claimName": claim});
        }
    }
    each_field(spec, &mut |field, value| match field {
        "configMap"
        | "configMapRef"
        | "configMapKeyRef"
        | "secret"
        | "secretRef"
        | "secretKeyRef"
        | "nodePublishSecretRef"
        | "azureFile" => copy(value),
        "claimName" => *value = json!(host_name(text(value), namespace(pod), Stage::NAME)),
        "fieldPath" => *value = json!(host_field(text(value))),
        _ => {}
    });
}

/// The host pod names the copy of each claim, also of one that was made from a template.
fn redirect_resource_claims(pod: &Value, spec: &mut Value) {
    let made = items(&pod["status"]["resourceClaimStatuses"]);
    for claim in list(spec, "resourceClaims") {
        let named = made
            .iter()
            .find(|it| it["name"] == claim["name"])
            .unwrap_or(claim);
        let copy = host_name(
            text(&named["resourceClaimName"]),
            namespace(pod),
            Stage::NAME,
        );
        *claim = json!({"name": claim["name"], "resourceClaimName": copy});
    }
}

fn host_field(path: &str) -> String {
    let mark = match path {
        "metadata.name" => "vcluster.loft.sh/name",
        "metadata.namespace" => NAMESPACE,
        "metadata.uid" => "vcluster.loft.sh/uid",
        "metadata.labels" => "vcluster.loft.sh/labels",
        "metadata.annotations" => "pod-syncer/annotations",
        "spec.serviceAccountName" => "vcluster.loft.sh/service-account-name",
        _ => {
            return match path.split('\'').collect::<Vec<_>>()[..] {
                ["metadata.labels[", key, "]"] => format!("metadata.labels['{}']", host_label(key)),
                _ => path.into(),
            };
        }
    };
    format!("metadata.annotations['{mark}']")
}

fn project_tokens(pod: &Value, spec: &mut Value) {
    let context = &pod["spec"]["securityContext"];
    let user = |it: &Value| it["runAsUser"].as_i64();
    let containers = CONTAINER_LISTS[..2].iter().flat_map(|it| items(&spec[it]));
    let users = containers.map(|it| user(&it["securityContext"]).or(user(context)));
    let mode = match Vec::from_iter(BTreeSet::from_iter(users))[..] {
        _ if context.get("fsGroup").is_some() => Some(0o600),
        [Some(0)] => Some(0o600),
        [Some(_)] => Some(0o644),
        _ => None,
    };
    let volumes = list(spec, "volumes").filter_map(|volume| volume.get_mut("projected"));
    let sources = volumes.flat_map(|projected| list(projected, "sources"));
    let tokens = sources.filter(|source| source["serviceAccountToken"].is_object());
    for (index, source) in tokens.enumerate() {
        let path = &source["serviceAccountToken"]["path"];
        let item = json!({"key": format!("token-{index}"), "path": path, "mode": mode});
        *source = json!({"secret": {"name": token_secret(pod), "items": [item]}});
    }
}

fn link_services(pod: &Value, sources: &[Value], spec: &mut Value) {
    let url = format!("tcp://{HOST_API_IP}:443");
    let of_api_server = [
        ("KUBERNETES_PORT", url.as_str()),
        ("KUBERNETES_PORT_443_TCP", &url),
        ("KUBERNETES_PORT_443_TCP_ADDR", HOST_API_IP),
        ("KUBERNETES_PORT_443_TCP_PORT", "443"),
        ("KUBERNETES_PORT_443_TCP_PROTO", "tcp"),
        ("KUBERNETES_SERVICE_HOST", HOST_API_IP),
        ("KUBERNETES_SERVICE_PORT", "443"),
        ("KUBERNETES_SERVICE_PORT_HTTPS", "443"),
    ];
    let links = unique("links", &format!("{}:{}", Stage::NAME, namespace(pod)));
    let links = json!({"configMapRef": {"name": links, "optional": true}});
    let links = (spec["enableServiceLinks"] != false).then_some(links);
    spec["enableServiceLinks"] = json!(false);
    for field in CONTAINER_LISTS {
        for (container, own) in list(spec, field).zip(items(&pod["spec"][field])) {
            let unset = (of_api_server.iter()).filter(|(name, _)| !sets(own, name, sources));
            let unset = unset.map(|(name, value)| json!({"name": name, "value": value}));
            prepend(&mut container["env"], unset);
            prepend(&mut container["envFrom"], links.clone());
        }
    }
}

/// Whether the container gives the variable a value of its own.
fn sets(container: &Value, variable: &str, sources: &[Value]) -> bool {
    let provides = |from: &Value, source: &Value| {
        let reference = match text(&source["kind"]) {
            "Secret" => &from["secretRef"],
            _ => &from["configMapRef"],
        };
        let key = variable.strip_prefix(text(&from["prefix"]));
        reference["name"] == name(source) && key.is_some_and(|key| source["data"][key].is_string())
    };
    let mut from = items(&container["envFrom"]).iter();
    (items(&container["env"]).iter()).any(|it| it["name"] == variable)
        || from.any(|from| sources.iter().any(|source| provides(from, source)))
}

fn assign_dns(pod: &Value, spec: &mut Value) {
    let names = [".default.svc.cluster.local", "", ".default", ".default.svc"];
    let names = names.map(|rest| format!("kubernetes{rest}"));
    let alias = json!({"ip": HOST_API_IP, "hostnames": names});
    append(&mut spec["hostAliases"], alias);

    match (text(&spec["dnsPolicy"]), spec["hostNetwork"] == true) {
        ("ClusterFirstWithHostNet", _) | ("ClusterFirst", false) => {}
        _ => return,
    }
    spec["dnsPolicy"] = json!("None");
    let config = &mut spec["dnsConfig"];
    let own_domain = format!("{}.svc.cluster.local", namespace(pod));
    let searches = [&own_domain, "svc.cluster.local", "cluster.local"];
    for (field, first, most) in [
        ("nameservers", &[HOST_DNS_IP][..], 3),
        ("searches", &searches, 32),
    ] {
        let own = items(&config[field]).iter().map(text);
        let all = (first.iter().copied()).chain(own.filter(|own| !first.contains(own)));
        config[field] = all.take(most).collect();
    }
    if (items(&config["options"]).iter()).all(|option| option["name"] != "ndots") {
        let ndots = json!({"name": "ndots", "value": "5"});
        append(&mut config["options"], ndots);
    }
}

fn assign_host_name(pod: &Value, spec: &mut Value) {
    if spec["hostname"].is_null() {
        spec["hostname"] = json!(default_host_name(pod).replace('.', "-"));
    }
    if take(spec, "subdomain").is_null() || spec["hostNetwork"] == true {
        return;
    }
    let mount = json!({"name": HOSTS, "mountPath": "/etc/hosts", "subPath": "hosts"});
    for field in &CONTAINER_LISTS[..2] {
        for mounts in list(spec, field).map(|container| &mut container["volumeMounts"]) {
            if (items(mounts).iter()).all(|own| own["mountPath"] != mount["mountPath"]) {
                append(mounts, mount.clone());
            }
        }
    }
    let helper = json!({"name": HOSTS, "image": APP});
    prepend(&mut spec["initContainers"], [helper]);
    append(&mut spec["volumes"], json!({"name": HOSTS, "emptyDir": {}}));
}

fn redirect_host_paths(host_namespace: &str, spec: &mut Value) {
    let mut with_links = Vec::new();
    for volume in list(spec, "volumes") {
        let path = Path::new(text(&volume["hostPath"]["path"])).to_owned();
        for (real, own) in [
            ("/var/log", "log"),
            ("/var/lib/kubelet/pods", "kubelet/pods"),
        ] {
            let Ok(rest) = path.strip_prefix(real).map(Path::to_string_lossy) else {
                continue;
            };
            let own = format!(
                "/tmp/vcluster/{host_namespace}/{}/{own}/{rest}",
                Stage::NAME
            );
            volume["hostPath"]["path"] = json!(own.trim_end_matches('/'));
            if volume["hostPath"]["type"] == "Directory" {
                volume["hostPath"]["type"] = json!("DirectoryOrCreate");
            }
            let logs = ["/var/log/pods", "/var/log/containers"];
            if rest.is_empty() || logs.iter().any(|folder| path.starts_with(folder)) {
                with_links.push(volume["name"].clone());
            }
        }
    }
    for field in &CONTAINER_LISTS[..2] {
        for mount in list(spec, field).flat_map(|container| list(container, "volumeMounts")) {
            let has_chosen = ["mountPropagation", "recursiveReadOnly"].map(|it| mount.get(it));
            if with_links.contains(&mount["name"]) && has_chosen == [None, None] {
                mount["mountPropagation"] = json!("HostToContainer");
            }
        }
    }
}

/// Confines each affinity term and spread constraint to the tenant's pods in the right namespaces.
fn confine_selectors(pod: &Value, spec: &mut Value) {
    let confine = |term: &mut Value| {
        let [listed, by_label] = ["namespaces", "namespaceSelector"].map(|it| take(term, it));
        let keys = ["matchLabelKeys", "mismatchLabelKeys"].map(|it| take(term, it));
        let Some(selector) = term.get_mut("labelSelector") else {
            return;
        };
        let mut all = requirements(selector);
        for (keys, operator) in keys.iter().zip(["In", "NotIn"]) {
            for key in items(keys).iter().map(text) {
                let value = pod["metadata"]["labels"].get(key);
                all.extend(value.map(|value| requirement(key, operator, json!([value]))));
            }
        }
        for each in &mut all {
            each["key"] = json!(host_label(text(&each["key"])));
        }
        all.push(requirement(MANAGED_BY, "In", json!([Stage::NAME])));
        match (listed.is_null(), by_label.is_null()) {
            (true, true) => all.push(requirement(NAMESPACE, "In", json!([namespace(pod)]))),
            _ if by_label == json!({}) => {}
            (false, _) => all.push(requirement(NAMESPACE, "In", listed)),
            (true, false) => all.extend(requirements(&by_label).into_iter().map(|mut each| {
                each["key"] = json!(hashed_label("ns-label", text(&each["key"])));
                each
            })),
        }
        *selector = json!({"matchExpressions": all});
    };
    each_field(spec, &mut |field, value| match field {
        "podAffinityTerm" => confine(value),
        // Node affinity has the latter field too, but there it is not a list.
        "topologySpreadConstraints" | "requiredDuringSchedulingIgnoredDuringExecution" => {
            value.as_array_mut().into_iter().flatten().for_each(confine);
        }
        _ => {}
    });
}

fn requirements(selector: &Value) -> Vec<Value> {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.map(|(key, value)| requirement(key, "In", json!([value])));
    let expressions = items(&selector["matchExpressions"]).iter();
    labels.chain(expressions.cloned()).collect()
}

fn requirement(key: &str, operator: &str, values: Value) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn host_label(key: &str) -> String {
    match key {
        "release" | NAMESPACE | MANAGED_BY => hashed_label("label", key),
        _ => key.into(),
    }
}

fn hashed_label(kind: &str, key: &str) -> String {
    let digest = hex::encode(Sha256::digest(key));
    format!("vcluster.loft.sh/{kind}-{}-x-{digest:.10}", Stage::NAME)
}

/// The name of one of the syncer's own host objects.
fn unique(hint: &str, identity: &str) -> String {
    let hint = cut(hint, 38).replace('.', "-");
    let digest = hex::encode(Sha256::digest(identity));
    format!("{}-{digest:.24}", hint.trim_end_matches('-'))
}

fn cut(name: &str, length: usize) -> &str {
    name.get(..length).unwrap_or(name)
}

fn namespace(pod: &Value) -> &str {
    text(&pod["metadata"]["namespace"])
}

fn take(object: &mut Value, field: &str) -> Value {
    let taken = object.as_object_mut().and_then(|it| it.remove(field));
    taken.unwrap_or_default()
}

fn list<'a>(object: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = object.get_mut(field).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

fn prepend(list: &mut Value, first: impl IntoIterator<Item = Value>) {
    *list = first.into_iter().chain(items(list).to_vec()).collect();
}

fn append(list: &mut Value, last: Value) {
    *list = items(list).iter().cloned().chain([last]).collect();
}

/// Visits every field at any depth, with its name.
fn each_field(value: &mut Value, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(field, value)| {
            visit(field, value);
            each_field(value, visit);
        }),
        Value::Array(list) => list.iter_mut().for_each(|item| each_field(item, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_the_manual_does_not_name_is_promised_as_it_is() {
        let probe = json!({"exec": {"command": ["true"]}});
        let pod = json!({
            "metadata": {"name": "web.v1", "namespace": "shop"},
            "spec": {"containers": [{"livenessProbe": probe}], "fieldOfTheFuture": 7},
        });
        let setting = |schedules_virtually| Setting {
            host_namespace: "host",
            schedules_virtually,
            sources: &[],
        };
        let spec = &promised(&pod, &setting(false)).unwrap()["spec"];
        assert_eq!(spec["containers"][0]["livenessProbe"], probe);
        assert_eq!(spec["fieldOfTheFuture"], 7);
        assert_eq!(spec["hostname"], "web-v1");
        assert_eq!(promised(&pod, &setting(true)), None, "it is not bound");
    }
}
