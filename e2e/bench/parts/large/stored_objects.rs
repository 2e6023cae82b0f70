//! This module stores objects as a tenant that would exceed the chart's memory limit if the syncer
//! kept or parsed them all.

use std::time::Duration;

use anyhow::Result;
use e2e::eventually_within;
use serde_json::{Value, json};

use super::{add_peak, pod_with, random_text};
use crate::client::{Collection, for_each};
use crate::driver::{DIRECT, Driver, NAMESPACE, names};
use crate::figure::Part;
use crate::figure::Target::AtMost;
use crate::testbed::Testbed;
use crate::workload::Workload;

/// Adds tolerations to running pods. One edit is past the limit on a spec, and the other is just
/// within it.
pub async fn tolerations(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let pods = names("tolerant", 3);
    driver.burst(&pods).await?;
    let Collection { api, path } = &driver.tenant.pods;
    for (name, count) in pods.iter().zip([80_000, 24_900]) {
        let path = format!("{path}/{name}");
        let mut all = e2e::object::items(&api.get(&path).await["spec"]["tolerations"]).to_vec();
        all.extend(vec![json!({"key": "a", "operator": "Exists"}); count]);
        api.patch(&path, &json!({"spec": {"tolerations": all}}))
            .await;
        let what = format!("A running pod that gains {count} tolerations");
        add_peaks(part, testbed, driver, &what, &pods[2]).await?;
    }
    Ok(())
}

pub async fn references(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let running = run_one(driver).await?;
    for (pods, count) in [(3, 70_000), (20, 12_000)] {
        let pod = |name: &str| {
            let prefix = &name[name.len() - 2..];
            let source = |n| json!({"secretRef": {"name": format!("{prefix}{n}")}});
            pod_with(name, "envFrom", (0..count).map(source).collect())
        };
        create_pods(&driver.tenant.pods, pods, pod).await?;
        let what = format!("{pods} pods of {count} `secretRef`s");
        add_peaks(part, testbed, driver, &what, &running).await?;
    }
    Ok(())
}

pub async fn gated_pods(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let running = run_one(driver).await?;
    let pod = |name: &str| {
        let mut pod = pod_with(name, "args", json!([random_text(1_400_000)]));
        pod["spec"]["schedulingGates"] = json!([{"name": "example.com/wait"}]);
        pod
    };
    // These pods go into another namespace, since the benchmark's scheduler would try to bind them
    // in the usual one.
    let pods = testbed.driver_in("gated").await?.tenant.pods.clone();
    create_pods(&pods, 90, pod).await?;
    add_peaks(part, testbed, driver, "90 gated pods of 1.4 MB", &running).await
}

pub async fn pods_over_quota(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let running = run_one(driver).await?;
    let Collection { api, path } = &driver.host.pods;
    let quotas = path.replace("/pods", "/resourcequotas");
    let full = json!({"pods": "0"});
    let quota = json!({"metadata": {"name": "full"}, "spec": {"hard": full}});
    api.try_post(&quotas, &quota).await?;
    // The quota's status is written here, since no quota controller runs.
    let status = json!({"status": {"hard": full, "used": full}});
    api.patch(&format!("{quotas}/full/status"), &status).await;
    let (dry_run, probe) = (format!("{path}?dryRun=All"), Workload::Bare.pod("probe"));
    let is_refused = async || api.try_post(&dry_run, &probe).await.err();
    eventually_within(e2e::PATIENCE, "the quota refuses pods", is_refused).await;

    let pod = |name: &str| pod_with(name, "args", json!([random_text(1_400_000)]));
    create_pods(&driver.tenant.pods, 160, pod).await?;
    let what = "160 pods of 1.4 MB that a quota refuses";
    add_peaks(part, testbed, driver, what, &running).await
}

/// Creates many Namespaces, Nodes and CSINodes. Each is small enough to be stored whole until
/// memory runs short.
pub async fn other_kinds(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let running = run_one(driver).await?;
    for (path, spec) in [
        ("/api/v1/namespaces", json!({})),
        ("/api/v1/nodes", json!({})),
        ("/apis/storage.k8s.io/v1/csinodes", json!({"drivers": []})),
    ] {
        let collection = Collection {
            api: driver.tenant.pods.api.clone(),
            path: path.into(),
        };
        let create = async |name: &str| {
            let metadata = json!({"name": name, "annotations": {"a": random_text(60_000)}});
            (collection.create(&json!({"metadata": metadata, "spec": spec}))).await
        };
        for_each("creating", &names(NAMESPACE, 1500), create).await?;
    }
    let what = "1500 each of Namespaces, Nodes and CSINodes of 60 KB";
    add_peaks(part, testbed, driver, what, &running).await
}

/// Measures whether a pod that never goes to the host costs more when many such pods came before
/// it.
pub async fn waiting_pods(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    let create = async |name: &str| {
        let mut pod = pod_with(name, "envFrom", json!([{"secretRef": {"name": "shared"}}]));
        pod["spec"]["nodeName"] = DIRECT.into();
        driver.tenant.pods.create(&pod).await
    };
    // The pods are created one at a time, since the pods of a burst would share the work for their
    // Secret.
    let cost = async || -> Result<f64> {
        testbed.usage().settle().await?;
        let before = testbed.usage().scheduled_ms()?;
        for name in names("single", 100) {
            create(&name).await?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(testbed.usage().scheduled_ms()? - before)
    };
    let at_first = cost().await?;
    for_each("creating", &names("waiting", 4500), create).await?;
    let name = "CPU for a pod on the tenant's own node, after 4500 against the first";
    part.add(name, "×", AtMost(2.0), cost().await? / at_first);
    Ok(())
}

async fn run_one(driver: &Driver) -> Result<String> {
    let mut running = names("running", 1);
    driver.burst(&running).await?;
    Ok(running.remove(0))
}

async fn create_pods(pods: &Collection, count: usize, pod: impl Fn(&str) -> Value) -> Result<()> {
    for name in names("hoarded", count) {
        pods.create(&pod(&name)).await?;
    }
    Ok(())
}

/// Records the peak memory once the syncer has seen everything, and again after a restart. A status
/// must reach the virtual pod both times.
async fn add_peaks(
    part: &mut Part,
    testbed: &Testbed,
    driver: &Driver,
    what: &str,
    pod: &str,
) -> Result<()> {
    for (restarts, what) in [(false, what.into()), (true, format!("{what}, restarted"))] {
        let syncer = testbed.syncer()?;
        if restarts {
            syncer.restart().await;
        }
        // The wait has a timeout because the syncer may never be idle: it retries a refused write
        // for ever.
        let work = testbed.usage().settle();
        tokio::time::timeout(e2e::PATIENCE / 4, work).await.ok();
        driver.status(pod).await?;
        add_peak(part, testbed, &what)?;
    }
    Ok(())
}
