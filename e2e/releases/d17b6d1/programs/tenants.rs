//! Several virtual clusters in one process and one host namespace. It prints each write, and the
//! metrics when it is interrupted.
//!
//! `cargo run --example tenants -- HOST_KUBECONFIG HOST_NAMESPACE NAME=VIRTUAL_KUBECONFIG...`

mod connect;

use connect::{Error, connect};
use pod_syncer::{Handle, Syncer};
use prometheus::{Registry, TextEncoder};
use tokio::{sync::broadcast::error::RecvError, task::JoinSet};

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<(), Error> {
    let [_, host, namespace, tenants @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(
            "usage: tenants HOST_KUBECONFIG HOST_NAMESPACE NAME=VIRTUAL_KUBECONFIG...".into(),
        );
    };
    let (host, registry, mut running) = (connect(host).await?, Registry::new(), JoinSet::new());
    for tenant in tenants {
        let (name, kubeconfig) = tenant
            .split_once('=')
            .ok_or("expected NAME=VIRTUAL_KUBECONFIG")?;
        let syncer = Syncer::builder(host.clone(), connect(kubeconfig).await?, name, namespace)
            .registry(&registry)
            .build()?;
        tokio::spawn(narrate(name.to_owned(), syncer.handle()));
        running.spawn(syncer.run(async { tokio::signal::ctrl_c().await.unwrap_or_default() }));
    }
    running.join_all().await;
    print!(
        "{}",
        TextEncoder::new().encode_to_string(&registry.gather())?
    );
    Ok(())
}

async fn narrate(name: String, handle: Handle) {
    let mut writes = handle.subscribe();
    handle.ready().await;
    println!("{name}: ready");
    loop {
        match writes.recv().await {
            Ok(write) => println!("{name}: {write}"),
            Err(RecvError::Lagged(missed)) => println!("{name}: {missed} more writes"),
            Err(RecvError::Closed) => return,
        }
    }
}
