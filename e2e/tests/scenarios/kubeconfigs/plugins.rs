//! Exec plugins.

use std::fs;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::object::{merged, text};
use e2e::{Launch, Stage, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{replace, writes_to_the_host_as};

const API_VERSION: &str = "client.authentication.k8s.io/v1";
const HOUR: Duration = Duration::from_secs(3600);

/// Makes a shell script the host's plugin. `$FILE` is the path of `plugin` in the syncer's folder.
fn with_plugin(mut launch: Launch, script: &str) -> Launch {
    launch.host.user = json!({"exec": {
        "apiVersion": API_VERSION,
        "command": "/bin/sh",
        "args": ["-c", script],
        "env": [{"name": "FILE", "value": launch.file("plugin")}],
        "interactiveMode": "Never",
    }});
    launch
}

fn issue(launch: &Launch, status: &Value) {
    let credential = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status});
    replace(&launch.file("plugin"), credential.to_string());
}

fn certificate(stage: &Stage, user: &str, lifetime: Duration) -> Value {
    let user = stage
        .host()
        .certified_user(user, "system:masters", lifetime)
        .user;
    let pem = |field| String::from_utf8(BASE64_STANDARD.decode(text(&user[field])).unwrap());
    json!({
        "clientCertificateData": pem("client-certificate-data").unwrap(),
        "clientKeyData": pem("client-key-data").unwrap(),
    })
}

#[tokio::test]
async fn it_is_run_again_after_a_401_for_a_token_or_an_expired_certificate() {
    let stage = Stage::exclusive().await;
    let good_token = stage.launch().host.user;
    for (refused, good) in [
        (json!({"token": "revoked"}), good_token),
        (
            certificate(&stage, "expired", Duration::ZERO),
            certificate(&stage, "renewed", HOUR),
        ),
    ] {
        let launch = with_plugin(stage.launch(), "cat $FILE");
        issue(&launch, &refused);
        let syncer = launch.spawn();
        syncer.unready("Unauthorized").await;

        issue(syncer.launch(), &good);

        syncer.ready().await;
        syncer.kill();
    }
}

#[tokio::test]
async fn it_is_run_again_when_its_certificate_is_about_to_expire() {
    let stage = Stage::exclusive().await;
    let launch = with_plugin(stage.launch(), "cat $FILE");
    // The server goes on taking it, so only the plugin's word can cause the renewal.
    let mut first = certificate(&stage, "first", HOUR);
    first["expirationTimestamp"] = json!(Timestamp::now() + Duration::from_secs(8));
    issue(&launch, &first);
    let syncer = launch.start().await;
    let pod = stage.tenant().await.running_pod("web").await;

    let second = format!("{}-second", stage.host_namespace());
    issue(syncer.launch(), &certificate(&stage, &second, HOUR));

    writes_to_the_host_as(&pod, &stage, &second).await;
}

#[tokio::test]
async fn it_is_not_run_for_a_user_who_has_a_client_certificate() {
    let stage = Stage::shared().await;
    let mut launch = with_plugin(stage.launch(), "touch $FILE; exit 1");
    let certified = stage
        .host()
        .certified_user("certified", "system:masters", HOUR);
    launch.host.user = merged(certified.user, &launch.host.user);
    launch.write_kubeconfigs();

    let report = crate::doctor::Report::of(&launch, &[]).await;

    assert!(!launch.file("plugin").exists(), "the plugin ran");
    report.assert_ok("host-permissions");
}

#[tokio::test]
async fn one_that_hangs_blocks_no_route_and_is_ended_with_its_kubeconfig() {
    let stage = Stage::exclusive().await;
    let syncer = with_plugin(stage.launch(), "echo $$ > $FILE; exec sleep 300").spawn();
    let process = eventually("the plugin runs", async || {
        let pid = fs::read_to_string(syncer.launch().file("plugin")).ok()?;
        Some(Path::new("/proc").join(pid.strip_suffix('\n')?))
    })
    .await;

    assert_eq!(syncer.get("/healthz").await.0, 200);
    syncer.unready("host: ").await;
    assert!(process.exists());

    stage
        .launch()
        .host
        .write(&syncer.launch().file("host.kubeconfig"));
    syncer.ready().await;
    eventually("the plugin has ended", async || {
        (!process.exists()).then_some(())
    })
    .await;
}
