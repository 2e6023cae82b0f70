//! vcluster's settings that end with its pod syncer, and whether something has taken their place.

use pod_syncer::{NodeMode, Options};
use serde_json::{Value, json};

use super::{
    Setup,
    namespace::{Level, label_command},
    report::Finding,
};
use crate::vcluster::Config;

/// Each setting, and what the syncer does instead.
const UNSUPPORTED: [(&str, &str); 10] = [
    (
        "controlPlane.advanced.virtualScheduler.enabled",
        "the host schedules every pod",
    ),
    (
        "controlPlane.distro.k8s.scheduler.enabled",
        "the host schedules every pod",
    ),
    (
        "sync.toHost.pods.hybridScheduling.enabled",
        "the host schedules every pod; --allow-scheduler admits its other schedulers",
    ),
    (
        "sync.toHost.namespaces.enabled",
        "all pods go to one host namespace",
    ),
    (
        "sync.toHost.serviceAccounts.enabled",
        "all pods run as one host service account, so a cloud identity per account is lost",
    ),
    (
        "sync.toHost.priorityClasses.enabled",
        "a pod keeps only a host's class, by --allow-priority-class",
    ),
    (
        "sync.toHost.resourceClaims.enabled",
        "a pod with a resource claim is refused",
    ),
    (
        "sync.toHost.resourceClaimTemplates.enabled",
        "a pod with a resource claim is refused",
    ),
    (
        "privateNodes.enabled",
        "such a cluster has no pods on the host",
    ),
    (
        "integrations.istio.enabled",
        "host pods get none of its labels",
    ),
];

/// JavaScript, which nothing here can compare with a rule.
const PATCHES: [(&str, &str); 4] = [
    (
        "sync.toHost.pods.patches",
        "Write each as a rule, then remove it from vcluster's values.",
    ),
    (
        "sync.fromHost.nodes.patches",
        "Write each as a rule, then remove it from vcluster's values.",
    ),
    (
        "sync.toHost.configMaps.patches",
        "Pods mount exact copies. Remove it from vcluster's values if that will do.",
    ),
    (
        "sync.toHost.secrets.patches",
        "Pods mount exact copies. Remove it from vcluster's values if that will do.",
    ),
];

/// The label in the chart's values for vcluster, which no node has.
const NO_NODE: (&str, &str) = ("pod-syncer", "never");
const NODE_LABELS: &str = "sync.fromHost.nodes.selector.labels";
const ADD_VALUES: &str = "Add the chart's values to vcluster's release.";

pub struct Settings<'a> {
    pub config: &'a Config,
    pub setup: &'a Setup<'a>,
    /// What the host namespace enforces.
    pub enforced: Level,
}

