//! The library inside someone else's program: the crate's examples, on real servers.

use std::process::Command;

use e2e::object::{self, phase};
use e2e::{ControlPlane, PlaneOptions, Process, Stage, Version, eventually};
use rustix::process::Signal;
use serde_json::json;

fn start(stage: &Stage, example: &str, arguments: &[String]) -> Process {
    let mut command = Command::new(e2e::example_binary(example).unwrap());
    command.args(arguments);
    Process::spawn(
        command,
        &stage
            .host()
            .dir()
            .join(format!("{example}-{}.log", stage.host_namespace())),
    )
    .unwrap()
}

fn kubeconfig(plane: &ControlPlane) -> String {
    plane.admin_kubeconfig().display().to_string()
}

fn start_syncer(stage: &Stage, example: &str) -> Process {
    let arguments = [
        kubeconfig(stage.host()),
        kubeconfig(stage.virtual_cluster()),
        Stage::NAME.into(),
        stage.host_namespace().into(),
    ];
    start(stage, example, &arguments)
}

async fn ends_well(program: &Process) {
    let status = eventually("the example ends", async || program.exit_status()).await;
    assert!(status.success(), "{status}: {}", program.log());
}

async fn interrupt(program: &Process) {
    program.signal(Signal::INT);
    ends_well(program).await;
}

#[tokio::test]
async fn the_examples_do_what_they_say() {
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant().await;

    let minimal = start_syncer(&stage, "minimal");
    tenant.running_pod("plain").await;
    interrupt(&minimal).await;

    let hook = start_syncer(&stage, "hook");
    let filtered = tenant
        .pod_with(
            "filtered",
            json!({"metadata": {"labels": {"runs-on": "elsewhere"}}}),
        )
        .await;
    let refused = tenant
        .pod_with("refused", json!({"spec": {"shareProcessNamespace": true}}))
        .await;
    let edited = tenant.running_pod("edited").await;
    assert_eq!(
        edited.on_host().await["metadata"]["labels"]["cost-centre"],
        tenant.namespace()
    );
    assert_eq!(
        refused.event("PodRefused").await["message"],
        "Containers may not share their processes."
    );
    interrupt(&hook).await;
    assert!(filtered.host_states().is_empty() && refused.host_states().is_empty());

    ends_well(&start(
        &stage,
        "other_controller",
        &[kubeconfig(stage.host())],
    ))
    .await;
    let labels = &stage.host().get("/api/v1/nodes/node-a").await["metadata"]["labels"];
    assert_eq!(
        (&labels["rack"], &labels["kubernetes.io/hostname"]),
        (&json!("r1"), &json!("node-a"))
    );
}

#[tokio::test]
async fn only_ours_two_syncers_share_a_process_and_a_host_namespace() {
    let second = ControlPlane::start(PlaneOptions::tenant(Version::tenant()))
        .await
        .unwrap();
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant().await;
    let namespace = stage.host_namespace();
    stage.stand_in_for_vcluster("other").await;
    let arguments = [
        kubeconfig(stage.host()),
        namespace.into(),
        format!("vc={}", kubeconfig(tenant.api())),
        format!("other={}", kubeconfig(&second)),
    ];
    let tenants = start(&stage, "tenants", &arguments);

    // The same pod, in a namespace of the same name, in each virtual cluster.
    let first = tenant.running_pod("web").await;
    second.create_namespace(tenant.namespace()).await;
    second
        .create(&object::merged(
            object::pod("web"),
            &json!({"metadata": {"namespace": tenant.namespace()}}),
        ))
        .await;
    let running = second
        .until(&first.path(), "runs", |pod| phase(pod) == "Running")
        .await;
    let others = stage.host_path("configmaps?labelSelector=pod-syncer/owner=other");
    let copies = stage.host().list(&others).await;
    assert_eq!(copies.len(), 1, "its own copy of kube-root-ca.crt");

    first.delete().await;
    first.goes().await;
    let own = stage.host_path("configmaps?labelSelector=pod-syncer/owner=vc");
    eventually("the first tenant's copy goes", async || {
        stage.host().list(&own).await.is_empty().then_some(())
    })
    .await;
    assert_eq!(stage.host().list(&others).await, copies);
    let still = second.get(&first.path()).await;
    assert_eq!(
        (
            object::uid(&still),
            phase(&still),
            object::is_terminating(&still)
        ),
        (object::uid(&running), "Running", false)
    );

    interrupt(&tenants).await;
    let log = tenants.log();
    let deleted = |name: &str| {
        let label = format!("tenant=\"{namespace}/{name}\"");
        let counted = log.lines().any(|line| {
            line.starts_with("pod_syncer_requests_total")
                && line.contains(&label)
                && line.contains("verb=\"delete\"")
        });
        (
            log.contains(&format!("{name}: ready")),
            log.contains(&format!("{name}: delete host Pod")),
            counted,
        )
    };
    assert_eq!(
        [deleted("vc"), deleted("other")],
        [(true, true, true), (true, false, false)],
        "{log}"
    );
}
