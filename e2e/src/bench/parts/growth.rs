//! Burst upon burst of pods that stay, and then a restart.

use anyhow::Result;
use e2e::Request;
use serde_json::json;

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
    for _ in 0..sizes.long_runs {
        let site = Site::start().await?;
        grow(&site, sizes, &mut part).await?;
        restart(&site, sizes, &mut part).await?;
    }
    Ok(part)
}

async fn grow(site: &Site, sizes: &Sizes, part: &mut Part) -> Result<()> {
    let (usage, rig) = (site.usage(), site.rig().await?);
    let (few, many) = (sizes.pods, sizes.pods * sizes.bursts);
    let mut memory = vec![(0, usage.resident_mib()?)];
    let (mut cpu, mut events) = (Vec::new(), Vec::new());
    for total in (few..=many).step_by(few) {
        let (pods, before) = (names("burst", few), usage.cpu_ms()?);
        rig.burst(&pods).await?;
        usage.settle().await?;
        let (each, mib) = (
            (usage.cpu_ms()? - before) / few as f64,
            usage.resident_mib()?,
        );
        say(&format!(
            "growth: {total} pods, {mib:.1} MiB, {each:.2} ms a pod, pid {}",
            usage.pid
        ));
        cpu.push((total, each));
        memory.push((total, mib));
        if total == few || total == many {
            events.push(cpu_per_event(&rig, usage, &pods).await?);
        }
    }

    let (first, last) = (memory[1].1, memory[sizes.bursts].1);
    part.add(
        &format!("Resident memory at {many} pods"),
        "MiB",
        None,
        last,
    );
    let further = (last - first) * 1024.0 / (many - few) as f64;
    part.add(
        &format!("Memory for each pod after {few}"),
        "KiB",
        AtMost(10.0),
        further,
    );
    for (what, first, last) in [
        ("CPU per pod started", cpu[0].1, cpu[sizes.bursts - 1].1),
        ("CPU per status and heartbeat", events[0], events[1]),
    ] {
        part.add(&format!("{what}, at {few}"), "ms", None, first);
        let row = part.row(
            &format!("{what}, at {many} against {few}"),
            "×",
            AtMost(1.3),
        );
        row.pod_syncer.extend(ratio(last, first));
    }
    let curves = [
        ("Resident memory, MiB", memory),
        ("CPU per pod started, ms", cpu),
    ];
    part.curves = Vec::from(curves.map(|(title, points)| Curve {
        title: title.into(),
        across: "pods".into(),
        points,
    }));
    Ok(())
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

async fn restart(site: &Site, sizes: &Sizes, part: &mut Part) -> Result<()> {
    let steady = site.usage().resident_mib()?;
    for _ in 0..sizes.runs {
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
            count(Request::is_write),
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
    }
    Ok(())
}

fn is_unpaged(request: &Request) -> bool {
    let mut query = request.uri.split(['?', '&']);
    // A server that may answer from its cache ignores the limit.
    let is_paged = query.clone().any(|part| part.starts_with("limit="))
        && !query.any(|part| part == "resourceVersion=0");
    request.verb == "list" && request.name.is_empty() && !is_paged
}
