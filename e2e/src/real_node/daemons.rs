//! containerd, the kubelet and kube-proxy.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::isolation::STATE;
use super::{ADDRESS, RealNode, images, install, system};
use crate::object::holds;
use crate::tasks::wait::poll;
use crate::{ControlPlane, PATIENCE, Process, program};

const SOCKET: &str = "/run/containerd/containerd.sock";
const POD_RANGE: &str = "10.244.0.0/24";

/// The node's programs. Their logs are in `/var/log`.
pub(super) struct Daemons {
    _processes: [Process; 3],
}

/// Starts containerd, which needs no cluster.
pub(super) async fn start_runtime() -> Result<Process> {
    fs::create_dir(format!("{STATE}/cni"))?;
    // Each pod has a link of its own to the node, which routes between them.
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{
        "type": "ptp",
        "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]},
    }]});
    write("cni/pods.conflist", &network)?;
    // An AppArmor profile would be loaded into the machine's kernel, and stay there.
    let config = format!(
        r#"version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = "{}", conf_dir = "{STATE}/cni" }}"#,
        images::PAUSE,
        system::cni_folder()?.display(),
    );
    let mut containerd = system::command("containerd");
    containerd.args(["--config", &write("containerd.toml", &config)?]);
    containerd.env("TMPDIR", STATE);
    let containerd = spawn("containerd", containerd)?;
    wait_for("containerd", &containerd, async || {
        Path::new(SOCKET).exists()
    })
    .await?;
    Ok(containerd)
}

impl Daemons {
    /// Starts the kubelet and kube-proxy, and waits until pods can be scheduled to the node.
    pub async fn join(runtime: Process, host: &ControlPlane) -> Result<Self> {
        let kubelet = spawn("kubelet", kubelet(host).await?)?;
        let proxy = spawn("kube-proxy", proxy(host).await?)?;
        let node = format!("/api/v1/nodes/{}", RealNode::NAME);
        let is_ready = async || (host.find(&node).await).is_some_and(|node| holds(&node, "Ready"));
        wait_for("the kubelet", &kubelet, is_ready).await?;
        proxy.check_alive().context("kube-proxy")?;
        let is_untainted = |node: &serde_json::Value| node["spec"]["taints"].is_null();
        host.until(&node, "has no taint", is_untainted).await;
        Ok(Self {
            _processes: [proxy, kubelet, runtime],
        })
    }
}

async fn kubelet(host: &ControlPlane) -> Result<Command> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        // Nothing but this run can reach it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDomain": install::HOST_DOMAIN,
        "clusterDNS": [install::HOST_DNS_IP],
        "resolvConf": "",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        // Many pods start at once, and their events would come long after.
        "eventRecordQPS": 1000,
        "eventBurst": 1000,
        "protectKernelDefaults": true,
        "volumePluginDir": format!("{STATE}/volume-plugins"),
        // An image that was collected could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
        // Mounted files follow their sources at this pace. The default is a minute.
        "syncFrequency": "5s",
    });
    let mut kubelet = system::command(program("kubelet", host.version()).await?);
    let user = format!("system:node:{}", RealNode::NAME);
    kubelet
        .args(["--config", &write("kubelet.json", &config)?])
        .args(["--kubeconfig", &kubeconfig(host, &user, "system:nodes")])
        .args(["--hostname-override", RealNode::NAME, "--v=2"])
        .arg(format!("--node-ip={ADDRESS}"));
    Ok(kubelet)
}

async fn proxy(host: &ControlPlane) -> Result<Command> {
    let mut proxy = system::command(program("kube-proxy", host.version()).await?);
    let kubeconfig = kubeconfig(host, "system:kube-proxy", "system:node-proxies");
    proxy
        .args(["--kubeconfig", &kubeconfig, "--cluster-cidr", POD_RANGE])
        .args(["--hostname-override", RealNode::NAME])
        // The size of the connection table is the whole machine's.
        .args(["--conntrack-max-per-core=0", "--oom-score-adj=0"]);
    Ok(proxy)
}

fn kubeconfig(host: &ControlPlane, user: &str, group: &str) -> String {
    let path = format!("{STATE}/{}.kubeconfig", user.replace(':', "-"));
    host.certified_user(user, group, Duration::from_hours(24))
        .write(Path::new(&path));
    path
}

fn write(name: &str, content: &impl ToString) -> Result<String> {
    let path = format!("{STATE}/{name}");
    fs::write(&path, content.to_string())?;
    Ok(path)
}

fn spawn(name: &str, command: Command) -> Result<Process> {
    Process::spawn(command, Path::new(&format!("/var/log/{name}.log")))
}

async fn wait_for(name: &str, process: &Process, works: impl AsyncFn() -> bool) -> Result<()> {
    let outcome = poll(2 * PATIENCE, async || match process.check_alive() {
        Ok(()) => works().await.then_some(Ok(())),
        ended => Some(ended),
    });
    let outcome = outcome.await.context("it is not ready").flatten();
    outcome.with_context(|| format!("{name} did not come up"))
}
