//! Checks what the host gets for each part of a policy, and what the tenant is told.

use k8s_openapi::api::networking::v1 as networking;
use serde_json::{Value, json};

use super::*;
use crate::{
    Options, Planner,
    api::{json::Json, view::tests::assert_in_schema},
    fixtures::with,
    object::{cut, marks},
    plan::Plan,
};

pub(super) const API_IP: &str = "10.96.0.7";

pub(super) fn api_service() -> Value {
    json!({"spec": {
        "clusterIP": API_IP,
        "selector": {"app": "control-plane"},
        "ports": [{"port": 9090, "targetPort": 9090}, {"port": 443, "protocol": "TCP", "targetPort": 6443}],
    }})
}

pub(super) fn planner(ranges: &[&str], change: impl FnOnce(&mut Options)) -> Planner {
    let mut options = Options::clone(&crate::fixtures::planner().options);
    options.allow_network_range = ranges.iter().map(|it| it.parse().unwrap()).collect();
    change(&mut options);
    Planner::new("vc", "host", options).unwrap()
}

/// Returns the copy's spec for a policy of the namespace `shop`, and the event's message.
pub(super) fn translated(planner: &Planner, service: &Value, spec: Value) -> (Value, String) {
    let both = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]});
    let source = json!({"metadata": {"namespace": "shop"}, "spec": with(both, spec)});
    let (mut copy, mut plan) = (Policy::default(), Plan::default());
    let translation = Translation {
        planner,
        api_service: Service::of(service),
        plan: &mut plan,
    };
    translate(translation, Policy::of(&source), &mut copy).unwrap();
    let message = plan.warnings.pop().map(|warning| warning.message);
    (
        copy.take(Policy::SPEC).into_json(),
        message.unwrap_or_default(),
    )
}

fn one_of(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

fn tenants_pods(requirements: &[Value]) -> Value {
    let all = [requirements, &[one_of(marks::MANAGED_BY, "vc")]].concat();
    json!({"matchExpressions": all})
}

fn block(cidr: &str, except: &[&str]) -> Value {
    match except {
        [] => json!({"ipBlock": {"cidr": cidr}}),
        _ => json!({"ipBlock": {"cidr": cidr, "except": except}}),
    }
}

#[test]
fn a_peer_selects_only_this_clusters_pods() {
    let planner = planner(&[], |_| {});
    let names = &planner.names;
    let (shop, team) = (
        one_of(marks::NAMESPACE, "shop"),
        names.namespace_label("team"),
    );
    let lacks = |key: &str| json!({"key": key, "operator": "DoesNotExist"});
    for (peer, expected) in [
        (json!({"podSelector": {}}), vec![shop.clone()]),
        (json!({"namespaceSelector": {}}), vec![]),
        (
            json!({"podSelector": {"matchLabels": {"release": "web"}}}),
            vec![one_of(names.host_label("release"), "web"), shop.clone()],
        ),
        (
            json!({"podSelector": {"matchLabels": {marks::MANAGED_BY: "other"}}}),
            vec![one_of(names.host_label(marks::MANAGED_BY), "other"), shop],
        ),
        (
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}),
            vec![
                one_of("k8s-app", "kube-dns"),
                one_of(marks::NAMESPACE, "kube-system"),
            ],
        ),
        (
            json!({"namespaceSelector": {"matchExpressions": [lacks("team")]}}),
            vec![lacks(&team)],
        ),
    ] {
        let ports = json!([{"port": "http", "protocol": "TCP"}]);
        let spec = json!({"ingress": [{"from": [peer], "ports": ports}]});
        let (copy, message) = translated(&planner, &api_service(), spec);
        let rule = json!({"from": [{"podSelector": tenants_pods(&expected)}], "ports": ports});
        assert_eq!(
            (&copy["ingress"], &*message),
            (&json!([rule]), ""),
            "{peer}"
        );
    }
}

