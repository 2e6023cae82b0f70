//! A kubeconfig that cannot be used gets a message that names the cause, and ends nothing.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::{Kubeconfig, Stage};
use serde_json::{Value, json};

use super::{replace, with_cluster};

#[tokio::test]
async fn each_is_explained_when_it_is_reloaded() {
    let stage = Stage::exclusive().await;
    let syncer = stage.launch().flags(&["--log-format=json"]).start().await;
    let (good, path) = (
        &syncer.launch().host,
        syncer.launch().file("host.kubeconfig"),
    );
    let user = |user| {
        Kubeconfig {
            user,
            ..good.clone()
        }
        .text()
        .into_bytes()
    };
    let cluster = |patch| with_cluster(good, &patch).into_bytes();
    let with_identity = |field: &str, pem: &str| {
        let mut identity = stage
            .host()
            .certified_user("me", "us", Duration::from_secs(60))
            .user;
        identity[field] = BASE64_STANDARD.encode(pem).into();
        user(identity)
    };
    let plugin = json!({"command": "/bin/sh", "args": ["-c", r#"printf %s '{"status": {"token": "hunter2\n"}}'"#]});
    let large = syncer.launch().file("large");
    replace(&large, vec![b'#'; 5 << 20]);

    // Neighbours differ in their cause, since one that repeats is not logged again.
    let cases = [
        (
            user(json!({"token": "hunter2\n"})),
            "its token holds a line break",
        ),
        (
            user(json!({"as": "a\nb"})),
            "that it impersonates holds a control character",
        ),
        (
            user(json!({"exec": plugin})),
            "its token holds a line break",
        ),
        (
            with_identity("client-certificate-data", include_str!("x509-v1.crt")),
            "X.509 v1",
        ),
        (
            with_identity("client-key-data", "-----BEGIN PRIVATE KEY-----hunter2"),
            "not valid PEM",
        ),
        (user(json!({"tokenFile": large})), "is larger than 4 MiB"),
        (
            user(json!({"client-key": "/dev/null"})),
            "is not a regular file",
        ),
        (
            cluster(json!({"server": "unix://a"})),
            "not an https or http URL",
        ),
        (
            cluster(json!({"more": vec![json!({"a": 1}); 20_000]})),
            "50000 YAML nodes",
        ),
        (
            b"\xff\xfea".to_vec(),
            "not YAML in the form of a kubeconfig",
        ),
    ];
    for (text, cause) in cases {
        let seen = syncer.log().len();
        replace(&path, text);
        e2e::eventually(&format!("the syncer logs {cause:?}"), async || {
            assert_eq!(syncer.get("/healthz").await.0, 200);
            syncer.log()[seen..].contains(cause).then_some(())
        })
        .await;
    }

    // As for kubectl, a server needs no scheme.
    replace(&path, cluster(json!({"server": stage.host().address()})));
    stage.tenant().await.running_pod("web").await;
    let log = syncer.log();
    assert!(!log.contains("hunter2"), "{log}");
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let panics: Vec<_> = lines.filter(|line| line["message"] == "panicked").collect();
    assert_eq!(
        panics.len(),
        1,
        "only UTF-16 that is cut short makes kube panic: {panics:?}"
    );
}
