//! These are requests that a correct syncer never sends, so no schedule has them. The oracle relies
//! on the server refusing them.

use serde_json::{Value, json};
use simulator::{
    Request,
    Verb::{self, Delete, Get, Merge, Post, Put, Strategic},
};

pub const PODS: &str = "/api/v1/namespaces/edge/pods";
const NODES: &str = "/api/v1/nodes";
const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";
const MAPS: &str = "/api/v1/namespaces/edge/configmaps";

fn pod(name: &str, patch: Value) -> Request {
    let spec = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 900,
        "containers": [{"name": "app", "image": "app"}],
    });
    let mut pod = json!({"metadata": {"name": name}, "spec": spec});
    json_patch::merge(&mut pod, &patch);
    Request::new(Post, PODS, pod)
}

fn on(verb: Verb, target: &str, body: Value) -> Request {
    Request::new(verb, format!("{PODS}/{target}"), body)
}

fn bind(name: &str, mut metadata: Value) -> Request {
    metadata["name"] = name.into();
    on(
        Post,
        &format!("{name}/binding"),
        json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": "node"}}),
    )
}

fn container_state(name: &str, state: Value) -> Request {
    let container = json!({
        "name": "app",
        "image": "app",
        "imageID": "",
        "ready": false,
        "restartCount": 0,
        "state": state,
    });
    on(
        Merge,
        &format!("{name}/status"),
        json!({"status": {"containerStatuses": [container]}}),
    )
}

pub fn requests() -> Vec<Request> {
    let namespace = Request::new(
        Post,
        "/api/v1/namespaces",
        json!({"metadata": {"name": "edge"}}),
    );
    [
        vec![namespace],
        preconditions(),
        bindings(),
        edits(),
        statuses(),
        deletions(),
        nodes(),
        other_kinds(),
    ]
    .concat()
}

fn preconditions() -> Vec<Request> {
    let map = |metadata: Value| json!({"metadata": metadata, "data": {"key": "value"}});
    vec![
        Request::new(
            Post,
            "/api/v1/namespaces/missing/configmaps",
            map(json!({"name": "map"})),
        ),
        Request::new(Post, MAPS, map(json!({"name": "map"}))),
        Request::new(Put, format!("{MAPS}/map"), map(json!({"name": "map"}))),
        Request::new(
            Put,
            format!("{MAPS}/map"),
            map(json!({"name": "map", "resourceVersion": "1"})),
        ),
        Request::new(
            Put,
            format!("{MAPS}/map"),
            map(json!({"name": "map", "uid": "another"})),
        ),
        Request::new(
            Put,
            format!("{MAPS}/missing"),
            map(json!({"name": "missing"})),
        ),
        Request::new(
            Delete,
            format!("{MAPS}/map"),
            json!({"preconditions": {"uid": "another"}}),
        ),
        pod("guarded", json!({})),
        pod("guarded", json!({})),
        on(Get, "missing", Value::Null),
        on(Merge, "missing/status", json!({})),
        on(Merge, "guarded", json!({"metadata": {"labels": {}}})),
        on(
            Merge,
            "guarded",
            json!({"metadata": {"resourceVersion": "1", "labels": {"a": "b"}}}),
        ),
        on(
            Merge,
            "guarded/status",
            json!({"metadata": {"uid": "another"}}),
        ),
        on(
            Delete,
            "guarded",
            json!({"preconditions": {"uid": "another"}}),
        ),
        on(
            Delete,
            "guarded",
            json!({"preconditions": {"resourceVersion": "1"}}),
        ),
    ]
}

fn bindings() -> Vec<Request> {
    let gates = json!([{"name": "example.com/gate"}]);
    vec![
        pod("bound", json!({})),
        bind("bound", json!({"uid": "another"})),
        bind("bound", json!({"resourceVersion": "1"})),
        bind("bound", json!({"annotations": {"a": "b"}})),
        bind("bound", json!({})),
        bind("missing", json!({})),
        pod(
            "gated",
            json!({"spec": {"schedulingGates": gates, "nodeName": "node"}}),
        ),
        pod("gated", json!({"spec": {"schedulingGates": gates}})),
        bind("gated", json!({})),
        on(Merge, "bound", json!({"spec": {"schedulingGates": gates}})),
    ]
}

fn edits() -> Vec<Request> {
    let sized = |cpu: &str| {
        json!({
            "spec": {
                "containers": [{
                    "name": "app",
                    "image": "app",
                    "resources": {"requests": {"cpu": cpu}},
                }],
            },
        })
    };
    let debug =
        |name: &str| json!({"spec": {"ephemeralContainers": [{"name": name, "image": "debug"}]}});
    vec![
        pod("edited", debug("early")),
        pod("edited", sized("1")),
        on(
            Merge,
            "edited",
            json!({"spec": {"activeDeadlineSeconds": 50, "tolerations": [{"key": "a", "operator": "Exists"}]}}),
        ),
        on(
            Merge,
            "edited",
            json!({"spec": {"activeDeadlineSeconds": 60}}),
        ),
        on(Merge, "edited", json!({"spec": {"tolerations": null}})),
        on(Merge, "edited", json!({"spec": {"nodeName": "node"}})),
        on(Merge, "edited", json!({"status": {"phase": "Running"}})),
        on(Strategic, "edited", sized("2")),
        on(Strategic, "edited/resize", sized("2")),
        on(Strategic, "bound/resize", sized("2")),
        container_state(
            "edited",
            json!({"running": {"startedAt": "2027-01-01T00:00:00Z"}}),
        ),
        on(Strategic, "edited/resize", sized("3")),
        on(Strategic, "edited/ephemeralcontainers", debug("first")),
        on(Strategic, "edited/ephemeralcontainers", debug("second")),
    ]
}

