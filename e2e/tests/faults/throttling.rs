//! A 429 pauses only what it answered.

use std::process::Command;
use std::time::Duration;

use e2e::object::{self, exit_code, items};
use e2e::proxy::{Call, Fault};
use e2e::{ControlPlane, Permissions, PlaneOptions, Stage, Tenant, Version, eventually};
use serde_json::json;

use crate::wire::Wire;

#[tokio::test]
async fn a_throttled_write_and_watch_pause_neither_the_lease_nor_other_writes() {
    // The longest that Priority and Fairness asks for, and twice the Lease's duration.
    const RETRY_AFTER: u64 = 32;
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_leases()).await;
    let (wire, launch) = Wire::tap(&stage).await;
    launch.flags(&["--leader-elect"]).start().await;
    let tenant = stage.tenant().await;
    let doomed = tenant.running_pod("doomed").await;

    let (delete, watch) = (doomed.host_path(), stage.host_path("events"));
    let paths = [delete.clone(), watch.clone()];
    wire.host.inject(move |call| {
        let is_throttled = paths.contains(&call.path);
        is_throttled.then_some(Fault::Throttle(RETRY_AFTER))
    });
    let start = std::time::Instant::now();
    let since_start = |path: &str| wire.host.calls(|call| call.path == path && call.at > start);
    wire.host.cut_connections();
    doomed.delete().await;
    let throttled_at = eventually("both have been throttled", async || {
        let firsts = [
            since_start(&delete).first()?.at,
            since_start(&watch).first()?.at,
        ];
        firsts.into_iter().max()
    })
    .await;

    let pod = tenant.running_pod("other").await;
    pod.exit(7).await;
    assert_eq!(exit_code(&pod.finishes().await), Some(7));
    let writes_to = |part: &str| {
        let wanted = |call: &Call| call.at > throttled_at && call.path.contains(part);
        wire.host.calls(|call| call.is_write() && wanted(call))
    };
    let renewal = eventually("the Lease is renewed again and again", async || {
        writes_to("/leases/").get(1).map(|call| call.at)
    })
    .await;
    let pause_ends = throttled_at + Duration::from_secs(RETRY_AFTER);
    assert!(renewal < pause_ends && writes_to("/secrets")[0].at < pause_ends);
    for path in [delete, watch] {
        let tries = since_start(&path);
        let pauses = tries
            .windows(2)
            .map(|pair| (pair[1].at - pair[0].at).as_secs());
        assert!(
            pauses.min().is_none_or(|pause| pause >= RETRY_AFTER),
            "{tries:#?}"
        );
    }
}

/// As when the key that a Secret was encrypted with has been taken out of the server's configuration.
async fn store_undecryptable_secret(plane: &ControlPlane) {
    let output = Command::new(e2e::tool("etcdctl").await.unwrap())
        .env_clear()
        .args(["--command-timeout=2m", "--endpoints", plane.etcd_url()])
        .args(["put", "/registry/secrets/default/lost"])
        .arg("k8s:enc:aescbc:v1:lost-key:0123456789abcdef")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The pod runs, and the host has each Secret that it mounts: a copy, and its token's.
async fn runs_with_a_secret(tenant: &Tenant, name: &str) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    tenant.create_object(secret).await;
    let volume = json!({"name": "secret", "secret": {"secretName": name}});
    let pod = tenant
        .pod_with(name, json!({"spec": {"volumes": [volume]}}))
        .await;
    pod.runs().await;
    let host_pod = pod.on_host().await;
    let volumes = items(&host_pod["spec"]["volumes"]).iter();
    let names = volumes.flat_map(|volume| {
        let sources = items(&volume["projected"]["sources"]).iter();
        let projected = sources.map(|source| &source["secret"]["name"]);
        projected.chain([&volume["secret"]["secretName"]])
    });
    let names: Vec<_> = names
        .map(object::text)
        .filter(|name| !name.is_empty())
        .collect();
    assert_eq!(names.len(), 2, "{host_pod}");
    for name in names {
        let path = tenant.stage().host_path(&format!("secrets/{name}"));
        tenant.host().until(&path, "exists", |_| true).await;
    }
}

#[tokio::test]
async fn pods_start_though_a_secret_elsewhere_on_the_host_cannot_be_decrypted() {
    // Before 1.31 such a watch hangs instead.
    let host = PlaneOptions::host(Version::newest());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::tenant())).await;
    let syncer = stage.launch().start().await;
    let tenant = stage.tenant().await;

    store_undecryptable_secret(stage.host()).await;

    eventually("the watch of Secrets is answered with 429", async || {
        let mut requests = stage.host_requests().into_iter();
        requests.find(|request| request.resource == "secrets" && request.code == 429)
    })
    .await;
    runs_with_a_secret(&tenant, "before-a-restart").await;
    syncer.respawn(&[]);
    runs_with_a_secret(&tenant, "after-a-restart").await;
    tenant.comes_to_rest().await;
}
