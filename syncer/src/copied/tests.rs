//! Tests the shared life cycle with a made-up kind whose spec goes down and whose status comes up.

use serde_json::{Value, json};

use super::{CopiedKind, plan::Snapshot};
use crate::{
    api::{Any, ApiResource, Key, Resource, View},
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
    translate: |_, source, copy| {
        let size = source.json()["spec"]["size"]
            .as_u64()
            .ok_or("It has no size.")?;
        copy.json_mut()["spec"]["size"] = size.into();
        Ok(())
    },
    status: Some(|copy, source| {
        if let Some(status) = copy.json().get("status") {
            source.json_mut()["status"] = status.clone();
        }
    }),
};

fn plan(source: Option<&Value>, on_host: Option<&Value>) -> Plan {
    WIDGETS.plan(&Snapshot {
        planner: &planner(),
        key: &Key::new("shop", "a-x-b"),
        source,
        on_host,
        own: &|copy| copy["metadata"]["ownerReferences"] = json!([{"uid": "owner"}]),
    })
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
    let ready = || Some(json!({"status": {"ready": true}}));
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
        ("a new status", same(), ready(), "Status virtual"),
        ("a status that is shown", ready(), ready(), ""),
        ("refused", size(Value::Null), none(), "SyncRefused"),
        (
            "a refused edit",
            size(Value::Null),
            ready(),
            "Status virtual, SyncRefused",
        ),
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
            managed_by(json!("other")),
            "HostNameTaken",
        ),
        ("deleted", none(), same(), "Delete host"),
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
            "patch widgets/status.example.com cluster-wide",
        ]
    );
}
