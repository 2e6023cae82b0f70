//! Reads all that the decisions of `go-back` need from both clusters.

use jiff::Timestamp;
use patch_rules::Side;
use pod_syncer::Planner;

use crate::{
    flags::Flags,
    helm::Values,
    object::{AUTHORITY, CONTROLLED_BY, HOST_CLAIM, Kind, MANAGED_BY, OWNER, Object},
    servers::{Scope, Servers},
    vcluster::ConfigSecret,
};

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
    /// These have the label of vcluster's copies, which the syncer gives to its copies of the kinds of `--sync`.
    pub copies: Vec<Object>,
    /// This Secret holds the authority that signs the certificate of `--tls-listen`.
    pub authority: Option<Object>,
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
    /// The virtual API server asks this webhook for each Service's address.
    pub webhook: Option<Object>,
    /// These claims have the syncer's finalizer.
    pub claims: Vec<Object>,
    /// These are the StorageClasses and DeviceClasses that the syncer shows.
    pub classes: Vec<Object>,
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
        let (mut copies, labelled) = (Vec::new(), format!("{MANAGED_BY}={name}"));
        for kind in [
            Kind::PodDisruptionBudget,
            Kind::NetworkPolicy,
            Kind::EndpointSlice,
            Kind::Service,
        ] {
            copies.extend(servers.list(scope, kind, &labelled).await?);
        }
        if servers.serves_devices(Side::Host).await? {
            copies.extend(servers.list(scope, Kind::ResourceClaim, &labelled).await?);
        }
        let authority = servers
            .get(scope, Kind::Secret, &format!("{record}-ca"))
            .await?;
        Ok(Self {
            uid,
            mounts,
            record: servers.get(scope, Kind::ConfigMap, record).await?,
            lease: servers.get(scope, Kind::Lease, record).await?,
            pods: servers.list(scope, Kind::Pod, "").await?,
            copies,
            authority: authority.filter(|it| it.annotation(AUTHORITY) == Some(name)),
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
        let webhook = servers
            .get(everywhere, Kind::MutatingWebhookConfiguration, "pod-syncer")
            .await?;
        let mut tenant = Self {
            webhook: webhook.filter(|it| it.label(OWNER) == Some(name)),
            uid: namespace_uid(servers, system).await?,
            record: servers.get(system, Kind::ConfigMap, "pod-syncer").await?,
            pod_names: servers.list(system, Kind::EndpointSlice, &ours).await?,
            claims: servers.list(everywhere, Kind::Claim, "").await?,
            classes: servers.list(everywhere, Kind::StorageClass, &ours).await?,
            ..Self::default()
        };
        (tenant.claims).retain(|it| it.metadata.finalizers.iter().any(|it| it == HOST_CLAIM));
        (tenant.pod_names).extend(servers.list(system, Kind::Service, &controlled).await?);
        if servers.serves_devices(Side::Virtual).await? {
            (tenant.classes).extend(
                servers
                    .list(everywhere, Kind::DeviceClass, &controlled)
                    .await?,
            );
        }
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
