//! Settings that a rule, a flag or a label on the host namespace must replace.

use pod_syncer::{Options, PodSecurity};
use serde_json::{Value, json};

use super::{NO_NODE, NODE_LABELS, Settings};
use crate::doctor::{namespace::Level, report::Finding};

impl Settings<'_> {
    pub(super) fn replacements(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.pod_security());
        findings.extend(self.node_confinement());
        findings.extend(self.images());
        findings.extend(self.tolerations());
        findings.extend(self.classes());
        findings.extend(self.names());
        findings.extend(self.hosts_image());
        findings.extend(self.replicas());
        findings
    }

    /// A plain pod's spec on the host. A rule with a `when` that such a pod misses does not count.
    fn on_host(&self, spec: Value) -> Value {
        self.setup.host_pod(&spec)["spec"].clone()
    }

    fn pod_security(&self) -> Option<Finding> {
        let path = "policies.podSecurityStandard";
        let standard = self.text(path)?;
        let ours = self.options().pod_security.map_or("", PodSecurity::as_str);
        let is_enforced = self.enforced.max(Level::named(ours)) >= Level::named(standard);
        let fix = format!("Give --pod-security {standard}");
        Some(replaced(path, standard, is_enforced, fix))
    }

    fn node_confinement(&self) -> Option<Finding> {
        let labels: Vec<_> = self
            .entries(NODE_LABELS)
            .filter(|label| *label != NO_NODE)
            .collect();
        let spec = self.on_host(json!({}));
        let confined = labels
            .iter()
            .all(|(key, value)| spec["nodeSelector"][key] == *value);
        let wanted: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let wanted = wanted.join(",");
        (!labels.is_empty()).then(|| {
            replaced(
                NODE_LABELS,
                &wanted,
                confined,
                format!("Give --node-selector {wanted}"),
            )
        })
    }

    fn images(&self) -> impl Iterator<Item = Finding> {
        let path = "sync.toHost.pods.translateImage";
        self.entries(path).map(move |(from, to)| {
            let lists = ["containers", "initContainers", "ephemeralContainers"];
            let probe = lists.map(|list| (list, json!([{"name": list, "image": from}])));
            let spec = self.on_host(Value::from_iter(probe));
            let rewritten = lists[..2].iter().all(|list| spec[list][0]["image"] == to);
            let paths = lists.map(|list| format!("spec.{list}[*].image"));
            let exactly = format!("^{}$", from.replace('.', "[.]"));
            let fix = add_rule(
                "rewrite",
                json!({"path": paths, "regex": {"from": exactly, "to": to}}),
                from,
            );
            replaced(path, &format!("{from} to {to}"), rewritten, fix)
        })
    }

    fn tolerations(&self) -> impl Iterator<Item = Finding> {
        let path = "sync.toHost.pods.enforceTolerations";
        let added = self.on_host(json!({}))["tolerations"].take();
        let wanted = self.config.get(path).as_array().into_iter().flatten();
        wanted.filter_map(Value::as_str).map(move |text| {
            let wanted = toleration(text);
            let is_added = added
                .as_array()
                .into_iter()
                .flatten()
                .any(|added| covers(added, &wanted));
            let set = match wanted["key"].as_str() {
                Some(key) => {
                    json!({"path": format!("spec.tolerations[key={key}]"), "value": wanted})
                }
                None => json!({"path": "spec.tolerations", "value": [wanted]}),
            };
            replaced(path, text, is_added, add_rule("set", set, text))
        })
    }

    fn classes(&self) -> impl Iterator<Item = Finding> {
        // vcluster forces the runtime class, and only defaults the priority class.
        let classes = [
            ("runtimeClassName", &self.options().allow_runtime_class[..]),
            ("priorityClassName", &[]),
        ];
        classes.into_iter().filter_map(|(field, chosen)| {
            let path = format!("sync.toHost.pods.{field}");
            let class = self.text(&path)?;
            let mut probes = chosen
                .iter()
                .map(|chosen| json!({field: chosen}))
                .chain([json!({})]);
            let forced = probes.all(|spec| self.on_host(spec)[field] == class);
            let fix = add_rule(
                "set",
                json!({"path": format!("spec.{field}"), "value": class}),
                class,
            );
            Some(replaced(&path, class, forced, fix))
        })
    }

    fn names(&self) -> impl Iterator<Item = Finding> {
        let names = [
            (
                "networking.advanced.clusterDomain",
                "--cluster-domain",
                self.options().cluster_domain.clone(),
            ),
            (
                "controlPlane.advanced.workloadServiceAccount.name",
                "--workload-service-account",
                self.setup.planner.workload_service_account(),
            ),
        ];
        names.into_iter().filter_map(|(path, flag, ours)| {
            let theirs = self.text(path)?;
            let fix = format!("Give {flag} {theirs}");
            Some(replaced(path, theirs, theirs == ours, fix))
        })
    }

    fn hosts_image(&self) -> Option<Finding> {
        const VCLUSTERS_DEFAULT: &str = "mirror.gcr.io/library/alpine";
        let path = "sync.toHost.pods.rewriteHosts.initContainer.image";
        let part = |part: &str| self.text(&format!("{path}.{part}"));
        let registry = self
            .text("controlPlane.advanced.defaultImageRegistry")
            .or(part("registry"))
            .unwrap_or("docker.io");
        let image = format!("{registry}/{}", part("repository")?);
        if image == VCLUSTERS_DEFAULT {
            return None;
        }
        let image = format!("{image}:{}", part("tag").unwrap_or("latest"));
        let chosen = self.options().hosts_image != Options::default().hosts_image;
        let fix = format!("Give --hosts-image {image}");
        Some(replaced(path, &image, chosen, fix))
    }

    fn replicas(&self) -> Option<Finding> {
        let path = "controlPlane.statefulSet.highAvailability.replicas";
        let replicas = self.config.get(path).as_u64()?;
        let (elects, fix) = (self.options().leader_elect, "Give --leader-elect".into());
        (replicas > 1).then(|| replaced(path, &replicas.to_string(), elects, fix))
    }
}

