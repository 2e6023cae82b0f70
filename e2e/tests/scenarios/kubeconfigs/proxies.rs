//! `proxy-url`, `HTTPS_PROXY` and `NO_PROXY`.

use std::sync::Arc;

use e2e::{Stage, Syncer};
use serde_json::{Value, json};

use super::forward_proxy::ForwardProxy;
use super::{replace, with_cluster};

/// A syncer with those variables, whose host's cluster is patched.
fn spawn(stage: &Stage, cluster: &Value, variables: &[(&str, &str)]) -> Arc<Syncer> {
    let launch = stage.launch().variables(variables);
    launch.write_kubeconfigs();
    replace(
        &launch.file("host.kubeconfig"),
        with_cluster(&launch.host, cluster),
    );
    launch.spawn_without_kubeconfigs()
}

#[tokio::test]
async fn a_proxy_url_is_used_with_its_password_whatever_no_proxy_says() {
    let stage = Stage::exclusive().await;
    for scheme in ["http", "https", "socks5"] {
        let proxy = ForwardProxy::before(stage.host()).await;
        let url = format!("{scheme}://me:hunter%402@{}", proxy.address);

        let syncer = spawn(&stage, &json!({"proxy-url": url}), &[("NO_PROXY", "*")]);

        syncer.ready().await;
        let tunnel = format!("{scheme} me:hunter@2 {}", stage.host().address());
        assert_eq!(proxy.tunnels(), [tunnel]);
        syncer.kill();
    }

    // The API server is no proxy, and refuses a CONNECT in plain HTTP.
    let address = stage.host().address();
    let url = format!("http://me:hunter2@{address}");
    let syncer = spawn(&stage, &json!({"proxy-url": url}), &[]);
    syncer
        .unready(&format!("through the proxy http://{address}"))
        .await;
    assert!(!syncer.log().contains("hunter2"));
}

#[tokio::test]
async fn https_proxy_is_used_unless_the_server_is_on_loopback_or_in_no_proxy() {
    let stage = Stage::exclusive().await;
    // The resolver reads this as 127.0.0.1, but to the rules for proxies it is just a name.
    let server = format!("127.1:{}", stage.host().address().port());
    let cluster = json!({"server": format!("https://{server}"), "tls-server-name": "localhost"});
    for (no_proxy, tunnels) in [
        ("example.test,", vec![format!("http  {server}")]),
        ("example.test,127.1", vec![]),
    ] {
        let proxy = ForwardProxy::before(stage.host()).await;
        let address = proxy.address.to_string();

        let syncer = spawn(
            &stage,
            &cluster,
            &[("HTTPS_PROXY", &address), ("NO_PROXY", no_proxy)],
        );

        // It also needs the virtual server, which is on loopback, and to which the proxy does not lead.
        syncer.ready().await;
        assert_eq!(proxy.tunnels(), tunnels);
        syncer.kill();
    }
}
