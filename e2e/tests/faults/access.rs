//! Credentials that expire, and permissions that are taken away.

use std::time::Duration;

use e2e::{Permissions, Scope, Stage, Tenant, eventually};

use crate::calm::{A_WHILE, stays_calm};
use crate::cast::Cast;
use crate::wire::Wire;

#[tokio::test]
async fn credentials_expire_and_are_renewed() {
    let tenant = Tenant::alone(&[]).await;
    let (stage, syncer) = (tenant.stage(), tenant.syncer());
    let mut cast = Cast::running(&tenant).await;
    let certify_for = |lifetime| {
        for (plane, file) in [
            (tenant.host(), "host.kubeconfig"),
            (tenant.api(), "virtual.kubeconfig"),
        ] {
            let kubeconfig = plane.certified_user(&stage.syncer_user(), "syncers", lifetime);
            kubeconfig.write(&syncer.launch().file(file));
        }
    };

    let lifetime = Duration::from_secs(4);
    certify_for(lifetime);
    tokio::time::sleep(lifetime).await;
    cast.change_on_both_sides().await;

    stays_calm(&syncer, A_WHILE).await;
    syncer.unready("host: 401").await;
    syncer.unready("virtual: 401").await;
    stays_calm(&syncer, A_WHILE).await;
    certify_for(Duration::from_secs(3600));
    cast.catches_up().await;
}

/// A server checks a watch's permission only when it starts, so at first only writes are denied.
#[tokio::test]
async fn permissions_are_taken_away_and_given_back() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;

    let none = Permissions::least()
        .without(Scope::HostNamespace)
        .without(Scope::HostCluster)
        .without(Scope::VirtualSystem)
        .without(Scope::VirtualCluster);
    stage.grant(&none).await;
    cast.change_on_both_sides().await;
    syncer.unready("virtual: missing permission").await;
    stays_calm(&syncer, A_WHILE).await;

    for proxy in wire.both() {
        proxy.cut_connections();
    }
    eventually("the host has denied a read", async || {
        let requests = stage.host_requests();
        let mut reads = requests.iter().filter(|request| !request.is_write());
        reads.any(|read| read.code == 403).then_some(())
    })
    .await;
    syncer.unready("host: missing permission").await;
    stays_calm(&syncer, A_WHILE).await;

    stage.grant(&Permissions::of_this_run()).await;
    cast.catches_up().await;
}
