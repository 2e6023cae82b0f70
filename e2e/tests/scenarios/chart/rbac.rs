//! The chart grants what the library declares, which covers what the binary adds, and no more.

use std::collections::BTreeSet;

use e2e::helm::{Helm, render};
use e2e::object::{items, text};
use e2e::{Permissions, Scope};
use patch_rules::Side;
use pod_syncer::{NodeMode, Options, Planner, SyncedKind};
use serde_json::{Value, json};

use super::standalone;

/// Where `render` installs the chart.
const HOST_NAMESPACE: &str = "team";

/// One verb on one resource. An empty namespace or name stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Grant {
    namespace: String,
    group: String,
    resource: String,
    name: String,
    verb: String,
}

fn grants_of_rule(namespace: &str, rule: &Value) -> Vec<Grant> {
    let all = json!([""]);
    let names = rule.get("resourceNames").unwrap_or(&all);
    let mut grants = Vec::new();
    for group in items(&rule["apiGroups"]) {
        for resource in items(&rule["resources"]) {
            for name in items(names) {
                grants.extend(items(&rule["verbs"]).iter().map(|verb| Grant {
                    namespace: namespace.into(),
                    group: text(group).into(),
                    resource: text(resource).into(),
                    name: text(name).into(),
                    verb: text(verb).into(),
                }));
            }
        }
    }
    grants
}

fn granted(manifests: &[Value]) -> BTreeSet<Grant> {
    let of_role = |role: &Value| {
        let namespace = text(&role["metadata"]["namespace"]);
        let rules = items(&role["rules"]).iter();
        Vec::from_iter(rules.flat_map(|rule| grants_of_rule(namespace, rule)))
    };
    manifests.iter().flat_map(of_role).collect()
}

fn declared(side: Side, options: Options) -> BTreeSet<Grant> {
    let planner = Planner::new("vc", HOST_NAMESPACE, options).unwrap();
    let mut grants = BTreeSet::new();
    for need in planner
        .permissions()
        .iter()
        .filter(|need| need.side() == side)
    {
        let parts = [Some(need.resource()), need.subresource()];
        let rule = json!({
            "apiGroups": [need.api_group()],
            "resources": [Vec::from_iter(parts.into_iter().flatten()).join("/")],
            "resourceNames": [need.name().unwrap_or_default()],
            "verbs": need.verbs(),
        });
        grants.extend(grants_of_rule(need.namespace().unwrap_or_default(), &rule));
    }
    grants
}

fn assert_exact(granted: &BTreeSet<Grant>, needed: &BTreeSet<Grant>, case: &str) {
    let lacking: Vec<_> = needed.difference(granted).collect();
    let surplus: Vec<_> = granted.difference(needed).collect();
    assert!(
        lacking.is_empty() && surplus.is_empty(),
        "{case} lacks {lacking:#?} and needlessly grants {surplus:#?}"
    );
}

#[tokio::test]
async fn the_hosts_roles_are_exact_for_each_setting() {
    for (mode, node_mode, write_back, leader_elect) in [
        ("used", NodeMode::Used, None, true),
        ("used", NodeMode::Used, Some("example.com/"), false),
        ("all", NodeMode::All, None, false),
        ("placeholder", NodeMode::Placeholder, None, true),
    ] {
        let mut options = Options::default();
        (options.node_mode, options.leader_elect) = (node_mode, leader_elect);
        options.node_write_back.extend(write_back.map(String::from));
        let values = json!({
            "name": "vc",
            "nodes": {"mode": mode, "writeBack": options.node_write_back},
            "leaderElection": {"enabled": leader_elect},
        });
        let needed = declared(Side::Host, options);

        for values in [values.clone(), standalone(values)] {
            let manifests = render(&values).await.unwrap();
            assert_exact(&granted(&manifests), &needed, &values.to_string());
        }
    }
}

