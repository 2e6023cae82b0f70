//! What a container finds around it: its files, its token, its name and its neighbours.

use e2e::object::{merged, phase};
use e2e::real_node::RealNode;
use serde_json::{Value, json};

use crate::running;

fn named(kind: &str, name: &str, rest: Value) -> Value {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    merged(object, &rest)
}

fn field(path: &str) -> Value {
    json!({"fieldRef": {"fieldPath": path}})
}

#[tokio::test]
async fn a_container_reads_a_config_map_and_a_secret_and_sees_them_change() {
    let tenant = RealNode::tenant().await;
    let settings = named("ConfigMap", "settings", json!({"data": {"colour": "red"}}));
    let login = named("Secret", "login", json!({"stringData": {"word": "first"}}));
    tenant.create_object(settings).await;
    tenant.create_object(login).await;
    let reader = running(
        "echo env $colour $WORD; \
         while :; do echo files $(cat /settings/colour) $(cat /login/word); sleep 1; done",
        json!({
            "envFrom": [{"configMapRef": {"name": "settings"}}],
            "env": [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "word"}}}],
            "volumeMounts": [
                {"name": "settings", "mountPath": "/settings"},
                {"name": "login", "mountPath": "/login"},
            ],
        }),
    );
    let volumes = json!({"spec": {"volumes": [
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "login", "secret": {"secretName": "login"}},
    ]}});
    let pod = tenant.pod_with("reader", merged(reader, &volumes)).await;
    let app = tenant.container(&pod, "app").await;
    app.prints("env red first").await;
    app.prints("files red first").await;

    for (object, change) in [
        ("configmaps/settings", json!({"data": {"colour": "blue"}})),
        ("secrets/login", json!({"stringData": {"word": "second"}})),
    ] {
        tenant.api().patch(&tenant.path(object), &change).await;
    }

    app.prints("files blue second").await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_container_reads_its_virtual_self_from_the_downward_api_and_sees_it_change() {
    let tenant = RealNode::tenant().await;
    let account = named("ServiceAccount", "robot", json!({}));
    tenant.create_object(account).await;
    let reader = running(
        "echo env $NAME $NAMESPACE $UID $ACCOUNT $RELEASE $NODE $(hostname); \
         while :; do echo files $(cat /self/name) $(cat /self/labels); sleep 1; done",
        json!({
            "env": [
                {"name": "NAME", "valueFrom": field("metadata.name")},
                {"name": "NAMESPACE", "valueFrom": field("metadata.namespace")},
                {"name": "UID", "valueFrom": field("metadata.uid")},
                {"name": "ACCOUNT", "valueFrom": field("spec.serviceAccountName")},
                // On the host this label has another key.
                {"name": "RELEASE", "valueFrom": field("metadata.labels['release']")},
                {"name": "NODE", "valueFrom": field("spec.nodeName")},
            ],
            "volumeMounts": [{"name": "self", "mountPath": "/self"}],
        }),
    );
    let files = [
        merged(field("metadata.name"), &json!({"path": "name"})),
        merged(field("metadata.labels"), &json!({"path": "labels"})),
    ];
    let rest = json!({
        "metadata": {"labels": {"release": "stable"}},
        "spec": {"serviceAccountName": "robot", "volumes": [{"name": "self", "downwardAPI": {"items": files}}]},
    });
    let pod = tenant.pod_with("reader", merged(reader, &rest)).await;
    let app = tenant.container(&pod, "app").await;
    let (namespace, uid, node) = (tenant.namespace(), pod.uid(), RealNode::NAME);
    app.prints(&format!(
        "env reader {namespace} {uid} robot stable {node} reader"
    ))
    .await;
    app.prints(r#"files reader release="stable""#).await;

    pod.edit(json!({"metadata": {"labels": {"tier": "web"}}}))
        .await;

    app.prints(r#"files reader release="stable" tier="web""#)
        .await;
    tenant.comes_to_rest().await;
}

/// kubectl finds the server, its authority and the token as any client library in a pod does.
#[tokio::test]
async fn the_virtual_api_server_takes_a_container_for_its_virtual_service_account() {
    let tenant = RealNode::tenant().await;
    let account = named("ServiceAccount", "robot", json!({}));
    tenant.create_object(account).await;
    let robot = json!({"spec": {"serviceAccountName": "robot"}});
    let pod = tenant.pod_with("caller", robot).await;
    let app = tenant.container(&pod, "app").await;

    let reply = app.exec(&["kubectl", "auth", "whoami", "-o=json"]).await;

    let review: Value = serde_json::from_str(&reply.unwrap()).unwrap();
    let user = &review["status"]["userInfo"];
    let robot = format!("system:serviceaccount:{}:robot", tenant.namespace());
    assert_eq!(user["username"], robot);
    let bound_to = &user["extra"]["authentication.kubernetes.io/pod-uid"];
    assert_eq!(bound_to[0], pod.uid());
    let namespace = [
        "cat",
        "/var/run/secrets/kubernetes.io/serviceaccount/namespace",
    ];
    assert_eq!(app.exec(&namespace).await.unwrap(), tenant.namespace());
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_stateful_sets_pod_has_its_virtual_name_and_is_reached_by_it() {
    let tenant = RealNode::tenant().await;
    let labels = json!({"app": "db"});
    let headless = json!({"spec": {"clusterIP": "None", "selector": labels}});
    tenant.create_object(named("Service", "db", headless)).await;
    let server = running(
        "mkdir /www; hostname -f | tee /www/index.html; httpd -f -h /www",
        json!({}),
    );
    let template = merged(server, &json!({"metadata": {"labels": labels}}));
    let spec =
        json!({"serviceName": "db", "selector": {"matchLabels": labels}, "template": template});
    let set = named(
        "StatefulSet",
        "db",
        json!({"apiVersion": "apps/v1", "spec": spec}),
    );
    tenant.create_object(set).await;
    let full_name = format!("db-0.db.{}.svc.cluster.local", tenant.namespace());

    let is_running = |pod: &Value| phase(pod) == "Running";
    let first = tenant
        .api()
        .until(&tenant.path("pods/db-0"), "runs", is_running)
        .await;
    let server = tenant.container(&tenant.pod_of(&first), "app").await;
    server.prints(&full_name).await;

    // The short name takes the tenant's search path, CoreDNS, and the address that was mirrored.
    let client = running(
        "until timeout 10 wget -q -O - http://db-0.db; do sleep 2; done",
        json!({}),
    );
    let client = tenant.pod_with("client", client).await;
    tenant
        .container(&client, "app")
        .await
        .prints(&full_name)
        .await;
    assert_eq!(phase(&client.finishes().await), "Succeeded");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn service_links_expand_and_yield_to_a_containers_own_variables() {
    let tenant = RealNode::tenant().await;
    let ports = json!({"spec": {"ports": [{"port": 5432}]}});
    let db = tenant.create_object(named("Service", "db", ports)).await;
    let own = json!({"data": {"DB_PORT": "from-config-map"}});
    tenant.create_object(named("ConfigMap", "own", own)).await;
    let reader = running(
        "echo env $ADDRESS $DB_PORT $DB_PORT_5432_TCP_PROTO; sleep 3600",
        json!({
            "envFrom": [{"configMapRef": {"name": "own"}}],
            "env": [
                {"name": "ADDRESS", "value": "$(DB_SERVICE_HOST):$(DB_SERVICE_PORT)"},
                {"name": "DB_PORT_5432_TCP_PROTO", "value": "from-env"},
            ],
        }),
    );

    let pod = tenant.pod_with("reader", reader).await;

    let address = e2e::object::text(&db["spec"]["clusterIP"]);
    let app = tenant.container(&pod, "app").await;
    app.prints(&format!("env {address}:5432 from-config-map from-env"))
        .await;
}

#[tokio::test]
async fn an_injected_container_that_cannot_start_is_shown_to_the_tenant() {
    let tenant = RealNode::tenant().await;
    let version = "admissionregistration.k8s.io/v1beta1";
    let metadata = json!({"name": tenant.namespace()});
    let breaks = "[JSONPatch{op: 'replace', path: '/spec/initContainers/0/image', value: 'none:1'},
        JSONPatch{op: 'replace', path: '/spec/initContainers/0/imagePullPolicy', value: 'Never'}]";
    let ours = json!({"vcluster.loft.sh/namespace": tenant.namespace()});
    let creates = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [creates], "objectSelector": {"matchLabels": ours}},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": breaks}}],
    });
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        (
            "MutatingAdmissionPolicyBinding",
            json!({"policyName": tenant.namespace()}),
        ),
    ] {
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        tenant.host().create(&object).await;
    }
    let probe = json!({"metadata": {"labels": ours}, "spec": {"initContainers": [{"name": "a", "image": "a"}]}});
    let probe = merged(e2e::object::pod("probe"), &probe);
    let dry_run = tenant.stage().host_path("pods?dryRun=All");
    e2e::eventually("the policy is in force", async || {
        let stored = tenant.host().try_post(&dry_run, &probe).await.ok()?;
        (stored["spec"]["initContainers"][0]["image"] == "none:1").then_some(())
    })
    .await;

    let pod = tenant
        .pod_with("db-0", json!({"spec": {"subdomain": "db"}}))
        .await;

    let waiting = |pod: &Value| crate::app(pod)["state"]["waiting"].clone();
    let says_why = |pod: &Value| waiting(pod)["reason"] == "ErrImageNeverPull";
    let stuck = pod.until("says why it waits", says_why).await;
    for said in [waiting(&stuck), pod.event("ErrImageNeverPull").await] {
        let message = e2e::object::text(&said["message"]);
        assert!(
            message.contains("pod-syncer-hosts") && message.contains("none:1"),
            "{message}"
        );
    }
}
