//! This part measures what many syncers cost one large host, at rest and when its API server
//! restarts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::relay::Relay;
use e2e::{
    ControlPlane, Kubelet, Launch, Permissions, PlaneOptions, Request, Syncer, Version, eventually,
};
use serde_json::{Value, json};

use crate::Sizes;
use crate::client::{Collection, for_each};
use crate::driver::{NAMESPACE, on_host};
use crate::figure::Target::AtMost;
use crate::figure::{Part, median};
use crate::progress::log;
use crate::testbed::populate;
use crate::usage::Usage;
use crate::workload::Workload;

/// A kubelet reports an unchanged node status this often.
const STATUS_PERIOD: Duration = Duration::from_secs(300);
/// The fleet is measured at rest for this long, which covers three renewals of the watch of pods.
const REST: Duration = Duration::from_secs(150);
/// Most tenants use this many nodes.
const FEW: usize = 3;
/// Two tenants use this many nodes. Counting its own node, the first is just within the limit for
/// watching nodes by name, and the second is past it.
const MANY: [usize; 2] = [29, 30];
const SMALL_HOST: usize = 50;

struct Member {
    syncer: Arc<Syncer>,
    relay: Relay,
    nodes: usize,
    _plane: ControlPlane,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.syncer.kill();
    }
}

pub async fn fleet(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Fleet");
    part.setting = format!("{} syncers share the host.", sizes.syncers);
    for _ in 0..sizes.long_runs() {
        run(sizes, &mut part).await?;
    }
    Ok(part)
}

async fn run(sizes: &Sizes, part: &mut Part) -> Result<()> {
    let nodes: Vec<_> = (0..sizes.nodes).map(|n| format!("node-{n}")).collect();
    let (small, rest) = nodes.split_at(SMALL_HOST);
    let (host, kubelet) = cloud_host(small).await?;
    let mut members = Vec::new();
    for number in 0..sizes.syncers {
        log(&format!("fleet: syncer {number} of {}", sizes.syncers));
        let count = MANY.get(number).copied().unwrap_or(FEW);
        let used = small.iter().cycle().skip(number).take(count);
        members.push(join(&host, used.collect()).await?);
    }

    for nodes in [small, &nodes] {
        if nodes.len() > SMALL_HOST {
            add_cloud_nodes(&kubelet, rest).await?;
        }
        log(&format!("fleet: at rest on {} nodes", nodes.len()));
        tokio::select! {
            () = report_statuses(&kubelet, nodes) => {}
            measured = at_rest(&host, &members, nodes.len(), part) => measured?,
        }
    }
    // After a restart the scripted kubelet's watch reads each revision that it has missed, which
    // takes minutes on this host.
    drop(kubelet);
    restart(&host, &members, part).await?;
    drop((members, host));
    with_virtual_scheduler(small, sizes, part).await
}

async fn cloud_host(nodes: &[String]) -> Result<(ControlPlane, Kubelet)> {
    let host = ControlPlane::start(PlaneOptions::bare(Version::host())).await?;
    let kubelet = Kubelet::start(&host).await;
    add_cloud_nodes(&kubelet, nodes).await?;
    Ok((host, kubelet))
}

async fn add_cloud_nodes(kubelet: &Kubelet, names: &[String]) -> Result<()> {
    let add = async |name: &str| {
        kubelet.add_node_with(name, &cloud_node_fields()).await;
        Ok(())
    };
    for_each("adding nodes", names, add).await
}

/// Returns a node's fields as in a cloud: many labels, and as many images as a kubelet reports.
fn cloud_node_fields() -> Value {
    let image = |n: u128| {
        let name = format!("registry.example/team/service-{n}");
        let digest = format!("{name}@sha256:{:064x}", u128::MAX / (n + 3));
        json!({"names": [digest, format!("{name}:1.{n}")], "sizeBytes": 100_000_000})
    };
    let labels = (0..20).map(|n| (format!("cloud.example/property-{n}"), "some-value"));
    json!({
        "metadata": {"labels": BTreeMap::from_iter(labels)},
        "status": {"images": Vec::from_iter((0..50).map(image))},
    })
}

