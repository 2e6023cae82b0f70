//! This part gives the syncer inputs far beyond the usual, under the chart's memory limit.

mod cpu;
mod memory;
mod neighbours;
mod stored_objects;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use e2e::{MemoryLimit, PATIENCE};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Sizes;
use crate::client::{Collection, for_each};
use crate::driver::{Driver, NAMESPACE};
use crate::figure::Part;
use crate::figure::Target::{AtMost, Under};
use crate::progress::log;
use crate::testbed::Testbed;
use crate::workload::Workload;

const LIMIT_MIB: u64 = 256;
const RULE_FILE: &str = "rules.yaml";
const RULES_HEADER: &str = "version: 1\n";

/// The health probe has a thread of its own, since large objects keep the benchmark's other threads
/// busy for seconds.
static PROBER: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    runtime.expect("cannot start the prober's thread")
});

pub async fn large(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Large inputs");
    let limit = MemoryLimit::of_mib(LIMIT_MIB).map(Arc::new);
    part.setting = match &limit {
        Ok(_) => format!("The syncer is in a cgroup with a memory limit of {LIMIT_MIB} MiB."),
        Err(error) => {
            log(&format!("large: no memory limit: {error:#}"));
            "The syncer has **no memory limit**, since no cgroup could be made.".into()
        }
    };
    for _ in 0..sizes.runs {
        let mut run = Run {
            part: &mut part,
            limit: limit.as_ref().ok(),
            slowest_probe: watch::Sender::default(),
            failures: 0.0,
        };
        run.on_new_servers("references", cpu::references).await?;
        run.on_new_servers("Services", memory::services).await?;
        run.on_new_servers("ports", memory::ports).await?;
        run.on_new_servers("objects", memory::objects).await?;
        (run.on_new_servers("tolerations", stored_objects::tolerations)).await?;
        (run.on_new_servers("Secrets", stored_objects::references)).await?;
        (run.on_new_servers("gated pods", stored_objects::gated_pods)).await?;
        (run.on_new_servers("quota", stored_objects::pods_over_quota)).await?;
        (run.on_new_servers("other kinds", stored_objects::other_kinds)).await?;
        (run.on_new_servers("waiting pods", stored_objects::waiting_pods)).await?;
        run.on_new_servers("neighbours", neighbours::all).await?;

        let (slowest, failures) = (*run.slowest_probe.borrow(), run.failures);
        let name = "Slowest answer of `/healthz` during all of these";
        part.add(name, "ms", Under(1000.0), slowest.as_secs_f64() * 1000.0);
        let name = "Inputs that ended the syncer, or that it did not finish";
        part.add(name, "", AtMost(0.0), failures);
    }
    Ok(part)
}

struct Run<'a> {
    part: &'a mut Part,
    limit: Option<&'a Arc<MemoryLimit>>,
    slowest_probe: watch::Sender<Duration>,
    failures: f64,
}

impl Run<'_> {
    /// Runs one measurement on new servers. A syncer that is killed or stalls counts as a failure,
    /// and the other inputs are still measured.
    async fn on_new_servers(
        &mut self,
        what: &str,
        measure: impl AsyncFnOnce(&Testbed, &Driver, &mut Part) -> Result<()>,
    ) -> Result<()> {
        log(&format!("large: {what}"));
        let testbed = Testbed::adjusted(|mut launch| {
            launch.memory_limit = self.limit.cloned();
            launch.rules(RULE_FILE, &format!("{RULES_HEADER}rules: []"))
        });
        let testbed = testbed.await?;
        let (syncer, driver) = (testbed.syncer()?, testbed.driver().await?);
        let mut prober = JoinSet::new();
        let probe = probe(syncer.address(), self.slowest_probe.clone());
        prober.spawn_on(probe, PROBER.handle());

        let measure = AssertUnwindSafe(measure(&testbed, &driver, self.part)).catch_unwind();
        let outcome = match timeout(2 * PATIENCE, measure).await {
            Ok(outcome) => outcome.unwrap_or_else(|_| Err(anyhow!("see above"))),
            Err(_) => Err(anyhow!("not finished after {:?}", 2 * PATIENCE)),
        };
        if let Err(error) = syncer.process().check_alive().and(outcome) {
            log(&format!("large: {what}: {error:#}"));
            self.failures += 1.0;
        }
        Ok(())
    }
}

/// Asks for `/healthz` ten times a second, and records the slowest answer. A probe that fails is
/// repeated, and its time keeps counting.
async fn probe(address: SocketAddr, slowest: watch::Sender<Duration>) -> Result<Infallible> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let http = http.timeout(Duration::from_secs(5)).build()?;
    let mut since = Instant::now();
    loop {
        let reply = http.get(format!("http://{address}/healthz")).send().await;
        slowest.send_modify(|slowest| *slowest = since.elapsed().max(*slowest));
        if since.elapsed() > Duration::from_secs(1) {
            let outcome = reply.as_ref().map(|reply| reply.status());
            log(&format!(
                "large: /healthz after {:.1?}: {outcome:?}",
                since.elapsed()
            ));
        }
        sleep(Duration::from_millis(100)).await;
        if reply.is_ok_and(|reply| reply.status().is_success()) {
            since = Instant::now();
        }
    }
}

/// Creates a virtual object for each name, with these fields beside its metadata.
async fn create_all(
    driver: &Driver,
    resource: &str,
    names: &[String],
    fields: impl Fn() -> Value,
) -> Result<()> {
    let collection = Collection::namespaced(&driver.tenant.pods.api, NAMESPACE, resource);
    let create = async |name: &str| {
        let mut object = fields();
        object["metadata"] = json!({"name": name});
        collection.create(&object).await
    };
    for_each("creating", names, create).await
}

/// Returns a pod whose only container has this field.
fn pod_with(name: &str, field: &str, value: Value) -> Value {
    let mut pod = Workload::Bare.pod(name);
    pod["spec"]["containers"][0][field] = value;
    pod
}

/// Returns random text, which the syncer cannot compress in its stores.
fn random_text(bytes: usize) -> String {
    String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes))
}

fn env_from(config_maps: &[String], optional: bool) -> Value {
    let source = |name| json!({"configMapRef": {"name": name, "optional": optional}});
    config_maps.iter().map(source).collect()
}

/// Records the highest memory of the process so far.
fn add_peak(part: &mut Part, testbed: &Testbed, what: &str) -> Result<()> {
    let (name, peak) = (format!("{what}: peak memory"), testbed.usage().peak_mib()?);
    part.add(&name, "MiB", Under(LIMIT_MIB as f64), peak);
    Ok(())
}
