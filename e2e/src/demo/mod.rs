//! `cargo demo`: four stories, told from live watches. A step that does not happen ends it with
//! an error.

pub mod clusters;
mod narrator;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::object::{self, holds, phase, text, uid};
use e2e::{KubeletApi, Pair, Permissions, Pod, Stage, Tenant, Version, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::process::Command;

use self::narrator::Narrator;

const GRACE: Duration = Duration::from_secs(5);

pub async fn run(keep: bool) -> Result<()> {
    let (host, tenant) = (Version::host(), Version::tenant());
    println!("Building pod-syncer.");
    e2e::syncer_binary()?;
    println!(
        "Starting a host cluster ({}) and a virtual one ({}) on loopback.",
        host.release(),
        tenant.release()
    );
    println!("etcd, the API servers, the controllers and the scheduler are real.");
    println!("The kubelet is scripted: it reports what a real one would, and runs no containers.");
    println!("So the demo writes the pod's log itself, and no traffic goes to the Service.");
    let pair = Pair::of_this_run().await?;
    let stage = Stage::without_nodes(Arc::new(pair)).await;
    stage.kubelet().add_node("node-a").await;
    let kubelet_api = KubeletApi::start(stage.host(), &["node-a"]).await;
    stage.give_host_pods_default_requests().await;
    start_syncer(&stage).await;
    let tenant = stage.tenant_named("shop").await;

    let narrator = Narrator::new();
    narrator
        .follow("host", stage.host(), &stage.host_path("pods"))
        .await;
    for path in ["/api/v1/pods", "/apis/batch/v1/jobs", "/api/v1/nodes"] {
        narrator.follow("virtual", tenant.api(), path).await;
    }
    let web = a_pod_runs(&tenant, &narrator).await?;
    it_has_a_service_and_a_log(&tenant, &web, &kubelet_api).await?;
    a_job_survives(&tenant, &narrator).await?;
    a_test_node_expires(&tenant, &narrator).await?;
    tenant.comes_to_rest().await;
    let writes = stage.writes().len();
    println!(
        "\nThe audit logs show {writes} writes by pod-syncer: none invalid, and none at rest."
    );

    if keep {
        let kubectl = e2e::program("kubectl", host).await?;
        println!("\nBoth clusters stay up until Ctrl-C. Try, in another terminal:");
        for (plane, words) in [
            (tenant.api(), "-n shop logs web".to_owned()),
            (tenant.api(), "-n shop run mine --image=nginx".to_owned()),
            (
                stage.host(),
                format!("-n {} get pods,services -o wide", stage.host_namespace()),
            ),
        ] {
            println!(
                "  {} --kubeconfig {} {words}",
                kubectl.display(),
                plane.admin_kubeconfig().display()
            );
        }
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

/// Starts the syncer as it runs with no vcluster.
async fn start_syncer(stage: &Stage) {
    let permissions = Permissions::of_this_run().with_services();
    stage.grant(&permissions.with_kubelet_api()).await;
    let grace = format!("--test-node-grace={}s", GRACE.as_secs());
    let launch = stage.launch().kubelet_api();
    launch.flags(&["--sync=services", &grace]).start().await;
    let webhook = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/pod-syncer";
    let has_token = |it: &Value| text(&it["webhooks"][0]["clientConfig"]["url"]).ends_with(uid(it));
    (stage
        .virtual_cluster()
        .until(webhook, "has its token", has_token))
    .await;
}

async fn a_pod_runs(tenant: &Tenant, narrator: &Narrator) -> Result<Pod> {
    println!(
        "\n1. The tenant creates a pod. A LimitRange on the host gives it another QoS class there."
    );
    let labels = json!({"metadata": {"labels": {"app": "web"}}});
    let pod = tenant.pod_with("web", labels).await;
    pod.runs().await;
    let (seen, real) = (pod.get().await, pod.on_host().await);
    narrator.has_said(&seen, "Running").await;
    let [seen, real] = [&seen, &real].map(|pod| text(&pod["status"]["qosClass"]));
    ensure!(seen != real, "both pods are {seen}");
    println!("   It runs: {seen} for the tenant, {real} on the host.");
    Ok(pod)
}

async fn it_has_a_service_and_a_log(tenant: &Tenant, pod: &Pod, logs: &KubeletApi) -> Result<()> {
    println!("\n2. With a real kubectl, the tenant gives the pod a Service, and reads its log.");
    let address = kubectl(
        tenant,
        "expose pod web --port=80 -o jsonpath={.spec.clusterIP}",
    )
    .await?;
    let (stage, name) = (tenant.stage(), tenant.host_name("web"));
    let copy = stage.host_path(&format!("services/{name}"));
    let copy = stage.host().get(&copy).await;
    ensure!(
        copy["spec"]["clusterIP"] == address,
        "the host's Service is {copy}"
    );
    let slices = format!(
        "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector=kubernetes.io/service-name={name}",
        stage.host_namespace()
    );
    let pod_ip = pod.get().await["status"]["podIP"].clone();
    let leads_to_the_pod = async || {
        let slice = stage.host().list(&slices).await.pop()?;
        (slice["endpoints"][0]["addresses"][0] == pod_ip).then_some(())
    };
    eventually("the host's Service leads to the pod", leads_to_the_pod).await;
    println!(
        "   The host's Service {name} has that address, and the pod's {} as its endpoint.",
        text(&pod_ip)
    );

    let line = "A scripted line from the host pod.";
    logs.set_log(&name, format!("{line}\n"), 1);
    let log = kubectl(tenant, "logs web").await?;
    ensure!(log == line, "that is not the host pod's log");
    println!(
        "   It came from the scripted kubelet, through the host's API server, pod-syncer and the virtual one."
    );
    Ok(())
}

/// Runs kubectl as the tenant, shows the command and its output, and returns that output.
async fn kubectl(tenant: &Tenant, words: &str) -> Result<String> {
    println!("   $ kubectl {words}");
    let home = e2e::scratch_dir("kubectl")?;
    let mut kubectl = Command::new(e2e::program("kubectl", Version::host()).await?);
    kubectl
        .args(["-n", tenant.namespace()])
        .args(words.split(' '));
    kubectl.env_clear().env("HOME", home.path());
    kubectl.env("KUBECONFIG", tenant.api().admin_kubeconfig());
    let output = kubectl.output().await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "kubectl failed: {errors}");
    let printed = String::from_utf8(output.stdout)?.trim_end().to_owned();
    println!("   {printed}");
    Ok(printed)
}

async fn a_job_survives(tenant: &Tenant, narrator: &Narrator) -> Result<()> {
    println!("\n3. The tenant creates a Job that any failure fails, unless the pod was disrupted.");
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;
    narrator.has_said(&first.get().await, "Running").await;
    println!("   The host evicts its pod, as a node drain does.");
    first.evict_on_host().await;
    let last = first.goes().await;
    ensure!(
        phase(&last) == "Failed" && holds(&last, "DisruptionTarget"),
        "the pod ended as {}",
        last["status"]
    );
    let second = job.running_pod_other_than(&first).await;
    narrator.has_said(&second.get().await, "Running").await;
    println!(
        "   The tenant saw Failed with DisruptionTarget, so the Job tried again. This pod succeeds."
    );
    second.exit(0).await;
    narrator.has_said(&job.succeeds().await, "Complete").await;
    println!("   The Job is complete.");
    Ok(())
}

async fn a_test_node_expires(tenant: &Tenant, narrator: &Narrator) -> Result<()> {
    println!(
        "\n4. A conformance test leaves behind a Node that the host does not have. Its grace is {GRACE:?}."
    );
    let [node, _] = object::conformance_objects("x7k2p");
    let node = tenant.api().create(&node).await;
    narrator.has_said(&node, "gone").await;
    ensure!(
        Timestamp::now() >= object::created_at(&node) + GRACE,
        "the node went before its grace had passed"
    );
    println!("   It lived out its grace, and went.");
    Ok(())
}
