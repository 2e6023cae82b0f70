//! The common case: two clients, a name and a host namespace.
//!
//! `cargo run --example minimal -- HOST_KUBECONFIG VIRTUAL_KUBECONFIG NAME HOST_NAMESPACE`

use kube::{Client, Config, config::Kubeconfig};
use pod_syncer::Syncer;

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, host, tenant, name, namespace] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: minimal HOST_KUBECONFIG VIRTUAL_KUBECONFIG NAME HOST_NAMESPACE".into());
    };
    let syncer = Syncer::builder(
        connect(host).await?,
        connect(tenant).await?,
        name,
        namespace,
    )
    .build()?;
    syncer
        .run(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
        .await;
    Ok(())
}

async fn connect(kubeconfig: &str) -> Result<Client, Box<dyn std::error::Error>> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default())
            .await?;
    config.default_retry = false;
    Ok(config.try_into()?)
}
