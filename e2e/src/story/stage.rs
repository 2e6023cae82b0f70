//! Two clusters, made ready for a syncer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::pool::Loan;
use crate::servers::last_lines;
use crate::{
    ControlPlane, Kubeconfig, Kubelet, Launch, Pair, Permissions, PlaneOptions, Request, Syncer,
    Tenant, Version, object, syncer_binary,
};

/// A pair of control planes with a scripted kubelet, a new host namespace with
/// [what vcluster would make there](Self::stand_in_for_vcluster), and the syncer's two
/// service accounts with [their permissions](Permissions::of_this_run).
///
/// Only the shared stage has a syncer at first: see [`launch`](Self::launch).
pub struct Stage {
    syncers: Arc<Mutex<Vec<Arc<Syncer>>>>,
    kubelet: Kubelet,
    host_namespace: String,
    /// The syncer's service account, in each cluster's `kube-system`.
    account: String,
    kubeconfigs: [Kubeconfig; 2],
    pub(super) is_shared: bool,
    loan: Loan,
}

impl Stage {
    /// The syncer's `--name`.
    pub const NAME: &str = "vc";
    /// The host's nodes at the start.
    pub const NODES: [&str; 2] = ["node-a", "node-b"];
    /// The shared syncer's `--test-node-grace`, in seconds.
    pub const SHARED_TEST_NODE_GRACE: u64 = 20;

    /// The stage that scenarios use all at once. They must leave its syncer, servers, nodes and host
    /// namespace as they are.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Result<Arc<Stage>>> = OnceCell::const_new();
        Self::kept_in(&SHARED, Pair::of_this_run()).await
    }

    /// Likewise, but with the newest host whatever this run's is: older ones have no
    /// `MutatingAdmissionPolicy`.
    pub async fn shared_with_newest_host() -> Arc<Self> {
        static NEWEST: OnceCell<Result<Arc<Stage>>> = OnceCell::const_new();
        if Version::host() == Version::newest() {
            return Self::shared().await;
        }
        let host = PlaneOptions::host(Version::newest());
        let pair = Pair::start(host, PlaneOptions::tenant(Version::tenant()));
        Self::kept_in(&NEWEST, pair).await
    }

    async fn kept_in(
        cell: &OnceCell<Result<Arc<Self>>>,
        pair: impl Future<Output = Result<Pair>>,
    ) -> Arc<Self> {
        let stage = cell.get_or_init(async || {
            syncer_binary()?;
            let mut stage = Self::with_nodes(Loan::of(Arc::new(pair.await?))).await;
            stage.is_shared = true;
            let grace = format!("--test-node-grace={}s", Self::SHARED_TEST_NODE_GRACE);
            stage.launch().flags(&[&grace]).spawn();
            Ok(Arc::new(stage))
        });
        let stage = started(stage.await.as_ref()).clone();
        stage.syncer().ready().await;
        stage
    }

    /// A stage for one scenario alone, on servers of this run's versions that others use before and
    /// after it. Workloads, pods, nodes and admission policy bindings are cleared between; any other
    /// object outside a namespace needs a name of its own.
    pub async fn exclusive() -> Arc<Self> {
        Arc::new(Self::with_nodes(started(Loan::pooled().await)).await)
    }

    /// A stage on new servers, for other versions or server flags. It costs the most.
    pub async fn own(host: PlaneOptions, tenant: PlaneOptions) -> Arc<Self> {
        Arc::new(Self::with_nodes(started(Loan::own(host, tenant).await)).await)
    }

    /// A stage on the caller's servers, with no nodes: for a real kubelet, or a benchmark.
    pub async fn without_nodes(pair: Arc<Pair>) -> Arc<Self> {
        Arc::new(Self::new(Loan::of(pair)).await)
    }

    /// Likewise, for scenarios to share around a syncer that the caller deploys as `account`.
    pub(crate) async fn around_deployed_syncer(pair: Arc<Pair>, account: &str) -> Arc<Self> {
        let mut stage = Self::new(Loan::of(pair)).await;
        stage.account = account.into();
        stage.is_shared = true;
        Arc::new(stage)
    }

    async fn with_nodes(loan: Loan) -> Self {
        let stage = Self::new(loan).await;
        for node in Self::NODES {
            stage.kubelet.add_node(node).await;
        }
        stage
    }

    async fn new(loan: Loan) -> Self {
        let Pair { host, tenant } = &*loan.pair;
        let (host_namespace, kubeconfigs) = admit(host, tenant, &Permissions::of_this_run()).await;
        let kubelet = Kubelet::start(host).await;
        Self {
            syncers: Arc::default(),
            kubelet,
            account: host_namespace.clone(),
            host_namespace,
            kubeconfigs,
            is_shared: false,
            loan,
        }
    }

    /// The host cluster.
    pub fn host(&self) -> &ControlPlane {
        &self.loan.pair.host
    }

    /// The virtual cluster.
    pub fn virtual_cluster(&self) -> &ControlPlane {
        &self.loan.pair.tenant
    }

    /// The host's scripted kubelet.
    pub fn kubelet(&self) -> &Kubelet {
        &self.kubelet
    }

    /// Where the syncer puts pods.
    pub fn host_namespace(&self) -> &str {
        &self.host_namespace
    }

    /// The path of something in the host namespace, such as `pods` or `secrets/NAME`.
    pub fn host_path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.host_namespace)
    }

    /// The syncer's user name, the same in both clusters.
    pub fn syncer_user(&self) -> String {
        format!("system:serviceaccount:kube-system:{}", self.account)
    }

    /// Replaces the syncer's permissions.
    pub async fn grant(&self, permissions: &Permissions) {
        permissions
            .grant(
                [self.host(), self.virtual_cluster()],
                &self.host_namespace,
                &self.host_namespace,
            )
            .await;
    }

    /// Makes the service account and the two Services without which the pods of the virtual cluster
    /// `name` wait. A new stage has those of [`NAME`](Self::NAME).
    pub async fn stand_in_for_vcluster(&self, name: &str) {
        stand_in_for_vcluster(self.host(), &self.host_namespace, name).await;
    }

    /// Deletes those of [`NAME`](Self::NAME). Call it before a syncer starts.
    pub async fn remove_vclusters_objects(&self) {
        for object in vclusters_objects(&self.host_namespace, Self::NAME) {
            self.host().delete(&object::path(&object)).await;
        }
    }

    /// Adds a `LimitRange` to the host namespace, so that a plain pod is Burstable there.
    pub async fn give_host_pods_default_requests(&self) {
        let limits = json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "defaults", "namespace": self.host_namespace},
            "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "100m"}}]},
        });
        self.host().create(&limits).await;
    }

    /// A syncer to adjust and start. There may be several. All end with the stage.
    pub fn launch(&self) -> Launch {
        let launch = Launch::new(
            Self::NAME,
            &self.host_namespace,
            self.kubeconfigs.clone(),
            self.syncers.clone(),
        );
        let in_virtual = [
            ("POD_SYNCER_SCHEDULER", "virtual"),
            ("POD_SYNCER_NODE_MODE", "all"),
        ];
        launch.variables(if PlaneOptions::schedules_virtually() {
            &in_virtual
        } else {
            &[]
        })
    }

    /// The syncer that was started last.
    pub fn syncer(&self) -> Arc<Syncer> {
        let last = self.syncers.lock().unwrap().last().cloned();
        last.expect("no syncer has been started on this stage")
    }

    /// A new virtual namespace.
    pub async fn tenant(self: &Arc<Self>) -> Tenant {
        self.tenant_named(&unique("tenant")).await
    }

    /// A new virtual namespace of that name.
    pub async fn tenant_named(self: &Arc<Self>, namespace: &str) -> Tenant {
        Tenant::create(self.clone(), namespace).await
    }

    /// What the syncer has asked of the host, by its audit log.
    pub fn host_requests(&self) -> Vec<Request> {
        self.requests_to(self.host())
    }

    /// What the syncer has asked of the virtual cluster, by its audit log.
    pub fn virtual_requests(&self) -> Vec<Request> {
        self.requests_to(self.virtual_cluster())
    }

    /// The syncer's writes to both clusters, oldest first, but for the nodes' Leases.
    pub fn writes(&self) -> Vec<Request> {
        let mut requests = [self.host_requests(), self.virtual_requests()].concat();
        requests.retain(Request::breaks_quiet);
        requests.sort_by_key(|request| request.at);
        requests
    }

    /// Those of [`writes`](Self::writes) that a syncer must not make while its writes are held.
    pub fn writes_but_hold_events(&self) -> Vec<Request> {
        let mut writes = self.writes();
        writes.retain(|write| !write.tells_of_a_hold());
        writes
    }

    fn requests_to(&self, plane: &ControlPlane) -> Vec<Request> {
        let user = self.syncer_user();
        plane.audit().requests(|request| request.user == user)
    }

    pub(super) fn print_logs(&self) {
        for syncer in self.syncers.lock().unwrap().iter() {
            eprintln!(
                "--- the syncer's last log lines\n{}",
                last_lines(&syncer.log(), 30)
            );
        }
        for plane in [self.host(), self.virtual_cluster()] {
            if let Err(error) = plane.check_alive() {
                eprintln!("--- {error:#}");
            }
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
        // The scenario may still hold one, and the servers are about to be another's.
        for syncer in self.syncers.lock().unwrap().iter() {
            syncer.kill();
        }
    }
}

