//! This module starts two API servers with a syncer between them: pod-syncer, vcluster, or the
//! pair.

use std::sync::Arc;

use anyhow::{Result, bail};
use e2e::helm::Helm;
use e2e::object::{host_name, merged, text};
use e2e::vcluster::{Options, Vcluster};
use e2e::{
    Api, AuditLog, ControlPlane, Launch, Migration, Pair, Permissions, PlaneOptions, Request,
    Stage, Syncer, Version,
};
use serde_json::{Value, json};

use crate::driver::{DIRECT, Driver, NAMESPACE};
use crate::node::{NODES, node_name};
use crate::progress;
use crate::usage::Usage;
use crate::workload::Workload;

pub struct Testbed {
    syncers: Syncers,
    /// The syncer authenticates to the host as this user.
    user: String,
    host_namespace: String,
    tenant: Api,
    pair: Arc<Pair>,
}

enum Syncers {
    PodSyncer(Arc<Syncer>),
    Vcluster(Box<Vcluster>),
    /// pod-syncer runs as vcluster's sidecar.
    Pair(Arc<Syncer>, Box<Vcluster>),
}

impl Testbed {
    /// Starts pod-syncer on new servers.
    pub async fn start() -> Result<Self> {
        Self::adjusted(|launch| launch).await
    }

    /// Starts pod-syncer on new servers, after `adjust` has changed how it is launched.
    pub async fn adjusted(adjust: impl FnOnce(Launch) -> Launch) -> Result<Self> {
        let launch = async |stage: &Stage| adjust(stage.launch());
        Self::with_virtual_cluster(PlaneOptions::bare(Version::tenant()), launch).await
    }

    /// Starts pod-syncer on new servers, with a virtual API server that has the same `GOGC` as
    /// vcluster's.
    pub async fn comparable() -> Result<Self> {
        Self::with_virtual_cluster(like_vclusters(), async |stage| stage.launch()).await
    }

    /// Does the same, with a syncer that also syncs Services and serves the kubelet's API.
    pub async fn without_vcluster() -> Result<Self> {
        let launch = async |stage: &Stage| {
            let permissions = Permissions::of_this_run().with_services();
            stage.grant(&permissions.with_kubelet_api()).await;
            // The syncer makes this copy itself.
            let dns = host_name("kube-dns", "kube-system", Stage::NAME);
            let dns = stage.host_path(&format!("services/{dns}"));
            stage.host().delete(&dns).await;
            stage.launch().kubelet_api().flags(&["--sync=services"])
        };
        let testbed = Self::with_virtual_cluster(like_vclusters(), launch).await?;
        let dns = service("kube-system", "kube-dns", 53);
        testbed.tenant.create(&dns).await;
        testbed.usage().settle().await?;
        Ok(testbed)
    }

    async fn with_virtual_cluster(
        options: PlaneOptions,
        launch: impl AsyncFnOnce(&Stage) -> Launch,
    ) -> Result<Self> {
        let pair = Arc::new(Pair::start(PlaneOptions::bare(Version::host()), options).await?);
        let stage = Stage::without_nodes(pair.clone()).await;
        for number in 0..NODES {
            stage.kubelet().add_node(&node_name(number)).await;
        }
        let (launch, user) = (launch(&stage).await, stage.syncer_user());
        // Dropping the stage stops its scripted kubelet, since the benchmark plays the kubelets
        // itself.
        drop(stage);

        populate(&pair.tenant, &launch.tenant.authority).await;
        let namespace = launch.host_namespace.clone();

        let testbed = Self {
            syncers: Syncers::PodSyncer(launch.start().await),
            tenant: Api::clone(&pair.tenant),
            host_namespace: namespace,
            user,
            pair,
        };
        testbed.announce().await?;
        Ok(testbed)
    }

    /// Ends the syncer and its virtual API server, and starts vcluster on the same host.
    pub async fn hand_to_vcluster(self, with_sidecar: bool) -> Result<Self> {
        let Self { pair, syncers, .. } = self;
        drop(syncers);
        pair.tenant.stop_api_server();

        let host_namespace = String::from(if with_sidecar { "pair" } else { "vcluster" });
        pair.host.create_namespace(&host_namespace).await;
        let mut switch = json!({});
        if with_sidecar {
            let migration = Migration::with_chart_values(&host_namespace, &json!({}), &json!({}))?;
            let helm = Helm::on(&pair.host).await?;
            helm.install(&host_namespace, &migration.values(Migration::OURS))
                .await?;
            switch = migration.values(Migration::THEIRS);
        }
        // vcluster waits for the default service account, so that controller runs. No other does,
        // as for pod-syncer.
        let controllers = ["--leader-elect=false", "--controllers=serviceaccount"];
        let values = json!({"controlPlane": {
            "coredns": {"enabled": false},
            "distro": {"k8s": {"controllerManager": {"extraArgs": controllers}}},
        }});
        let options = Options {
            values: merged(values, &switch),
            qps: Some(400),
            ..Options::default()
        };
        let vcluster = Vcluster::install(&pair.host, &host_namespace, &options).await?;
        // The benchmark bypasses vcluster's proxy, whose work for the benchmark's requests would
        // count as vcluster's CPU.
        let (server, kubeconfig) = (
            vcluster.sidecar().await?.tenant.server,
            vcluster.kubeconfig()?,
        );
        let tenant = Api::new(
            &server,
            &kubeconfig.authority,
            text(&kubeconfig.user["token"]),
        )?;
        tenant.create(&service("kube-system", "kube-dns", 53)).await;
        populate(&tenant, &kubeconfig.authority).await;

        let user = vcluster.host_user();
        let syncers = match switch.pointer("/controlPlane/statefulSet/sidecarContainers/0") {
            Some(container) => {
                let launch = vcluster.sidecar().await?.env_of(container);
                Syncers::Pair(launch.start().await, Box::new(vcluster))
            }
            None => Syncers::Vcluster(Box::new(vcluster)),
        };
        let testbed = Self {
            user,
            syncers,
            host_namespace,
            tenant,
            pair,
        };
        testbed.announce().await?;
        Ok(testbed)
    }

