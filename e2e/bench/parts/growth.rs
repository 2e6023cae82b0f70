//! This part adds burst after burst of pods that stay, and then restarts the syncer.

use std::time::Duration;

use anyhow::Result;
use e2e::Request;
use serde_json::json;
use tokio::try_join;

use crate::Sizes;
use crate::driver::{Driver, names};
use crate::figure::Target::{AtMost, Under};
use crate::figure::{Part, ratio};
use crate::node::node_name;
use crate::progress::{bar, log};
use crate::testbed::Testbed;
use crate::usage::Usage;

pub async fn growth(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Growth");
    for _ in 0..sizes.long_runs() {
        let testbed = Testbed::start().await?;
        grow(&testbed, sizes, &mut part).await?;
        restart(&testbed, &mut part).await?;
    }
    Ok(part)
}

async fn grow(testbed: &Testbed, sizes: &Sizes, part: &mut Part) -> Result<()> {
    let (usage, driver) = (testbed.usage(), testbed.driver().await?);
    let (few, many) = (sizes.pods, sizes.pods * sizes.bursts);
    let mut memory = Vec::new();
    for total in (few..many).step_by(few) {
        driver.burst(&names("burst", few)).await?;
        usage.settle().await?;
        let mib = usage.resident_mib()?;
        log(&format!(
            "growth: {total} pods, {mib:.1} MiB, pid {}",
            usage.pid
        ));
        memory.push(mib);
    }

    // A shared machine's speed drifts from minute to minute by more than the target allows. So a
    // second syncer gets its first burst while this one gets its last.
    let small = Testbed::start().await?;
    let small_driver = small.driver().await?;
    // A syncer reads each pod live in its first seconds, in case a predecessor sent it. The pause
    // keeps that cost out of the figure.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let (small_pods, pods) = (names("burst", few), names("burst", few));
    let starts = try_join!(
        cpu_per_pod(&small_driver, small.usage(), &small_pods),
        cpu_per_pod(&driver, usage, &pods),
    )?;
    let (first, last) = (memory[0], usage.resident_mib()?);
    let events = try_join!(
        cpu_per_event(&small_driver, small.usage(), &small_pods),
        cpu_per_event(&driver, usage, &pods),
    )?;

    let name = format!("Memory at {many} bare pods");
    part.add(&name, "MiB", None, last);
    let further = (last - first) * 1024.0 / (many - few) as f64;
    let name = format!("Memory for each pod after the first {few}");
    part.add(&name, "KiB", AtMost(10.0), further);
    for (what, (first, last)) in [
        ("CPU to start a pod", starts),
        ("CPU for a status and a node's heartbeat", events),
    ] {
        part.check(&format!("{what}, at {few} pods"), "ms", None, first);
        let name = format!("{what}, at {many} pods against {few}");
        let row = part.row(&name, "×", AtMost(1.3));
        row.pod_syncer.extend(ratio(last, first));
    }
    Ok(())
}

async fn cpu_per_pod(driver: &Driver, usage: Usage, pods: &[String]) -> Result<f64> {
    let before = usage.cpu_ms()?;
    driver.burst(pods).await?;
    usage.settle().await?;
    Ok((usage.cpu_ms()? - before) / pods.len() as f64)
}

/// Returns the CPU for one status and one heartbeat. They are sent one at a time, so that one scan
/// of all pods could not serve several events.
async fn cpu_per_event(driver: &Driver, usage: Usage, pods: &[String]) -> Result<f64> {
    let (host, node) = (
        &driver.host.pods.api,
        format!("/api/v1/nodes/{}/status", node_name(0)),
    );
    let mut conditions = host.try_get(&node).await?["status"]["conditions"].take();
    let (start, before) = (jiff::Timestamp::now().as_second(), usage.cpu_ms()?);
    for (pod, second) in bar("single events", pods.len()).wrap_iter(pods.iter().zip(start..)) {
        driver.status(pod).await?;
        conditions[0]["lastHeartbeatTime"] = json!(jiff::Timestamp::from_second(second)?);
        host.try_patch(&node, &json!({"status": {"conditions": conditions}}))
            .await?;
    }
    usage.settle().await?;
    Ok((usage.cpu_ms()? - before) / pods.len() as f64)
}

async fn restart(testbed: &Testbed, part: &mut Part) -> Result<()> {
    let steady = testbed.usage().resident_mib()?;
    testbed.forget_requests();
    testbed.restart().await?;
    let (usage, requests) = (testbed.usage(), testbed.requests());
    let count = |is_so: fn(&Request) -> bool| {
        requests
            .iter()
            .filter(|(_, request)| is_so(request))
            .count() as f64
    };
    part.add(
        "A restart with all those pods: writes",
        "",
        AtMost(0.0),
        count(Request::breaks_quiet),
    );
    part.check(
        "The restart's lists that are not paged",
        "",
        AtMost(0.0),
        count(is_unpaged),
    );
    let peak = usage.peak_mib()? / steady;
    part.add(
        "The restart's peak memory, against the memory before it",
        "×",
        Under(1.5),
        peak,
    );
    part.add("The restart's CPU", "s", None, usage.cpu_ms()? / 1000.0);
    Ok(())
}

fn is_unpaged(request: &Request) -> bool {
    let mut query = request.uri.split(['?', '&']);
    // With `resourceVersion=0` a server may answer from its cache, and then ignores the limit.
    let is_paged = query.clone().any(|part| part.starts_with("limit="))
        && !query.any(|part| part == "resourceVersion=0");
    request.verb == "list" && request.name.is_empty() && !is_paged
}
