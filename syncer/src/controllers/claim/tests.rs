//! Checks the plans for a claim, its volume and the storage classes.

use serde_json::{Value, json};

use super::{
    classes, events,
    plan::{SELECTED_NODE, Snapshot, plan},
    released,
    translate::{check, translate},
    volume,
};
use crate::{
    Planner,
    api::{Claim, Event, Key, PersistentVolume, StorageClass, View},
    cluster::claims::NOT_ON_HOST,
    copied,
    fixtures::{self, now, summary, terminating, with},
    object::marks,
    plan::Plan,
};

fn planner() -> Planner {
    let mut planner = fixtures::planner();
    planner.options.allow_storage_class = vec!["slow".into(), "fast".into()];
    planner
}

fn new_claim() -> Value {
    json!({
        "metadata": {"name": "data", "namespace": "shop", "uid": "v1"},
        "spec": {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        "status": {"phase": "Pending"},
    })
}

fn metadata(metadata: Value) -> Value {
    json!({"metadata": metadata})
}

fn size(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn bound(volume: &str) -> Value {
    json!({"spec": {"volumeName": volume}, "status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}})
}

fn host_volume() -> Value {
    json!({"spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Delete",
        "nodeAffinity": {"required": {}}, "csi": {"driver": "secret.example.com", "volumeHandle": "vol-1"},
    }})
}

/// Each object is null if it does not exist.
#[derive(Clone, Default)]
struct Story {
    source: Value,
    copy: Value,
    volume: Value,
    host_volume: Value,
    node: Option<&'static str>,
}

impl Story {
    fn plan(&self) -> Plan {
        fn some(object: &Value) -> Option<&Value> {
            Some(object).filter(|it| !it.is_null())
        }
        let claims = copied::Snapshot {
            planner: &planner(),
            key: &Key::new("shop", "data"),
            source: some(&self.source),
            on_host: some(&self.copy),
            is_live: true,
            owner: Some(json!({"uid": "owner"})),
        };
        plan(&Snapshot {
            claims: &claims,
            volume: some(&self.volume).map(PersistentVolume::of),
            host_volume: some(&self.host_volume).map(PersistentVolume::of),
            node: self.node,
            waits_for_original: false,
            now: now(),
        })
    }

    /// Makes the plan's writes, and names them.
    fn step(&mut self) -> String {
        let plan = self.plan();
        for action in &plan.actions {
            let object = match (action.side(), action.kind()) {
                (crate::Side::Host, _) => &mut self.copy,
                (_, "PersistentVolume") => &mut self.volume,
                _ => &mut self.source,
            };
            json_patch::merge(object, &action.body);
        }
        summary(&plan)
    }

    fn unbound() -> Self {
        let mut story = Self {
            source: new_claim(),
            ..Self::default()
        };
        let steps = [(); 4].map(|()| story.step());
        assert_eq!(
            steps,
            ["Update virtual", "Create host", "Update virtual", ""]
        );
        story
    }

    fn bound() -> Self {
        let mut story = Self::unbound();
        (story.copy, story.host_volume) = (with(story.copy, bound("host-volume")), host_volume());
        assert_eq!(story.step(), "Create virtual");
        story.source = with(story.source, bound("pvc-v1"));
        story
    }
}

#[test]
fn a_claim_gets_only_a_new_volume_or_a_clone_of_its_neighbour() {
    let source = |it: Value| json!({"spec": {"dataSourceRef": with(json!({"kind": "PersistentVolumeClaim", "name": "a"}), it)}});
    let old_style = |class| {
        metadata(json!({"annotations": {"volume.beta.kubernetes.io/storage-class": class}}))
    };
    for (patch, refusal) in [
        (json!({}), ""),
        (
            json!({"spec": {"storageClassName": "other"}}),
            "--allow-storage-class",
        ),
        (old_style("other"), "--allow-storage-class"),
        (old_style("slow"), ""),
        (
            json!({"spec": {"storageClassName": ""}}),
            "no storage class",
        ),
        (json!({"spec": {"selector": {}}}), "selector"),
        (
            json!({"spec": {"volumeAttributesClassName": "gold"}}),
            "VolumeAttributesClass",
        ),
        (source(json!({})), ""),
        (source(json!({"namespace": "other"})), "data source"),
        (source(json!({"apiGroup": "example.com"})), "data source"),
        (
            json!({"spec": {"dataSource": {"kind": "VolumeSnapshot", "name": "a"}}}),
            "data source",
        ),
    ] {
        let why = check(&planner(), Claim::of(&with(new_claim(), patch.clone())))
            .err()
            .unwrap_or_default();
        assert!(
            why.contains(refusal) && why.is_empty() == refusal.is_empty(),
            "{patch}: {why}"
        );
    }
    let clone = with(
        new_claim(),
        with(
            source(json!({})),
            json!({"spec": {"future": "host-object"}}),
        ),
    );
    let spec = translate(&planner(), Claim::of(&clone))
        .take(Claim::SPEC)
        .into_json();
    assert_eq!(
        spec,
        with(new_claim(), source(json!({"name": "a-x-shop-x-vc"})))["spec"]
    );
}

#[test]
fn a_host_claim_is_deleted_only_for_its_own_deleted_claim_and_is_never_made_twice() {
    let (same, gone) = (|| json!({}), || Value::Null);
    let finalizers = |list: Value| with(terminating(0), metadata(json!({"finalizers": list})));
    let another = || json!({"metadata": {"uid": "v2", "annotations": null}, "spec": {"volumeName": null}, "status": {"phase": "Pending"}});
    let left_over = |value| metadata(json!({"labels": {marks::LEFT_OVER: value}}));
    let retain = || json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    let tenants = || metadata(json!({"labels": null, "annotations": null}));
    let owned = metadata(json!({"ownerReferences": [{"kind": "Service", "name": "vc"}]}));
    let refused = "Status virtual, SyncRefused, confirm";
    for (what, [source, copy, volume, host_volume], expected) in [
        ("at rest", [same(), same(), same(), same()], ""),
        (
            "deleted",
            [terminating(0), same(), same(), same()],
            "Delete host, Update virtual, confirm",
        ),
        (
            "deleted, and in use",
            [
                finalizers(json!([marks::HOST_CLAIM, "kubernetes.io/pvc-protection"])),
                same(),
                same(),
                same(),
            ],
            "",
        ),
        (
            "deleted, and retained by the tenant",
            [terminating(0), same(), retain(), same()],
            "Update virtual, confirm",
        ),
        (
            "deleted, and retained by the host",
            [terminating(0), same(), retain(), retain()],
            "Delete host, Update virtual, confirm",
        ),
        (
            "gone unseen",
            [gone(), same(), gone(), same()],
            "Update host, confirm",
        ),
        ("reported", [gone(), left_over("true"), gone(), same()], ""),
        (
            "back",
            [same(), left_over("true"), same(), same()],
            "Update host",
        ),
        (
            "another of its name",
            [another(), left_over("true"), gone(), same()],
            "Status virtual, SyncRefused",
        ),
        (
            "another, deleted",
            [
                with(another(), terminating(0)),
                left_over("adopt"),
                gone(),
                same(),
            ],
            "Update virtual, confirm",
        ),
        (
            "another, and no UID on the host",
            [
                another(),
                metadata(json!({"annotations": {marks::OBJECT_UID: null}})),
                gone(),
                same(),
            ],
            "Update host, Status virtual, SyncRefused, confirm",
        ),
        (
            "adopted",
            [another(), left_over("adopt"), gone(), same()],
            "Update virtual, Update host",
        ),
        (
            "another, while the last goes",
            [another(), terminating(0), gone(), same()],
            "",
        ),
        ("vanished", [same(), gone(), same(), gone()], refused),
        (
            "vanished before it was shown as bound",
            [
                json!({"spec": {"volumeName": null}}),
                gone(),
                gone(),
                gone(),
            ],
            refused,
        ),
        (
            "vanished, and unmarked",
            [
                metadata(json!({"annotations": null})),
                gone(),
                same(),
                gone(),
            ],
            refused,
        ),
        (
            "bound to the tenant's own volume",
            [same(), same(), tenants(), same()],
            "Status virtual, SyncRefused",
        ),
        ("vcluster's", [same(), owned, same(), same()], "Update host"),
        (
            "expanded",
            [size("2Gi"), same(), same(), same()],
            "Update host",
        ),
        (
            "smaller after a restore",
            [size("500Mi"), same(), same(), same()],
            "",
        ),
        (
            "grown",
            [
                same(),
                json!({"status": {"capacity": {"storage": "2Gi"}}}),
                same(),
                json!({"spec": {"capacity": {"storage": "2Gi"}}}),
            ],
            "Update virtual, Status virtual",
        ),
        (
            "retained by the host",
            [same(), same(), same(), retain()],
            "Update virtual",
        ),
        (
            "retained by the tenant",
            [same(), same(), retain(), same()],
            "",
        ),
        (
            "found again",
            [
                json!({"status": {"conditions": [{"type": NOT_ON_HOST}]}}),
                same(),
                same(),
                same(),
            ],
            "Status virtual",
        ),
    ] {
        let story = Story::bound();
        let story = Story {
            source: with(story.source, source),
            copy: with(story.copy, copy),
            volume: with(story.volume, volume),
            host_volume: with(story.host_volume, host_volume),
            node: None,
        };
        assert_eq!(summary(&story.plan()), expected, "{what}");
    }
    assert_eq!(
        Story::bound().copy["metadata"]["ownerReferences"],
        Value::Null
    );
}

#[test]
fn the_host_learns_the_node_and_the_scheduler_learns_when_it_is_turned_down() {
    let mut story = Story::unbound();
    story.source["metadata"]["annotations"][SELECTED_NODE] = "n1".into();
    story.node = Some("n1");
    assert_eq!([story.step(), story.step()], ["Update host", ""]);
    assert_eq!(story.copy["metadata"]["annotations"][SELECTED_NODE], "n1");

    story.copy = with(
        story.copy,
        metadata(json!({"annotations": {SELECTED_NODE: null}})),
    );

    assert_eq!(story.step(), "Update virtual, Update host");
    assert_eq!(
        story.source["metadata"]["annotations"][SELECTED_NODE],
        Value::Null
    );
    story.source["metadata"]["annotations"][SELECTED_NODE] = "n2".into();
    story.node = Some("n2");
    assert_eq!(story.step(), "Update host");
    assert_eq!(story.copy["metadata"]["annotations"][SELECTED_NODE], "n2");
}

#[test]
fn a_volume_shows_nothing_of_the_hosts_storage_and_goes_unless_it_is_retained() {
    let shown = Story::bound().volume;
    assert!(
        !["secret", "vol-1", "host-volume"]
            .iter()
            .any(|it| shown.to_string().contains(it)),
        "{shown}"
    );
    assert_eq!(
        shown["spec"]["nodeAffinity"],
        host_volume()["spec"]["nodeAffinity"]
    );
    assert_eq!(
        volume::name_for(Claim::of(&new_claim())),
        shown["metadata"]["name"]
    );

    let released = || json!({"status": {"phase": "Released"}});
    for (patch, is_due) in [
        (json!({}), false),
        (released(), true),
        (
            with(
                released(),
                json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
            ),
            false,
        ),
        (with(metadata(json!({"labels": null})), released()), false),
    ] {
        assert_eq!(
            released::is_due(PersistentVolume::of(&with(shown.clone(), patch))),
            is_due
        );
    }
}

#[test]
fn a_host_event_shows_under_the_tenants_names() {
    let story = Story::bound();
    let copy = with(story.copy, metadata(json!({"uid": "h1"})));
    let message = "made pvc-h1 for host/data-x-shop-x-vc";
    for (kind, reason, uid, expected) in [
        (
            "Normal",
            "ProvisioningSucceeded",
            "h1",
            Some("ProvisioningSucceeded"),
        ),
        ("Normal", "WaitForFirstConsumer", "h1", None),
        ("Warning", "Other", "h1", Some("HostWarning")),
        ("Warning", "ProvisioningFailed", "earlier", None),
    ] {
        let event = json!({"type": kind, "reason": reason, "message": message, "involvedObject": {"uid": uid}});
        let report = events::report(
            &planner(),
            Event::of(&event),
            Claim::of(&story.source),
            Claim::of(&copy),
        );
        let shown = report.map(|it| (it.notice.reason, it.notice.message));
        assert_eq!(
            shown,
            expected.map(|it| (it, "made pvc-v1 for shop/data".into()))
        );
    }
}

#[test]
fn the_tenant_sees_each_allowed_class_and_one_default() {
    let is_default = || {
        metadata(json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}))
    };
    let class = |name| json!({"metadata": {"name": name}, "provisioner": "secret.example.com", "parameters": {"key": "secret"}, "reclaimPolicy": "Delete"});
    let plan = |[fast, slow]: [Value; 2], shown: Option<&Value>| {
        let allowed = [with(class("fast"), fast), with(class("slow"), slow)]
            .into_iter()
            .filter(|it| !it.is_null());
        classes::plan(
            &planner(),
            "fast",
            &Vec::from_iter(allowed.map(StorageClass::from_json)),
            shown.map(StorageClass::of),
        )
    };
    let same = || json!({});
    let shown = plan([same(), same()], None).actions.remove(0).body;
    assert!(!shown.to_string().contains("secret"), "{shown}");
    for (what, on_host, of_shown, expected) in [
        ("at rest", [same(), same()], same(), ""),
        (
            "the host's default",
            [is_default(), same()],
            same(),
            "Update virtual",
        ),
        (
            "the first that is left",
            [same(), Value::Null],
            same(),
            "Update virtual",
        ),
        (
            "expandable",
            [json!({"allowVolumeExpansion": true}), same()],
            same(),
            "Update virtual",
        ),
        (
            "made again",
            [json!({"reclaimPolicy": "Retain"}), same()],
            same(),
            "Delete virtual",
        ),
        ("gone", [Value::Null, same()], same(), "Delete virtual"),
        (
            "the tenant's own",
            [Value::Null, same()],
            metadata(json!({"labels": null})),
            "",
        ),
    ] {
        assert_eq!(
            summary(&plan(on_host, Some(&with(shown.clone(), of_shown)))),
            expected,
            "{what}"
        );
    }
}

#[test]
fn a_claim_shows_for_which_node_its_volume_was_made_once_that_is_settled() {
    let provisioner = "volume.kubernetes.io/storage-provisioner";
    let annotations = json!({SELECTED_NODE: "n1", provisioner: "secret.example.com"});
    let mut story = Story::unbound();
    story.copy = with(story.copy, metadata(json!({"annotations": annotations})));
    story.step();
    assert!(story.source["metadata"]["annotations"][SELECTED_NODE].is_null());

    (story.copy, story.host_volume) = (with(story.copy, bound("host-volume")), host_volume());
    let steps = [(); 3].map(|()| story.step());

    assert_eq!(steps, ["Update virtual", "Create virtual", ""]);
    let shown = &story.source["metadata"]["annotations"];
    assert_eq!(
        [&shown[SELECTED_NODE], &shown[provisioner]],
        ["n1", "pod-syncer/host"]
    );
}
