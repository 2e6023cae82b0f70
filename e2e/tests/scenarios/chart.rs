//! The Helm chart: what it refuses, what it installs, and that its permissions are enough.

use std::sync::Arc;

use e2e::helm::{Helm, portable_env, vcluster_values};
use e2e::object::{items, merged, text};
use e2e::{Kubeconfig, Stage};
use serde_json::{Value, json};

fn standalone(more: Value) -> Value {
    merged(
        json!({"name": "vc", "mode": "standalone", "standalone": {"kubeconfig": {"secret": "virtual"}}}),
        &more,
    )
}

fn monitored() -> Value {
    let on = json!({"enabled": true});
    json!({"name": "vc", "monitoring": {"serviceMonitor": on, "alerts": on, "dashboard": on}})
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or(&Value::Null)
}

#[tokio::test]
async fn it_lints_in_both_modes_and_has_the_binarys_version() {
    let helm = Helm::offline().await.unwrap();
    for values in [monitored(), standalone(monitored())] {
        helm.run(&["lint", "--strict", Helm::CHART], &values)
            .await
            .unwrap();
    }

    let objects = helm.template(&standalone(json!({}))).await.unwrap();
    let image =
        &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, concat!("pod-syncer:", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    let helm = Helm::offline().await.unwrap();
    let sidecar = |more| merged(json!({"name": "vc"}), &more);
    for (values, complaint) in [
        (json!({}), "set `name`"),
        (json!({"name": "My_Cluster"}), "name"),
        (sidecar(json!({"node": {"mode": "all"}})), "node"),
        (sidecar(json!({"nodes": {"mode": "some"}})), "mode"),
        (sidecar(json!({"nodes": {"linger": "a while"}})), "linger"),
        (
            sidecar(json!({"nodes": {"mode": "placeholder", "writeBack": ["a/"]}})),
            "writeBack",
        ),
        (
            sidecar(json!({"hostNamespace": "elsewhere"})),
            "hostNamespace",
        ),
        (
            sidecar(json!({"standalone": {"podDisruptionBudget": {"enabled": true}}})),
            "vcluster's pod",
        ),
        (
            sidecar(json!({"mode": "standalone"})),
            "standalone.kubeconfig.secret",
        ),
        (
            standalone(
                json!({"standalone": {"replicas": 2}, "leaderElection": {"enabled": false}}),
            ),
            "leaderElection",
        ),
    ] {
        let error = helm.template(&values).await.unwrap_err().to_string();
        let (_, said) = error.split_once("Error").unwrap();
        assert!(said.contains(complaint), "{values}: {error}");
    }
}

#[tokio::test]
async fn monitoring_is_opt_in_and_alerts_for_its_own_tenant() {
    let helm = Helm::offline().await.unwrap();
    let plain = helm.template(&json!({"name": "vc"})).await.unwrap();
    let objects = helm.template(&monitored()).await.unwrap();

    for kind in ["Service", "ServiceMonitor", "PrometheusRule"] {
        assert!(of_kind(&plain, kind).is_null(), "{kind}");
    }
    let (service, monitor) = (
        of_kind(&objects, "Service"),
        &of_kind(&objects, "ServiceMonitor")["spec"],
    );
    assert_eq!(
        service["spec"]["selector"],
        json!({"app": "vcluster", "release": "vc"})
    );
    assert_eq!(
        monitor["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
    for (key, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][key], *value);
    }
    let dashboard = objects
        .iter()
        .find_map(|object| object["data"]["pod-syncer.json"].as_str());
    serde_json::from_str::<Value>(dashboard.unwrap()).unwrap();

    let alerts = &of_kind(&objects, "PrometheusRule")["spec"];
    for alert in items(&alerts["groups"][0]["rules"]) {
        assert!(
            text(&alert["expr"]).contains(r#"tenant="team/vc""#),
            "{alert}"
        );
    }
}

#[tokio::test]
async fn every_value_is_a_flag_of_the_binary_and_every_flag_a_value() {
    let values = standalone(json!({
        "nodes": {"selector": "a=b,c", "images": true, "linger": "1m30s", "writeBack": ["a/", "b/"], "testNodeGrace": "5s"},
        "pods": {
            "workloadServiceAccount": "a", "apiAddress": "10.0.0.1:6443", "dnsAddress": "10.0.0.2", "waitForDns": true,
            "clusterDomain": "a.local", "hostsImage": "a",
            "allow": {"priorityClasses": ["a"], "runtimeClasses": ["a"], "schedulers": ["a"], "csiDrivers": ["a"]},
        },
        "leaderElection": {"leaseDuration": "20s"},
        "acceptPairing": "a",
    }));
    let objects = Helm::offline()
        .await
        .unwrap()
        .template(&values)
        .await
        .unwrap();
    let container = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    let help = std::process::Command::new(e2e::syncer_binary().unwrap())
        .args(["run", "--help"])
        .env_clear()
        .output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();

    let mut flags: Vec<_> = help
        .split([' ', '=', ']'])
        .filter(|word| word.starts_with("POD_SYNCER_"))
        .collect();
    flags.sort();
    flags.dedup();
    flags.retain(|flag| !["POD_SYNCER_HOST_KUBECONFIG", "POD_SYNCER_DRY_RUN"].contains(flag));
    let variables: Vec<_> = items(&container["env"])
        .iter()
        .map(|variable| text(&variable["name"]))
        .collect();
    assert_eq!(variables, flags);
}

/// Applies `virtual-rbac.yaml`, and returns a kubeconfig of its service account.
async fn virtual_account(stage: &Stage) -> Kubeconfig {
    let yaml = std::fs::read_to_string(format!("{}/virtual-rbac.yaml", Helm::CHART)).unwrap();
    for object in serde_saphyr::from_multiple::<Value>(&yaml).unwrap() {
        stage.virtual_cluster().apply(&object).await;
    }
    stage
        .virtual_cluster()
        .service_account("kube-system", "pod-syncer")
        .await
}

/// Runs the binary as the chart's container would run, through a pod's whole life.
async fn works_as(stage: &Arc<Stage>, account: Kubeconfig, container: &Value) {
    let mut launch = portable_env(container).fold(stage.launch(), |launch, (name, value)| {
        launch.env(name, value)
    });
    (launch.host, launch.tenant) = (account, virtual_account(stage).await);
    let syncer = launch.start().await;
    let report = crate::doctor::Report::of(syncer.launch(), &[]).await;
    report.assert_ok("host-permissions");
    report.assert_ok("virtual-permissions");

    let tenant = stage.tenant().await;
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    tenant.create_object(settings).await;
    let volumes = json!({"spec": {"volumes": [{"name": "a", "configMap": {"name": "settings"}}]}});
    let pod = tenant.pod_with("web", volumes).await;
    pod.runs().await;
    pod.event("Scheduled").await;
    pod.edit(json!({"metadata": {"labels": {"tier": "front"}}}))
        .await;
    pod.host_until("has the label", |pod| {
        pod["metadata"]["labels"]["tier"] == "front"
    })
    .await;
    pod.delete().await;
    pod.goes().await;

    let forbidden = syncer
        .metrics()
        .await
        .sum("pod_syncer_requests_total", &[("code", "403")]);
    assert_eq!(forbidden, 0.0);
}

async fn may(stage: &Stage, account: &str, verb: &str, resource: &str, namespace: &str) -> bool {
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{}:{account}", stage.host_namespace()),
        "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace},
    }});
    let reply = stage
        .host()
        .try_post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &review,
        )
        .await;
    reply.unwrap()["status"]["allowed"] == true
}

