//! Credentials change and the virtual API server restarts under a syncer that keeps running.

use std::time::Duration;

use e2e::{Stage, eventually};

#[tokio::test]
async fn rotated_certificates_and_a_restarted_server_need_no_restart_of_the_syncer() {
    let stage = Stage::exclusive().await;
    let (host, virtual_cluster) = (stage.host(), stage.virtual_cluster());
    let user = |edition: &str| format!("{}-{edition}", stage.host_namespace());
    let certified = |edition| {
        [host, virtual_cluster].map(|plane| {
            plane.certified_user(&user(edition), "system:masters", Duration::from_secs(3600))
        })
    };
    let mut launch = stage.launch();
    [launch.host, launch.tenant] = certified("old");
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let pod = tenant.running_pod("before").await;

    for (kubeconfig, file) in certified("new")
        .iter()
        .zip(["host.kubeconfig", "virtual.kubeconfig"])
    {
        kubeconfig.write(&syncer.launch().file(file));
    }
    let mut edits = 0;
    eventually("both servers see the new certificate", async || {
        edits += 1;
        pod.probe(edits % 2 == 0).await;
        pod.edit(serde_json::json!({"metadata": {"labels": {"edit": edits.to_string()}}}))
            .await;
        let is_seen = |plane: &e2e::ControlPlane| {
            !plane
                .audit()
                .requests(|request| request.user == user("new"))
                .is_empty()
        };
        (is_seen(host) && is_seen(virtual_cluster)).then_some(())
    })
    .await;

    virtual_cluster.stop_api_server();
    let stopped = jiff::Timestamp::now();
    syncer.unready("virtual: ").await;
    pod.exit(3).await;
    virtual_cluster.start_api_server().await.unwrap();

    pod.until("has failed", |pod| e2e::object::exit_code(pod) == Some(3))
        .await;
    syncer.ready().await;
    let stale = virtual_cluster
        .audit()
        .requests(|request| request.user == user("old") && request.at > stopped);
    assert!(stale.is_empty(), "{stale:#?}");
}