    /// Kills the syncer, starts it again, and waits until it is at rest.
    pub async fn restart(&self) -> Result<()> {
        self.syncer()?.restart().await;
        self.announce().await
    }

    pub fn syncer(&self) -> Result<&Syncer> {
        match &self.syncers {
            Syncers::PodSyncer(syncer) | Syncers::Pair(syncer, _) => Ok(syncer),
            Syncers::Vcluster(_) => bail!("vcluster's syncer is one with its API server"),
        }
    }

    /// Returns the control plane of pod-syncer's virtual cluster.
    pub fn virtual_plane(&self) -> &ControlPlane {
        &self.pair.tenant
    }

    pub fn host(&self) -> &ControlPlane {
        &self.pair.host
    }

    pub fn host_namespace(&self) -> &str {
        &self.host_namespace
    }

    /// Returns the way in that tenants use. For vcluster that is its proxy, where a new Service gets
    /// its address.
    pub fn front(&self) -> Result<Api> {
        match &self.syncers {
            Syncers::PodSyncer(_) => Ok(self.tenant.clone()),
            Syncers::Vcluster(vcluster) | Syncers::Pair(_, vcluster) => vcluster.api(),
        }
    }

    async fn announce(&self) -> Result<()> {
        let name = match self.syncers {
            Syncers::PodSyncer(_) | Syncers::Pair(..) => "pod-syncer",
            Syncers::Vcluster(_) => "vcluster",
        };
        progress::log(&format!("{name} has pid {}", self.usage().pid));
        self.usage().settle().await
    }

    pub fn usage(&self) -> Usage {
        let (pid, second_pid) = match &self.syncers {
            Syncers::PodSyncer(syncer) => (syncer.process().id(), None),
            Syncers::Vcluster(vcluster) => (vcluster.pid(), None),
            Syncers::Pair(syncer, vcluster) => (syncer.process().id(), Some(vcluster.pid())),
        };
        Usage { pid, second_pid }
    }

    pub async fn driver(&self) -> Result<Driver> {
        self.driver_for(Workload::Bare).await
    }

    pub async fn driver_for(&self, workload: Workload) -> Result<Driver> {
        workload.populate(&self.tenant).await?;
        self.unpopulated_driver(workload).await
    }

    /// Returns a driver, and leaves it to the caller to create what the workload's pods need.
    pub async fn unpopulated_driver(&self, workload: Workload) -> Result<Driver> {
        Driver::start(
            &self.pair.host,
            &self.host_namespace,
            &self.tenant,
            NAMESPACE,
            workload,
        )
        .await
    }

    /// Creates a new virtual namespace, and returns a driver for its pods.
    pub async fn driver_in(&self, namespace: &'static str) -> Result<Driver> {
        let authority = &self.syncer()?.launch().tenant.authority;
        create_namespace(&self.tenant, namespace, authority).await;
        Driver::start(
            &self.pair.host,
            &self.host_namespace,
            &self.tenant,
            namespace,
            Workload::Bare,
        )
        .await
    }

    pub fn forget_requests(&self) {
        self.pair.host.audit().forget();
        self.virtual_audit().forget();
    }

    /// Returns what the syncer has asked of each side since
    /// [`forget_requests`](Self::forget_requests).
    pub fn requests(&self) -> Vec<(&'static str, Request)> {
        let host = self
            .pair
            .host
            .audit()
            .requests(|request| request.user == self.user);
        // No filter is needed, since a virtual API server logs only the syncer's requests.
        let tenant = self.virtual_audit().requests(|_| true);
        let host = host.into_iter().map(|request| ("host", request));
        host.chain(tenant.into_iter().map(|request| ("virtual", request)))
            .collect()
    }

    fn virtual_audit(&self) -> &AuditLog {
        match &self.syncers {
            Syncers::PodSyncer(_) => self.pair.tenant.audit(),
            Syncers::Vcluster(vcluster) | Syncers::Pair(_, vcluster) => vcluster.audit(),
        }
    }
}

fn like_vclusters() -> PlaneOptions {
    let mut options = PlaneOptions::bare(Version::tenant());
    options.gogc = 100;
    options
}

/// Creates a namespace, with the ConfigMap that the default token volume mounts.
async fn create_namespace(tenant: &Api, namespace: &str, authority: &str) {
    tenant.create_namespace(namespace).await;
    let root = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": "kube-root-ca.crt"},
        "data": {"ca.crt": authority},
    });
    tenant.create(&root).await;
}

/// Creates the benchmark's namespace, and a node of the tenant's own.
pub async fn populate(tenant: &Api, authority: &str) {
    create_namespace(tenant, NAMESPACE, authority).await;
    let metadata =
        json!({"name": DIRECT, "labels": {"vcluster.loft.sh/controlled-by": "benchmark"}});
    tenant
        .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))
        .await;
}

fn service(namespace: &str, name: &str, port: u16) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"ports": [{"port": port}]},
    })
}
