//! `cargo demo --clusters`: the demo's two clusters with no syncer, for the crate's examples.

use std::sync::Arc;

use anyhow::Result;
use e2e::{Pair, Stage, Version};

pub async fn run() -> Result<()> {
    let pair = Pair::of_this_run().await?;
    let stage = Stage::without_nodes(Arc::new(pair)).await;
    stage.kubelet().add_node("node-a").await;
    let kubectl = e2e::program("kubectl", Version::host()).await?;
    let [host, tenant] = [stage.host(), stage.virtual_cluster()]
        .map(|plane| plane.admin_kubeconfig().display().to_string());
    let (name, namespace) = (Stage::NAME, stage.host_namespace());
    println!("Both clusters stay up until Ctrl-C. In another terminal, run one of:");
    println!("  cargo run --example minimal -- {host} {tenant} {name} {namespace}");
    println!("  cargo run --example hook -- {host} {tenant} {name} {namespace}");
    println!("  cargo run --example tenants -- {host} {namespace} {name}={tenant}");
    println!("  cargo run --example other_controller -- {host}");
    println!("Then give it a pod:");
    println!(
        "  {} --kubeconfig {tenant} run mine --image=nginx",
        kubectl.display()
    );
    Ok(tokio::signal::ctrl_c().await?)
}
