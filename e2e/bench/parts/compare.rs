//! This part gives the same work to pod-syncer, to vcluster, and to the two as a pair.

use std::collections::BTreeMap;

use anyhow::Result;
use e2e::Request;
use serde_json::json;

use crate::Sizes;
use crate::client::for_each;
use crate::driver::{DIRECT, Driver, names};
use crate::figure::Target::{AtMost, TimesDirect, TimesVcluster, Under};
use crate::figure::{Figure, Part, median};
use crate::node::{PROBE, statuses_of_a_life};
use crate::progress::{bar, log};
use crate::surplus::Lives;
use crate::testbed::Testbed;
use crate::workload::Workload;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    PodSyncer,
    Vcluster,
    Pair,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::PodSyncer => "pod-syncer",
            Self::Vcluster => "vcluster",
            Self::Pair => "pair",
        }
    }

    pub fn column(self, figure: &mut Figure) -> &mut Vec<f64> {
        match self {
            Self::PodSyncer => &mut figure.pod_syncer,
            Self::Vcluster => &mut figure.vcluster,
            Self::Pair => &mut figure.pair,
        }
    }
}

pub async fn compare(workload: Workload, sizes: &Sizes, with_peer: bool) -> Result<Part> {
    let (title, peers) = match workload {
        Workload::ChartLike => ("Chart-like pods", &[Subject::Vcluster, Subject::Pair][..]),
        Workload::Bare => ("Bare pods", &[Subject::Vcluster][..]),
    };
    let mut part = Part::new(title);
    // The syncers take turns within each run, since a shared machine's speed drifts from minute to
    // minute.
    for number in 1..=sizes.runs {
        log(&format!("{title}: run {number} of {}", sizes.runs));
        let mut testbed = Testbed::comparable().await?;
        run(&testbed, workload, sizes, Subject::PodSyncer, &mut part).await?;
        for &subject in peers.iter().filter(|_| with_peer) {
            testbed = testbed.hand_to_vcluster(subject == Subject::Pair).await?;
            run(&testbed, workload, sizes, subject, &mut part).await?;
        }
    }
    Ok(part)
}

async fn run(
    testbed: &Testbed,
    workload: Workload,
    sizes: &Sizes,
    subject: Subject,
    part: &mut Part,
) -> Result<()> {
    let usage = testbed.usage();
    let idle = usage.resident_mib()?;
    let driver = testbed.driver_for(workload).await?;
    usage.settle().await?;
    let probes = names(PROBE, sizes.probes);
    let latencies = latencies(&driver, &probes, subject == Subject::PodSyncer).await?;
    usage.settle().await?;

    let (burst, all) = (sizes.pods, sizes.pods + sizes.probes);
    log(&format!("a burst of {burst} pods, for pid {}", usage.pid));
    let (pods, count) = (names("burst", burst), burst as f64);
    testbed.forget_requests();
    let cpu_before = usage.cpu_ms()?;
    let seconds = driver.burst(&pods).await? / 1000.0;
    usage.settle().await?;
    let loaded = usage.resident_mib()?;
    driver.clear(&pods).await?;
    usage.settle().await?;
    let cpu = (usage.cpu_ms()? - cpu_before) / count;
    let requests = testbed.requests();
    driver.clear(&probes).await?;
    usage.settle().await?;
    log(&format!(
        "{}: {cpu:.2} ms of CPU a life, {seconds:.1} s to Running, {loaded:.1} MiB",
        subject.name()
    ));

    let mut add = |name: &str, unit, target, sample: Option<f64>, direct: &[f64]| {
        let row = part.row(name, unit, target);
        row.direct.extend(median(direct));
        subject.column(row).extend(sample);
    };
    let tenth = Some(TimesVcluster(0.1));
    let name = format!("CPU per pod life, in a burst of {burst}");
    add(&name, "ms", tenth, Some(cpu), &[]);
    if workload == Workload::ChartLike {
        add(
            "Resident memory, idle",
            "MiB",
            Some(AtMost(12.0)),
            Some(idle),
            &[],
        );
    }
    let name = format!("Resident memory at {all} pods");
    add(&name, "MiB", tenth, Some(loaded), &[]);
    add(
        "Virtual pod seen to host pod seen, median",
        "ms",
        Some(TimesVcluster(0.5)),
        median(&latencies.creation),
        &latencies.direct_creation,
    );
    add(
        "Host status seen to virtual status seen, median",
        "ms",
        Some(TimesDirect(1.0)),
        median(&latencies.status),
        &latencies.direct_status,
    );
    let name = format!("{burst} pods created to all Running");
    add(&name, "s", Some(TimesVcluster(0.8)), Some(seconds), &[]);
    let sample = Some(requests.len() as f64 / count);
    add("Requests per pod life", "", None, sample, &[]);
    let failed = requests.iter().filter(|(_, request)| request.code >= 400);
    let sample = Some(failed.count() as f64 / count);
    add("Of those, failed", "", Some(Under(0.02)), sample, &[]);
    let lives = Lives {
        pods: burst,
        statuses: statuses_of_a_life(),
        events: workload.events().len(),
    };
    let kinds = (requests.iter()).map(|(side, it)| (*side, &*it.verb, &*it.resource));
    let sample = (subject == Subject::PodSyncer).then(|| lives.surplus(kinds) as f64);
    add(
        "Surplus requests in the burst",
        "",
        Some(AtMost(0.0)),
        sample,
        &[],
    );
    (part.requests).insert(subject.name().into(), by_kind(&requests, count));
    Ok(())
}

fn by_kind(requests: &[(&str, Request)], pods: f64) -> BTreeMap<String, f64> {
    let mut kinds = BTreeMap::<_, f64>::new();
    for (side, request) in requests {
        let kind = format!(
            "{side} {} {} {}",
            request.verb, request.resource, request.code
        );
        *kinds.entry(kind).or_default() += 1.0;
    }
    kinds.values_mut().for_each(|total| *total /= pods);
    kinds
}

#[derive(Default)]
struct Latencies {
    creation: Vec<f64>,
    status: Vec<f64>,
    direct_creation: Vec<f64>,
    direct_status: Vec<f64>,
}

/// Measures latencies for one pod at a time. Direct writes alternate with the syncer's, so that
/// both meet the same noise.
async fn latencies(driver: &Driver, probes: &[String], with_direct: bool) -> Result<Latencies> {
    let mut all = Latencies::default();
    let direct = names(DIRECT, probes.len());
    for (probe, direct) in
        bar("creation latency", probes.len()).wrap_iter(probes.iter().zip(&direct))
    {
        all.creation.push(driver.creation(probe).await?);
        if with_direct {
            all.direct_creation
                .push(driver.direct_creation(&driver.host, direct).await?);
        }
    }
    if with_direct {
        driver.direct_creation(&driver.tenant, &direct[0]).await?;
        driver.direct_status(&direct[0]).await?;
    }
    for probe in bar("status latency", probes.len()).wrap_iter(probes.iter()) {
        all.status.push(driver.status(probe).await?);
        if with_direct {
            all.direct_status
                .push(driver.direct_status(&direct[0]).await?);
        }
    }
    if with_direct {
        let at_once = json!({"gracePeriodSeconds": 0});
        driver.tenant.pods.delete(&direct[0], &at_once).await?;
        let delete = async |name: &str| driver.host.pods.delete(name, &at_once).await;
        for_each("deleting", &direct, delete).await?;
    }
    Ok(all)
}
