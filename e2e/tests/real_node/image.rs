//! The Dockerfile's contents, run from the chart. Every other scenario goes through this pod too.

use std::time::Duration;

use e2e::Stage;
use e2e::helm::Helm;
use e2e::object::{name, text};
use e2e::real_node::RealNode;
use serde_json::{Value, json};

use crate::app;

#[tokio::test]
async fn the_image_has_no_shell_and_runs_as_the_chart_confines_it() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;

    tenant.running_pod("web").await;

    let version = syncer.exec(&["pod-syncer", "--version"]).await.unwrap();
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");
    let no_shell = syncer.exec(&["/bin/sh", "-c", "true"]).await.unwrap_err();
    assert!(no_shell.to_string().contains("no such file"), "{no_shell}");
    let pod = syncer.pod().await;
    assert!(text(&app(&pod)["image"]).contains("pod-syncer:"), "{pod}");
    assert_eq!(app(&pod)["restartCount"], 0);
}

#[tokio::test]
async fn explain_needs_no_flags_in_the_charts_container() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;
    let pod = tenant.running_pod("web").await;

    let virtual_name = format!("{}/web", tenant.namespace());
    let answer = syncer.exec(&["pod-syncer", "explain", &virtual_name]).await;

    let answer = answer.unwrap();
    assert!(answer.contains(name(&pod.on_host().await)), "{answer}");
    assert!(answer.contains("Running"), "{answer}");
}

/// A static program has no resolver library to load. As a tenant's pod, the image gets CoreDNS.
#[tokio::test]
async fn the_image_finds_its_servers_by_dns_and_by_the_hosts_file() {
    let tenant = RealNode::tenant().await;
    let day = Duration::from_secs(86_400);
    let [mut host, mut virtual_cluster] = [tenant.host(), tenant.api()]
        .map(|plane| plane.certified_user("guest", "system:masters", day));
    virtual_cluster.server = "https://kubernetes.default".into();
    host.server = format!("https://{}", RealNode::HOST_SERVER);
    // CoreDNS answers such a name with the address in it, which is that of the host's own API Service.
    let alias = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": RealNode::HOST_SERVER},
        "spec": {"type": "ExternalName", "externalName": "10-96-0-1.default.pod.cluster.local"},
    });
    tenant.create_object(alias).await;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "ways"},
        "stringData": {"host": host.text(), "virtual": virtual_cluster.text()},
    });
    tenant.create_object(secret).await;
    let command = format!(
        "run --dry-run --name {} --host-namespace {} \
         --host-kubeconfig /ways/host --virtual-kubeconfig /ways/virtual",
        Stage::NAME,
        tenant.stage().host_namespace()
    );
    let spec = json!({"spec": {
        "volumes": [{"name": "ways", "secret": {"secretName": "ways"}}],
        "containers": [{
            "name": "app",
            "image": concat!("pod-syncer:", env!("CARGO_PKG_VERSION")),
            "args": command.split(' ').collect::<Vec<_>>(),
            "volumeMounts": [{"name": "ways", "mountPath": "/ways"}],
            "readinessProbe": {"httpGet": {"path": "/readyz", "port": 9090}, "periodSeconds": 1},
        }],
    }});

    let pod = tenant.pod_with("second-syncer", spec).await;

    pod.is_ready().await;
}

/// A kubelet changes a mounted ConfigMap by swapping a link to its folder.
#[tokio::test]
async fn rules_from_a_helm_upgrade_take_effect_with_no_restart() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;
    let billed = json!({"metadata": {"labels": {"billed": "yes"}}});
    let pod = tenant.pod_with("web", billed).await;
    pod.runs().await;
    let rules = r#"
version: 1
rules:
  - name: cost-centre
    kind: Pod
    to: host
    when: [{path: metadata.labels.billed, exists: true}]
    set: {path: metadata.labels.centre, value: research}
"#;

    let helm = Helm::on(tenant.host()).await.unwrap();
    let upgrade = [
        "upgrade",
        "pod-syncer",
        Helm::CHART,
        "-nkube-system",
        "--reuse-values",
    ];
    helm.run(&upgrade, &json!({"rules": rules})).await.unwrap();

    let is_labelled = |pod: &Value| pod["metadata"]["labels"]["centre"] == "research";
    pod.host_until("has the rule's label", is_labelled).await;
    assert_eq!(app(&syncer.pod().await)["restartCount"], 0);
    tenant.comes_to_rest().await;
}
