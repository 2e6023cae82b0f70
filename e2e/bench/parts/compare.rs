//! This part gives the same pods to pod-syncer, to vcluster, to the two as a pair, and to the host
//! alone.

use std::collections::BTreeMap;

use anyhow::Result;
use e2e::{ControlPlane, Request};
use serde_json::json;

use crate::Sizes;
use crate::client::for_each;
use crate::driver::{DIRECT, Driver, NAMESPACE, names};
use crate::figure::Target::{AtMost, TimesDirect, TimesVcluster, Under};
use crate::figure::{Part, Subject, median, ratio};
use crate::node::{PROBE, statuses_of_a_life};
use crate::processes::{Processes, SYNCER};
use crate::progress::{bar, log};
use crate::surplus::Lives;
use crate::testbed::Testbed;
use crate::workload::Workload;

/// The plot shows the table of this title.
pub const CHART_LIKE_CPU: &str = "CPU for a chart-like pod";
pub const TOTAL: &str = "Total";

struct Comparison<'a> {
    workload: Workload,
    sizes: &'a Sizes,
    cpu: Part,
    others: Part,
}

/// Returns the table of each process's CPU, and the table of all other figures.
pub async fn compare(workload: Workload, sizes: &Sizes, with_peer: bool) -> Result<Vec<Part>> {
    let (cpu, others, peers) = match workload {
        Workload::ChartLike => (
            CHART_LIKE_CPU,
            "Chart-like pods",
            &[Subject::Vcluster, Subject::Pair][..],
        ),
        Workload::Bare => ("CPU for a bare pod", "Bare pods", &[Subject::Vcluster][..]),
    };
    let mut all = Comparison {
        workload,
        sizes,
        cpu: Part::new(cpu),
        others: Part::new(others),
    };
    all.cpu.setting = format!("Each burst has {} pods.", sizes.pods);
    // The subjects take turns within each run, since a shared machine's speed drifts from minute to
    // minute.
    for number in 1..=sizes.runs {
        log(&format!("{others}: run {number} of {}", sizes.runs));
        let testbed = Testbed::comparable().await?;
        for (side, plane) in [
            ("host", testbed.host()),
            ("virtual", testbed.virtual_plane()),
        ] {
            log(&format!(
                "the {side} cluster's kubeconfig is {}",
                plane.admin_kubeconfig().display()
            ));
        }
        all.with_syncer(&testbed, Subject::PodSyncer).await?;
        drop(testbed);
        // Each subject gets a new host, so that none meets the events and the watch cache that
        // another has left.
        for &subject in peers.iter().filter(|_| with_peer) {
            let testbed = Testbed::comparable().await?;
            let testbed = testbed.hand_to_vcluster(subject == Subject::Pair).await?;
            all.with_syncer(&testbed, subject).await?;
        }
        let servers = Testbed::comparable().await?.stop();
        all.on_host_alone(&servers.host).await?;
    }
    add_share(&mut all.cpu, TOTAL, "The total, against vcluster's");
    add_share(&mut all.cpu, SYNCER, "The syncer alone, against vcluster's");
    Ok(vec![all.cpu, all.others])
}