fn replaced(path: &str, value: &str, is_replaced: bool, fix: String) -> Finding {
    if is_replaced {
        Finding::ok(path, format!("{value} carries over"))
    } else {
        Finding::fail(
            path,
            format!("{value} is set, and nothing replaces it"),
            fix,
        )
    }
}

/// JSON is YAML, so this can be pasted under `rules`.
fn add_rule(verb: &str, body: Value, subject: &str) -> String {
    let words = subject.split(|letter: char| !letter.is_ascii_alphanumeric());
    let name: Vec<_> = ["vcluster"]
        .into_iter()
        .chain(words.filter(|word| !word.is_empty()))
        .collect();
    format!(
        "Add the rule {{name: {}, kind: Pod, to: host, {verb}: {body}}}",
        name.join("-").to_lowercase()
    )
}

/// vcluster's `key[=value][:effect]`, or `*` for every taint.
fn toleration(text: &str) -> Value {
    let (taint, effect) = text.split_once(':').unwrap_or((text, ""));
    let mut toleration = match taint.split_once('=') {
        Some((key, value)) => json!({"key": key, "value": value}),
        None if taint == "*" || taint.is_empty() => json!({"operator": "Exists"}),
        None if effect.is_empty() => json!({"key": taint}),
        None => json!({"key": taint, "operator": "Exists"}),
    };
    if !effect.is_empty() {
        toleration["effect"] = effect.into();
    }
    toleration
}

/// Whether `ours` tolerates every taint that `theirs` does.
fn covers(ours: &Value, theirs: &Value) -> bool {
    let same_or_any = |field| ours[field].is_null() || ours[field] == theirs[field];
    let same_value = theirs["operator"] != "Exists" && ours["value"] == theirs["value"];
    same_or_any("key") && same_or_any("effect") && (ours["operator"] == "Exists" || same_value)
}