#[test]
fn a_block_is_cut_down_to_the_listed_ranges() {
    let planner = planner(&["10.0.0.0/16", "10.1.0.0/16", "::/0"], |_| {});
    let both = |except| vec![block("10.0.0.0/16", except), block("10.1.0.0/16", &[])];
    for (peer, expected, told) in [
        (
            block("10.0.1.0/24", &[]),
            vec![block("10.0.1.0/24", &[])],
            "",
        ),
        (block("10.0.0.0/15", &[]), both(&[]), ""),
        (block("10.0.0.0/14", &["10.2.0.0/15"]), both(&[]), ""),
        (
            block("10.0.1.9/24", &[]),
            vec![block("10.0.1.0/24", &[])],
            "",
        ),
        (
            block("0.0.0.0/0", &["10.0.7.0/24", "192.0.2.0/24"]),
            both(&["10.0.7.0/24"]),
            "spec.egress[0].to[0] allows 0.0.0.0/0 only within the listed ranges. The operator lists 10.0.0.0/16, 10.1.0.0/16, ::/0.",
        ),
        (
            block("10.0.0.0/15", &["10.0.0.0/16"]),
            vec![block("10.1.0.0/16", &[])],
            "",
        ),
        (block("0.0.0.0/0", &["10.0.0.0/8"]), vec![], "only within"),
        (block("192.0.2.0/24", &[]), vec![], "only within"),
        (
            block("2001:db8::/32", &[]),
            vec![block("2001:db8::/32", &[])],
            "",
        ),
        (block("::ffff:10.9.0.0/112", &[]), vec![], "ambiguous"),
        (block("010.0.0.0/16", &[]), vec![], "ambiguous"),
        (block("10.0.0.0/16", &["10.0.01.0/24"]), vec![], "ambiguous"),
        (json!({}), vec![], "is empty"),
        (
            json!({"podSelector": {}, "nodes": {}}),
            vec![],
            "unknown field nodes",
        ),
        (
            json!({"podSelector": {"matchLabels": {marks::STAND_IN: "a"}}}),
            vec![],
            "selects by pod-syncer/stand-in",
        ),
    ] {
        let (copy, message) =
            translated(&planner, &Value::Null, json!({"egress": [{"to": [peer]}]}));
        // A rule that has lost all its peers must go too, and its pods must stay isolated.
        let rules = (!expected.is_empty()).then(|| json!([{"to": expected}]));
        assert_eq!(copy["egress"], rules.unwrap_or_default(), "{peer}");
        assert_eq!(copy["policyTypes"], json!(["Ingress", "Egress"]));
        assert_eq!(message.is_empty(), told.is_empty(), "{peer}: {message}");
        assert!(message.contains(told), "{peer}: {message}");
    }
}

#[test]
fn a_rule_with_no_peers_opens_the_cluster_and_the_listed_ranges() {
    for (ranges, is_told) in [
        (&[][..], true),
        (&["192.0.2.0/24"], true),
        (&["0.0.0.0/0", "::/0"], false),
    ] {
        let spec = json!({"policyTypes": ["Ingress"], "ingress": [{}], "egress": [{}]});
        let (copy, message) = translated(&planner(ranges, |_| {}), &Value::Null, spec);
        let mut peers = vec![json!({"podSelector": tenants_pods(&[])})];
        peers.extend(ranges.iter().map(|range| block(range, &[])));
        let expected = json!({
            "podSelector": tenants_pods(&[one_of(marks::NAMESPACE, "shop")]),
            "policyTypes": ["Ingress"],
            "ingress": [{"from": peers}],
        });
        assert_eq!(copy, expected);
        assert_eq!(message.contains("spec.ingress[0] names no peer"), is_told);
    }
}

#[test]
fn the_api_server_is_opened_at_its_own_port_by_a_rule_that_covers_its_service() {
    let is_no_tenants = json!({"key": marks::MANAGED_BY, "operator": "DoesNotExist"});
    let pods = json!({"podSelector": {"matchLabels": {"app": "control-plane"}, "matchExpressions": [is_no_tenants]}});
    let tcp = |port: i64| json!({"protocol": "TCP", "port": port});
    let to_it = json!([block("10.96.0.7/32", &[])]);
    let planner = planner(&[], |_| {});
    for (rule, opened) in [
        (json!({}), &[6443][..]),
        (json!({"ports": [tcp(443)]}), &[6443]),
        (json!({"ports": [tcp(6443)], "to": to_it}), &[6443]),
        (json!({"ports": [tcp(9090)]}), &[]),
        (
            json!({"ports": [{"protocol": "TCP", "port": 1, "endPort": 1023}]}),
            &[6443],
        ),
        (json!({"ports": [{"protocol": "TCP"}]}), &[6443]),
        (json!({"ports": [{"protocol": "UDP", "port": 443}]}), &[]),
        (
            json!({"ports": [{"protocol": "TCP", "port": "https"}]}),
            &[],
        ),
        (json!({"ports": [tcp(2379)]}), &[]),
        (json!({"to": [block("0.0.0.0/0", &["10.0.0.0/8"])]}), &[]),
        (json!({"to": [{"namespaceSelector": {}}]}), &[]),
    ] {
        let (copy, message) = translated(&planner, &api_service(), json!({"egress": [rule]}));
        let found = (copy["egress"].items().iter()).find(|it| it["to"].items().contains(&pods));
        let ports = Vec::from_iter(opened.iter().copied().map(tcp));
        let expected = (!ports.is_empty()).then(|| json!({"to": [pods], "ports": ports}));
        assert_eq!(found, expected.as_ref(), "{rule}");
        assert!(rule["to"] != to_it || message.is_empty(), "{message}");
    }

    let webhook = json!({"ingress": [{"ports": [tcp(9443)]}]});
    let (copy, _) = translated(&planner, &api_service(), webhook);
    let peers = json!([{"podSelector": tenants_pods(&[])}, pods]);
    assert_eq!(
        copy["ingress"],
        json!([{"from": peers, "ports": [tcp(9443)]}])
    );
}

