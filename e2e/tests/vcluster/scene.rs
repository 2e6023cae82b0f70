//! A host with a vcluster and this project's chart in one namespace.

use std::process::Output;
use std::time::Duration;

use e2e::helm::Helm;
use e2e::object::{self, host_name, items, merged, phase, text};
use e2e::vcluster::{Options, Vcluster, enter_private_network};
use e2e::{
    Api, ControlPlane, Kubelet, Launch, Migration, PlaneOptions, Request, Version, eventually,
    program,
};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Scene {
    pub vcluster: Vcluster,
    /// The virtual cluster, through vcluster's proxy.
    pub tenant: Api,
    /// `migrate` wrote these values for vcluster's chart.
    pub sidecar_values: Value,
    pub kubelet: Kubelet,
    pub host: ControlPlane,
    _turn: SemaphorePermit<'static>,
}

impl Scene {
    /// Runs `migrate` on both charts' values. `options` gets vcluster's new values, to use or not.
    pub async fn new(
        chart: Value,
        vcluster: Value,
        options: impl FnOnce(&Value) -> Options,
    ) -> Self {
        // A host that waited for vcluster's ports would only slow the others down.
        static TURN: Semaphore = Semaphore::const_new(1);
        let _turn = TURN.acquire().await.unwrap();
        enter_private_network().await.unwrap();
        let mut host = PlaneOptions::host(Version::host());
        // No DNS server is here to resolve a node's name.
        let by_address = "--kubelet-preferred-address-types=InternalIP";
        host.api_server_flags.push(by_address.into());
        let host = ControlPlane::start(host).await.unwrap();
        host.create_namespace("team").await;
        let kubelet = Kubelet::start(&host).await;
        kubelet.add_node("node-a").await;

        let helm = Helm::on(&host).await.unwrap();
        let migration = Migration::with_chart_values("team", &vcluster, &chart).unwrap();
        helm.install("team", &migration.values(Migration::OURS))
            .await
            .unwrap();
        let sidecar_values = migration.values(Migration::THEIRS);

        let options = options(&sidecar_values);
        let vcluster = Vcluster::install(&host, "team", &options).await.unwrap();
        let tenant = vcluster.api().unwrap();
        tenant.create_namespace("shop").await;
        Self {
            vcluster,
            tenant,
            sidecar_values,
            kubelet,
            host,
            _turn,
        }
    }

    /// The syncer, with the flags and credentials that its container would have.
    pub async fn sidecar(&self) -> Launch {
        let container = &self.sidecar_values["controlPlane"]["statefulSet"]["sidecarContainers"][0];
        self.vcluster.sidecar().await.unwrap().env_of(container)
    }

    /// Runs `doctor`, and asserts that nothing fails.
    pub async fn doctor_passes(&self) {
        let launch = self.sidecar().await;
        launch.write_kubeconfigs();
        let mut doctor = tokio::process::Command::from(launch.command("doctor"));
        let output = doctor.output().await.unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        println!("{report}");
        assert!(output.status.success(), "{output:?}");
    }

    /// Runs `go-back` as the operator, through vcluster's proxy. Returns its exit code and its report.
    pub async fn go_back(&self) -> (i32, String) {
        let mut launch = self.vcluster.sidecar().await.unwrap();
        let hour = Duration::from_hours(1);
        launch.host = self.host.certified_user("operator", "system:masters", hour);
        launch.tenant = self.vcluster.kubeconfig().unwrap();
        launch.write_kubeconfigs();
        let mut command = tokio::process::Command::from(launch.command("go-back"));
        let output = command.output().await.unwrap();
        let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        println!("{report}");
        (output.status.code().unwrap(), report)
    }

    /// Runs kubectl as the tenant, in the namespace `shop`.
    pub async fn kubectl(&self, command: &str) -> Output {
        let file = self.host.dir().join("tenant.kubeconfig");
        self.vcluster.kubeconfig().unwrap().write(&file);
        let kubectl = program("kubectl", Version::tenant()).await.unwrap();
        let mut kubectl = tokio::process::Command::new(kubectl);
        kubectl.env_clear().env("HOME", self.host.dir());
        kubectl.env("KUBECONFIG", file).arg("--namespace=shop");
        kubectl.args(command.split(' ')).output().await.unwrap()
    }

    /// Runs a pod that mounts a ConfigMap and a Secret of its own name. Returns its host pod.
    pub async fn run_pod(&self, name: &str) -> Value {
        let metadata = json!({
            "name": name,
            "namespace": "shop",
            "labels": {"app": name, "release": "stable"},
        });
        for (kind, field) in [("ConfigMap", "data"), ("Secret", "stringData")] {
            let mounted = json!({
                "apiVersion": "v1",
                "kind": kind,
                "metadata": metadata,
                field: {"edition": "1"},
            });
            self.tenant.create(&mounted).await;
        }
        let volumes = json!([
            {"name": "config", "configMap": {"name": name}},
            {"name": "secret", "secret": {"secretName": name}},
        ]);
        let pod = json!({"metadata": metadata, "spec": {"volumes": volumes}});
        self.tenant.create(&merged(object::pod(name), &pod)).await;
        let path = in_shop(&format!("pods/{name}"));
        let runs = |pod: &Value| phase(pod) == "Running";
        self.tenant.until(&path, "runs", runs).await;
        self.host.get(&host_pod(name)).await
    }

