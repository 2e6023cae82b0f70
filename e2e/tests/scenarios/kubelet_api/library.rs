//! The port inside another program, with kube's own clients.

use e2e::{Stage, eventually};
use kube::{Client, Config, config::Kubeconfig};
use pod_syncer::{Options, Syncer};

use super::{get, prepare};

async fn client(kubeconfig: &e2e::Kubeconfig) -> Client {
    let kubeconfig = Kubeconfig::from_yaml(&kubeconfig.text()).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    (config.default_retry, config.proxy_url) = (false, None);
    config.try_into().unwrap()
}

#[tokio::test]
async fn an_embedded_syncer_serves_logs_and_frees_its_port_when_it_is_dropped() {
    let stage = Stage::exclusive().await;
    let (kubelet, tenant) = (prepare(&stage).await, stage.tenant().await);
    // This launch is never started. It only holds the port's number and the two accounts.
    let launch = stage.launch().kubelet_api();
    let mut options = Options::default();
    options.tls_listen = Some(launch.tls_address());
    kubelet.set_log(&tenant.host_name("web"), "hello\n", 1);
    tenant.pod("web").await;

    for _ in 0..2 {
        let (host, virtual_cluster) = (client(&launch.host).await, client(&launch.tenant).await);
        let builder = Syncer::builder(host, virtual_cluster, Stage::NAME, stage.host_namespace());
        let syncer = builder.options(options.clone()).build().unwrap();
        let is_read = async || {
            (get(tenant.api(), &tenant.path("pods/web/log")).await.1 == "hello\n").then_some(())
        };
        tokio::select! {
            () = syncer.run(std::future::pending()) => unreachable!(),
            () = eventually("the log is read", is_read) => {}
        }
    }
}