#[tokio::test]
async fn each_mode_adds_just_its_own_permissions() {
    type Flag = fn(&mut Options);
    let cases: [(Value, Flag); 9] = [
        (json!({"sync": {"claims": true}}), |o| {
            o.sync = vec![SyncedKind::Claims]
        }),
        (
            json!({"nodes": {"mode": "placeholder"}, "sync": {"resourceClaims": true}}),
            |o| (o.node_mode, o.sync) = (NodeMode::Placeholder, vec![SyncedKind::ResourceClaims]),
        ),
        (json!({"sync": {"networkPolicies": true}}), |o| {
            o.sync = vec![SyncedKind::NetworkPolicies]
        }),
        (json!({"sync": {"disruptionBudgets": true}}), |o| {
            o.sync = vec![SyncedKind::DisruptionBudgets]
        }),
        (
            json!({"nodes": {"mode": "all"}, "pods": {"scheduler": "virtual"}}),
            |o| {
                (o.node_mode, o.scheduler) = (NodeMode::All, pod_syncer::Scheduler::Virtual);
            },
        ),
        (json!({"pods": {"hostServiceAccounts": "synced"}}), |o| {
            o.host_service_accounts = pod_syncer::HostServiceAccounts::Synced;
        }),
        (
            json!({"nodes": {"mode": "placeholder"}, "pods": {"hostPriorityClasses": "synced"}}),
            |o| {
                o.node_mode = NodeMode::Placeholder;
                o.host_priority_classes = pod_syncer::HostPriorityClasses::Synced;
            },
        ),
        (
            json!({"nodes": {"kubeletProxy": {"byHostname": true}}}),
            |o| o.kubelet_proxy_by_hostname = true,
        ),
        (json!({"nodes": {"kubeletProxy": {"byIP": true}}}), |o| {
            o.kubelet_proxy_by_ip = true
        }),
    ];
    for (mut values, flag) in cases {
        let mut options = Options::default();
        options.leader_elect = true;
        flag(&mut options);
        values["name"] = "vc".into();

        let manifests = render(&values).await.unwrap();

        assert_exact(
            &granted(&manifests),
            &declared(Side::Host, options),
            &values.to_string(),
        );
    }
}

#[tokio::test]
async fn the_kubelets_api_gets_the_node_proxy_only_if_the_operator_chooses_it() {
    for from_node_proxy in [false, true] {
        let mut options = Options::default();
        (options.leader_elect, options.node_mode) = (true, NodeMode::Placeholder);
        options.tls_listen = Some(([127, 0, 0, 1], 10250).into());
        options.stats_from_node_proxy = from_node_proxy;
        let kubelet_api = json!({"enabled": true, "statsFromNodeProxy": from_node_proxy});
        let values =
            standalone(json!({"nodes": {"mode": "placeholder"}, "kubeletApi": kubelet_api}));

        let granted = granted(&render(&values).await.unwrap());

        assert_exact(
            &granted,
            &declared(Side::Host, options),
            &values.to_string(),
        );
        assert_eq!(
            granted.iter().any(|it| it.namespace.is_empty()),
            from_node_proxy
        );
    }
}

#[test]
fn the_virtual_clusters_roles_are_exact() {
    let yaml = std::fs::read_to_string(format!("{}/virtual-rbac.yaml", Helm::CHART)).unwrap();
    let manifests: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();

    // The file is not a template, so it also grants what the optional kinds need.
    let mut options = Options::default();
    options.sync = vec![
        SyncedKind::DisruptionBudgets,
        SyncedKind::NetworkPolicies,
        SyncedKind::ResourceClaims,
        SyncedKind::Services,
        SyncedKind::Claims,
    ];
    options.tls_listen = Some(([127, 0, 0, 1], 10250).into());
    let needed = declared(Side::Virtual, options);

    assert_exact(&granted(&manifests), &needed, "virtual-rbac.yaml");
}

/// The binary reads vcluster's config, and `doctor` looks at the host namespace. Neither has a
/// permission of its own in the chart, or in what `doctor` checks.
#[test]
fn the_librarys_permissions_cover_the_binarys_own_requests() {
    let own = granted(&[json!({
        "metadata": {"namespace": HOST_NAMESPACE},
        "rules": [
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["services", "serviceaccounts"], "verbs": ["list"]},
            {"apiGroups": [""], "resources": ["namespaces"], "resourceNames": [HOST_NAMESPACE], "verbs": ["get"]},
        ],
    })]);

    let declared = declared(Side::Host, Options::default());

    assert!(own.is_subset(&declared), "{:#?}", own.difference(&declared));
}

/// So each scenario shows that the declared permissions suffice.
#[test]
fn the_scenarios_run_with_the_declared_permissions() {
    let mut options = Options::default();
    options.leader_elect = true;
    let (mut on_host, mut in_virtual_cluster) = (BTreeSet::new(), BTreeSet::new());
    for (scope, rule) in Permissions::least().with_leases().rules() {
        let (grants, namespace) = match scope {
            Scope::HostNamespace => (&mut on_host, HOST_NAMESPACE),
            Scope::HostCluster => (&mut on_host, ""),
            Scope::VirtualSystem => (&mut in_virtual_cluster, "kube-system"),
            Scope::VirtualNodeLeases => (&mut in_virtual_cluster, "kube-node-lease"),
            Scope::VirtualDefault => (&mut in_virtual_cluster, "default"),
            Scope::VirtualCluster => (&mut in_virtual_cluster, ""),
        };
        grants.extend(grants_of_rule(namespace, rule));
    }

    // The names differ from stage to stage, so the harness leaves them open.
    let for_any_name = |grant| Grant {
        name: String::new(),
        ..grant
    };
    for (side, granted) in [(Side::Host, on_host), (Side::Virtual, in_virtual_cluster)] {
        let needed = declared(side, options.clone())
            .into_iter()
            .map(for_any_name);
        assert_exact(&granted, &needed.collect(), "Permissions::least");
    }
}