impl Settings<'_> {
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = vec![self.pod_syncer()];
        findings.extend(self.unsupported());
        findings.extend(self.pod_security());
        findings.extend(self.node_confinement());
        findings.extend(self.images());
        findings.extend(self.tolerations());
        findings.extend(self.classes());
        findings.extend(self.flags());
        findings.extend(self.differences());
        findings
    }

    fn options(&self) -> &Options {
        self.setup.options
    }

    fn text(&self, path: &str) -> Option<&str> {
        self.config
            .get(path)
            .as_str()
            .filter(|text| !text.is_empty())
    }

    fn entries(&self, path: &str) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.config.get(path).as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
    }

    /// A plain pod's spec on the host. A rule with a `when` that such a pod misses does not count.
    fn on_host(&self, spec: Value) -> Value {
        self.setup.host_pod("default", "probe", &spec)["spec"].clone()
    }

    fn pod_syncer(&self) -> Finding {
        let config = self.config;
        let syncs_no_node = config.is_set("sync.fromHost.nodes.enabled")
            && !config.is_set("sync.fromHost.nodes.selector.all")
            && self.entries(NODE_LABELS).any(|label| label == NO_NODE);
        if config.syncs_pods() {
            let fix = "Once nothing here fails, add the chart's values to vcluster's release.";
            Finding::warn(
                "vcluster",
                "it still syncs pods, so `run` holds all its writes",
                fix,
            )
        } else if !syncs_no_node || config.is_set("sync.fromHost.csiNodes.enabled") {
            Finding::fail(
                "vcluster",
                "it still makes and deletes nodes or CSINodes",
                ADD_VALUES,
            )
        } else {
            Finding::ok("vcluster", "it leaves pods and nodes to the syncer")
        }
    }

    fn unsupported(&self) -> impl Iterator<Item = Finding> {
        let unsupported = UNSUPPORTED.map(|(path, instead)| {
            Finding::fail(
                path,
                format!("not supported: {instead}"),
                "Switch it off, or keep vcluster's pod syncer.",
            )
        });
        let patches = PATCHES.map(|(path, fix)| {
            Finding::fail(path, "the syncer does not apply vcluster's patches", fix)
        });
        unsupported
            .into_iter()
            .chain(patches)
            .filter(|finding| self.config.is_set(&finding.check))
    }

    fn pod_security(&self) -> Option<Finding> {
        let path = "policies.podSecurityStandard";
        let standard = self.text(path)?;
        let label = label_command(self.setup.host_namespace, standard);
        Some(replaced(
            path,
            standard,
            self.enforced >= Level::named(standard),
            label,
        ))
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

    fn flags(&self) -> Vec<Finding> {
        let options = self.options();
        let same = [
            (
                "networking.advanced.clusterDomain",
                "--cluster-domain",
                options.cluster_domain.clone(),
            ),
            (
                "controlPlane.advanced.workloadServiceAccount.name",
                "--workload-service-account",
                self.setup.workload_account(),
            ),
        ];
        let same = same.into_iter().filter_map(|(path, flag, ours)| {
            let theirs = self.text(path)?;
            Some(replaced(
                path,
                theirs,
                theirs == ours,
                format!("Give {flag} {theirs}"),
            ))
        });
        let mut findings: Vec<_> = same.collect();

        let path = "sync.toHost.pods.rewriteHosts.initContainer.image";
        let part = |part: &str| self.text(&format!("{path}.{part}"));
        let registry = self
            .text("controlPlane.advanced.defaultImageRegistry")
            .or(part("registry"));
        let image = format!(
            "{}/{}",
            registry.unwrap_or("docker.io"),
            part("repository").unwrap_or_default()
        );
        if part("repository").is_some() && image != "mirror.gcr.io/library/alpine" {
            let image = format!("{image}:{}", part("tag").unwrap_or("latest"));
            let chosen = options.hosts_image != Options::default().hosts_image;
            findings.push(replaced(
                path,
                &image,
                chosen,
                format!("Give --hosts-image {image}"),
            ));
        }

        let path = "controlPlane.statefulSet.highAvailability.replicas";
        if let Some(replicas) = self
            .config
            .get(path)
            .as_u64()
            .filter(|replicas| *replicas > 1)
        {
            findings.push(replaced(
                path,
                &replicas.to_string(),
                options.leader_elect,
                "Give --leader-elect".into(),
            ));
        }
        findings
    }

    /// What tenants would notice, though nothing that confines them is lost.
    fn differences(&self) -> Vec<Finding> {
        let (options, is_set) = (self.options(), |path| self.config.is_set(path));
        let mut findings = Vec::new();
        let mut warn =
            |path: &'static str, applies: &dyn Fn(bool) -> bool, detail: &str, fix: &str| {
                findings.extend(applies(is_set(path)).then(|| Finding::warn(path, detail, fix)));
            };
        warn(
            "sync.fromHost.nodes.enabled",
            &|on| !on && options.node_mode != NodeMode::Placeholder,
            "tenants see made-up nodes now, and would see the real ones' labels, addresses and capacity",
            "To keep them hidden, give --node-mode placeholder",
        );
        warn(
            "sync.fromHost.nodes.selector.all",
            &|on| on && options.node_mode != NodeMode::All,
            "tenants would no longer see every node",
            "Give --node-mode all",
        );
        warn(
            "sync.fromHost.nodes.syncBackChanges",
            &|on| on && options.node_write_back.is_empty(),
            "tenants' node labels and taints would no longer reach the host",
            "Give --node-write-back for each prefix that should.",
        );
        warn(
            "sync.fromHost.priorityClasses.enabled",
            &|on| on && options.allow_priority_class.is_empty(),
            "pods would lose their priority class",
            "Give --allow-priority-class for each class that tenants may use.",
        );
        warn(
            "sync.fromHost.runtimeClasses.enabled",
            &|on| on && options.allow_runtime_class.is_empty(),
            "pods that name a runtime class would be refused",
            "Give --allow-runtime-class for each class that tenants may use.",
        );
        warn(
            "sync.toHost.pods.rewriteHosts.enabled",
            &|on| !on,
            "pods with a subdomain get an init container all the same",
            "Check that the host can pull --hosts-image.",
        );
        warn(
            "controlPlane.hostPathMapper.enabled",
            &|on| on,
            "hostPath volumes are not rewritten, so a log collector would see the host's paths",
            "Collect logs on the host, or through the API.",
        );
        for path in ["plugins", "plugin"] {
            warn(
                path,
                &|on| on,
                "no plugin's hook sees the syncer's pods",
                "Write what a hook does to pods as rules.",
            );
        }
        findings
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

#[cfg(test)]
mod tests;
