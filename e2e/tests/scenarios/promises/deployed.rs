//! Today's binary, with the variables and the probes that a released chart gave its container.

use e2e::object::{exit_code, items, text};
use e2e::{Launch, Permissions, Scope, Stage};
use serde_json::{Value, json};

use super::release::{Release, container};

async fn assert_answers_with(launch: &Launch, arguments: &[&str], keys: &str) {
    let mut command = tokio::process::Command::from(launch.command(arguments[0]));
    command.args(&arguments[1..]).args(["-o", "json"]);
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    for key in keys.split(' ') {
        assert!(answer.get(key).is_some(), "no {key} in {answer}");
    }
}

/// The values are those of `chart/every-value.yaml`.
fn assert_the_settings_shaped(host_pod: &Value) {
    for (field, value) in [
        ("/serviceAccountName", "workloads"),
        ("/hostAliases/0/ip", "10.96.0.20"),
        ("/dnsConfig/nameservers/0", "10.96.0.21"),
        ("/dnsConfig/searches/2", "shop.example"),
        ("/initContainers/0/image", "registry.example.com/shell:1"),
        ("/nodeSelector/kubernetes.io~1os", "linux"),
    ] {
        let found = host_pod["spec"].pointer(field);
        assert_eq!(found, Some(&json!(value)), "{field} of {host_pod}");
    }
}

#[tokio::test]
async fn the_released_settings_take_effect_through_a_pods_life() {
    for release in Release::with("chart/every-value.yaml") {
        let stage = Stage::exclusive().await;
        let (host, tenant) = (stage.host(), stage.tenant().await);
        let permissions = Permissions::least().with_leases();
        stage
            .grant(&permissions.allow(Scope::HostCluster, "nodes", "patch"))
            .await;
        host.service_account(stage.host_namespace(), "workloads")
            .await;
        let container = container(&release.rendered("every-value"));
        let syncer = stage.launch().env_of(&container).start().await;

        for probe in ["livenessProbe", "readinessProbe"] {
            let route = text(&container[probe]["httpGet"]["path"]);
            assert_eq!(syncer.get(route).await, (200, "ok\n".into()), "{route}");
        }

        for kind in ["ConfigMap", "Secret"] {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}});
            tenant.create_object(object).await;
        }
        let spec = json!({
            "subdomain": "shop",
            "volumes": [
                {"name": "settings", "configMap": {"name": "a"}},
                {"name": "password", "secret": {"secretName": "a"}},
            ],
        });
        let pod = tenant.pod_with("web", json!({"spec": spec})).await;
        pod.is_ready().await;
        pod.event("Scheduled").await;
        assert_the_settings_shaped(&pod.on_host().await);

        let unused = "/api/v1/nodes/node-b";
        let has_images = |node: &Value| !items(&node["status"]["images"]).is_empty();
        tenant.api().until(unused, "has images", has_images).await;
        let rack = json!({"metadata": {"labels": {"b.example.com/rack": "7"}}});
        tenant.api().patch(unused, &rack).await;
        host.until(unused, "has the tenant's label", |node| {
            node["metadata"]["labels"]["b.example.com/rack"] == "7"
        })
        .await;
        let lease = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases/pod-syncer-vc",
            stage.host_namespace()
        );
        assert_eq!(host.get(&lease).await["spec"]["leaseDurationSeconds"], 70);

        assert_answers_with(syncer.launch(), &["doctor"], "ok checks").await;
        let explain = ["explain", &format!("{}/web", tenant.namespace())];
        let keys = "virtual host differences rules nextActions warnings waitsFor lastRefusal";
        assert_answers_with(syncer.launch(), &explain, keys).await;

        pod.edit(json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}))
            .await;
        pod.until("runs the new image", |pod| {
            text(&pod["status"]["containerStatuses"][0]["image"]).ends_with("app:2")
        })
        .await;
        pod.delete().await;
        assert_eq!(exit_code(&pod.goes().await), Some(143));
        let owned = stage.host_path("secrets?labelSelector=pod-syncer/owner");
        host.until(&owned, "are gone", |list| items(&list["items"]).is_empty())
            .await;
    }
}
