//! This part measures pod-syncer with no vcluster, beside vcluster alone: both sync Services and
//! pods, and pod-syncer also serves a log.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use e2e::{Api, ControlPlane, KubeletApi, eventually, program};
use serde_json::json;
use tokio::io::{self, AsyncReadExt};
use tokio::process::Command;

use crate::Sizes;
use crate::client::{Collection, for_each};
use crate::driver::{Driver, NAMESPACE, names, on_host};
use crate::figure::Target::{AtLeast, TimesVcluster, Under};
use crate::figure::{Part, Subject, median};
use crate::node::{NODES, node_name};
use crate::progress::log;
use crate::testbed::Testbed;
use crate::workload::{SERVICES, Workload, create_sources, service};

const MIB: f64 = 1024.0 * 1024.0;
/// The log is read this many times each way.
const READS: usize = 3;
const LINE: usize = 256;

pub async fn services(sizes: &Sizes, with_peer: bool) -> Result<Part> {
    let mut part = Part::new("With no vcluster");
    for number in 1..=sizes.runs {
        log(&format!("services: run {number} of {}", sizes.runs));
        let testbed = Testbed::without_vcluster().await?;
        let driver = run(&testbed, sizes, Subject::PodSyncer, &mut part).await?;
        stream_a_log(&testbed, driver, sizes, &mut part).await?;
        if with_peer {
            let testbed = testbed.hand_to_vcluster(false).await?;
            run(&testbed, sizes, Subject::Vcluster, &mut part).await?;
        }
    }
    Ok(part)
}

async fn run(testbed: &Testbed, sizes: &Sizes, who: Subject, part: &mut Part) -> Result<Driver> {
    let Sizes { services, pods, .. } = *sizes;
    let usage = testbed.usage();
    let (empty, cpu_at_start) = (usage.resident_mib()?, usage.cpu_ms()?);
    let driver = testbed.unpopulated_driver(Workload::ChartLike).await?;
    create_sources(&driver.tenant.pods.api).await?;

    // Each namespace has as many Services as a chart-like pod expects, and the pods are in the first.
    let all = names("service", services);
    let mut groups = Vec::new();
    for (number, names) in all.chunks(SERVICES).enumerate() {
        let mut namespace = NAMESPACE.to_owned();
        if number > 0 {
            namespace = format!("{NAMESPACE}-{number}");
            driver.tenant.pods.api.create_namespace(&namespace).await;
        }
        let collection = Collection::namespaced(&testbed.front()?, &namespace, "services");
        let create = async |name: &str| collection.create(&service(name)).await;
        for_each("creating", names, create).await?;
        groups.push((collection, names));
    }
    until_copied(testbed, services).await;
    usage.settle().await?;
    let (idle, cpu_of_services) = (usage.resident_mib()?, usage.cpu_ms()? - cpu_at_start);

    let burst = names("burst", pods);
    driver.burst(&burst).await?;
    usage.settle().await?;
    let loaded = usage.resident_mib()?;
    driver.clear(&burst).await?;
    for (collection, names) in groups {
        let delete = async |name: &str| collection.delete(name, &json!({})).await;
        for_each("deleting", names, delete).await?;
    }
    until_copied(testbed, 0).await;
    usage.settle().await?;
    let cpu = (usage.cpu_ms()? - cpu_at_start) / 1000.0;
    log(&format!("{}: {cpu:.2} s of CPU", who.name()));

    let mut add = |name: &str, unit, target, sample| {
        part.row(name, unit, target).column(who).push(sample);
    };
    let both = format!("{services} Services and {pods} pods");
    let name = format!("The syncer's CPU for the lives of {both}");
    add(&name, "s", Some(TimesVcluster(0.1)), cpu);
    let each = cpu_of_services / services as f64;
    add("The syncer's CPU to create one Service", "ms", None, each);
    let name = format!("The syncer's memory at {both}");
    add(&name, "MiB", Some(TimesVcluster(0.05)), loaded);
    add(
        "The syncer's memory with no Services and no pods",
        "MiB",
        Some(Under(16.0)),
        empty,
    );
    let name = format!("The syncer's memory at {services} Services and no pods");
    add(&name, "MiB", Some(Under(16.0)), idle);
    Ok(driver)
}

/// Waits until the host has a copy of exactly that many of the benchmark's Services.
async fn until_copied(testbed: &Testbed, count: usize) {
    let path = format!("/api/v1/namespaces/{}/services", testbed.host_namespace());
    let host: &Api = testbed.host();
    let has_them = async || {
        let mut copies = host.list(&path).await;
        copies.retain(|copy| e2e::object::name(copy).starts_with("service-"));
        (copies.len() == count).then_some(())
    };
    eventually(&format!("the host has {count} Services"), has_them).await;
}

/// Reads one pod's log from the host and from the virtual cluster in turn, so that both meet the
/// same drift in the machine's speed.
async fn stream_a_log(
    testbed: &Testbed,
    driver: Driver,
    sizes: &Sizes,
    part: &mut Part,
) -> Result<()> {
    let nodes = Vec::from_iter((0..NODES).map(node_name));
    let nodes = Vec::from_iter(nodes.iter().map(String::as_str));
    let kubelets = KubeletApi::start(testbed.host(), &nodes).await;
    let pod = names("talker", 1);
    driver.burst(&pod).await?;
    let (host_pod, bytes) = (on_host(&pod[0], NAMESPACE), sizes.log_mib << 20);
    kubelets.set_log(&host_pod, "x".repeat(LINE - 1) + "\n", bytes / LINE);

    let usage = testbed.usage();
    usage.settle().await?;
    let (mut direct, mut through, cpu_before) = (Vec::new(), Vec::new(), usage.cpu_ms()?);
    for _ in 0..READS {
        let host_namespace = testbed.host_namespace();
        direct.push(rate(testbed.host(), host_namespace, &host_pod, bytes).await?);
        through.push(rate(testbed.virtual_plane(), NAMESPACE, &pod[0], bytes).await?);
    }
    let cpu = (usage.cpu_ms()? - cpu_before) / (READS * sizes.log_mib) as f64;
    let shares = Vec::from_iter(through.iter().zip(&direct).map(|(ours, its)| ours / its));
    let name = format!("Reading a log of {} MiB", sizes.log_mib);
    let row = part.row(&name, "MiB/s", None);
    row.pod_syncer.extend(median(&through));
    row.direct.extend(median(&direct));
    let share = median(&shares).context("no log was read")?;
    part.check("That rate, against the host's", "×", AtLeast(0.8), share);
    part.add("The syncer's CPU for each MiB of a log", "ms", None, cpu);
    driver.clear(&pod).await
}

/// Returns the MiB a second at which kubectl reads a log, from its first byte to its last.
async fn rate(plane: &ControlPlane, namespace: &str, pod: &str, bytes: usize) -> Result<f64> {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container=app");
    let mut kubectl = Command::new(program("kubectl", e2e::Version::host()).await?);
    kubectl.args(["get", "--raw", &path]).env_clear();
    kubectl.env("KUBECONFIG", plane.admin_kubeconfig());
    let mut kubectl = kubectl.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut log = kubectl.stdout.take().context("kubectl has no output")?;
    log.read_u8().await.context("the log is empty")?;
    let start = Instant::now();
    let read = 1 + io::copy(&mut log, &mut io::sink()).await?;
    ensure!(read == bytes as u64, "{path} has {read} of {bytes} bytes");
    Ok(bytes as f64 / MIB / start.elapsed().as_secs_f64())
}
