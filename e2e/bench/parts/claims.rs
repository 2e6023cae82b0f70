//! This part measures the memory for volume claims that are bound, and for resource claims that are
//! allocated.

use std::time::Duration;

use anyhow::Result;
use e2e::object::{host_name, name, uid};
use e2e::{
    Controllers, Permissions, PlaneOptions, Provisioner, Stage, Version, devices, eventually_within,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Sizes;
use crate::client::{Collection, for_each};
use crate::driver::{NAMESPACE, names};
use crate::figure::Part;
use crate::figure::Target::Under;
use crate::node::node_name;
use crate::progress::log;
use crate::testbed::Testbed;

/// These claims come first, so that whatever the syncer starts on demand is not counted.
const FIRST: usize = 20;
const CLASS: &str = "fast";
/// The syncer remembers each of its writes for a minute. In this time it has dropped those records,
/// and has given their memory back.
const REST: Duration = Duration::from_secs(105);

pub async fn claims(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Claims");
    part.setting = format!("There are {} claims of each kind.", sizes.claims);
    for _ in 0..sizes.long_runs() {
        volume_claims(sizes.claims, &mut part).await?;
        resource_claims(sizes.claims, &mut part).await?;
    }
    Ok(part)
}

async fn volume_claims(count: usize, part: &mut Part) -> Result<()> {
    let planes = [Version::host(), Version::tenant()].map(|version| PlaneOptions {
        controllers: Some(Controllers::WithVolumes),
        ..PlaneOptions::bare(version)
    });
    let launch = async |stage: &Stage| {
        let class = Provisioner::class(CLASS, "Immediate");
        stage.host().create(&class).await;
        stage.grant(&Permissions::of_this_run().with_claims()).await;
        (stage.launch()).flags(&["--sync=claims", "--allow-storage-class", CLASS])
    };
    let testbed = Testbed::on_planes(planes, launch).await?;
    let _provisioner = Provisioner::start(testbed.host(), Provisioner::csi).await;
    let claims = Collection::namespaced(&testbed.front()?, NAMESPACE, "persistentvolumeclaims");
    let create = async |name: &str| {
        let spec = json!({
            "storageClassName": CLASS,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "8Gi"}},
        });
        let claim = json!({"metadata": {"name": name}, "spec": spec});
        claims.create(&claim).await
    };
    let add = async |count| {
        for_each("creating", &names("data", count), create).await?;
        until_all(&claims, |claim| claim["status"]["phase"] == "Bound").await;
        Ok(())
    };
    measure(&testbed, "bound volume claim", count, add, part).await
}

/// The benchmark allocates in the scheduler's place. The pods run before the first reading, so that
/// only the claims count.
async fn resource_claims(count: usize, part: &mut Part) -> Result<()> {
    let launch = async |stage: &Stage| {
        devices::publish(stage.host(), CLASS, &[], 1).await;
        (stage.grant(&Permissions::of_this_run().with_resource_claims())).await;
        (stage.launch()).flags(&["--sync=resource-claims", "--allow-device-class", CLASS])
    };
    let planes = [Version::newest(); 2].map(PlaneOptions::bare);
    let testbed = Testbed::on_planes(planes, launch).await?;
    let driver = testbed.driver().await?;
    driver.burst(&names("user", FIRST + count)).await?;
    let mut users = testbed.host().list(&driver.host.pods.path).await;
    let claims = Collection {
        api: testbed.front()?,
        path: devices::claims_path(NAMESPACE),
    };
    let copies = devices::claims_path(testbed.host_namespace());
    let add = async |count| {
        let names = names("gpu", count);
        let create = async |name: &str| claims.create(&devices::claim(name, CLASS)).await;
        for_each("creating", &names, create).await?;
        for (claim, user) in names.iter().zip(users.drain(..count)) {
            let copy = format!("{copies}/{}", host_name(claim, NAMESPACE, Stage::NAME));
            testbed.host().until(&copy, "exists", |_| true).await;
            let status = allocation(claim, &user);
            (testbed.host().try_patch(&format!("{copy}/status"), &status)).await?;
        }
        until_all(&claims, |claim| claim["status"]["allocation"].is_object()).await;
        Ok(())
    };
    measure(&testbed, "allocated resource claim", count, add, part).await
}

fn allocation(device: &str, user: &Value) -> Value {
    let node = node_name(0);
    let result =
        json!({"request": "device", "driver": "gpu.example.com", "pool": node, "device": device});
    let on_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    json!({"status": {
        "allocation": {
            "devices": {"results": [result]},
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [on_node]}]},
        },
        "reservedFor": [{"resource": "pods", "name": name(user), "uid": uid(user)}],
    }})
}

async fn until_all(claims: &Collection, is_done: fn(&Value) -> bool) {
    let are_done = async || {
        // A long list is costly, and the servers need the CPU.
        sleep(Duration::from_secs(2)).await;
        let claims = claims.api.list(&claims.path).await;
        claims.iter().all(is_done).then_some(())
    };
    eventually_within(Duration::from_secs(900), "all claims are served", are_done).await;
}

async fn measure(
    testbed: &Testbed,
    what: &str,
    count: usize,
    mut add: impl AsyncFnMut(usize) -> Result<()>,
    part: &mut Part,
) -> Result<()> {
    log(&format!("claims: {count} of the kind {what}"));
    add(FIRST).await?;
    sleep(REST).await;
    let before = testbed.usage().anonymous_mib()?;
    let each = || anyhow::Ok((testbed.usage().anonymous_mib()? - before) * 1024.0 / count as f64);
    add(count).await?;
    let at_once = each()?;
    sleep(REST).await;
    let name = format!("Memory for each {what}");
    part.add(&name, "KiB", Under(4.0), each()?);
    part.add(&format!("{name}, as the burst ends"), "KiB", None, at_once);
    Ok(())
}
