//! The kubelet's API, between two real API servers. `real_node` tests it with `kubectl` and real containers.

mod bad_input;
mod callers;
mod certificates;
mod library;
mod oidc;
mod stats;
mod streams;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::object::text;
use e2e::{
    Api, KubeletApi, PATIENCE, Permissions, PlaneOptions, Stage, Syncer, Version, eventually,
    scratch_dir,
};
use http::Method;
use serde_json::{Value, json};

use self::oidc::Issuer;

/// A client of the syncer's TLS port.
struct Port {
    url: String,
    http: reqwest::Client,
    token: Option<String>,
}

impl Port {
    /// `user` has the form of a kubeconfig's. The client trusts only `authority`.
    fn new(syncer: &Syncer, authority: &str, user: &Value) -> Self {
        let authority = reqwest::Certificate::from_pem(authority.as_bytes()).unwrap();
        let mut http = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .tls_certs_only([authority])
            .timeout(PATIENCE);
        if user.get("client-key-data").is_some() {
            let pem = ["client-certificate-data", "client-key-data"].map(|key| decoded(&user[key]));
            http = http.identity(reqwest::Identity::from_pem(pem.concat().as_bytes()).unwrap());
        }
        Self {
            url: format!("https://{}", syncer.launch().tls_address()),
            http: http.build().unwrap(),
            token: user["token"].as_str().map(String::from),
        }
    }

    /// Returns a client for that user, which trusts the authority that the syncer made.
    async fn of(stage: &Stage, user: &Value) -> Self {
        Self::new(&stage.syncer(), &own_authority(stage).await, user)
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    async fn get(&self, path: &str) -> (u16, String) {
        answer(self.request(Method::GET, path)).await
    }
}

async fn answer(request: reqwest::RequestBuilder) -> (u16, String) {
    let reply = request.send().await.unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

async fn get(api: &Api, path: &str) -> (u16, String) {
    answer(api.request(Method::GET, path).timeout(PATIENCE)).await
}

#[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn decoded(base64: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(base64)).unwrap()).unwrap()
}

fn authority_path(stage: &Stage) -> String {
    stage.host_path("secrets/pod-syncer-vc-ca")
}

async fn own_authority(stage: &Stage) -> String {
    let made = async || stage.host().find(&authority_path(stage)).await;
    decoded(&eventually("the syncer makes its authority", made).await["data"]["ca.crt"])
}

fn administrator(stage: &Stage) -> Value {
    (stage
        .virtual_cluster()
        .certified_user("root", "system:masters", 100 * PATIENCE))
    .user
}

/// Returns the most memory that the syncer has had, in MiB.
fn peak_memory(syncer: &Syncer) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", syncer.process().id())).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM:"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10
}

/// Grants the permissions, and puts a kubelet's API behind the host's nodes.
async fn prepare(stage: &Arc<Stage>) -> KubeletApi {
    stage
        .grant(&Permissions::of_this_run().with_kubelet_api())
        .await;
    KubeletApi::start(stage.host(), &Stage::NODES).await
}

/// These stories share a pair of servers, since each needs flags or an API that the usual pair lacks.
#[tokio::test]
async fn a_hardened_cluster_checks_the_port_and_the_port_checks_its_callers() {
    let (dir, issuer) = (scratch_dir("kubelet-api").unwrap(), Issuer::start().await);
    let [issuers, kubelets] = ["issuer.crt", "kubelets.crt"].map(|name| dir.path().join(name));
    for file in [&issuers, &kubelets] {
        std::fs::write(file, &issuer.certificate).unwrap();
    }
    let mut options = PlaneOptions::tenant(Version::tenant());
    options.api_server_flags.extend(issuer.flags(&issuers));
    options.api_server_flags.extend([
        format!("--kubelet-certificate-authority={}", kubelets.display()),
        "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname".into(),
    ]);
    let stage = Stage::own(PlaneOptions::host(Version::host()), options).await;
    let kubelet = prepare(&stage).await;

    // As in a real installation, the API server starts only once it can be given the syncer's authority.
    stage.virtual_cluster().stop_api_server();
    let syncer = stage
        .launch()
        .kubelet_api()
        .flags(&["--log-level=debug"])
        .spawn();
    std::fs::write(&kubelets, own_authority(&stage).await).unwrap();
    stage.virtual_cluster().start_api_server().await.unwrap();
    syncer.ready().await;
    let tenant = stage.tenant().await;
    let on = |node| json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}});
    for (name, node) in [("web", "node-a"), ("db", "node-b")] {
        tenant.pod_with(name, on(node)).await.runs().await;
    }
    kubelet.set_log(&tenant.host_name("web"), "hello\n", 1);
    let log = tenant.path("pods/web/log");
    assert_eq!(get(tenant.api(), &log).await, (200, "hello\n".into()));

    callers::are_checked_as_by_a_kubelet(&tenant).await;
    callers::from_oidc_read_logs_by_their_group(&tenant, &issuer).await;
    stats::show_only_the_tenants_own_containers(&tenant).await;

    // After a restart the same authority serves, and nothing is written.
    tenant.comes_to_rest().await;
    let stored_writes = || {
        stage
            .writes()
            .iter()
            .filter(|write| !write.resource.ends_with("reviews"))
            .count()
    };
    let before = stored_writes();
    syncer.restart().await;
    assert_eq!(get(tenant.api(), &log).await, (200, "hello\n".into()));
    tenant.comes_to_rest().await;
    assert_eq!(stored_writes(), before);
    let secret = stage.host().get(&authority_path(&stage)).await;
    assert_eq!(
        secret["metadata"]["ownerReferences"][0]["name"],
        Stage::NAME
    );

    certificates::another_authority_refuses_no_service(&tenant).await;
}
