//! What a tenant can store that would pass the chart's memory limit, if the syncer kept or parsed it all.

use std::time::Duration;

use anyhow::Result;
use e2e::eventually_within;
use serde_json::{Value, json};

use super::{add_peak, noise, pod_with};
use crate::client::{Collection, for_each};
use crate::figure::Part;
use crate::figure::Target::AtMost;
use crate::rig::{DIRECT, NAMESPACE, Rig, names};
use crate::site::Site;
use crate::workload::Workload;

/// One edit is past the limit on a spec, and the other just within it.
pub async fn tolerations(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let pods = names("tolerant", 3);
    rig.burst(&pods).await?;
    let Collection { api, path } = &rig.tenant.pods;
    for (name, count) in pods.iter().zip([80_000, 24_900]) {
        let path = format!("{path}/{name}");
        let mut all = e2e::object::items(&api.get(&path).await["spec"]["tolerations"]).to_vec();
        all.extend(vec![json!({"key": "a", "operator": "Exists"}); count]);
        api.patch(&path, &json!({"spec": {"tolerations": all}}))
            .await;
        let what = format!("A running pod that gains {count} tolerations");
        add_peaks(part, site, rig, &what, &pods[2]).await?;
    }
    Ok(())
}

pub async fn references(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let running = run_one(rig).await?;
    for (pods, count) in [(3, 70_000), (20, 12_000)] {
        let pod = |name: &str| {
            let prefix = &name[name.len() - 2..];
            let source = |n| json!({"secretRef": {"name": format!("{prefix}{n}")}});
            pod_with(name, "envFrom", (0..count).map(source).collect())
        };
        create_pods(&rig.tenant.pods, pods, pod).await?;
        let what = format!("{pods} pods of {count} `secretRef`s");
        add_peaks(part, site, rig, &what, &running).await?;
    }
    Ok(())
}

pub async fn gated_pods(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let running = run_one(rig).await?;
    let pod = |name: &str| {
        let mut pod = pod_with(name, "args", json!([noise(1_400_000)]));
        pod["spec"]["schedulingGates"] = json!([{"name": "example.com/wait"}]);
        pod
    };
    // The rig's scheduler would try to bind those of its own namespace.
    let pods = site.rig_in("gated").await?.tenant.pods.clone();
    create_pods(&pods, 90, pod).await?;
    add_peaks(part, site, rig, "90 gated pods of 1.4 MB", &running).await
}

pub async fn pods_over_quota(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let running = run_one(rig).await?;
    let Collection { api, path } = &rig.host.pods;
    let quotas = path.replace("/pods", "/resourcequotas");
    let full = json!({"pods": "0"});
    let quota = json!({"metadata": {"name": "full"}, "spec": {"hard": full}});
    api.try_post(&quotas, &quota).await?;
    // No controller runs here that would.
    let status = json!({"status": {"hard": full, "used": full}});
    api.patch(&format!("{quotas}/full/status"), &status).await;
    let (dry_run, probe) = (format!("{path}?dryRun=All"), Workload::Bare.pod("probe"));
    let is_refused = async || api.try_post(&dry_run, &probe).await.err();
    eventually_within(e2e::PATIENCE, "the quota refuses pods", is_refused).await;

    let pod = |name: &str| pod_with(name, "args", json!([noise(1_400_000)]));
    create_pods(&rig.tenant.pods, 160, pod).await?;
    let what = "160 pods of 1.4 MB that a quota refuses";
    add_peaks(part, site, rig, what, &running).await
}

/// Each is small enough to be kept whole, until the memory runs short.
pub async fn other_kinds(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let running = run_one(rig).await?;
    for (path, spec) in [
        ("/api/v1/namespaces", json!({})),
        ("/api/v1/nodes", json!({})),
        ("/apis/storage.k8s.io/v1/csinodes", json!({"drivers": []})),
    ] {
        let collection = Collection {
            api: rig.tenant.pods.api.clone(),
            path: path.into(),
        };
        let create = async |name: &str| {
            let metadata = json!({"name": name, "annotations": {"a": noise(60_000)}});
            (collection.create(&json!({"metadata": metadata, "spec": spec}))).await
        };
        for_each("creating", &names(NAMESPACE, 1500), create).await?;
    }
    let what = "1500 each of Namespaces, Nodes and CSINodes of 60 KB";
    add_peaks(part, site, rig, what, &running).await
}

/// A pod that never goes to the host must cost no more for those that came before it.
pub async fn waiting_pods(site: &Site, rig: &Rig, part: &mut Part) -> Result<()> {
    let create = async |name: &str| {
        let mut pod = pod_with(name, "envFrom", json!([{"secretRef": {"name": "shared"}}]));
        pod["spec"]["nodeName"] = DIRECT.into();
        rig.tenant.pods.create(&pod).await
    };
    // One at a time, since the pods of a burst share the work for their Secret.
    let cost = async || -> Result<f64> {
        site.usage().settle().await?;
        let before = site.usage().scheduled_ms()?;
        for name in names("single", 100) {
            create(&name).await?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(site.usage().scheduled_ms()? - before)
    };
    let at_first = cost().await?;
    for_each("creating", &names("waiting", 4500), create).await?;
    let name = "CPU for a pod on the tenant's own node, after 4500 against the first";
    part.add(name, "×", AtMost(2.0), cost().await? / at_first);
    Ok(())
}

async fn run_one(rig: &Rig) -> Result<String> {
    let mut running = names("running", 1);
    rig.burst(&running).await?;
    Ok(running.remove(0))
}

async fn create_pods(pods: &Collection, count: usize, pod: impl Fn(&str) -> Value) -> Result<()> {
    for name in names("hoarded", count) {
        pods.create(&pod(&name)).await?;
    }
    Ok(())
}

/// Once the syncer has looked at everything, and again after a restart. A status must flow both times.
async fn add_peaks(part: &mut Part, site: &Site, rig: &Rig, what: &str, pod: &str) -> Result<()> {
    for (restarts, what) in [(false, what.into()), (true, format!("{what}, restarted"))] {
        let syncer = site.syncer()?;
        if restarts {
            syncer.restart().await;
        }
        // Its queue may never be empty, since a refused write is tried again for good.
        let work = site.usage().settle();
        tokio::time::timeout(e2e::PATIENCE / 4, work).await.ok();
        rig.status(pod).await?;
        add_peak(part, site, &what)?;
    }
    Ok(())
}
