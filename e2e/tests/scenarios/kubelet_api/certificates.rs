//! The serving certificate, when it is given as files and when its Secret is not the syncer's.

use e2e::{History, Launch, Permissions, Stage, Syncer, Tenant, eventually};
use http::Method;
use serde_json::json;

use super::{Port, authority_path, decoded, prepare};

/// Writes a new certificate and its key, and returns the certificate.
fn write_files(syncer: &Syncer) -> String {
    let new = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(syncer.launch().file("tls.crt"), new.cert.pem()).unwrap();
    std::fs::write(
        syncer.launch().file("tls.key"),
        new.signing_key.serialize_pem(),
    )
    .unwrap();
    new.cert.pem()
}

fn with_files(stage: &Stage) -> Launch {
    let launch = stage.launch().kubelet_api();
    let files = [("cert", "tls.crt"), ("private-key", "tls.key")];
    let flags =
        files.map(|(flag, file)| format!("--tls-{flag}-file={}", launch.file(file).display()));
    launch.flags(&[&flags[0], &flags[1]])
}

async fn serves(syncer: &Syncer, certificate: &str) -> Option<()> {
    let request = Port::new(syncer, certificate, &json!({})).request(Method::GET, "/healthz");
    request.send().await.ok().map(drop)
}

#[tokio::test]
async fn given_files_may_come_late_and_be_replaced_and_a_strangers_secret_is_left_alone() {
    let stage = Stage::exclusive().await;
    prepare(&stage).await;
    let syncer = with_files(&stage).spawn();

    // Pods do not wait for the certificate.
    syncer.unready("tls: cannot read").await;
    stage.tenant().await.running_pod("web").await;
    let first = write_files(&syncer);
    syncer.ready().await;
    assert_eq!(serves(&syncer, &first).await, Some(()));

    std::fs::write(syncer.launch().file("tls.key"), "hunter2").unwrap();
    syncer.logs("no private key").await;
    assert_eq!(serves(&syncer, &first).await, Some(()));
    let second = write_files(&syncer);
    eventually("the new certificate is served", async || {
        serves(&syncer, &second).await
    })
    .await;
    assert_eq!(stage.host().find(&authority_path(&stage)).await, None);
    assert!(!syncer.log().contains("hunter2"));

    let mut in_use = syncer.launch().command("run");
    let said = in_use.arg("--listen=127.0.0.1:0").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&said).contains("invalid tls-listen: cannot listen on"));

    syncer.kill();
    let metadata = json!({"namespace": stage.host_namespace(), "name": "pod-syncer-vc-ca"});
    let strangers = stage
        .host()
        .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
        .await;
    let syncer = stage.launch().kubelet_api().spawn();
    syncer.unready("not one that this syncer made").await;
    assert_eq!(stage.host().get(&authority_path(&stage)).await, strangers);
    stage.host().delete(&authority_path(&stage)).await;
    syncer.ready().await;
}

/// It leaves the webhook behind, so the tenant needs servers of its own.
pub async fn another_authority_refuses_no_service(tenant: &Tenant) {
    let stage = tenant.stage();
    stage.syncer().kill();
    stage
        .grant(
            &Permissions::of_this_run()
                .with_kubelet_api()
                .with_services(),
        )
        .await;
    let webhooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    let webhooks = History::record(tenant.api(), webhooks).await;
    let syncer = with_files(stage).flags(&["--sync=services"]).spawn();
    let first = write_files(&syncer);
    // Only the syncer refuses this Service with 403. A server that cannot call the webhook says 500.
    let spec = json!({"ports": [{"port": 80}], "externalIPs": ["203.0.113.1"]});
    let probe =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "probe"}, "spec": spec});
    let is_called = async || {
        let reply = tenant
            .api()
            .try_post(&tenant.path("services?dryRun=All"), &probe)
            .await;
        reply.is_err_and(|refusal| refusal.code == 403)
    };
    eventually("the webhook is called", async || {
        is_called().await.then_some(())
    })
    .await;

    let second = write_files(&syncer);

    let bundles = || {
        let states = webhooks.states(|_| true).into_iter();
        let mut all = Vec::from_iter(
            states.map(|it| decoded(&it["webhooks"][0]["clientConfig"]["caBundle"])),
        );
        all.dedup();
        all
    };
    eventually("only the new authority is trusted", async || {
        assert!(is_called().await);
        (bundles().last() == Some(&second)).then_some(())
    })
    .await;
    assert!(is_called().await);
    assert_eq!(bundles(), [first.clone(), first + &second, second.clone()]);
    assert_eq!(serves(&syncer, &second).await, Some(()));
}