#[test]
fn the_kubelets_port_and_an_api_server_elsewhere_are_opened_by_address_and_only_for_egress() {
    let planner = planner(&[], |it| {
        it.api_address = "192.0.2.1:6443".parse().ok();
        it.tls_listen = "192.0.2.2:10250".parse().ok();
    });
    let to = |ip, port: i64| json!({"to": [block(ip, &[])], "ports": [{"protocol": "TCP", "port": port}]});
    let (api, kubelet) = (to("192.0.2.1/32", 6443), to("192.0.2.2/32", 10250));
    let everywhere = json!([block("0.0.0.0/0", &[])]);
    for (ports, expected) in [
        (json!(null), json!([api, kubelet])),
        (json!([{"port": 443}]), json!([api])),
        (json!([{"port": 10250}]), json!([kubelet])),
    ] {
        let spec = json!({"ingress": [{"from": everywhere}], "egress": [{"to": everywhere, "ports": ports}]});
        let (copy, _) = translated(&planner, &api_service(), spec);
        assert_eq!(
            [&copy["ingress"], &copy["egress"]],
            [&Value::Null, &expected]
        );
    }
}

#[test]
fn what_the_host_cannot_understand_is_isolated_and_not_allowed() {
    let planner = planner(&[], |_| {});
    let open = json!([{"from": [{"podSelector": {}}]}]);
    let forged = planner.names.namespace_label("team");
    for (spec, told) in [
        (
            json!({"ingress": open, "podSelector": {"matchLabels": {&forged: "a"}}}),
            forged.as_str(),
        ),
        (
            json!({"ingress": open, "nodeSelector": {}}),
            "spec has the unknown field nodeSelector",
        ),
        (
            json!({"ingress": [{"fromNames": ["a"]}]}),
            "spec.ingress[0] has the unknown field fromNames",
        ),
    ] {
        let (copy, message) = translated(&planner, &api_service(), spec);
        let namespace = tenants_pods(&[one_of(marks::NAMESPACE, "shop")]);
        assert_eq!(
            copy,
            json!({"podSelector": namespace, "policyTypes": ["Ingress", "Egress"]})
        );
        assert!(message.contains(told), "{message}");
    }
}

#[test]
fn a_policy_that_would_grow_too_large_keeps_its_first_rules() {
    let ranges = Vec::from_iter((0..100).map(|number| format!("192.0.{number}.0/24")));
    let planner = planner(&Vec::from_iter(ranges.iter().map(String::as_str)), |_| {});
    let spec = json!({"egress": vec![json!({}); 20_000]});
    let (copy, message) = translated(&planner, &api_service(), spec);
    assert_eq!(copy["egress"][0]["to"].items().len(), 101);
    assert!(copy.to_string().len() < 2 * rules::MOST_BYTES);
    assert!(cut::Count::of_parsed(&copy).objects < cut::SPEC_LIMIT.objects);
    assert!(message.contains("more parts are narrowed"), "{message}");
}

#[test]
fn its_fields_are_in_the_apis_schema() {
    let (of_peer, of_policy): (Vec<&str>, Vec<&str>) =
        (DECLARED.iter()).partition(|view| ["Peer", "IpBlock"].contains(view));
    assert_in_schema::<networking::NetworkPolicy>(&Policy::shape(), &of_policy);
    assert_in_schema::<networking::NetworkPolicyPeer>(&Peer::shape(), &of_peer);
}
