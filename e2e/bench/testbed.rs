//! Servers with a syncer between them: pod-syncer, vcluster, or the pair.

use std::sync::Arc;

use anyhow::{Result, bail};
use e2e::helm::Helm;
use e2e::object::{merged, text};
use e2e::vcluster::{Options, Vcluster};
use e2e::{
    Api, AuditLog, ControlPlane, Launch, Migration, Pair, PlaneOptions, Request, Stage, Syncer,
    Version,
};
use serde_json::{Value, json};

use crate::node::{NODES, node_name};
use crate::progress;
use crate::rig::{DIRECT, NAMESPACE, Rig};
use crate::usage::Usage;
use crate::workload::Workload;

pub struct Site {
    contender: Contender,
    /// The syncer's user on the host.
    user: String,
    host_namespace: String,
    tenant: Api,
    pair: Arc<Pair>,
}

enum Contender {
    PodSyncer(Arc<Syncer>),
    Vcluster(Box<Vcluster>),
    /// pod-syncer as vcluster's sidecar.
    Pair(Arc<Syncer>, Box<Vcluster>),
}

impl Site {
    /// pod-syncer, on new servers.
    pub async fn start() -> Result<Self> {
        Self::with_virtual_cluster(PlaneOptions::bare(Version::tenant()), |launch| launch).await
    }

    /// Likewise, launched in another way.
    pub async fn adjusted(adjust: impl FnOnce(Launch) -> Launch) -> Result<Self> {
        Self::with_virtual_cluster(PlaneOptions::bare(Version::tenant()), adjust).await
    }

    /// Likewise, with a virtual API server that collects garbage as often as vcluster's does.
    pub async fn comparable() -> Result<Self> {
        let mut options = PlaneOptions::bare(Version::tenant());
        options.gogc = 100;
        Self::with_virtual_cluster(options, |launch| launch).await
    }

    async fn with_virtual_cluster(
        options: PlaneOptions,
        adjust: impl FnOnce(Launch) -> Launch,
    ) -> Result<Self> {
        let pair = Arc::new(Pair::start(PlaneOptions::bare(Version::host()), options).await?);
        let stage = Stage::without_nodes(pair.clone()).await;
        for number in 0..NODES {
            stage.kubelet().add_node(&node_name(number)).await;
        }
        let (launch, user) = (adjust(stage.launch()), stage.syncer_user());
        // Its scripted kubelet goes with it.
        drop(stage);

        furnish(&pair.tenant, &launch.tenant.authority).await;
        let namespace = launch.host_namespace.clone();

        let site = Self {
            contender: Contender::PodSyncer(launch.start().await),
            tenant: Api::clone(&pair.tenant),
            host_namespace: namespace,
            user,
            pair,
        };
        site.announce().await?;
        Ok(site)
    }

    /// Ends the syncer and its virtual API server, and starts vcluster on the same host.
    pub async fn hand_to_vcluster(self, with_sidecar: bool) -> Result<Self> {
        let Self {
            pair, contender, ..
        } = self;
        drop(contender);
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
        // It waits for the default service account. No other controller runs, as for pod-syncer.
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
        // Past its proxy, whose work for the benchmark would count as its own.
        let (server, way) = (
            vcluster.sidecar().await?.tenant.server,
            vcluster.kubeconfig()?,
        );
        let tenant = Api::new(&server, &way.authority, text(&way.user["token"]))?;
        tenant.create(&service("kube-system", "kube-dns", 53)).await;
        furnish(&tenant, &way.authority).await;

        let user = vcluster.host_user();
        let contender = match switch.pointer("/controlPlane/statefulSet/sidecarContainers/0") {
            Some(container) => {
                let launch = vcluster.sidecar().await?.env_of(container);
                Contender::Pair(launch.start().await, Box::new(vcluster))
            }
            None => Contender::Vcluster(Box::new(vcluster)),
        };
        let site = Self {
            user,
            contender,
            host_namespace,
            tenant,
            pair,
        };
        site.announce().await?;
        Ok(site)
    }

    /// Kills the syncer, starts it again, and waits until it is at rest.
    pub async fn restart(&self) -> Result<()> {
        self.syncer()?.restart().await;
        self.announce().await
    }

    pub fn syncer(&self) -> Result<&Syncer> {
        match &self.contender {
            Contender::PodSyncer(syncer) | Contender::Pair(syncer, _) => Ok(syncer),
            Contender::Vcluster(_) => bail!("vcluster's syncer is one with its API server"),
        }
    }

    /// That of pod-syncer's virtual cluster.
    pub fn virtual_plane(&self) -> &ControlPlane {
        &self.pair.tenant
    }

    async fn announce(&self) -> Result<()> {
        let name = match self.contender {
            Contender::PodSyncer(_) | Contender::Pair(..) => "pod-syncer",
            Contender::Vcluster(_) => "vcluster",
        };
        progress::say(&format!("{name} has pid {}", self.usage().pid));
        self.usage().settle().await
    }

    pub fn usage(&self) -> Usage {
        let (pid, beside) = match &self.contender {
            Contender::PodSyncer(syncer) => (syncer.process().id(), None),
            Contender::Vcluster(vcluster) => (vcluster.pid(), None),
            Contender::Pair(syncer, vcluster) => (syncer.process().id(), Some(vcluster.pid())),
        };
        Usage { pid, beside }
    }

    pub async fn rig(&self) -> Result<Rig> {
        self.rig_for(Workload::Bare).await
    }

    pub async fn rig_for(&self, workload: Workload) -> Result<Rig> {
        Rig::start(
            &self.pair.host,
            &self.host_namespace,
            &self.tenant,
            NAMESPACE,
            workload,
        )
        .await
    }

    /// One for a new virtual namespace.
    pub async fn rig_in(&self, namespace: &'static str) -> Result<Rig> {
        let authority = &self.syncer()?.launch().tenant.authority;
        create_namespace(&self.tenant, namespace, authority).await;
        Rig::start(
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

    /// What the syncer has asked of each side since [`forget_requests`](Self::forget_requests).
    pub fn requests(&self) -> Vec<(&'static str, Request)> {
        let host = self
            .pair
            .host
            .audit()
            .requests(|request| request.user == self.user);
        // No other user of a virtual API server is logged.
        let tenant = self.virtual_audit().requests(|_| true);
        let host = host.into_iter().map(|request| ("host", request));
        host.chain(tenant.into_iter().map(|request| ("virtual", request)))
            .collect()
    }

    fn virtual_audit(&self) -> &AuditLog {
        match &self.contender {
            Contender::PodSyncer(_) => self.pair.tenant.audit(),
            Contender::Vcluster(vcluster) | Contender::Pair(_, vcluster) => vcluster.audit(),
        }
    }
}

/// With what the default token volume mounts.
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

/// The benchmark's namespace, and a node of the tenant's own.
pub async fn furnish(tenant: &Api, authority: &str) {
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