async fn report_statuses(kubelet: &Kubelet, nodes: &[String]) {
    let mut ticks = tokio::time::interval(STATUS_PERIOD / nodes.len() as u32);
    // The nodes in use come first in the list, so stepping by a prime keeps them from all reporting
    // at once.
    for number in 0.. {
        ticks.tick().await;
        kubelet.heartbeat(&nodes[number * 7919 % nodes.len()]).await;
    }
}

/// Starts a new virtual cluster with a running pod on each of these nodes.
async fn join(host: &ControlPlane, nodes: Vec<&String>) -> Result<Member> {
    let plane = ControlPlane::start(PlaneOptions::bare(Version::tenant())).await?;
    let mut launch = Launch::between(host, &plane, &Permissions::least()).await;
    populate(&plane, &launch.tenant.authority).await;
    let relay = Relay::before(host).await?;
    launch.host.server = relay.url();
    let host_pods = Collection::namespaced(host, &launch.host_namespace, "pods");
    let syncer = launch.start().await;
    let pods = Collection::namespaced(&plane, NAMESPACE, "pods");
    for &node in &nodes {
        pods.create(&Workload::Bare.pod(node)).await?;
        let name = on_host(node, NAMESPACE);
        let binding = json!({"metadata": {"name": name}, "target": {"name": node}});
        eventually("the host pod is bound", async || {
            host_pods.bind(&name, &binding).await.ok()
        })
        .await;
    }
    for node in &nodes {
        let runs = |pod: &Value| pod["status"]["phase"] == "Running";
        (plane.until(&format!("{}/{node}", pods.path), "runs", runs)).await;
    }
    Ok(Member {
        syncer,
        relay,
        nodes: nodes.len(),
        _plane: plane,
    })
}

async fn at_rest(
    host: &ControlPlane,
    members: &[Member],
    host_nodes: usize,
    part: &mut Part,
) -> Result<()> {
    let spent = |member: &Member| {
        let cpu = Usage::of(&member.syncer).scheduled_ms()?;
        anyhow::Ok([cpu, member.relay.received() as f64 / 1024.0])
    };
    for member in members {
        Usage::of(&member.syncer).settle().await?;
    }
    host.audit().forget();
    let before: Vec<_> = members.iter().map(spent).collect::<Result<_>>()?;
    tokio::time::sleep(REST).await;
    let minutes = REST.as_secs_f64() / 60.0;
    let mut samples = BTreeMap::<_, [Vec<f64>; 3]>::new();
    for (member, before) in members.iter().zip(before) {
        let (after, columns) = (spent(member)?, samples.entry(member.nodes).or_default());
        columns[0].push((after[0] - before[0]) / minutes);
        columns[1].push((after[1] - before[1]) / minutes);
        columns[2].push(Usage::of(&member.syncer).resident_mib()?);
    }
    let requests = host.audit().requests(|_| true).len() as f64;
    let name = format!("At rest on {host_nodes} nodes: requests to the host a minute");
    let each = requests / minutes / members.len() as f64;
    part.add(&name, "", AtMost(4.0), each);
    let figures = [
        ("CPU a minute", "ms"),
        ("received from the host a minute", "KiB"),
        ("memory", "MiB"),
    ];
    for (used, columns) in samples {
        for ((what, unit), column) in figures.iter().zip(columns) {
            let name = format!("At rest, using {used} of {host_nodes} nodes: {what}");
            let row = part.row(&name, unit, None);
            row.pod_syncer.extend(median(&column));
            row.is_check = host_nodes == SMALL_HOST && used != FEW;
        }
    }
    Ok(())
}

