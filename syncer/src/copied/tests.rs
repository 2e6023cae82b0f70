//! Tests the shared life cycle with a made-up kind.

use patch_rules::{Kind, Rules};
use serde_json::{Value, json};

use super::{CopiedKind, plan::Snapshot};
use crate::{
    api::{Any, ApiResource, Key, Resource, Service, View},
    cluster::Setup,
    fixtures::{planner, summary, with},
    object::marks,
    plan::Plan,
};

const WIDGETS: CopiedKind<Any> = CopiedKind {
    name: "widget",
    resource: Resource(&ApiResource::namespaced(
        "example.com/v1",
        "Widget",
        "widgets",
    )),
    rules: Kind::NetworkPolicy,
    exclusive_fields: &[],
    translate: |_, source, copy| {
        let size = source.json()["spec"]["size"]
            .as_u64()
            .ok_or("It has no size.")?;
        copy.json_mut()["spec"]["size"] = size.into();
        Ok(())
    },
};

fn plan(source: Option<&Value>, on_host: Option<&Value>) -> Plan {
    plan_with(&planner(), source, on_host)
}

fn plan_with(planner: &crate::Planner, source: Option<&Value>, on_host: Option<&Value>) -> Plan {
    let snapshot = Snapshot {
        planner,
        key: &Key::new("shop", "a-x-b"),
        source,
        on_host,
        is_live: true,
        owner: Some(json!({"uid": "owner"})),
    };
    WIDGETS.plan(&snapshot, Service::absent())
}

#[test]
fn each_state_of_a_source_and_its_copy_has_its_writes() {
    let source = json!({"metadata": {"name": "a-x-b", "namespace": "shop", "uid": "v1"}, "spec": {"size": 1}});
    let copy = plan(Some(&source), None).actions.remove(0).body;
    assert_eq!(copy["metadata"]["name"], "a-x-b-x-shop-x-vc");
    assert_eq!(
        copy["metadata"]["annotations"][marks::OBJECT_KIND],
        "example.com/v1, Kind=Widget"
    );

    let (same, none) = (|| Some(json!({})), || None);
    let size = |size: Value| Some(json!({"spec": {"size": size}}));
    let metadata = |metadata: Value| Some(json!({"metadata": metadata}));
    let namesake = || {
        metadata(
            json!({"annotations": {marks::OBJECT_NAME: "a", marks::OBJECT_NAMESPACE: "b-x-shop"}}),
        )
    };
    let unmarked = || metadata(json!({"labels": null, "annotations": null}));
    let managed_by = |cluster: Value| metadata(json!({"labels": {marks::MANAGED_BY: cluster}}));
    let cut = json!([{"part": "spec", "field": "size", "count": {"objects": 2, "values": 2}, "limit": {"objects": 1, "values": 1}}]);
    for (what, of_source, of_copy, expected) in [
        ("new", same(), none(), "Create host"),
        ("at rest", same(), same(), ""),
        ("edited", size(json!(2)), same(), "Update host"),
        ("edited on the host", same(), size(json!(2)), "Update host"),
        (
            "defaulted by the host",
            same(),
            Some(json!({"spec": {"colour": "red"}})),
            "",
        ),
        (
            "made again",
            metadata(json!({"uid": "v2"})),
            same(),
            "Update host",
        ),
        (
            "unowned",
            same(),
            metadata(json!({"ownerReferences": null})),
            "Update host",
        ),
        ("unlabelled", same(), managed_by(Value::Null), "Update host"),
        ("refused", size(Value::Null), none(), "SyncRefused"),
        ("a refused edit", size(Value::Null), same(), "SyncRefused"),
        (
            "too large",
            Some(json!({"pod-syncer/cut": cut})),
            none(),
            "SyncRefused",
        ),
        ("a namesake's copy", same(), namesake(), "HostNameTaken"),
        ("the host's own", same(), unmarked(), "HostNameTaken"),
        (
            "another cluster's",
            same(),
            metadata(
                json!({"labels": {marks::MANAGED_BY: "other"}, "annotations": {marks::SENT: null}}),
            ),
            "HostNameTaken",
        ),
        ("deleted", none(), same(), "Delete host, confirm"),
        (
            "being deleted",
            none(),
            metadata(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"})),
            "",
        ),
        ("deleted, beside a namesake's copy", none(), namesake(), ""),
        ("deleted, beside the host's own", none(), unmarked(), ""),
    ] {
        let source = of_source.map(|patch| with(source.clone(), patch));
        let on_host = of_copy.map(|patch| with(copy.clone(), patch));
        assert_eq!(
            summary(&plan(source.as_ref(), on_host.as_ref())),
            expected,
            "{what}"
        );
    }
}

#[test]
fn rules_shape_a_copy_once_and_can_deny_it() {
    let rules = "
        version: 1
        rules:
        - {name: team, kind: NetworkPolicy, to: host, set: {path: metadata.labels.team, value: a}}
        - {name: small, kind: NetworkPolicy, to: host, when: [{path: spec.size, equals: 9}], deny: too large}";
    let ruled = planner().rules(Rules::parse("rules.yaml", rules).unwrap());
    let source =
        |size| json!({"metadata": {"name": "a-x-b", "namespace": "shop"}, "spec": {"size": size}});

    let copy = plan_with(&ruled, Some(&source(1)), None)
        .actions
        .remove(0)
        .body;

    assert_eq!(copy["metadata"]["labels"]["team"], "a");
    for (size, on_host, expected) in [
        (1, Some(&copy), ""),
        (9, Some(&copy), "RuleDenied"),
        (9, None, "RuleDenied"),
    ] {
        assert_eq!(
            summary(&plan_with(&ruled, Some(&source(size)), on_host)),
            expected
        );
    }
    let without_rules = plan(Some(&source(1)), Some(&copy)).actions.remove(0).body;
    assert_eq!(without_rules["metadata"]["labels"], json!({"team": null}));
}

#[test]
fn a_kind_gets_the_permissions_of_its_watches_and_its_writes() {
    let mut setup = Setup::new(planner());
    WIDGETS.register(&mut setup);
    let all = setup.into_permissions();
    let of_widgets = all.iter().filter(|it| it.resource() == "widgets");
    assert_eq!(
        Vec::from_iter(of_widgets.map(ToString::to_string)),
        [
            "list, watch, create, patch, delete widgets.example.com in host",
            "get, list, watch widgets.example.com cluster-wide",
        ]
    );
}