fn statuses() -> Vec<Request> {
    let ready = |status: &str, generation: Value| {
        json!({
            "status": {
                "observedGeneration": generation,
                "conditions": [{"type": "Ready", "status": status, "observedGeneration": generation}],
            },
        })
    };
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let newer = json!({
        "name": "app",
        "image": "app",
        "imageID": "",
        "ready": false,
        "restartCount": 0,
        "state": {},
        "resources": {},
        "volumeMounts": mounts,
    });
    vec![
        pod("reported", json!({"status": {"phase": "Running"}})),
        on(
            Merge,
            "reported/status",
            json!({"metadata": {"annotations": {"a": "b"}}, "spec": {"activeDeadlineSeconds": 5}}),
        ),
        on(Merge, "reported/status", ready("True", 1.into())),
        on(Merge, "reported/status", ready("False", Value::Null)),
        container_state(
            "reported",
            json!({"terminated": {"exitCode": 1, "finishedAt": "2027-01-01T00:00:00Z"}}),
        ),
        container_state("reported", json!({"running": {}})),
        pod("newer", json!({})),
        on(
            Merge,
            "newer/status",
            json!({"status": {"containerStatuses": [newer]}}),
        ),
        on(
            Strategic,
            "newer/ephemeralcontainers",
            json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug"}]}}),
        ),
        on(Merge, "newer", json!({"metadata": {"labels": {"a": "b"}}})),
        on(
            Merge,
            "reported/status",
            json!({"status": {"qosClass": null}}),
        ),
        on(
            Merge,
            "reported/status",
            json!({"status": {"qosClass": "Burstable"}}),
        ),
    ]
}

fn deletions() -> Vec<Request> {
    let delete = |name, grace: Option<i64>| on(Delete, name, json!({"gracePeriodSeconds": grace}));
    let fail = |name: &str| {
        on(
            Merge,
            &format!("{name}/status"),
            json!({"status": {"phase": "Failed"}}),
        )
    };
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    vec![
        pod("unbound", json!({})),
        delete("unbound", Some(30)),
        pod("ended", json!({"spec": {"nodeName": "node"}})),
        fail("ended"),
        delete("ended", None),
        pod("graceful", json!({"spec": {"nodeName": "node"}})),
        delete("graceful", None),
        delete("graceful", Some(1000)),
        delete("graceful", Some(600)),
        fail("graceful"),
        delete("graceful", None),
        delete("graceful", Some(0)),
        pod("held", finalizers(json!(["example.com/a"]))),
        delete("held", None),
        delete("held", Some(0)),
        bind("held", json!({})),
        on(
            Merge,
            "held",
            finalizers(json!(["example.com/a", "example.com/b"])),
        ),
        on(Merge, "held", finalizers(Value::Null)),
    ]
}

fn nodes() -> Vec<Request> {
    let drivers = |id: &str| {
        json!({
            "metadata": {"name": "node"},
            "spec": {"drivers": [{"name": "disk.example", "nodeID": id, "topologyKeys": null}]},
        })
    };
    vec![
        Request::new(
            Post,
            NODES,
            json!({"metadata": {"name": "node"}, "spec": {"providerID": "a://1"}}),
        ),
        Request::new(
            Merge,
            format!("{NODES}/node"),
            json!({"spec": {"providerID": "a://2"}}),
        ),
        Request::new(
            Merge,
            format!("{NODES}/node"),
            json!({"status": {"phase": "Running"}}),
        ),
        Request::new(
            Merge,
            format!("{NODES}/node/status"),
            json!({"spec": {"unschedulable": true}}),
        ),
        Request::new(Post, CSI_NODES, drivers("1")),
        Request::new(Merge, format!("{CSI_NODES}/node"), drivers("2")),
    ]
}

/// Returns requests for Services, claims and Leases, since the schedules of a short run may not
/// cover them.
fn other_kinds() -> Vec<Request> {
    let ports = |port: u16| json!([{"port": port, "protocol": "TCP"}]);
    let kinds = [
        (
            "/api/v1/namespaces/edge/services",
            json!({"clusterIP": "10.96.9.9", "ports": ports(80)}),
            json!({"ports": ports(81)}),
        ),
        (
            "/api/v1/namespaces/edge/persistentvolumeclaims",
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}),
            json!({"volumeName": "disk"}),
        ),
        (
            "/apis/coordination.k8s.io/v1/namespaces/edge/leases",
            json!({"holderIdentity": "first", "leaseDurationSeconds": 15}),
            json!({"holderIdentity": null}),
        ),
    ];
    let life = |(collection, spec, change): (&str, Value, Value)| {
        let path = format!("{collection}/one");
        let stale = json!({"metadata": {"name": "one", "resourceVersion": "1"}, "spec": spec});
        [
            Request::new(
                Post,
                collection,
                json!({"metadata": {"name": "one"}, "spec": spec}),
            ),
            Request::new(Merge, &path, json!({"spec": change})),
            Request::new(Put, &path, stale),
            Request::new(Delete, &path, json!({})),
        ]
    };
    kinds.into_iter().flat_map(life).collect()
}