async fn restart(host: &ControlPlane, members: &[Member], part: &mut Part) -> Result<()> {
    host.stop_api_server();
    host.audit().forget();
    for member in members {
        member.syncer.unready("host").await;
    }
    host.start_api_server().await?;
    let start = Instant::now();
    for member in members {
        member.syncer.ready().await;
    }
    let name = "After the host's API server restarts: time until all syncers are ready";
    part.add(name, "s", AtMost(60.0), start.elapsed().as_secs_f64());
    // The count waits, since a syncer whose resumed watch is refused as too old still has to list
    // again.
    tokio::time::sleep(Duration::from_secs(20)).await;

    let requests = host.audit().requests(|_| true);
    let count = requests.len() as f64;
    let name = "After the host's API server restarts: requests until 20 s later";
    part.add(name, "", None, count / members.len() as f64);
    let mut seconds = BTreeMap::<_, f64>::new();
    for request in &requests {
        *seconds.entry(request.at.as_second()).or_default() += 1.0;
    }
    let busiest = seconds.into_values().fold(0.0, f64::max);
    let name = "The busiest second's share of them";
    part.check(name, "", AtMost(0.2), busiest / count);
    let lists_all_nodes = |request: &&Request| {
        let is_narrow = ["fieldSelector", "limit=1&"].map(|it| request.uri.contains(it));
        (request.verb == "list" && request.resource == "nodes" && is_narrow == [false; 2])
            && !request.uri.ends_with("limit=1")
            && !request.uri.contains("continue=")
    };
    let lists = requests.iter().filter(lists_all_nodes).count();
    part.check("Lists of all nodes among them", "", None, lists as f64);
    Ok(())
}

async fn with_virtual_scheduler(nodes: &[String], sizes: &Sizes, part: &mut Part) -> Result<()> {
    let (host, _kubelet) = &cloud_host(nodes).await?;
    let plane = ControlPlane::start(PlaneOptions::bare(Version::tenant())).await?;
    let permissions = Permissions::least().with_neighbours();
    let mut launch = Launch::between(host, &plane, &permissions).await;
    populate(&plane, &launch.tenant.authority).await;
    let relay = Relay::before(host).await?;
    launch.host.server = relay.url();
    let launch = launch.flags(&["--scheduler=virtual", "--node-mode=all"]);
    let member = Member {
        syncer: launch.start().await,
        relay,
        nodes: nodes.len(),
        _plane: plane,
    };
    let usage = Usage::of(&member.syncer);
    usage.settle().await?;
    let spent = || {
        let received = member.relay.received() as f64 / f64::from(1 << 20);
        anyhow::Ok([usage.cpu_ms()?, received, usage.resident_mib()?])
    };
    let before = spent()?;

    host.create_namespace("neighbour").await;
    let pods = Collection::namespaced(host, "neighbour", "pods");
    let names: Vec<_> = (0..sizes.pods).map(|number| number.to_string()).collect();
    let create = async |name: &str| {
        let mut pod = Workload::ChartLike.pod(name);
        pod["spec"]["nodeName"] = json!(nodes[name.parse::<usize>()? % nodes.len()]);
        pods.create(&pod).await
    };
    for_each("creating", &names, create).await?;
    let pending = format!("{}?fieldSelector=status.phase%3DPending&limit=1", pods.path);
    eventually("the neighbour's pods run", async || {
        host.list(&pending).await.is_empty().then_some(())
    })
    .await;
    usage.settle().await?;

    let figures = [("CPU", "ms"), ("received", "MiB"), ("more memory", "MiB")];
    for (((what, unit), before), after) in figures.into_iter().zip(before).zip(spent()?) {
        let name =
            format!("With `--scheduler virtual`, for each 1000 pods that others start: {what}");
        let each = (after - before) * 1000.0 / sizes.pods as f64;
        part.add(&name, unit, None, each);
    }
    Ok(())
}