/// Installs the sidecar's release, and runs its container as vcluster's service account.
async fn sidecar_works(nodes: Value) -> Arc<Stage> {
    let stage = Stage::exclusive().await;
    let namespace = stage.host_namespace();
    let values = json!({"name": "vc", "nodes": nodes, "pods": {"dnsAddress": "10.96.0.10"}});
    Helm::on(stage.host())
        .await
        .unwrap()
        .install(namespace, &values)
        .await
        .unwrap();
    let config_map = stage
        .host()
        .get(&stage.host_path("configmaps/pod-syncer.vcluster"))
        .await;
    let values = vcluster_values(&config_map).unwrap();
    let container = &values["controlPlane"]["statefulSet"]["sidecarContainers"][0];
    assert!(
        container["readinessProbe"].is_null(),
        "it would take the tenant's API server down"
    );

    works_as(
        &stage,
        stage.host().service_account(namespace, "vc-vc").await,
        container,
    )
    .await;

    assert!(!may(&stage, "vc-vc", "list", "secrets", "kube-system").await);
    assert!(!may(&stage, "vc-vc", "list", "pods", "").await);
    stage
}

#[tokio::test]
async fn a_sidecar_with_placeholders_needs_nothing_cluster_wide() {
    let stage = sidecar_works(json!({"mode": "placeholder"})).await;
    assert!(!may(&stage, "vc-vc", "list", "nodes", "").await);
}

#[tokio::test]
async fn a_sidecar_with_used_nodes_cannot_change_them() {
    let stage = sidecar_works(json!({"mode": "used"})).await;
    assert!(may(&stage, "vc-vc", "list", "nodes", "").await);
    assert!(!may(&stage, "vc-vc", "patch", "nodes", "").await);
}

#[tokio::test]
async fn a_sidecar_with_all_nodes_writes_back_what_it_is_told_to() {
    let stage = sidecar_works(json!({"mode": "all", "writeBack": ["a.test/", "b.test/"]})).await;

    let node = "/api/v1/nodes/node-b";
    stage
        .virtual_cluster()
        .until(node, "exists", |_| true)
        .await;
    stage
        .virtual_cluster()
        .patch(node, &json!({"metadata": {"labels": {"b.test/rack": "7"}}}))
        .await;
    stage
        .host()
        .until(node, "has the label", |node| {
            node["metadata"]["labels"]["b.test/rack"] == "7"
        })
        .await;
}

#[tokio::test]
async fn a_standalone_release_is_admitted_as_restricted_and_may_live_in_another_namespace() {
    let stage = Stage::exclusive().await;
    let (host, own) = (
        stage.host(),
        format!("{}-operations", stage.host_namespace()),
    );
    host.create_namespace(&own).await;
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    host.patch(&format!("/api/v1/namespaces/{own}"), &restricted)
        .await;
    let values = standalone(json!({
        "hostNamespace": stage.host_namespace(),
        "standalone": {"replicas": 2, "podDisruptionBudget": {"enabled": true}},
    }));
    let helm = Helm::on(host).await.unwrap();

    helm.install(&own, &values).await.unwrap();

    let pods = format!("/api/v1/namespaces/{own}/pods");
    let pods = host
        .until(&pods, "are two", |pods| items(&pods["items"]).len() == 2)
        .await;
    let spec = &pods["items"][0]["spec"];
    assert_eq!(
        spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"],
        true
    );
    host.get(&format!(
        "/apis/policy/v1/namespaces/{own}/poddisruptionbudgets/pod-syncer"
    ))
    .await;
    let account = host
        .service_account(&own, text(&spec["serviceAccountName"]))
        .await;
    works_as(&stage, account, &spec["containers"][0]).await;

    helm.run(&["uninstall", "pod-syncer", "-n", &own], &Value::Null)
        .await
        .unwrap();
    let role = format!(
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/pod-syncer:{}:vc",
        stage.host_namespace()
    );
    host.until_gone(&role).await;
}
