use std::collections::BTreeSet;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    plan::{Action, Change, plan},
    refusal,
    report::Report,
    restart::{self, Reason::*},
    state::State,
};
use crate::{helm::Values, object::*, vcluster::SWITCHED_POD};

const NOW: i64 = 1_800_000_000;
const MISSING: &str = "key-0123456789abcdef01234567";

fn at(seconds_from_now: i64) -> Timestamp {
    Timestamp::from_second(NOW + seconds_from_now).unwrap()
}

fn object(kind: Kind, name: &str, rest: Value) -> Object {
    let mut object = json!({"metadata": {"name": name, "uid": name}});
    json_patch::merge(&mut object, &rest);
    let object = serde_json::from_value(object).unwrap();
    Object { kind, ..object }
}

fn record(name: &str, changed: Value) -> Option<Object> {
    let mut data = json!({"name": "vc", "hostUID": "host", "virtualUID": "virtual"});
    json_patch::merge(&mut data, &changed);
    Some(object(Kind::ConfigMap, name, json!({"data": data})))
}

fn lease(holder: &str, renewed: i64) -> Option<Object> {
    let renewed = at(renewed).to_string();
    let spec = json!({"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15});
    Some(object(Kind::Lease, "pod-syncer-vc", json!({"spec": spec})))
}

fn token(expires: i64) -> String {
    let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": NOW + expires}).to_string());
    BASE64_STANDARD.encode(format!("header.{claims}.signature"))
}

/// Returns a running pod of the tenant's, which mounts these Secrets and ConfigMaps.
fn pod(name: &str, secrets: &[&str], config_maps: &[&str]) -> Object {
    let secrets = secrets.iter().map(|it| json!({"secret": {"name": it}}));
    let config_maps = (config_maps.iter()).map(|it| json!({"configMap": {"name": it}}));
    let sources = Vec::from_iter(secrets.chain(config_maps));
    let marks = json!({OBJECT_NAMESPACE: "shop", OBJECT_NAME: name, OBJECT_UID: name, SENT: "{}"});
    let rest = json!({
        "metadata": {"labels": {MANAGED_BY: "vc"}, "annotations": marks},
        "spec": {"volumes": [{"projected": {"sources": sources}}]},
        "status": {"phase": "Running"},
    });
    object(Kind::Pod, name, rest)
}

fn with(mut object: Object, change: impl FnOnce(&mut Object)) -> Object {
    change(&mut object);
    object
}

/// Returns the state just after a rollback, with no pods.
fn rolled_back() -> State {
    let mut state = State {
        name: "vc".into(),
        host_namespace: "team".into(),
        now: at(0),
        config: Some(Values(json!({}))),
        ..State::default()
    };
    configure(&mut state, "sync.toHost.pods.enabled", true);
    let marked = |mark: &str| json!({"annotations": {mark: ""}});
    let tokens = |name, data| {
        let rest = json!({"metadata": marked(RENEW_AT), "data": data});
        object(Kind::Secret, name, rest)
    };
    (state.host.uid, state.tenant.uid) = ("host".into(), "virtual".into());
    state.host.record = record("pod-syncer-vc", json!({}));
    state.host.lease = lease("", 0);
    state.host.mounts = vec![
        object(Kind::ConfigMap, "settings", json!({})),
        object(Kind::ConfigMap, "links", json!({"metadata": marked(LINKS)})),
        object(Kind::Secret, "key", json!({})),
        tokens("tokens", json!({"0": token(3600), "1": token(600)})),
        tokens("garbled", json!({"0": token(3600), "1": "bm8gdG9rZW4="})),
    ];
    state.tenant.record = record("pod-syncer", json!({}));
    state.tenant.nodes = vec![object(Kind::Node, "node-a", json!({}))];
    state
}

fn configure(state: &mut State, path: &str, value: impl Into<Value>) {
    state.config.as_mut().unwrap().set(path, value.into());
}

fn syncers_pod(name: &str, labels: Value, phase: &str) -> Object {
    let env = json!([
        {"name": "POD_SYNCER_NAME", "value": name},
        {"name": "POD_SYNCER_HOST_NAMESPACE", "value": "team"},
    ]);
    let spec = json!({"containers": [{"env": env}]});
    let rest = json!({"metadata": {"labels": labels}, "spec": spec, "status": {"phase": phase}});
    object(Kind::Pod, "syncer-1", rest)
}

fn switched_pod(release: &str) -> Object {
    let metadata = json!({"labels": {"release": release}, "annotations": {SWITCHED_POD: "true"}});
    object(Kind::Pod, "vc-0", json!({"metadata": metadata}))
}

#[test]
fn it_refuses_until_vcluster_alone_syncs_this_pair() {
    type Case = (fn(&mut State), Option<&'static str>);
    #[rustfmt::skip]
    let cases: &[Case] = &[
        (|_| {}, None),
        (|it| it.config = None, Some("no vcluster named vc")),
        (|it| configure(it, "sync.toHost.pods.enabled", false), Some("pod syncer is still off")),
        (|it| configure(it, "sync.fromHost.nodes.selector.labels.pod-syncer", "never"), Some("matches no node")),
        (|it| configure(it, "experimental.deploy.vcluster.manifests", "name: pod-syncer-keep-nodes"), Some("webhook")),
        (|it| it.host.pods = vec![switched_pod("vc")], Some("pod vc-0 is from before the rollback")),
        (|it| it.host.pods = vec![switched_pod("neighbour")], None),
        (|it| it.host.pods = vec![syncers_pod("vc", json!({"release": "a"}), "Running")], Some("pod syncer-1")),
        (|it| it.host.pods = vec![syncers_pod("vc", json!({"release": "a"}), "Failed")], None),
        (|it| it.host.pods = vec![syncers_pod("neighbour", json!({"release": "a"}), "Running")], None),
        // A tenant's pod cannot block the way back by looking like the syncer.
        (|it| it.host.pods = vec![syncers_pod("vc", json!({}), "Running")], None),
        (|it| it.host.lease = lease("pod-syncer-1", -14), Some("holds its Lease")),
        (|it| it.host.lease = lease("pod-syncer-1", -15), None),
        (|it| it.tenant.record = record("a", json!({"name": "neighbour"})), Some("another host namespace")),
        (|it| it.tenant.record = record("a", json!({"hostUID": "other"})), Some("another host namespace")),
        (|it| it.tenant.uid = "other".into(), Some("not the virtual cluster")),
        (|it| it.tenant.record = None, None),
        (|it| it.host.record = None, None),
        (|it| (it.host.record, it.tenant.record) = (None, None), Some("no record pairs it")),
        (|it| (it.host.record, it.tenant.record, it.tenant.nodes) = (None, None, vec![]), None),
    ];
    for (index, (change, expected)) in cases.iter().enumerate() {
        let mut state = rolled_back();
        change(&mut state);
        match (refusal::check(&state, false), expected) {
            (Ok(()), None) => {}
            (Err(why), Some(expected)) if why.contains(expected) => {}
            (outcome, _) => panic!("case {index}: {outcome:?}"),
        }
    }
}

#[test]
fn a_new_cluster_is_accepted_only_if_it_has_nothing_of_a_syncers() {
    let mut state = rolled_back();
    (state.tenant.uid, state.tenant.record) = ("new".into(), None);
    assert!(refusal::check(&state, true).is_err());

    state.tenant.nodes.clear();

    assert!(refusal::check(&state, false).is_err());
    assert_eq!(refusal::check(&state, true), Ok(()));
}

#[test]
fn a_pod_restarts_for_what_it_uses_and_by_its_earliest_token() {
    let finished = |it: &mut Object| it.status["phase"] = "Succeeded".into();
    let deleted = |it: &mut Object| it.metadata.deletion_timestamp = "then".into();
    let by_vcluster = |it: &mut Object| drop(it.metadata.annotations.remove(SENT));
    let neighbours =
        |it: &mut Object| drop(it.metadata.labels.insert(MANAGED_BY.into(), "b".into()));
    let optional = |it: &mut Object| {
        it.spec["volumes"][0]["projected"]["sources"][0]["configMap"]["optional"] = true.into();
    };
    let uses = |secrets, config_maps| pod("web", secrets, config_maps);
    #[rustfmt::skip]
    let cases = [
        (uses(&["key-x-shop-x-vc"], &[]), vec![], None),
        (uses(&["settings"], &["key"]), vec![], None),
        (uses(&["key"], &[]), vec![StaleSecret], None),
        (uses(&[], &["settings", "links"]), vec![StaleConfigMap, StaleServiceLinks], None),
        (uses(&["tokens", "key"], &[]), vec![TokenExpires, StaleSecret], Some(600)),
        (uses(&["garbled"], &[]), vec![MissingMount], Some(0)),
        (uses(&[MISSING], &[]), vec![MissingMount], Some(0)),
        (with(uses(&[], &[MISSING]), optional), vec![StaleConfigMap], None),
        (with(uses(&[], &["links-0123456789abcdef01234567"]), optional), vec![StaleServiceLinks], None),
        (with(uses(&[MISSING], &[]), by_vcluster), vec![], None),
        (with(uses(&["tokens"], &[]), finished), vec![], None),
        (with(uses(&["tokens"], &[]), deleted), vec![Terminating], None),
        (with(uses(&[], &[]), deleted), vec![], None),
        (with(uses(&["tokens"], &[]), neighbours), vec![], None),
    ];
    for (index, (pod, reasons, by)) in cases.into_iter().enumerate() {
        let mut state = rolled_back();
        state.host.pods = vec![pod];

        let found = restart::restarts(&state).pop();

        let expected = (!reasons.is_empty()).then(|| (BTreeSet::from_iter(reasons), by.map(at)));
        assert_eq!(found.map(|it| (it.reasons, it.by)), expected, "{index}");
    }
}

#[test]
fn only_a_field_that_refers_to_an_object_counts_as_a_reference() {
    let spec = json!({
        "imagePullSecrets": [{"name": "s1"}],
        "volumes": [
            {"name": "no", "secret": {"secretName": "s2"}},
            {"azureFile": {"secretName": "s3"}},
            {"csi": {"nodePublishSecretRef": {"name": "s4"}, "volumeAttributes": {"secret": "no", "secretName": "no"}}},
            {"rbd": {"secretRef": {"name": "s5"}}},
            {"configMap": {"name": "c1"}},
        ],
        "initContainers": [{"name": "no", "envFrom": [{"configMapRef": {"name": "c2"}}]}],
        "containers": [{"env": [
            {"name": "no", "value": "no"},
            {"valueFrom": {"secretKeyRef": {"name": "s6"}}},
            {"valueFrom": {"configMapKeyRef": {"name": "c3"}}},
        ]}],
        "ephemeralContainers": [{"envFrom": [{"secretRef": {"name": "no"}}]}],
    });
    let pod = object(Kind::Pod, "web", json!({"spec": spec}));

    let config_maps = ["c1", "c2", "c3"].map(|name| (Kind::ConfigMap, name));
    let secrets = ["s1", "s2", "s3", "s4", "s5", "s6"].map(|name| (Kind::Secret, name));
    let expected = BTreeSet::from_iter(config_maps.into_iter().chain(secrets));
    let found = restart::references(&pod).into_keys();
    assert_eq!(BTreeSet::from_iter(found), expected);
}

fn lines(changes: &[Change]) -> Vec<String> {
    Vec::from_iter(changes.iter().map(|it| it.object.to_string()))
}

#[test]
fn an_object_goes_once_no_unfinished_pod_uses_it_and_the_records_go_last() {
    let mut state = rolled_back();
    let finished = |it: &mut Object| it.status["phase"] = "Failed".into();
    let strangers = |it: &mut Object| it.metadata.labels.clear();
    state.host.pods = vec![
        with(pod("job", &["garbled"], &["links"]), finished),
        with(pod("backup", &["key"], &[]), strangers),
        pod("web", &["tokens"], &["settings"]),
    ];

    let first = plan(&state);

    let expected = [
        "virtual nodes/node-a",
        "host configmaps/links",
        "host secrets/garbled",
        "host leases/pod-syncer-vc",
    ];
    assert_eq!(lines(&first.changes), expected);
    assert!(matches!(first.changes[0].action, Action::HandBack { .. }));
    assert_eq!((first.records.len(), first.kept.len()), (0, 5));

    state.host.pods.pop();
    assert!(plan(&state).records.is_empty());
    state.host.pods.pop();
    let last = plan(&state);
    assert_eq!((last.records.len(), last.kept.len()), (2, 0));
}

#[test]
fn the_only_pods_that_are_removed_are_this_clusters_stand_ins() {
    let stand_in = |name, cluster: &str| {
        with(pod(name, &[], &["links"]), |it| {
            it.metadata.annotations.clear();
            let labels = [(MANAGED_BY, cluster), (STAND_IN, "a")];
            it.metadata.labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        })
    };
    let forged = |it: &mut Object| drop(it.metadata.labels.insert(STAND_IN.into(), "a".into()));
    let mut state = rolled_back();
    state.host.mounts.clear();
    state.host.pods = vec![
        stand_in("ours", "vc"),
        stand_in("neighbours", "neighbour"),
        with(pod("tenants", &[], &[]), forged),
    ];

    let mut removed = lines(&plan(&state).changes);

    removed.retain(|line| line.contains("pods/"));
    assert_eq!(removed, ["host pods/ours"]);
}

#[test]
fn a_copy_goes_unless_vcluster_syncs_its_kind() {
    for (kind, setting) in [
        (Kind::PodDisruptionBudget, "podDisruptionBudgets"),
        (Kind::NetworkPolicy, "networkPolicies"),
        (Kind::Service, "services"),
        (Kind::EndpointSlice, "endpointSlices"),
    ] {
        let mut state = rolled_back();
        let marked = |marks| json!({"metadata": {"annotations": marks}});
        state.host.copies = vec![
            object(
                kind,
                "copy",
                marked(json!({OBJECT_NAME: "web", SENT: "{}"})),
            ),
            object(kind, "unrecorded", marked(json!({OBJECT_NAME: "db"}))),
            object(kind, "operators", json!({})),
        ];
        let ours = match kind {
            Kind::PodDisruptionBudget => &["copy", "unrecorded"][..],
            _ => &["copy"],
        };
        for (is_on, expected) in [(false, ours), (true, &[])] {
            configure(&mut state, &format!("sync.toHost.{setting}.enabled"), is_on);

            let changes = plan(&state).changes;

            let removed = changes.iter().filter(|it| it.object.kind == kind);
            assert_eq!(
                Vec::from_iter(removed.map(|it| &it.object.name)),
                expected,
                "{kind}"
            );
        }
    }
}

#[test]
fn a_node_loses_the_metrics_path_only_if_that_is_the_syncers() {
    const KEY: &str = "metrics.k8s.io/resource-metrics-path";
    for (path, is_removed) in [("/nodes/node-a/metrics/resource", true), ("/own", false)] {
        let mut state = rolled_back();
        let annotated = json!({"metadata": {"annotations": {KEY: path}}});
        state.tenant.nodes = vec![object(Kind::Node, "node-a", annotated)];

        let Action::HandBack { patch } = &plan(&state).changes[0].action else {
            panic!("the node is not handed back");
        };

        assert_eq!(
            patch["metadata"]["annotations"].get(KEY).is_some(),
            is_removed
        );
    }
}

#[test]
fn the_report_lists_the_most_urgent_pod_first_with_its_workload() {
    let owned = |kind, name, owner_kind: &str, owner: &str, controller: bool| {
        let owner =
            json!({"kind": owner_kind, "name": owner, "uid": owner, "controller": controller});
        object(
            kind,
            name,
            json!({"metadata": {"ownerReferences": [owner]}}),
        )
    };
    let mut state = rolled_back();
    state.host.pods = vec![
        pod("bare", &["key"], &[]),
        pod("db-0", &[], &["links"]),
        pod("web-1-a", &["tokens"], &["settings"]),
    ];
    state.tenant.owned = vec![
        owned(Kind::Pod, "bare", "ConfigMap", "no-controller", false),
        owned(Kind::Pod, "db-0", "StatefulSet", "db\x1b[2J", true),
        owned(Kind::Pod, "web-1-a", "ReplicaSet", "web-1", true),
        owned(Kind::ReplicaSet, "web-1", "Deployment", "web", true),
    ];
    let mut report = Report::new(false);

    report.restart = plan(&state).restarts;
    report.conclude();

    let expected = "\
RESTART BY            POD           WORKLOAD            WHY
2027-01-15T08:10:00Z  shop/web-1-a  Deployment/web      token expires, stale ConfigMap
-                     shop/bare     -                   stale Secret
-                     shop/db-0     StatefulSet/db [2J  stale service links

Restart these pods, and then run this again to remove what they use.
";
    assert_eq!(report.to_string(), expected);
}

#[test]
fn the_copy_of_a_resource_claim_stays_while_a_pod_names_it() {
    let mut state = rolled_back();
    let marks = json!({"metadata": {"annotations": {OBJECT_NAME: "gpu", SENT: "{}"}}});
    state.host.copies = vec![object(Kind::ResourceClaim, "gpu", marks)];
    let user = with(pod("train", &[], &[]), |pod| {
        pod.spec["resourceClaims"] = json!([{"resourceClaimName": "gpu"}])
    });
    for pods in [vec![user], vec![]] {
        state.host.pods = pods;
        let plan = plan(&state);
        let is_kept = plan.kept.iter().any(|it| it.name == "gpu");
        let is_removed = plan.changes.iter().any(|it| it.object.name == "gpu");
        assert_eq!([is_kept, !is_removed], [!state.host.pods.is_empty(); 2]);
    }
}