impl Comparison<'_> {
    async fn with_syncer(&mut self, testbed: &Testbed, subject: Subject) -> Result<()> {
        let (usage, processes) = (testbed.usage(), testbed.processes()?);
        let idle = usage.resident_mib()?;
        let driver = testbed.driver_for(self.workload).await?;
        processes.settle().await?;
        let probes = names(PROBE, self.sizes.probes);
        let latencies = latencies(&driver, &probes, subject == Subject::PodSyncer).await?;
        processes.settle().await?;

        testbed.forget_requests();
        let loaded = (self.lives(&driver, &processes, subject, || usage.resident_mib())).await?;
        let requests = testbed.requests();
        driver.clear(&probes).await?;
        usage.settle().await?;

        let pods = self.sizes.pods + probes.len();
        for (name, target, sample) in [
            (
                format!("The syncer's memory at {pods} pods"),
                TimesVcluster(0.1),
                loaded,
            ),
            (
                "The syncer's memory with no pods".into(),
                AtMost(12.0),
                idle,
            ),
        ] {
            let row = self.others.row(&name, "MiB", target);
            row.column(subject).push(sample);
            row.headline = (self.workload == Workload::ChartLike).then_some(name);
        }
        for (name, target, samples, direct) in [
            (
                "A new pod reaches the host, median",
                TimesVcluster(0.5),
                latencies.creation,
                latencies.direct_creation,
            ),
            (
                "A status reaches the virtual pod, median",
                TimesDirect(1.0),
                latencies.status,
                latencies.direct_status,
            ),
        ] {
            let row = self.others.row(name, "ms", target);
            row.column(subject).extend(median(&samples));
            row.direct.extend(median(&direct));
        }
        self.add_requests(&requests, subject);
        Ok(())
    }

    async fn on_host_alone(&mut self, host: &ControlPlane) -> Result<()> {
        host.create_namespace(NAMESPACE).await;
        self.workload.populate(host).await?;
        let driver = Driver::on_host_alone(host, self.workload).await?;
        // As many pods run beside the burst as with a syncer.
        driver.burst(&names(PROBE, self.sizes.probes)).await?;
        let processes = Processes::default().and_plane("Host", host)?;
        processes.settle().await?;
        (self.lives(&driver, &processes, Subject::Direct, || Ok(()))).await
    }

    /// Takes a burst of pods through their lives, and records what each process spent on them. It
    /// returns what `while_running` gave when all the pods ran.
    async fn lives<T>(
        &mut self,
        driver: &Driver,
        processes: &Processes,
        subject: Subject,
        while_running: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let count = self.sizes.pods;
        log(&format!("{}: a burst of {count} pods", subject.name()));
        let (pods, before) = (names("burst", count), processes.cpu_ms()?);
        let seconds = driver.burst(&pods).await? / 1000.0;
        processes.settle().await?;
        let reading = while_running()?;
        driver.clear(&pods).await?;
        processes.settle().await?;

        let spent = processes.cpu_ms()?.into_iter().zip(before);
        let spent = Vec::from_iter(spent.map(|(after, before)| (after - before) / count as f64));
        let total = spent.iter().sum();
        log(&format!("{}: {total:.1} ms of CPU a life", subject.name()));
        let has_headlines = self.workload == Workload::ChartLike;
        for (name, sample) in processes.names().zip(spent).chain([(TOTAL, total)]) {
            let (target, headline) = match name {
                SYNCER => (
                    Some(TimesVcluster(0.1)),
                    Some("CPU for a pod's life: the syncer"),
                ),
                TOTAL => (
                    Some(TimesVcluster(0.3)),
                    Some("CPU for a pod's life: the syncer and all servers"),
                ),
                _ => (None, None),
            };
            let row = self.cpu.row(name, "ms", target);
            row.column(subject).push(sample);
            row.headline = headline.filter(|_| has_headlines).map(String::from);
        }
        let name = format!("{count} pods, from created to all Running");
        let row = self.others.row(&name, "s", TimesVcluster(0.8));
        row.column(subject).push(seconds);
        row.headline = has_headlines.then_some(name);
        Ok(reading)
    }

    fn add_requests(&mut self, requests: &[(&str, Request)], subject: Subject) {
        let (part, count) = (&mut self.others, self.sizes.pods as f64);
        let row = part.row("The syncer's requests for a pod's life", "", None);
        row.column(subject).push(requests.len() as f64 / count);
        (part.requests).insert(subject.name().into(), by_kind(requests, count));

        let failed = requests.iter().filter(|(_, request)| request.code >= 400);
        let row = part.row("Of those, failed", "", Under(0.02));
        row.column(subject).push(failed.count() as f64 / count);
        row.is_check = true;
        if subject == Subject::PodSyncer {
            let lives = Lives {
                pods: self.sizes.pods,
                statuses: statuses_of_a_life(),
                events: self.workload.events().len(),
            };
            let kinds = (requests.iter()).map(|(side, it)| (*side, &*it.verb, &*it.resource));
            let surplus = lives.surplus(kinds) as f64;
            part.check("Surplus requests in the burst", "", AtMost(0.0), surplus);
        }
    }
}

/// Adds a row that divides each sample of the row `of` by vcluster's sample of the same run.
fn add_share(part: &mut Part, of: &str, name: &str) {
    let mut figure = part.row(of, "ms", None).clone();
    let peers = std::mem::take(&mut figure.vcluster);
    if peers.is_empty() {
        return;
    }
    let row = part.row(name, "×", None);
    for subject in Subject::ALL {
        let runs = figure.column(subject).iter().zip(&peers);
        *row.column(subject) = runs.filter_map(|(its, peer)| ratio(*its, *peer)).collect();
    }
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
                .push(driver.direct_creation(direct).await?);
        }
    }
    if with_direct {
        driver.create_direct_virtual_pod(&direct[0]).await?;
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
