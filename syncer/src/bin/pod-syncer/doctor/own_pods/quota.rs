//! Works out whether each ResourceQuota has room for the switch.
//!
//! A dry run cannot say that. It counts a new pod on top of the one that it replaces, tries only one replica,
//! and names only the first quota that is full.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Rollout;
use crate::helm::{
    self, Values,
    quantity::{self, Amount, ONE},
};

/// This holds amounts by the names that a quota gives them, such as `requests.cpu`.
type Usage = BTreeMap<String, Amount>;

pub struct Budget {
    /// Each quota comes with what the switch adds to its use.
    quotas: Vec<(Values, Usage)>,
    limit_ranges: Vec<Value>,
}

pub struct Shortage {
    pub quota: String,
    pub resource: String,
    pub needed: Amount,
    pub hard: Amount,
}

impl Budget {
    pub fn new(quotas: Vec<Value>, limit_ranges: Vec<Value>) -> Self {
        let quotas = quotas
            .into_iter()
            .map(|quota| (Values(quota), Usage::new()));
        Self {
            quotas: quotas.collect(),
            limit_ranges,
        }
    }

    /// Adds the objects besides pods that a first switch makes. If one is refused, no syncer runs.
    pub fn add_objects(&mut self, ours: &Values) {
        let ours = helm::with_defaults(ours);
        let roles = Amount::from(ours.is_set("rbac.create"));
        let deployments =
            Amount::from(ours.get("mode") == "standalone" && !ours.is_set("hostNamespace"));
        let counts = [
            // One holds the rules, and one the pairing of the two clusters.
            ("configmaps", 2),
            // Helm stores a revision of each of the two releases.
            ("secrets", 2),
            ("roles.rbac.authorization.k8s.io", roles),
            ("rolebindings.rbac.authorization.k8s.io", roles),
            (
                "leases.coordination.k8s.io",
                ours.is_set("leaderElection.enabled").into(),
            ),
            ("serviceaccounts", deployments),
            ("deployments.apps", deployments),
            ("replicasets.apps", deployments),
        ];
        let counts = counts.into_iter().filter(|(_, count)| *count > 0);
        let usage =
            Usage::from_iter(counts.map(|(kind, count)| (format!("count/{kind}"), count * ONE)));
        for (_, growth) in &mut self.quotas {
            add(growth, &usage, 1);
        }
    }

    /// `admitted` is the new pod as the host would store it, if the dry run has returned it.
    pub fn add_rollout(&mut self, rollout: &Rollout, admitted: Option<&Value>) {
        let pod = admitted
            .cloned()
            .unwrap_or_else(|| self.as_admitted(rollout));
        // At the peak of a surge, the last old pod still runs beside all the new ones.
        let freed = rollout.old_pods.iter().skip(rollout.surges.into());
        let changes = freed
            .map(|old| (old, -1))
            .chain([(&pod, rollout.replicas.into())]);
        for (pod, times) in changes {
            for (quota, growth) in &mut self.quotas {
                if is_in_scope(quota, pod) {
                    add(growth, &usage(pod), times);
                }
            }
        }
    }

    pub fn shortages(&self) -> Vec<Shortage> {
        let mut shortages = Vec::new();
        for (quota, growth) in &self.quotas {
            for (resource, hard) in entries(quota.get("spec.hard")) {
                let key = match resource.as_str() {
                    "pods" | "configmaps" | "secrets" => format!("count/{resource}"),
                    name if !name.contains(['.', '/']) => format!("requests.{name}"),
                    name => name.into(),
                };
                // A quota that is exceeded already refuses a new pod, even one that adds nothing to the sum.
                let Some(added) = growth.get(&key) else {
                    continue;
                };
                let used = quantity::amount(&quota.get("status.used")[&resource]);
                let needed = used.unwrap_or_default() + added;
                if needed > hard {
                    let quota = quota.text("metadata.name").unwrap_or_default().into();
                    shortages.push(Shortage {
                        quota,
                        resource,
                        needed,
                        hard,
                    });
                }
            }
        }
        shortages
    }

