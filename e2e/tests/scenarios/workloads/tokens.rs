//! Service account tokens are the virtual server's, and reach the pod through a Secret.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use e2e::object::{exit_code, items, text, uid};
use e2e::{Api, Pod, Tenant};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{content, is_warned};

const RENEW_AT: &str = "pod-syncer/renew-at";

/// A pod of the account `shop` with the usual file `token`, and a `vault` that lasts 20 minutes.
async fn pod_with_tokens(tenant: &Tenant) -> Pod {
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "shop"}});
    tenant.create_object(account).await;
    let token = json!({"path": "vault", "audience": "vault", "expirationSeconds": 1200});
    let volumes =
        json!([{"name": "vault", "projected": {"sources": [{"serviceAccountToken": token}]}}]);
    let spec = json!({"serviceAccountName": "shop", "volumes": volumes});
    tenant.pod_with("web", json!({"spec": spec})).await
}

/// The Secret's path, and the key in it, that the host pod projects as `file`.
async fn source_of(tenant: &Tenant, pod: &Pod, file: &str) -> (String, String) {
    let host_pod = pod.on_host().await;
    let volumes = items(&host_pod["spec"]["volumes"]).iter();
    let mut sources = volumes.flat_map(|volume| items(&volume["projected"]["sources"]));
    let source = sources.find(|source| source["secret"]["items"][0]["path"] == file);
    let secret = &source.unwrap_or_else(|| panic!("no {file} in {host_pod}"))["secret"];
    let path = format!("secrets/{}", text(&secret["name"]));
    let key = text(&secret["items"][0]["key"]);
    (tenant.stage().host_path(&path), key.into())
}

fn claims(token: &str) -> Value {
    let payload = token.split('.').nth(1).expect("not a JWT");
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap()).unwrap()
}

fn claimed_time(token: &str, claim: &str) -> i64 {
    claims(token)[claim].as_i64().unwrap()
}

/// Whom the server takes the token for, or null.
async fn bearer(api: &Api, token: &str, audiences: &[&str]) -> Value {
    let spec = json!({"token": token, "audiences": audiences});
    let review =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});
    api.create(&review).await["status"]["user"]["username"].take()
}

fn renewal_time(secret: &Value) -> i64 {
    let time = text(&secret["metadata"]["annotations"][RENEW_AT]);
    time.parse::<Timestamp>().unwrap().as_second()
}

/// Stands in for the wait until the recorded time.
async fn bring_renewal_forward(tenant: &Tenant, secret: &str, wait: Duration) -> i64 {
    let time = format!("{:.0}", Timestamp::now() + wait);
    let patch = json!({"metadata": {"annotations": {RENEW_AT: time}}});
    renewal_time(&tenant.host().patch(secret, &patch).await)
}

/// The syncer reads the server's clock to the second, and a little after the token was issued.
fn assert_renewed_at_four_fifths(secret: &Value, token: &str) {
    let due = claimed_time(token, "iat") + 1200 * 4 / 5;
    let recorded = renewal_time(secret);
    assert!((due - 10..due + 10).contains(&recorded), "{recorded} {due}");
}

#[tokio::test]
async fn tokens_are_the_virtual_servers_bound_to_the_pod_and_as_it_asked() {
    let tenant = Tenant::new().await;
    let (host, api) = (tenant.host(), tenant.api());

    let pod = pod_with_tokens(&tenant).await;

    let (path, usual) = source_of(&tenant, &pod, "token").await;
    let (_, vault) = source_of(&tenant, &pod, "vault").await;
    let secret = host.until(&path, "exists", |_| true).await;
    let (usual, vault) = (content(&secret, &usual), content(&secret, &vault));
    let account = format!("system:serviceaccount:{}:shop", tenant.namespace());
    assert_eq!(bearer(api, &usual, &[]).await, account);
    assert_eq!(bearer(api, &vault, &["vault"]).await, account);
    assert!(bearer(api, &vault, &[]).await.is_null());
    assert!(bearer(host, &usual, &[]).await.is_null());
    assert_eq!(
        claimed_time(&vault, "exp") - claimed_time(&vault, "iat"),
        1200
    );
    assert_renewed_at_four_fifths(&secret, &vault);

    let (running, host_pod) = (pod.runs().await, pod.on_host().await);
    assert_eq!(
        secret["metadata"]["ownerReferences"][0]["uid"],
        uid(&host_pod)
    );
    assert!(!host_pod.to_string().contains("serviceAccountToken\":{"));
    let in_the_open = format!(
        "{running}{host_pod}{}{}",
        secret["metadata"],
        tenant.syncer().log()
    );
    for token in [&usual, &vault] {
        let bound_to = &claims(token)["kubernetes.io"]["pod"];
        assert_eq!(*bound_to, json!({"name": "web", "uid": pod.uid()}));
        if tenant.api().version().minor() >= 30 {
            let node = &claims(token)["kubernetes.io"]["node"];
            assert_eq!(node["name"], running["spec"]["nodeName"]);
        }
        assert!(!in_the_open.contains(token));
    }
    tenant.comes_to_rest().await;

    pod.delete().await;
    host.until_gone(&path).await;
}

#[tokio::test]
async fn a_pod_that_wants_no_token_gets_none() {
    let tenant = Tenant::new().await;

    let spec = json!({"automountServiceAccountToken": false});
    let pod = tenant.pod_with("web", json!({"spec": spec})).await;

    pod.runs().await;
    tenant.comes_to_rest().await;
    assert!(pod.on_host().await["spec"]["volumes"].is_null());
    let mut writes = tenant.writes();
    writes.retain(|write| write.resource == "serviceaccounts/token");
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
async fn tokens_are_renewed_at_the_recorded_time_whichever_process_recorded_it() {
    let tenant = Tenant::alone(&[]).await;
    let (host, syncer) = (tenant.host(), tenant.syncer());
    let pod = pod_with_tokens(&tenant).await;
    let (path, key) = source_of(&tenant, &pod, "vault").await;
    let mut secret = host.until(&path, "exists", |_| true).await;

    syncer.restart().await;
    tenant.comes_to_rest().await;
    assert_eq!(host.get(&path).await, secret);

    // One falls due while no syncer runs, and one after the next has started.
    for wait in [0, 5] {
        syncer.kill();
        let due = bring_renewal_forward(&tenant, &path, Duration::from_secs(wait)).await;
        syncer.restart().await;

        let old = content(&secret, &key);
        secret = host
            .until(&path, "has a new token", |new| content(new, &key) != old)
            .await;
        let token = content(&secret, &key);
        assert!(claimed_time(&token, "iat") >= due);
        assert_renewed_at_four_fifths(&secret, &token);
        assert!(bearer(tenant.api(), &token, &["vault"]).await.is_string());
    }

    host.delete(&path).await;
    host.until(&path, "is back", |_| true).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn status_flows_although_a_token_cannot_be_renewed() {
    let tenant = Tenant::new().await;
    let pod = pod_with_tokens(&tenant).await;
    let (path, _) = source_of(&tenant, &pod, "token").await;
    let secret = tenant.host().until(&path, "exists", |_| true).await;

    tenant
        .api()
        .delete(&tenant.path("serviceaccounts/shop"))
        .await;
    bring_renewal_forward(&tenant, &path, Duration::ZERO).await;

    is_warned(&pod, "TokenFailed", "shop").await;
    assert_eq!(tenant.host().get(&path).await["data"], secret["data"]);
    pod.exit(42).await;
    assert_eq!(exit_code(&pod.finishes().await), Some(42));
    tenant.comes_to_rest().await;
}
