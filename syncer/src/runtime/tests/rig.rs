//! Runs a runtime with the Widget controller between two of the simulator's servers.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use prometheus::{Registry, TextEncoder};
use serde_json::{Value, json};
use simulator::{Cluster, Interception, Request, Side, Verb};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::widgets::{self, Widgets};
use crate::{
    Options, Planner,
    client::Clients,
    metrics::Metrics,
    runtime::{Controller, ControllerOptions, Runtime, Watch},
};

/// Clones share both servers.
#[derive(Clone)]
pub struct Clusters {
    pub host: Cluster,
    pub virtual_cluster: Cluster,
}

fn widgets(namespace: &str) -> String {
    format!("/apis/example.com/v1/namespaces/{namespace}/widgets")
}

pub fn succeed(cluster: &Cluster, verb: Verb, path: String, body: Value) {
    let reply = cluster.handle(&Request::new(verb, path, body));
    assert!(reply.code < 300, "{reply:?}");
}

impl Clusters {
    /// Creates both servers. The virtual server has the namespaces `a` and `b`.
    pub fn new() -> Self {
        let [host, virtual_cluster] =
            [Side::Host, Side::Virtual].map(|side| Cluster::new(side, 34));
        let of_virtual = ["kube-system", "a", "b"].map(|name| (&virtual_cluster, name));
        for (cluster, name) in of_virtual.into_iter().chain([(&host, "host")]) {
            succeed(
                cluster,
                Verb::Post,
                "/api/v1/namespaces".into(),
                json!({"metadata": {"name": name}}),
            );
        }
        Self {
            host,
            virtual_cluster,
        }
    }

    pub fn create(&self, namespace: &str, name: &str, spec: &str) {
        let widget = json!({"metadata": {"name": name}, "spec": spec});
        succeed(
            &self.virtual_cluster,
            Verb::Post,
            widgets(namespace),
            widget,
        );
    }

    pub fn edit(&self, namespace: &str, name: &str, spec: &str) {
        let path = format!("{}/{name}", widgets(namespace));
        succeed(
            &self.virtual_cluster,
            Verb::Merge,
            path,
            json!({"spec": spec}),
        );
    }

    pub fn delete(&self, namespace: &str, name: &str) {
        let path = format!("{}/{name}", widgets(namespace));
        succeed(&self.virtual_cluster, Verb::Delete, path, json!({}));
    }

    /// Returns the spec of the host's Widget, or null if there is no such Widget.
    pub fn on_host(&self, name: &str) -> Value {
        let path = format!("{}/{name}", widgets("host"));
        self.host
            .handle(&Request::new(Verb::Get, path, Value::Null))
            .body["spec"]
            .clone()
    }

    /// Returns the writes to the host's Widgets, in order.
    pub fn writes(&self) -> Vec<Request> {
        self.host
            .requests()
            .into_iter()
            .filter(is_widget_write)
            .collect()
    }

    /// Intercepts the creates of host Widgets whose names begin with `prefix`, and records their times.
    pub fn intercept_creates(
        &self,
        prefix: &'static str,
        interception: Interception,
    ) -> Arc<Mutex<Vec<Instant>>> {
        let times = Arc::new(Mutex::new(Vec::new()));
        let recorded = times.clone();
        self.host.intercept(move |request| {
            let name = request.body["metadata"]["name"].as_str()?;
            (is_widget_write(request) && name.starts_with(prefix)).then(|| {
                recorded.lock().unwrap().push(Instant::now());
                interception.clone()
            })
        });
        times
    }

    pub async fn start(&self, leader_elect: bool) -> Process {
        let options = Options {
            leader_elect,
            ..Options::default()
        };
        let controller = Widgets::default();
        let warnings = controller.warnings.clone();
        Process {
            warnings,
            ..self
                .start_with(options, Box::new(controller), widgets::watches(), None)
                .await
        }
    }

    /// Starts this controller. With `is_pinged`, the runtime takes the host's client for one that pings.
    pub async fn start_pinged(
        &self,
        controller: impl Controller + 'static,
        watches: Vec<Watch>,
        is_pinged: bool,
    ) -> Process {
        let pinging = is_pinged.then(|| self.host.client());
        (self.start_with(Options::default(), Box::new(controller), watches, pinging)).await
    }

    pub async fn start_with(
        &self,
        options: Options,
        controller: Box<dyn Controller>,
        watches: Vec<Watch>,
        pinging: Option<kube::Client>,
    ) -> Process {
        let (planner, registry) = (
            Planner::new("vc", "host", options).unwrap(),
            Registry::new(),
        );
        let metrics = Metrics::new(&planner.names, &registry).unwrap();
        let clients = Clients::new(
            self.host.client(),
            self.virtual_cluster.client(),
            "host",
            &metrics,
        )
        .with_pinging(pinging);
        let options = ControllerOptions {
            refusal_reason: |_| "WidgetRefused",
            ..ControllerOptions::new("widget")
        };
        let runtime = Arc::new(Runtime::new(
            clients,
            planner,
            watches,
            vec![(options, controller)],
            metrics,
        ));
        let running = runtime.clone();
        let task = tokio::spawn(async move { running.run(std::future::pending()).await });
        until(|| runtime.health.failing().is_empty()).await;
        Process {
            runtime,
            task,
            registry,
            warnings: Arc::default(),
        }
    }
}

fn is_widget_write(request: &Request) -> bool {
    request.verb != Verb::Get && request.path.contains("/widgets")
}

pub fn answer(code: u16, retry_after: Option<u32>) -> Interception {
    let body = json!({"kind": "Status", "code": code, "message": "no"});
    Interception::Answer {
        code,
        body,
        retry_after,
    }
}

pub struct Process {
    pub runtime: Arc<Runtime>,
    pub task: JoinHandle<()>,
    registry: Registry,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Process {
    /// Counts the entries that the runtime keeps for keys.
    pub fn state(&self) -> usize {
        self.runtime.dispatcher().schedule.len()
    }

    pub fn has_warned(&self, warning: &str) -> bool {
        self.warnings
            .lock()
            .unwrap()
            .iter()
            .any(|given| given == warning)
    }

    pub fn metrics(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap()
    }
}

/// Waits for the condition, and returns how long that took on the paused clock.
pub async fn until(condition: impl Fn() -> bool) -> Duration {
    let began = Instant::now();
    while !condition() {
        assert!(
            began.elapsed() < Duration::from_secs(600),
            "the condition never held"
        );
        sleep(Duration::from_millis(20)).await;
    }
    began.elapsed()
}
