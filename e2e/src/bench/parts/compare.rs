//! The same work for pod-syncer and for vcluster.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use crate::Sizes;
use crate::client::for_each;
use crate::figure::Target::{TimesDirect, TimesVcluster, Under};
use crate::figure::{Part, median};
use crate::node::PROBE;
use crate::progress::{bar, say};
use crate::rig::{DIRECT, Rig, direct_creation, direct_status, names};
use crate::site::Site;

pub async fn compare(sizes: &Sizes, with_peer: bool) -> Result<Part> {
    let mut part = Part::new("Cost and speed");
    // They take turns, since a shared machine's speed drifts from minute to minute.
    for number in 1..=sizes.runs {
        say(&format!("compare: run {number} of {}", sizes.runs));
        let site = Site::comparable().await?;
        run(&site, sizes, false, &mut part).await?;
        if with_peer {
            run(&site.hand_to_vcluster().await?, sizes, true, &mut part).await?;
        }
    }
    Ok(part)
}

async fn run(site: &Site, sizes: &Sizes, is_peer: bool, part: &mut Part) -> Result<()> {
    let who = if is_peer { "vcluster" } else { "pod-syncer" };
    let (usage, rig) = (site.usage(), site.rig().await?);
    let idle = usage.resident_mib()?;
    let probes = names(PROBE, sizes.probes);
    let latencies = latencies(&rig, &probes, !is_peer).await?;
    usage.settle().await?;

    say(&format!(
        "a burst of {} pods, for pid {}",
        sizes.pods, usage.pid
    ));
    let (pods, count) = (names("burst", sizes.pods), sizes.pods as f64);
    site.forget_requests();
    let cpu_before = usage.cpu_ms()?;
    let seconds = rig.burst(&pods).await? / 1000.0;
    usage.settle().await?;
    let loaded = usage.resident_mib()?;
    rig.clear(&pods).await?;
    usage.settle().await?;
    let cpu = (usage.cpu_ms()? - cpu_before) / count;
    let requests = site.requests();
    rig.clear(&probes).await?;
    usage.settle().await?;

    let failed = requests
        .iter()
        .filter(|(_, request)| request.code >= 400)
        .count();
    let (burst, all) = (sizes.pods, sizes.pods + sizes.probes);
    let tenth = Some(TimesVcluster(0.1));
    let mut add = |name: &str, unit, target, sample: Option<f64>, direct: &[f64]| {
        let row = part.row(name, unit, target);
        row.direct.extend(median(direct));
        if is_peer {
            row.vcluster.extend(sample);
        } else {
            row.pod_syncer.extend(sample);
        }
    };
    let name = format!("CPU per pod life, in a burst of {burst}");
    add(&name, "ms", tenth, Some(cpu), &[]);
    add("Resident memory, idle", "MiB", tenth, Some(idle), &[]);
    let name = format!("Resident memory at {all} pods");
    add(&name, "MiB", tenth, Some(loaded), &[]);
    let name = "Virtual pod seen to host pod seen, median";
    let sample = median(&latencies.creation);
    add(
        name,
        "ms",
        Some(TimesVcluster(0.5)),
        sample,
        &latencies.direct_creation,
    );
    let name = "Host status seen to virtual status seen, median";
    let sample = median(&latencies.status);
    add(
        name,
        "ms",
        Some(TimesDirect(1.0)),
        sample,
        &latencies.direct_status,
    );
    let name = format!("{burst} pods created to all Running");
    add(&name, "s", Some(TimesVcluster(0.8)), Some(seconds), &[]);
    let sample = Some(requests.len() as f64 / count);
    add("Requests per pod life", "", None, sample, &[]);
    let sample = Some(failed as f64 / count);
    add("Of those, failed", "", Some(Under(0.02)), sample, &[]);

    let mut kinds = BTreeMap::<_, f64>::new();
    for (side, request) in requests {
        let kind = format!(
            "{side} {} {} {}",
            request.verb, request.resource, request.code
        );
        *kinds.entry(kind).or_default() += 1.0;
    }
    kinds.values_mut().for_each(|total| *total /= count);
    say(&format!(
        "{cpu:.2} ms of CPU a life, {seconds:.1} s to Running, {loaded:.1} MiB"
    ));
    part.requests.insert(who.into(), kinds);
    Ok(())
}

#[derive(Default)]
struct Latencies {
    creation: Vec<f64>,
    status: Vec<f64>,
    direct_creation: Vec<f64>,
    direct_status: Vec<f64>,
}

/// One pod at a time. Direct writes take turns with the syncer's, so both meet the same noise.
async fn latencies(rig: &Rig, probes: &[String], with_floor: bool) -> Result<Latencies> {
    let mut all = Latencies::default();
    let direct = names(DIRECT, probes.len());
    for (probe, direct) in
        bar("creation latency", probes.len()).wrap_iter(probes.iter().zip(&direct))
    {
        all.creation.push(rig.creation(probe).await?);
        if with_floor {
            all.direct_creation
                .push(direct_creation(&rig.host, direct).await?);
        }
    }
    if with_floor {
        direct_creation(&rig.tenant, &direct[0]).await?;
        direct_status(&rig.tenant, &direct[0]).await?;
    }
    for probe in bar("status latency", probes.len()).wrap_iter(probes.iter()) {
        all.status.push(rig.status(probe).await?);
        if with_floor {
            all.direct_status
                .push(direct_status(&rig.tenant, &direct[0]).await?);
        }
    }
    if with_floor {
        let at_once = json!({"gracePeriodSeconds": 0});
        rig.tenant.pods.delete(&direct[0], &at_once).await?;
        let delete = async |name: &str| rig.host.pods.delete(name, &at_once).await;
        for_each("deleting", &direct, delete).await?;
    }
    Ok(all)
}
