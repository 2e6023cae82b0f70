//! Reads all that the decisions of `go-back` need from both clusters.

use jiff::Timestamp;
use patch_rules::Side;
use pod_syncer::Planner;

use super::{
    object::{CONTROLLED_BY, Kind, MANAGED_BY, OWNER, Object},
    servers::{Scope, Servers},
};
use crate::{flags::Flags, helm::Values, vcluster::ConfigSecret};

const SYSTEM_NAMESPACE: &str = "kube-system";

#[derive(Clone, Default)]
pub struct State {
    pub name: String,
    pub host_namespace: String,
    pub now: Timestamp,
    /// This is vcluster's config, or `None` if there is no vcluster.
    pub config: Option<Values>,
    pub host: Host,
    pub tenant: Tenant,
}

#[derive(Clone, Default)]
pub struct Host {
    /// The UID of the host namespace identifies this side in the pairing records.
    pub uid: String,
    pub record: Option<Object>,
    pub lease: Option<Object>,
    /// These are all the pods of the namespace, also those of vcluster itself and of other tenants.
    pub pods: Vec<Object>,
    /// These are the syncer's copies, links and token Secrets.
    pub mounts: Vec<Object>,
    /// These have the label of vcluster's copies, which the syncer gives to its own copies of budgets.
    pub budgets: Vec<Object>,
}

#[derive(Clone, Default)]
pub struct Tenant {
    /// The UID of `kube-system` identifies this side in the pairing records.
    pub uid: String,
    pub record: Option<Object>,
    /// These are the Nodes and CSINodes that have the syncer's label.
    pub nodes: Vec<Object>,
    /// These are the EndpointSlices for vcluster's kubelet proxy, and then their Service.
    pub pod_names: Vec<Object>,
    /// These are the pods, ReplicaSets and Jobs, whose owners lead to a pod's workload.
    pub owned: Vec<Object>,
}

impl State {
    pub async fn read(servers: &Servers, flags: &Flags, planner: &Planner) -> Result<Self, String> {
        let (name, host_namespace) = (flags.name.clone(), flags.host_namespace.clone());
        let host = Host::read(servers, &name, &host_namespace, &planner.lease_name()).await?;
        let secret = ConfigSecret::new(servers.host.clone(), &host_namespace, &name);
        Ok(Self {
            config: secret.read().await.map_err(|why| why.to_string())?,
            tenant: Tenant::read(servers, &name).await?,
            now: Timestamp::now(),
            name,
            host_namespace,
            host,
        })
    }
}

impl Host {
    /// The pairing record and the Lease both have the name `record`.
    async fn read(
        servers: &Servers,
        name: &str,
        namespace: &str,
        record: &str,
    ) -> Result<Self, String> {
        let scope = Scope(Side::Host, namespace);
        let uid = namespace_uid(servers, scope).await?;
        // vcluster's own copies get the tenant's labels, so one can have the syncer's label too. If such a copy
        // were deleted, vcluster would delete the tenant's original.
        let ours = format!("{OWNER}={name},!{MANAGED_BY}");
        let mut mounts = servers.list(scope, Kind::ConfigMap, &ours).await?;
        mounts.extend(servers.list(scope, Kind::Secret, &ours).await?);
        let copies = format!("{MANAGED_BY}={name}");
        Ok(Self {
            uid,
            mounts,
            record: servers.get(scope, Kind::ConfigMap, record).await?,
            lease: servers.get(scope, Kind::Lease, record).await?,
            pods: servers.list(scope, Kind::Pod, "").await?,
            budgets: (servers.list(scope, Kind::PodDisruptionBudget, &copies)).await?,
        })
    }
}

impl Tenant {
    async fn read(servers: &Servers, name: &str) -> Result<Self, String> {
        let [system, everywhere] = [SYSTEM_NAMESPACE, ""].map(|it| Scope(Side::Virtual, it));
        let (controlled, ours) = (
            format!("{CONTROLLED_BY}=pod-syncer"),
            format!("{OWNER}={name}"),
        );
        let mut tenant = Self {
            uid: namespace_uid(servers, system).await?,
            record: servers.get(system, Kind::ConfigMap, "pod-syncer").await?,
            pod_names: servers.list(system, Kind::EndpointSlice, &ours).await?,
            ..Self::default()
        };
        (tenant.pod_names).extend(servers.list(system, Kind::Service, &controlled).await?);
        for kind in [Kind::Node, Kind::CsiNode] {
            (tenant.nodes).extend(servers.list(everywhere, kind, &controlled).await?);
        }
        for kind in [Kind::Pod, Kind::ReplicaSet, Kind::Job] {
            (tenant.owned).extend(servers.list(everywhere, kind, "").await?);
        }
        Ok(tenant)
    }
}

async fn namespace_uid(servers: &Servers, Scope(side, name): Scope<'_>) -> Result<String, String> {
    let namespace = servers.get(Scope(side, ""), Kind::Namespace, name).await?;
    let namespace = namespace.ok_or(format!("the {side} cluster has no namespace {name}"))?;
    Ok(namespace.metadata.uid)
}