impl Launch {
    /// A syncer with no stage around it, in a new host namespace: for many on one host.
    pub async fn between(
        host: &ControlPlane,
        tenant: &ControlPlane,
        permissions: &Permissions,
    ) -> Self {
        let (host_namespace, kubeconfigs) = admit(host, tenant, permissions).await;
        Self::new(Stage::NAME, &host_namespace, kubeconfigs, Arc::default())
    }
}

/// A new host namespace, and an account in each cluster that is named after it.
async fn admit(
    host: &ControlPlane,
    tenant: &ControlPlane,
    permissions: &Permissions,
) -> (String, [Kubeconfig; 2]) {
    let name = unique("host");
    host.create_namespace(&name).await;
    stand_in_for_vcluster(host, &name, Stage::NAME).await;
    permissions.grant([host, tenant], &name, &name).await;
    let kubeconfigs = [
        host.service_account("kube-system", &name).await,
        tenant.service_account("kube-system", &name).await,
    ];
    (name, kubeconfigs)
}

async fn stand_in_for_vcluster(host: &ControlPlane, namespace: &str, name: &str) {
    for object in vclusters_objects(namespace, name) {
        host.create(&object).await;
    }
}

fn vclusters_objects(namespace: &str, name: &str) -> [Value; 3] {
    let named = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}});
    let service = |name: &str, port: u16| {
        let spec = json!({"spec": {"ports": [{"port": port}]}});
        object::merged(named("Service", name), &spec)
    };
    [
        named("ServiceAccount", &format!("vc-workload-{name}")),
        service(name, 443),
        service(&object::host_name("kube-dns", "kube-system", name), 53),
    ]
}

fn started<T, E: std::fmt::Display>(outcome: Result<T, E>) -> T {
    outcome.unwrap_or_else(|error| panic!("cannot set up the servers: {error:#}"))
}

fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{:03}", COUNT.fetch_add(1, Ordering::Relaxed))
}
