//! What many Services and large objects take, while the syncer runs and when it starts.

use anyhow::Result;
use serde_json::{Value, json};

use super::{add_peak, create_all, env_from, noise, pod_with};
use crate::figure::Part;
use crate::figure::Target::AtMost;
use crate::rig::{Rig, names};
use crate::site::Site;
use crate::workload::Workload;

pub async fn services(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    create_services(rig, 200, 2).await?;
    let pod = |name: &str| pod_of_containers(name, 2);
    rig.burst_of(&names("linked", 200), pod).await?;
    add_restart(part, site, "200 Services and 200 pods").await?;

    create_services(rig, 300, 2).await?;
    add_start(part, rig, "500 Services and a pod of 6 containers", 6).await
}

pub async fn ports(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let what = "A Service of 1000 ports and a pod of 80 containers";
    create_services(rig, 1, 1000).await?;
    add_start(part, rig, what, 80).await?;
    site.usage().settle().await?;
    add_peak(part, site, what)
}

pub async fn objects(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let config_maps = names("large", 40);
    let data = || json!({"data": {"KEY": noise(1_000_000)}});
    create_all(rig, "configmaps", &config_maps, data).await?;
    let pod = |name: &str| {
        let mut pod = pod_with(name, "env", json!([{"name": "A", "value": noise(500_000)}]));
        pod["spec"]["containers"][0]["envFrom"] = env_from(&config_maps, false);
        pod
    };
    rig.burst_of(&names("large", 80), pod).await?;
    add_restart(part, site, "80 pods of 500 KB and 40 ConfigMaps of 1 MB").await
}

async fn create_services(rig: &Rig, count: usize, ports: u16) -> Result<()> {
    let port = |port| json!({"name": format!("port-{port}"), "port": port});
    let service = || json!({"spec": {"ports": Value::from_iter((1..=ports).map(port))}});
    create_all(rig, "services", &names("service", count), service).await
}

fn pod_of_containers(name: &str, count: usize) -> Value {
    let mut pod = Workload::Bare.pod(name);
    let name = |n| {
        if n == 0 {
            "app".into()
        } else {
            format!("sidecar-{n}")
        }
    };
    let container = |n| json!({"name": name(n), "image": "app:1"});
    pod["spec"]["containers"] = (0..count).map(container).collect();
    pod
}

async fn add_start(part: &mut Part, rig: &Rig, what: &str, containers: usize) -> Result<()> {
    let pod = |name: &str| pod_of_containers(name, containers);
    let took = rig.burst_of(&names("crowded", 1), pod).await?;
    part.add(&format!("{what}: created to Running"), "ms", None, took);
    Ok(())
}

async fn add_restart(part: &mut Part, site: &Site, what: &str) -> Result<()> {
    site.usage().settle().await?;
    let running = site.usage().resident_mib()?;
    part.add(&format!("{what}: resident memory"), "MiB", None, running);
    add_peak(part, site, what)?;
    site.restart().await?;
    let name = format!("{what}: a restart's peak, above the resident memory");
    part.add(
        &name,
        "MiB",
        AtMost(32.0),
        site.usage().peak_mib()? - running,
    );
    Ok(())
}