    /// The tenant edits the ConfigMap and the Secret of a pod.
    pub async fn edit_mounts(&self, pod: &str) {
        for (resource, field) in [("configmaps", "data"), ("secrets", "stringData")] {
            let path = in_shop(&format!("{resource}/{pod}"));
            self.tenant
                .patch(&path, &json!({field: {"edition": "2"}}))
                .await;
        }
    }

    /// Edits what a pod mounts, and waits for the edit in the copies that its host pod names.
    pub async fn mounts_stay_current(&self, pod: &str) {
        self.edit_mounts(pod).await;
        for (copy, edition) in self.copies(pod).await.iter().zip(["2", "Mg=="]) {
            let is_current = |copy: &Value| copy["data"]["edition"] == edition;
            self.host.until(copy, "is current", is_current).await;
        }
    }

    /// The paths of the ConfigMap and the Secret that a pod's host pod mounts.
    pub async fn copies(&self, pod: &str) -> [String; 2] {
        let pod = self.host.get(&host_pod(pod)).await;
        let volumes = items(&pod["spec"]["volumes"]);
        let config_map = text(&volumes[0]["configMap"]["name"]);
        let secret = text(&volumes[1]["secret"]["secretName"]);
        [
            format!("configmaps/{config_map}"),
            format!("secrets/{secret}"),
        ]
        .map(|copy| on_host(&copy))
    }

    /// The pod's readiness probe fails and passes again, and the tenant sees both.
    pub async fn status_flows(&self, pod: &str) {
        for ready in [false, true] {
            self.kubelet.probe(&host_pod(pod), ready).await;
            let path = in_shop(&format!("pods/{pod}"));
            let shows = |pod: &Value| object::holds(pod, "Ready") == ready;
            self.tenant.until(&path, "shows the probe", shows).await;
        }
    }

    /// The writes of the syncer, or else of vcluster, to the host and to the virtual cluster.
    pub fn writes(&self, of_syncer: bool) -> [Vec<Request>; 2] {
        // Both are one user, and so is the tenant once vcluster's proxy has passed a request on.
        let agent = if of_syncer { "pod-syncer/" } else { "vcluster" };
        let user = self.vcluster.host_user();
        let is_its = |request: &Request| {
            request.is_write()
                && !request.writes_summary()
                && !request.resource.ends_with("accessreviews")
                && request.user_agent.starts_with(agent)
        };
        [
            self.host
                .audit()
                .requests(|request| request.user == user && is_its(request)),
            self.vcluster.audit().requests(is_its),
        ]
    }

    /// There is no real kubelet, so this follows each request as far as the host's call to it.
    pub async fn logs_and_exec_reach(&self, pod: &str) {
        let name = host_name(pod, "shop", "vc");
        for (command, subresource, kubelet_route) in [
            (format!("logs {pod}"), "pods/log", "containerLogs"),
            (format!("exec {pod} -- true"), "pods/exec", "exec"),
        ] {
            let complaint = String::from_utf8(self.kubectl(&command).await.stderr).unwrap();
            let call = format!(":10250/{kubelet_route}/team/{name}/app");
            assert!(complaint.contains(&call), "{complaint}");
            let is_it = |request: &Request| request.resource == subresource && request.name == name;
            let asked = async || self.host.audit().requests(is_it).pop();
            let request = eventually(&format!("the host is asked for {subresource}"), asked).await;
            assert_eq!(request.user, self.vcluster.host_user());
        }
    }

    /// Makes a Service for a pod's labels, and waits until the host's copy has the pod's address.
    pub async fn service_selects(&self, pod: &str) {
        self.tenant
            .create(&json!({
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": {"name": pod, "namespace": "shop"},
                "spec": {"selector": {"app": pod, "release": "stable"}, "ports": [{"port": 80}]},
            }))
            .await;
        let name = host_name(pod, "shop", "vc");
        let slices = format!(
            "/apis/discovery.k8s.io/v1/namespaces/team/endpointslices?labelSelector=kubernetes.io/service-name={name}"
        );
        let has_it =
            |slices: &Value| slices["items"][0]["endpoints"][0]["targetRef"]["name"] == name;
        self.host.until(&slices, "have the pod", has_it).await;
    }
}

pub fn on_host(rest: &str) -> String {
    format!("/api/v1/namespaces/team/{rest}")
}

pub fn in_shop(rest: &str) -> String {
    format!("/api/v1/namespaces/shop/{rest}")
}

pub fn host_pod(name: &str) -> String {
    on_host(&format!("pods/{}", host_name(name, "shop", "vc")))
}
