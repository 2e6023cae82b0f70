//! `cargo demo`: three stories, told from live watches. A step that does not happen ends it with
//! an error.

pub mod clusters;
mod narrator;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::object::{self, holds, phase, text};
use e2e::{Pair, Stage, Tenant, Version};
use jiff::Timestamp;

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
    let pair = Pair::of_this_run().await?;
    let stage = Stage::without_nodes(Arc::new(pair)).await;
    stage.kubelet().add_node("node-a").await;
    stage.give_host_pods_default_requests().await;
    stage
        .launch()
        .flags(&[&format!("--test-node-grace={}s", GRACE.as_secs())])
        .start()
        .await;
    let tenant = stage.tenant_named("shop").await;

    let narrator = Narrator::new();
    narrator
        .follow("host", stage.host(), &stage.host_path("pods"))
        .await;
    for path in ["/api/v1/pods", "/apis/batch/v1/jobs", "/api/v1/nodes"] {
        narrator.follow("virtual", tenant.api(), path).await;
    }
    a_pod_runs(&tenant, &narrator).await?;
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
            (tenant.api(), "-n shop run mine --image=nginx".to_owned()),
            (
                stage.host(),
                format!("-n {} get pods -o wide", stage.host_namespace()),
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

async fn a_pod_runs(tenant: &Tenant, narrator: &Narrator) -> Result<()> {
    println!(
        "\n1. The tenant creates a pod. A LimitRange on the host gives it another QoS class there."
    );
    let pod = tenant.running_pod("web").await;
    let (seen, real) = (pod.get().await, pod.on_host().await);
    narrator.has_said(&seen, "Running").await;
    let [seen, real] = [&seen, &real].map(|pod| text(&pod["status"]["qosClass"]));
    ensure!(seen != real, "both pods are {seen}");
    println!("   It runs: {seen} for the tenant, {real} on the host.");
    Ok(())
}

async fn a_job_survives(tenant: &Tenant, narrator: &Narrator) -> Result<()> {
    println!("\n2. The tenant creates a Job that any failure fails, unless the pod was disrupted.");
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
        "\n3. A conformance test leaves behind a Node that the host does not have. Its grace is {GRACE:?}."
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
