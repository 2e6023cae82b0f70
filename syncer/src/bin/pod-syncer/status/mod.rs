//! `pod-syncer status` shows every tenant of a host. It only reads objects there: the summary that each syncer
//! keeps on its pairing record, and the workloads and Leases that show whether syncers run.

mod table;
mod tenant;

use std::{io::Write, path::PathBuf, process::ExitCode};

use futures::{TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;
use patch_rules::Side;
use serde_json::json;

use self::tenant::{Fleet, Replicas, State, Tenant};
use crate::{
    connection::Connection,
    flags::Format,
    object::{Kind, MANAGED_BY, OWNER, SUMMARY},
    servers::{Scope, Servers},
};

/// vcluster's chart and ours give their workloads these labels.
const WORKLOAD_SELECTORS: [&str; 2] = ["app=vcluster", "app.kubernetes.io/name=pod-syncer"];

#[derive(clap::Args)]
pub struct Args {
    /// The host's kubeconfig (default: the pod's own service account)
    #[arg(long, env = "POD_SYNCER_HOST_KUBECONFIG", value_name = "FILE")]
    host_kubeconfig: Option<PathBuf>,
    /// Look only in this namespace of the host (default: in all)
    #[arg(short, long)]
    namespace: Option<String>,
    /// The form of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// Exits with 1 if a tenant is in trouble, and with 2 if the host cannot be asked.
pub async fn run(args: Args) -> ExitCode {
    let namespace = args.namespace.unwrap_or_default();
    if !(namespace.chars()).all(|it| it.is_ascii_alphanumeric() || it == '-') {
        return crate::bad_flags(format!("{namespace:?} cannot be a namespace's name"));
    }
    let connection = Connection::open(args.host_kubeconfig, None);
    connection.first_attempt().await;
    let servers = Servers {
        host: connection.client(),
        tenant: connection.client(),
    };
    let tenants = match tenants(&servers, Scope(Side::Host, &namespace)).await {
        Ok(tenants) => tenants,
        Err(why) => return crate::bad_flags(why),
    };
    let text = match args.output {
        Format::Text => table::of(&tenants, Timestamp::now()),
        Format::Json => format!("{:#}", json!({"tenants": tenants})),
    };
    let printed = writeln!(std::io::stdout(), "{text}");
    let is_well = tenants.iter().all(|it| it.state >= State::Unknown);
    ExitCode::from(u8::from(!is_well || printed.is_err()))
}

async fn tenants(servers: &Servers, scope: Scope<'_>) -> Result<Vec<Tenant>, String> {
    // A copy of a tenant's ConfigMap has one of the other two labels, and could pose as a record.
    let selector = format!("{SUMMARY},!{MANAGED_BY},!{OWNER}");
    let records = servers.list(scope, Kind::ConfigMap, &selector).await?;
    let workloads = [Kind::Deployment, Kind::StatefulSet]
        .into_iter()
        .flat_map(|kind| WORKLOAD_SELECTORS.map(|selector| servers.list(scope, kind, selector)));
    let mut fleet = Fleet::new(&records, &try_join_all(workloads).await?.concat());
    let read_lease = async |(namespace, name, replicas): (_, String, &mut Option<_>)| {
        let lease = servers
            .get(Scope(Side::Host, namespace), Kind::Lease, &name)
            .await?;
        *replicas = Some(Replicas::of_lease(lease.as_ref(), Timestamp::now()));
        Ok::<_, String>(())
    };
    let leases = stream::iter(fleet.known_by_lease().map(Ok));
    leases.try_for_each_concurrent(16, read_lease).await?;
    Ok(fleet.worst_first())
}
