//! This module measures the memory for many Services and for large objects, while the syncer runs
//! and when it starts.

use anyhow::Result;
use serde_json::{Value, json};

use super::{add_peak, create_all, env_from, pod_with, random_text};
use crate::driver::{Driver, names};
use crate::figure::Part;
use crate::figure::Target::AtMost;
use crate::testbed::Testbed;
use crate::workload::Workload;

pub async fn services(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    create_services(driver, 200, 2).await?;
    let pod = |name: &str| pod_of_containers(name, 2);
    driver.burst_of(&names("linked", 200), pod).await?;
    add_restart(part, testbed, "200 Services and 200 pods").await?;

    create_services(driver, 300, 2).await?;
    add_start(part, driver, "500 Services and a pod of 6 containers", 6).await
}

pub async fn ports(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let what = "A Service of 1000 ports and a pod of 80 containers";
    create_services(driver, 1, 1000).await?;
    add_start(part, driver, what, 80).await?;
    testbed.usage().settle().await?;
    add_peak(part, testbed, what)
}

pub async fn objects(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let config_maps = names("large", 40);
    let data = || json!({"data": {"KEY": random_text(1_000_000)}});
    create_all(driver, "configmaps", &config_maps, data).await?;
    let pod = |name: &str| {
        let mut pod = pod_with(
            name,
            "env",
            json!([{"name": "A", "value": random_text(500_000)}]),
        );
        pod["spec"]["containers"][0]["envFrom"] = env_from(&config_maps, false);
        pod
    };
    driver.burst_of(&names("large", 80), pod).await?;
    add_restart(part, testbed, "80 pods of 500 KB and 40 ConfigMaps of 1 MB").await
}

async fn create_services(driver: &Driver, count: usize, ports: u16) -> Result<()> {
    let port = |port| json!({"name": format!("port-{port}"), "port": port});
    let service = || json!({"spec": {"ports": Value::from_iter((1..=ports).map(port))}});
    create_all(driver, "services", &names("service", count), service).await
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

async fn add_start(part: &mut Part, driver: &Driver, what: &str, containers: usize) -> Result<()> {
    let pod = |name: &str| pod_of_containers(name, containers);
    let took = driver.burst_of(&names("crowded", 1), pod).await?;
    part.add(&format!("{what}: created to Running"), "ms", None, took);
    Ok(())
}

async fn add_restart(part: &mut Part, testbed: &Testbed, what: &str) -> Result<()> {
    testbed.usage().settle().await?;
    let running = testbed.usage().resident_mib()?;
    part.add(&format!("{what}: resident memory"), "MiB", None, running);
    add_peak(part, testbed, what)?;
    testbed.restart().await?;
    let name = format!("{what}: a restart's peak, above the resident memory");
    part.add(
        &name,
        "MiB",
        AtMost(32.0),
        testbed.usage().peak_mib()? - running,
    );
    Ok(())
}
