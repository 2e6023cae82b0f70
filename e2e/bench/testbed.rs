//! This module starts two API servers with a syncer between them: pod-syncer, vcluster, or the
//! pair.

use std::sync::Arc;

use anyhow::{Result, bail};
use e2e::helm::Helm;
use e2e::object::{host_name, merged, text};
use e2e::vcluster::{Options, Vcluster};
use e2e::{
    Api, AuditLog, ControlPlane, Controllers, Launch, Migration, Pair, Permissions, PlaneOptions,
    Request, Stage, Syncer, Version,
};
use serde_json::{Value, json};

use crate::driver::{DIRECT, Driver, NAMESPACE};
use crate::node::{NODES, TokenDuty, node_name};
use crate::processes::Processes;
use crate::progress;
use crate::usage::Usage;
use crate::workload::Workload;

pub struct Testbed {
    syncers: Syncers,
    /// The syncer authenticates to the host as this user.
    user: String,
    host_namespace: String,
    tenant: Api,
    has_controllers: bool,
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
        let planes = [Version::host(), Version::tenant()].map(PlaneOptions::bare);
        Self::on_planes(planes, launch).await
    }

    /// Starts pod-syncer on new servers that have controller managers. The virtual cluster's
    /// servers are set up as vcluster's are.
    pub async fn comparable() -> Result<Self> {
        let mut tenant = like_vclusters();
        tenant.controllers = Some(Controllers::Vcluster);
        let mut host = as_deployed(Version::host());
        host.controllers = Some(Controllers::ForPods);
        Self::on_planes([host, tenant], async |stage| stage.launch()).await
    }

    /// Starts a syncer that also syncs Services and serves the kubelet's API.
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
        let planes = [PlaneOptions::bare(Version::host()), like_vclusters()];
        let testbed = Self::on_planes(planes, launch).await?;
        let dns = service("kube-system", "kube-dns", 53);
        testbed.tenant.create(&dns).await;
        testbed.usage().settle().await?;
        Ok(testbed)
    }

    /// Starts pod-syncer on a host and a virtual cluster with these options.
    pub async fn on_planes(
        [host, tenant]: [PlaneOptions; 2],
        launch: impl AsyncFnOnce(&Stage) -> Launch,
    ) -> Result<Self> {
        let has_controllers = host.controllers.is_some();
        let pair = Arc::new(Pair::start(host, tenant).await?);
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
            has_controllers,
            user,
            pair,
        };
        testbed.announce().await?;
        Ok(testbed)
    }

    /// Ends the syncer and its virtual cluster. Only the host of the returned pair still runs.
    pub fn stop(self) -> Arc<Pair> {
        drop(self.syncers);
        for program in ["kube-controller-manager", "kube-apiserver", "etcd"] {
            if let Some(server) = self.pair.tenant.server(program) {
                server.kill();
            }
        }
        self.pair
    }

    /// Ends the syncer and its virtual cluster, and starts vcluster on the same host.
    pub async fn hand_to_vcluster(self, with_sidecar: bool) -> Result<Self> {
        let has_controllers = self.has_controllers;
        let pair = self.stop();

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
        let mut controllers = vec!["--leader-elect=false"];
        // vcluster waits for the default service account, so that one controller always runs.
        controllers.extend((!has_controllers).then_some("--controllers=serviceaccount"));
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
            has_controllers,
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

    /// Returns the syncer and the servers of both clusters.
    pub fn processes(&self) -> Result<Processes> {
        let syncer = Processes::syncer(self.usage());
        let with_virtual = match &self.syncers {
            Syncers::PodSyncer(_) => syncer.and_plane("Virtual", &self.pair.tenant)?,
            Syncers::Vcluster(vcluster) | Syncers::Pair(_, vcluster) => {
                syncer.and_children("Virtual", vcluster.pid())?
            }
        };
        with_virtual.and_plane("Host", &self.pair.host)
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
        self.start_driver(NAMESPACE, workload).await
    }

    /// Creates a new virtual namespace, and returns a driver for its pods.
    pub async fn driver_in(&self, namespace: &str) -> Result<Driver> {
        let authority = &self.syncer()?.launch().tenant.authority;
        create_namespace(&self.tenant, namespace, authority).await;
        self.start_driver(namespace, Workload::Bare).await
    }

    async fn start_driver(&self, namespace: &str, workload: Workload) -> Result<Driver> {
        let token_duty = match self.has_controllers {
            true => TokenDuty::None,
            false => TokenDuty::DeleteSecret,
        };
        Driver::start(
            &self.pair.host,
            &self.host_namespace,
            &self.tenant,
            namespace,
            workload,
            token_duty,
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

/// Returns options with Go's own `GOGC`, which the tests raise to save CPU. The API server also
/// answers `/debug/pprof`, which costs nothing until it is asked.
pub fn as_deployed(version: Version) -> PlaneOptions {
    let mut options = PlaneOptions::bare(version);
    options.gogc = 100;
    options.api_server_flags.push("--profiling=true".into());
    options
}

fn like_vclusters() -> PlaneOptions {
    let mut options = as_deployed(Version::tenant());
    (options.api_server_flags).push("--enable-priority-and-fairness=true".into());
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
    // A controller manager may have published it already.
    if let Err(refusal) = tenant.try_create(&root).await {
        assert_eq!(refusal.code, 409, "{refusal}");
    }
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
