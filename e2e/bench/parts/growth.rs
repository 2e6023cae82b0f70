//! Burst upon burst of pods that stay, and then a restart.

use std::time::Duration;

use anyhow::Result;
use e2e::Request;
use serde_json::json;
use tokio::try_join;

use crate::Sizes;
use crate::figure::Target::{AtMost, Under};
use crate::figure::{Curve, Part, ratio};
use crate::node::node_name;
use crate::progress::{bar, say};
use crate::rig::{Rig, names};
use crate::site::Site;
use crate::usage::Usage;

pub async fn growth(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Growth");
    for _ in 0..sizes.long_runs() {
        let site = Site::start().await?;
        grow(&site, sizes, &mut part).await?;
        restart(&site, &mut part).await?;
    }
    Ok(part)
}

async fn grow(site: &Site, sizes: &Sizes, part: &mut Part) -> Result<()> {
    let (usage, rig) = (site.usage(), site.rig().await?);
    let (few, many) = (sizes.pods, sizes.pods * sizes.bursts);
    let mut memory = vec![(0, usage.resident_mib()?)];
    for total in (few..many).step_by(few) {
        rig.burst(&names("burst", few)).await?;
        usage.settle().await?;
        let mib = usage.resident_mib()?;
        say(&format!(
            "growth: {total} pods, {mib:.1} MiB, pid {}",
            usage.pid
        ));
        memory.push((total, mib));
    }

    // A shared machine's speed drifts from minute to minute by more than the target allows. So a
    // second syncer gets its first burst while this one gets its last.
    let small = Site::start().await?;
    let small_rig = small.rig().await?;
    // Its first seconds' pods would be read live, since a predecessor might have sent them.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let (small_pods, pods) = (names("burst", few), names("burst", few));
    let starts = try_join!(
        cpu_per_pod(&small_rig, small.usage(), &small_pods),
        cpu_per_pod(&rig, usage, &pods),
    )?;
    memory.push((many, usage.resident_mib()?));
    let events = try_join!(
        cpu_per_event(&small_rig, small.usage(), &small_pods),
        cpu_per_event(&rig, usage, &pods),
    )?;

    let (first, last) = (memory[1].1, memory[sizes.bursts].1);
    let name = format!("Resident memory at {many} pods");
    part.add(&name, "MiB", None, last);
    let further = (last - first) * 1024.0 / (many - few) as f64;
    let name = format!("Memory for each pod after {few}");
    part.add(&name, "KiB", AtMost(10.0), further);
    for (what, (first, last)) in [
        ("CPU per pod started", starts),
        ("CPU per status and heartbeat", events),
    ] {
        part.add(&format!("{what}, at {few}"), "ms", None, first);
        let name = format!("{what}, at {many} against {few}");
        let row = part.row(&name, "×", AtMost(1.3));
        row.pod_syncer.extend(ratio(last, first));
    }
    part.curves = vec![Curve {
        title: "Resident memory, MiB".into(),
        across: "pods".into(),
        points: memory,
    }];
    Ok(())
}

async fn cpu_per_pod(rig: &Rig, usage: Usage, pods: &[String]) -> Result<f64> {
    let before = usage.cpu_ms()?;
    rig.burst(pods).await?;
    usage.settle().await?;
    Ok((usage.cpu_ms()? - before) / pods.len() as f64)
}

/// One at a time, so that a scan of all pods could not serve several events at once.
async fn cpu_per_event(rig: &Rig, usage: Usage, pods: &[String]) -> Result<f64> {
    let (host, node) = (
        &rig.host.pods.api,
        format!("/api/v1/nodes/{}/status", node_name(0)),
    );
    let mut conditions = host.try_get(&node).await?["status"]["conditions"].take();
    let (start, before) = (jiff::Timestamp::now().as_second(), usage.cpu_ms()?);
    for (pod, second) in bar("single events", pods.len()).wrap_iter(pods.iter().zip(start..)) {
        rig.status(pod).await?;
        conditions[0]["lastHeartbeatTime"] = json!(jiff::Timestamp::from_second(second)?);
        host.try_patch(&node, &json!({"status": {"conditions": conditions}}))
            .await?;
    }
    usage.settle().await?;
    Ok((usage.cpu_ms()? - before) / pods.len() as f64)
}

async fn restart(site: &Site, part: &mut Part) -> Result<()> {
    let steady = site.usage().resident_mib()?;
    site.forget_requests();
    site.restart().await?;
    let (usage, requests) = (site.usage(), site.requests());
    let count = |is_so: fn(&Request) -> bool| {
        requests
            .iter()
            .filter(|(_, request)| is_so(request))
            .count() as f64
    };
    part.add(
        "A restart there: writes",
        "",
        AtMost(0.0),
        count(Request::breaks_quiet),
    );
    part.add(
        "Its lists that are not paged",
        "",
        AtMost(0.0),
        count(is_unpaged),
    );
    let peak = usage.peak_mib()? / steady;
    part.add(
        "Its peak memory, against that before it",
        "×",
        Under(1.5),
        peak,
    );
    part.add("Its CPU", "s", None, usage.cpu_ms()? / 1000.0);
    Ok(())
}

fn is_unpaged(request: &Request) -> bool {
    let mut query = request.uri.split(['?', '&']);
    // A server that may answer from its cache ignores the limit.
    let is_paged = query.clone().any(|part| part.starts_with("limit="))
        && !query.any(|part| part == "resourceVersion=0");
    request.verb == "list" && request.name.is_empty() && !is_paged
}
