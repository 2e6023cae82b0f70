//! This module measures whether the work for a pod's references grows faster than their number.

use anyhow::Result;
use serde_json::{Value, json};

use super::{create_all, env_from, pod_with};
use crate::driver::{Driver, names};
use crate::figure::Target::{AtMost, Under};
use crate::figure::{Part, ratio};
use crate::node::PROBE;
use crate::testbed::Testbed;

pub async fn references(testbed: &Testbed, driver: &Driver, part: &mut Part) -> Result<()> {
    // One pod runs first, so that what the syncer does only once is not counted.
    driver.burst(&names(PROBE, 1)).await?;
    testbed.usage().settle().await?;

    // The kernel counts CPU in steps of 10 ms, so the cheaper case is measured on more pods.
    let each_with_absent = async |count, pods: usize| {
        let sources = || env_from(&names("absent", count), true);
        anyhow::Ok(cost(testbed, driver, pods, sources).await? / pods as f64)
    };
    let few = each_with_absent(300, 10).await?;
    let mut many = 0.0;
    for count in [2000, 3000] {
        many = each_with_absent(count, 2).await?;
        let name = format!("A pod with {count} optional `envFrom`: CPU until it runs");
        part.add(&name, "s", Under(1.0), many);
    }
    let row = part.row("3000 of them against 300", "×", AtMost(15.0));
    row.pod_syncer.extend(ratio(many, few));

    let sharing = async |count| {
        let shared = names("shared", count);
        create_all(
            driver,
            "configmaps",
            &shared,
            || json!({"data": {"KEY": "value"}}),
        )
        .await?;
        testbed.usage().settle().await?;
        cost(testbed, driver, 30, || env_from(&shared, false)).await
    };
    let (few, many) = (sharing(20).await?, sharing(200).await?);
    let name = "30 pods that share 200 ConfigMaps: CPU until they run";
    part.add(name, "s", Under(1.0), many);
    let row = part.row("200 of them against 20", "×", AtMost(15.0));
    row.pod_syncer.extend(ratio(many, few));
    Ok(())
}

/// Returns the seconds of CPU that it takes to start that many pods with such an `envFrom`.
async fn cost(
    testbed: &Testbed,
    driver: &Driver,
    pods: usize,
    env_from: impl Fn() -> Value,
) -> Result<f64> {
    let usage = testbed.usage();
    let before = usage.cpu_ms()?;
    let pod = |name: &str| pod_with(name, "envFrom", env_from());
    driver.burst_of(&names("referring", pods), pod).await?;
    usage.settle().await?;
    Ok((usage.cpu_ms()? - before) / 1000.0)
}
