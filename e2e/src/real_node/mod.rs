//! One real node: a kubelet, containerd, runc, CNI and kube-proxy, with the syncer installed from
//! its chart and CoreDNS as a tenant's pod.
//!
//! `cargo real-node` calls [`run`], which makes private namespaces and starts the scenarios in
//! them. There, [`RealNode::shared`] brings the node up.

mod bare;
pub(crate) mod cgroups;
mod container;
mod daemons;
mod dockerfile;
pub(crate) mod images;
pub(crate) mod install;
pub(crate) mod isolation;
mod run;
pub(crate) mod shell;
mod stock;
pub(crate) mod storage;
pub(crate) mod system;

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use bare::BareNode;
pub use container::Container;
pub use isolation::furnish_and_exec;
pub use run::{run, run_inside};
pub use shell::Shell;
pub use stock::{WHOLE_CLUSTER, import_stock_images};

use self::daemons::Daemons;
use crate::{Controllers, Pair, PlaneOptions, Provisioner, Stage, Tenant, Version};

/// Where the kubelet and both API servers listen. It exists only in the private network.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 10, 0, 1);

/// Both clusters' Service ranges. Pods have only IPv4, so only DNS can use the second.
const SERVICE_RANGES: [&str; 2] = ["10.96.0.0/16", "fd00:96::/112"];

/// Each scenario has a share in this, and one that restarts the syncer takes all of it.
static SYNCER: RwLock<()> = RwLock::const_new(());

thread_local! {
    /// A scenario has a thread of its own, so its share ends with it.
    static SHARE: Cell<Option<RwLockReadGuard<'static, ()>>> = const { Cell::new(None) };
}

/// The node, its host cluster, and a virtual cluster whose pods run on it.
pub struct RealNode {
    stage: Arc<Stage>,
    _daemons: Daemons,
    _provisioner: Provisioner,
}

impl RealNode {
    /// The node's name.
    pub const NAME: &str = "real-node";
    /// A name in the host API server's certificate, which resolves only if a scenario sees to it.
    pub const HOST_SERVER: &str = "host-api";

    /// The node that all scenarios use at once.
    pub async fn shared() -> &'static Self {
        SHARE.set(Some(SYNCER.read().await));
        Self::enforcing(None).await
    }

    /// The same, with this Pod Security Standard in place of the chart's. The first call decides.
    pub(crate) async fn enforcing(pod_security: Option<&'static str>) -> &'static Self {
        static SHARED: OnceCell<Result<RealNode>> = OnceCell::const_new();
        // A panic would leave the cell empty, and the next scenario would start a second node.
        let start = async move || {
            let start = std::panic::AssertUnwindSafe(Self::start(pod_security));
            let outcome = futures::FutureExt::catch_unwind(start).await;
            outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("see the scenario that failed first")))
        };
        let node = SHARED.get_or_init(start).await.as_ref();
        node.unwrap_or_else(|error| panic!("cannot bring up the real node: {error:#}"))
    }

    /// A new virtual namespace, whose pods run on the shared node.
    pub async fn tenant() -> Tenant {
        Self::shared().await.stage.tenant().await
    }

    /// Both clusters. Its syncer is the chart's Deployment, so `Stage::syncer` has none.
    pub fn stage(&self) -> &Arc<Stage> {
        &self.stage
    }

    /// The syncer's container, as the chart runs it.
    pub async fn syncer(&self) -> Container {
        install::syncer_container(&self.stage).await
    }

    /// Replaces the syncer's pod once no other scenario runs, since that ends their streams and has their
    /// Services refused. No scenario starts until the result is dropped.
    pub async fn restart_syncer(&self) -> RwLockWriteGuard<'static, ()> {
        SHARE.set(None);
        // A place in the lock's queue would hold back the scenarios that have yet to start.
        let alone = loop {
            match SYNCER.try_write() {
                Ok(alone) => break alone,
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        };
        install::replace_syncer(&self.stage).await;
        alone
    }

    async fn start(pod_security: Option<&str>) -> Result<Self> {
        let mut host = prepare_host()?;
        let mut tenant = PlaneOptions::tenant(Version::tenant());
        if tenant.controllers == Some(Controllers::Vcluster) {
            tenant.controllers = Some(Controllers::WithVolumes);
        }
        tenant.address = ADDRESS.into();
        tenant.server_names.push(install::API_SERVICE_IP.into());
        let ranges = format!("--service-cluster-ip-range={}", SERVICE_RANGES.join(","));
        host.api_server_flags.push(ranges.clone());
        tenant.api_server_flags.push(ranges);

        let (pair, runtime) = tokio::try_join!(Pair::start(host, tenant), runtime_with_images())?;
        let _daemons = Daemons::join(runtime, &pair.host).await?;
        let _provisioner = storage::start(&pair.host).await;
        let stage = Stage::around_deployed_syncer(Arc::new(pair), install::ACCOUNT).await;
        install::all(&stage, pod_security).await?;
        Ok(Self {
            stage,
            _daemons,
            _provisioner,
        })
    }
}

fn prepare_host() -> Result<PlaneOptions> {
    isolation::check()?;
    cgroups::delegate()?;
    let mut host = PlaneOptions::host(Version::host());
    host.controllers = Some(Controllers::Default);
    host.address = ADDRESS.into();
    host.server_names.push(RealNode::HOST_SERVER.into());
    let by_address = "--kubelet-preferred-address-types=InternalIP";
    host.api_server_flags.push(by_address.into());
    Ok(host)
}

async fn runtime_with_images() -> Result<crate::Process> {
    let runtime = daemons::start_runtime().await?;
    images::import_all().await.map(|()| runtime)
}
