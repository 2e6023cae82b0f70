//! A filter that leaves some pods alone, and a hook that edits or refuses the others.
//!
//! `cargo run --example hook -- HOST_KUBECONFIG VIRTUAL_KUBECONFIG NAME HOST_NAMESPACE`

mod connect;

use connect::{Error, connect};
use pod_syncer::Syncer;

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<(), Error> {
    let [_, host, tenant, name, namespace] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: hook HOST_KUBECONFIG VIRTUAL_KUBECONFIG NAME HOST_NAMESPACE".into());
    };
    let syncer = Syncer::builder(
        connect(host).await?,
        connect(tenant).await?,
        name,
        namespace,
    )
    .filter(|pod| pod["metadata"]["labels"]["runs-on"] != "elsewhere")
    .hook(|virtual_pod, host_pod| {
        if virtual_pod["spec"]["hostNetwork"] == true {
            return Err("The host's network is not available to tenants.".into());
        }
        host_pod["metadata"]["labels"]["cost-centre"] =
            virtual_pod["metadata"]["namespace"].clone();
        Ok(())
    })
    .build()?;
    syncer
        .run(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
        .await;
    Ok(())
}
