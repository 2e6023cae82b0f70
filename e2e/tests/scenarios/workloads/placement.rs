//! Pod affinity and topology spread select within virtual namespaces, by the host's real scheduler.

use e2e::object::merged;
use e2e::{Pod, Tenant};
use serde_json::{Value, json};

use super::is_unschedulable;

const HOSTNAME: &str = "kubernetes.io/hostname";

/// A pod that can only go to `node-a`. Its label `release` has another key on the host.
async fn pinned(tenant: &Tenant, name: &str, release: &str, spec: Value) -> Pod {
    let spec = merged(spec, &json!({"nodeSelector": {HOSTNAME: "node-a"}}));
    let labels = json!({"release": release, "app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": spec});
    tenant.pod_with(name, pod).await
}

fn required(kind: &str, release: &str, namespaces: Value) -> Value {
    let term =
        json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"release": release}}});
    let terms = [merged(term, &namespaces)];
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
}

#[tokio::test]
async fn anti_affinity_repels_only_the_pods_of_its_own_namespace() {
    let (tenant, neighbour) = (Tenant::new().await, Tenant::new().await);
    let alone = || required("podAntiAffinity", "solo", json!({}));
    pinned(&neighbour, "web", "solo", alone())
        .await
        .runs()
        .await;

    pinned(&tenant, "first", "solo", alone()).await.runs().await;

    is_unschedulable(&pinned(&tenant, "second", "solo", alone()).await).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn affinity_finds_pods_in_the_namespaces_that_it_lists_or_selects() {
    let (tenant, neighbour) = (Tenant::new().await, Tenant::new().await);
    let cache = pinned(&neighbour, "cache", "cache", json!({})).await;
    cache.runs().await;
    let follower = async |name, namespaces| {
        let spec = required("podAffinity", "cache", namespaces);
        pinned(&tenant, name, "follower", spec).await
    };

    let at_home = follower("at-home", json!({})).await;
    let listing = follower("listing", json!({"namespaces": [neighbour.namespace()]})).await;
    let selector = json!({"matchLabels": {"tier": neighbour.namespace()}});
    let selecting = follower("selecting", json!({"namespaceSelector": selector})).await;

    listing.runs().await;
    is_unschedulable(&at_home).await;
    is_unschedulable(&selecting).await;
    let namespace = format!("/api/v1/namespaces/{}", neighbour.namespace());
    let labels = json!({"metadata": {"labels": selector["matchLabels"]}});
    neighbour.api().patch(&namespace, &labels).await;
    selecting.runs().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn topology_spread_counts_only_its_own_namespace_and_its_own_revision() {
    let (tenant, neighbour) = (Tenant::new().await, Tenant::new().await);
    let spread = || {
        json!({"topologySpreadConstraints": [{
            "topologyKey": HOSTNAME,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeAffinityPolicy": "Ignore",
            "labelSelector": {"matchLabels": {"app": "web"}},
            "matchLabelKeys": ["release"],
        }]})
    };
    pinned(&neighbour, "web", "v2", spread()).await.runs().await;
    pinned(&tenant, "old", "v1", spread()).await.runs().await;

    pinned(&tenant, "first", "v2", spread()).await.runs().await;

    is_unschedulable(&pinned(&tenant, "second", "v2", spread()).await).await;
    tenant.comes_to_rest().await;
}
