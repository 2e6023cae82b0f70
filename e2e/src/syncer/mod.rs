//! The real `pod-syncer` binary, run as a child.

mod binary;
mod launch;
mod memory_limit;
mod metrics;
mod permissions;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;

pub(crate) use binary::{AS_SHIPPED, built};
pub use binary::{example_binary, shipped_binary, syncer_binary};
pub use launch::Launch;
pub use memory_limit::MemoryLimit;
pub use metrics::Metrics;
pub use permissions::{Permissions, Scope};

use crate::servers::Port;
use crate::{PATIENCE, Process, eventually};

/// A running `pod-syncer run`. It keeps its port, files and log through restarts.
pub struct Syncer {
    process: Mutex<Arc<Process>>,
    http: reqwest::Client,
    port: Port,
    launch: Launch,
}

impl Syncer {
    fn spawn(launch: Launch) -> Self {
        let port = Port::reserve().expect("no port for the syncer");
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0);
        Self {
            process: Mutex::new(Self::run(&launch, &port, &[])),
            http: http
                .timeout(PATIENCE)
                .build()
                .expect("cannot make an HTTP client"),
            port,
            launch,
        }
    }

    fn run(launch: &Launch, port: &Port, more_flags: &[&str]) -> Arc<Process> {
        let mut command = launch.command("run");
        command
            .arg(format!("--listen=127.0.0.1:{}", port.number()))
            .args(&launch.flags)
            .args(more_flags);
        let process = Process::spawn(command, &launch.file("syncer.log"));
        let process = process.expect("cannot start the syncer");
        if let Some(limit) = &launch.memory_limit {
            limit.admit(&process).expect("cannot limit the syncer");
        }
        Arc::new(process)
    }

    /// How it was started, and where its files are.
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// Its `--listen`.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port.number()).into()
    }

    /// The latest process: for its id, signals and exit status.
    pub fn process(&self) -> Arc<Process> {
        self.process.lock().unwrap().clone()
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.process().kill();
    }

    /// Sends SIGTERM, and waits for its end.
    pub async fn stop(&self) -> ExitStatus {
        let process = self.process();
        process.signal(Signal::TERM);
        eventually("the syncer has ended", async || process.exit_status()).await
    }

    /// Kills it if it runs, and starts it again, this once with `more_flags`. Waits for nothing.
    pub fn respawn(&self, more_flags: &[&str]) {
        self.kill();
        *self.process.lock().unwrap() = Self::run(&self.launch, &self.port, more_flags);
    }

    /// Kills it if it runs, starts it again, and waits until it is ready.
    pub async fn restart(&self) {
        self.respawn(&[]);
        self.ready().await;
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        self.process().log()
    }

    /// Waits for a log line that contains `text`, and returns it.
    pub async fn logs(&self, text: &str) -> String {
        let line = async || {
            self.log()
                .lines()
                .find(|line| line.contains(text))
                .map(String::from)
        };
        eventually(&format!("the syncer logs {text:?}"), line).await
    }

    /// The status and body of one of its routes. Waits until it listens, and panics if it ends.
    pub async fn get(&self, route: &str) -> (u16, String) {
        let url = format!("http://{}{route}", self.address());
        eventually("the syncer listens", async || {
            self.process()
                .check_alive()
                .unwrap_or_else(|error| panic!("the syncer {error}"));
            let reply = self.http.get(&url).send().await.ok()?;
            Some((reply.status().as_u16(), reply.text().await.ok()?))
        })
        .await
    }

    /// Waits until `/readyz` answers 200.
    pub async fn ready(&self) {
        eventually("the syncer is ready", async || {
            (self.get("/readyz").await.0 == 200).then_some(())
        })
        .await;
    }

    /// Waits until `/readyz` answers 503 with a line that contains `text`, and returns the line.
    pub async fn unready(&self, text: &str) -> String {
        eventually(&format!("/readyz says {text:?}"), async || {
            let (code, body) = self.get("/readyz").await;
            body.lines()
                .find(|line| code == 503 && line.contains(text))
                .map(String::from)
        })
        .await
    }

    /// Scrapes `/metrics`.
    pub async fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").await.1)
    }

    /// One metric's [sum](Metrics::sum) now.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.metrics().await.sum(name, labels)
    }

    /// Waits until a gauge of 0 or 1 says `value`.
    pub async fn shows(&self, gauge: &str, value: bool) {
        let does = async || (self.metric(gauge, &[]).await == f64::from(value)).then_some(());
        eventually(&format!("{gauge} is {}", u8::from(value)), does).await;
    }
}
