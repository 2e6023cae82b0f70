//! What is wrong at the start is said once, ends nothing, and can be mended while the syncer runs.

use e2e::{Permissions, Scope, Stage, Syncer, eventually};

/// The line that `/readyz` has for `cause` is in the log once, however often the syncer has tried.
async fn assert_says_once(syncer: &Syncer, check: &str, cause: &str) {
    let line = syncer.unready(cause).await;
    assert!(line.starts_with(&format!("{check}: ")), "{line}");
    syncer.logs(cause).await;
    let log = syncer.log();
    let complaints = log
        .lines()
        .filter(|line| line.contains(cause) && (line.contains("WARN") || line.contains("ERROR")));
    assert_eq!(complaints.count(), 1);
    assert_eq!(syncer.get("/healthz").await.0, 200);
    assert_eq!(
        syncer
            .metric("pod_syncer_check_failing", &[("check", check)])
            .await,
        1.0
    );
}

async fn has_been_refused_thrice(stage: &Stage, resource: &str) {
    let refused = || {
        stage
            .host_requests()
            .iter()
            .filter(|request| request.resource == resource && request.code >= 400)
            .count()
    };
    eventually("the syncer has tried again", async || {
        (refused() >= 3).then_some(())
    })
    .await;
}

async fn works(stage: &std::sync::Arc<Stage>) {
    stage.syncer().ready().await;
    let tenant = stage.tenant().await;
    tenant.running_pod("web").await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_kubeconfig_that_is_missing_then_broken_then_mended() {
    let stage = Stage::exclusive().await;
    let launch = stage.launch();
    let path = launch.file("virtual.kubeconfig");
    launch.host.write(&launch.file("host.kubeconfig"));

    let syncer = launch.spawn_without_kubeconfigs();
    assert_says_once(&syncer, "virtual", "virtual.kubeconfig").await;
    let missing = syncer.unready("virtual.kubeconfig").await;

    std::fs::write(&path, "clusters: [{").unwrap();
    eventually("/readyz has the new cause", async || {
        (syncer.unready("virtual.kubeconfig").await != missing).then_some(())
    })
    .await;

    let mut wrong = syncer.launch().tenant.clone();
    wrong.authority = syncer.launch().host.authority.clone();
    wrong.write(&path);
    assert_says_once(&syncer, "virtual", "certificate").await;

    syncer.launch().write_kubeconfigs();
    works(&stage).await;
    let token = e2e::object::text(&wrong.user["token"]);
    assert!(!syncer.log().contains(token));
}

#[tokio::test]
async fn a_host_namespace_that_is_missing() {
    let stage = Stage::exclusive().await;
    // A Role cannot exist in a namespace that does not.
    stage
        .grant(&Permissions::least().allow(Scope::HostCluster, "*", "*"))
        .await;
    let mut launch = stage.launch();
    launch.host_namespace = "not-made-yet".into();

    let syncer = launch.spawn();

    has_been_refused_thrice(&stage, "namespaces").await;
    assert_says_once(&syncer, "host", "not-made-yet").await;
    assert!(stage.writes_but_hold_events().is_empty());
    stage.host().create_namespace("not-made-yet").await;
    syncer.ready().await;
}

#[tokio::test]
async fn a_permission_that_is_missing() {
    let stage = Stage::exclusive().await;
    stage
        .grant(&Permissions::least().deny(Scope::HostNamespace, "pods"))
        .await;

    let syncer = stage.launch().spawn();

    has_been_refused_thrice(&stage, "pods").await;
    assert_says_once(&syncer, "host", "missing permission").await;
    assert!(syncer.unready("missing permission").await.contains("pods"));
    stage.grant(&Permissions::least()).await;
    works(&stage).await;
}

#[tokio::test]
async fn sigterm_ends_it_cleanly_and_leaves_pods_running() {
    let stage = Stage::exclusive().await;
    let waiting = stage.launch().spawn_without_kubeconfigs();
    waiting.unready("kubeconfig").await;
    assert_eq!(waiting.stop().await.code(), Some(0));

    let working = stage.launch().start().await;
    let pod = stage.tenant().await.running_pod("web").await;
    let before = (pod.is_ready().await, pod.on_host().await);
    assert_eq!(working.stop().await.code(), Some(0));

    assert_eq!((pod.get().await, pod.on_host().await), before);
    let agents: Vec<_> = stage
        .writes()
        .into_iter()
        .map(|write| write.user_agent)
        .collect();
    assert!(!agents.is_empty());
    assert!(
        agents
            .iter()
            .all(|agent| agent == concat!("pod-syncer/", env!("CARGO_PKG_VERSION"))),
        "{agents:?}"
    );
}