    /// Adds to the new pod what the host would: the defaults of its LimitRanges, and whatever else
    /// an old pod has got, such as an injected proxy or the overhead of a runtime class.
    fn as_admitted(&self, rollout: &Rollout) -> Value {
        let mut pod = Values(rollout.pod.clone());
        let limits = self
            .limit_ranges
            .iter()
            .flat_map(|range| items(&range["spec"]["limits"]));
        let defaults = Vec::from_iter(limits.filter(|limit| limit["type"] == "Container"));
        let old = rollout.old_pods.first().unwrap_or(&Value::Null);
        for list in ["containers", "initContainers"] {
            let mut containers = items(&pod.0["spec"][list]).to_vec();
            for container in &mut containers {
                let own = container["resources"].take();
                let mut resources = serde_json::json!({"requests": {}, "limits": {}});
                let layers = defaults
                    .iter()
                    .map(|it| [&it["defaultRequest"], &it["default"]]);
                let own = [
                    [&own["limits"], &own["limits"]],
                    [&own["requests"], &Value::Null],
                ];
                for layer in layers.chain(own) {
                    for (bound, amounts) in ["requests", "limits"].into_iter().zip(layer) {
                        if amounts.is_object() {
                            json_patch::merge(&mut resources[bound], amounts);
                        }
                    }
                }
                container["resources"] = resources;
            }
            let templates = [Some(&rollout.pod), rollout.unchanged.as_ref()];
            let named = templates
                .into_iter()
                .flatten()
                .flat_map(|it| items(&it["spec"][list]));
            let is_injected = |it: &&Value| !named.clone().any(|own| own["name"] == it["name"]);
            containers.extend(
                items(&old["spec"][list])
                    .iter()
                    .filter(is_injected)
                    .cloned(),
            );
            pod.set(&format!("spec.{list}"), containers);
        }
        for field in ["overhead", "priorityClassName"] {
            if !pod.is_set(&format!("spec.{field}")) {
                pod.set(&format!("spec.{field}"), old["spec"][field].clone());
            }
        }
        pod.0
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn entries(amounts: &Value) -> impl Iterator<Item = (String, Amount)> {
    let entries = amounts.as_object().into_iter().flatten();
    entries.filter_map(|(name, amount)| Some((name.clone(), quantity::amount(amount)?)))
}

fn add(sum: &mut Usage, usage: &Usage, times: Amount) {
    for (resource, amount) in usage {
        *sum.entry(resource.clone()).or_default() += amount * times;
    }
}

/// A pod uses the sum of the containers that run together, or more while one init container runs.
fn usage(pod: &Value) -> Usage {
    let named = |bound: &str, amounts: &Value| {
        Usage::from_iter(entries(amounts).map(|(name, amount)| (format!("{bound}.{name}"), amount)))
    };
    let of = |container: &Value| {
        let bounds =
            ["requests", "limits"].map(|bound| named(bound, &container["resources"][bound]));
        Usage::from_iter(bounds.into_iter().flatten())
    };
    let (mut running, mut peaks) = (Usage::new(), Vec::new());
    for container in items(&pod["spec"]["initContainers"]) {
        let mut peak = running.clone();
        add(&mut peak, &of(container), 1);
        if container["restartPolicy"] == "Always" {
            running.clone_from(&peak);
        }
        peaks.push(peak);
    }
    for container in items(&pod["spec"]["containers"]) {
        add(&mut running, &of(container), 1);
    }
    for (resource, amount) in peaks.into_iter().flatten() {
        let most = running.entry(resource).or_default();
        *most = amount.max(*most);
    }
    let mut overhead = named("limits", &pod["spec"]["overhead"]);
    overhead.retain(|limit, _| running.contains_key(limit));
    overhead.extend(named("requests", &pod["spec"]["overhead"]));
    add(&mut running, &overhead, 1);
    running.insert("count/pods".into(), ONE);
    running.retain(|_, amount| *amount > 0);
    running
}

fn is_in_scope(quota: &Values, pod: &Value) -> bool {
    let spec = &pod["spec"];
    let is_best_effort =
        !(usage(pod).keys()).any(|key| key.ends_with(".cpu") || key.ends_with(".memory"));
    let has = |scope: &Value| match scope.as_str().unwrap_or_default() {
        "Terminating" => !spec["activeDeadlineSeconds"].is_null(),
        "NotTerminating" => spec["activeDeadlineSeconds"].is_null(),
        "BestEffort" => is_best_effort,
        "NotBestEffort" => !is_best_effort,
        "PriorityClass" => spec["priorityClassName"]
            .as_str()
            .is_some_and(|it| !it.is_empty()),
        "CrossNamespacePodAffinity" => {
            let affinity = spec["affinity"].to_string();
            affinity.contains("\"namespaces\":") || affinity.contains("\"namespaceSelector\":")
        }
        _ => false,
    };
    let matches = |expression: &Value| {
        let is_listed = items(&expression["values"]).contains(&spec["priorityClassName"]);
        match expression["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("DoesNotExist") => !has(&expression["scopeName"]),
            _ => has(&expression["scopeName"]),
        }
    };
    quota.items("spec.scopes").iter().all(has)
        && quota
            .items("spec.scopeSelector.matchExpressions")
            .iter()
            .all(matches)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn container(name: &str, cpu: &str) -> Value {
        json!({"name": name, "resources": {"limits": {"cpu": cpu}}})
    }

    #[test]
    fn a_quota_must_hold_the_new_pods_less_the_old_ones_that_go_first() {
        let old =
            json!({"spec": {"containers": [container("own", "1"), container("injected", "100m")]}});
        let classes = |operator| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["a"]}]});
        // Each row has the sidecar's limit, the replicas, whether they surge, the quota's spec, and the need.
        for (sidecar, replicas, surges, spec, needed) in [
            ("200m", 1, false, json!({}), None),
            ("300m", 1, false, json!({}), Some("5100m")),
            ("300m", 3, false, json!({}), Some("5300m")),
            ("200m", 1, true, json!({}), Some("6100m")),
            ("the default", 1, false, json!({}), Some("6800m")),
            (
                "200m",
                1,
                false,
                json!({"hard": {"limits.cpu": "4"}}),
                Some("5"),
            ),
            (
                "300m",
                1,
                false,
                json!({"scopes": ["NotBestEffort"]}),
                Some("5100m"),
            ),
            ("300m", 1, false, json!({"scopes": ["Terminating"]}), None),
            (
                "300m",
                1,
                false,
                json!({"scopeSelector": classes("In")}),
                None,
            ),
            (
                "300m",
                1,
                false,
                json!({"scopeSelector": classes("NotIn")}),
                Some("5100m"),
            ),
        ] {
            let mut quota = json!({"spec": {"hard": {"limits.cpu": "5"}}, "status": {"used": {"limits.cpu": "5"}}});
            json_patch::merge(&mut quota["spec"], &spec);
            let range =
                json!({"spec": {"limits": [{"type": "Container", "default": {"cpu": "2"}}]}});
            let sidecar = match sidecar {
                "the default" => json!({"name": "sidecar"}),
                limit => container("sidecar", limit),
            };
            let rollout = Rollout {
                pod: json!({"spec": {"containers": [container("own", "800m"), sidecar]}}),
                unchanged: None,
                owner_kind: "StatefulSet",
                replicas,
                old_pods: vec![old.clone(); replicas as usize],
                surges,
            };
            let mut budget = Budget::new(vec![quota], vec![range]);

            budget.add_rollout(&rollout, None);

            let found = budget.shortages().pop().map(|it| quantity::text(it.needed));
            assert_eq!(
                found.as_deref(),
                needed,
                "{sidecar} {replicas} {surges} {spec}"
            );
        }
    }

    #[test]
    fn an_init_container_counts_only_beside_those_that_keep_running() {
        let mut proxy = container("proxy", "1");
        proxy["restartPolicy"] = "Always".into();
        for (init, expected) in [
            (json!([container("a", "1")]), "2100m"),
            (json!([container("a", "3")]), "3100m"),
            (json!([container("a", "3"), proxy]), "3100m"),
            (json!([proxy, container("a", "3")]), "4100m"),
        ] {
            let spec = json!({"initContainers": init, "containers": [container("b", "2")], "overhead": {"cpu": "100m"}});
            let used = usage(&json!({"spec": spec}))["limits.cpu"];
            assert_eq!(quantity::text(used), expected, "{init}");
        }
    }
}
