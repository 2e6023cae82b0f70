//! The real node with only a host cluster, and images from which vcluster's own chart can run.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::system::{output, words};
use super::{daemons::Daemons, images, install};
use crate::vcluster::{container::KINE, given};
use crate::{ControlPlane, Version, program, tool};

/// vcluster, Kubernetes' servers and etcd.
const SERVERS: &str = "docker.io/library/servers:1";

/// The node and its host cluster, which has a DNS.
pub struct BareNode {
    /// The host cluster.
    pub host: ControlPlane,
    _daemons: Daemons,
}

impl BareNode {
    /// Brings it up. It needs `VCLUSTER_BIN`.
    pub async fn start() -> Result<Self> {
        let host = ControlPlane::start(super::prepare_host()?);
        let (host, runtime) = tokio::try_join!(host, super::runtime_with_images())?;
        import_servers().await?;
        let _daemons = Daemons::join(runtime, &host).await?;
        install::start_host_dns(&host).await;
        Ok(Self { host, _daemons })
    }

    /// The values that have vcluster's chart use this node's images, and tell nobody of it.
    pub fn vcluster_values() -> Value {
        let image = json!({"image": {"registry": "docker.io", "repository": "library/servers", "tag": "1"}});
        json!({
            "telemetry": {"enabled": false},
            "controlPlane": {
                "statefulSet": image,
                "distro": {"k8s": image},
                "backingStore": {"etcd": {"deploy": {"statefulSet": image}}},
                "coredns": {"deployment": {"image": images::COREDNS}},
            },
        })
    }

    /// Has the node get the syncer's image under this name, as by a pull.
    pub fn pull_syncer(name: &str) -> Result<()> {
        tag(images::SYNCER, name)
    }
}

fn tag(image: &str, name: &str) -> Result<()> {
    output(words("ctr --namespace k8s.io images tag --force").args([image, name])).map(drop)
}

async fn import_servers() -> Result<()> {
    let mut programs = vec![tool("etcd").await?];
    for name in [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ] {
        programs.push(program(name, Version::tenant()).await?);
    }
    let config = json!({"Env": ["PATH=/bin"], "Entrypoint": ["/vcluster", "start"]});
    images::import(SERVERS, config, |root| {
        images::install_busybox(root)?;
        fs::copy(given("VCLUSTER_BIN")?, root.join("vcluster"))?;
        // The chart copies this folder to a volume, which here is in memory.
        let binaries = root.join("kubernetes");
        fs::create_dir(&binaries)?;
        for program in &programs {
            images::install(root, program)?;
            let name = program.file_name().unwrap_or_default();
            symlink(Path::new("/bin").join(name), binaries.join(name))?;
        }
        fs::write(binaries.join("kine"), KINE)?;
        Ok(fs::set_permissions(
            binaries.join("kine"),
            fs::Permissions::from_mode(0o755),
        )?)
    })?;
    // The default image of both syncers for the container that writes /etc/hosts.
    tag(images::APP, "mirror.gcr.io/library/alpine:3.20")
}
