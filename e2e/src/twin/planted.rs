//! Differences that rules make on purpose, to prove that the comparison sees them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::compare::Difference;
use super::known::Pattern;
use crate::eventually;
use crate::object::{merged, path, text};
use crate::real_node::RealNode;

/// A rule for pods, and the difference that it must cause.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plant {
    rule: Value,
    fact: Pattern,
    r#virtual: Pattern,
}

/// Names the rules whose difference is not among those that were found.
pub(super) fn unseen<'a>(plants: &'a [Plant], found: &[Difference]) -> Vec<&'a str> {
    let is_seen = |plant: &Plant| {
        let mut found = found.iter();
        found.any(|it| plant.fact.0.is_match(&it.fact) && plant.r#virtual.0.is_match(&it.mirrored))
    };
    let unseen = plants.iter().filter(|plant| !is_seen(plant));
    unseen.map(|plant| text(&plant.rule["name"])).collect()
}

/// Gives the syncer the plants' rules, and waits until it has loaded them. They act on every pod.
pub(super) async fn load(node: &RealNode, plants: &[Plant]) {
    let (host, syncer) = (node.stage().host(), node.syncer().await.pod().await);
    let log = format!("{}/log", path(&syncer));
    let loads = async || text(&host.get(&log).await).matches("rules loaded").count();
    let before = loads().await;

    let for_pods = |plant: &Plant| merged(json!({"kind": "Pod"}), &plant.rule);
    let file = json!({"version": 1, "rules": Vec::from_iter(plants.iter().map(for_pods))});
    let rules = "/api/v1/namespaces/kube-system/configmaps/pod-syncer.rules";
    let data = json!({"data": {"rules.yaml": file.to_string()}});
    host.patch(rules, &data).await;
    let has_loaded = async || (loads().await > before).then_some(());
    eventually("the syncer has loaded the planted rules", has_loaded).await;
}
