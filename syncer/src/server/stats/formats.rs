//! Writes usage in a kubelet's two formats. Each pod's text is made only when the client is ready for it.

use std::{iter::once, sync::Arc};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::usage::{PodUsage, Usage};
use crate::{
    api::{Key, json::Json},
    server::reply::{self, Reply},
};

const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Holds the end of a metric's name, its type, and how to get its value.
type Family = (&'static str, &'static str, fn(&Usage) -> Option<f64>);

const CPU: Family = ("cpu_usage_seconds_total", "counter", |it| {
    Some(it.cpu_nanoseconds as f64 / 1e9)
});
const MEMORY: Family = ("memory_working_set_bytes", "gauge", |it| {
    Some(it.working_set as f64)
});
const START: Family = ("start_time_seconds", "gauge", |it| {
    Some(it.started?.as_millisecond() as f64 / 1e3)
});

pub(in crate::server) struct Snapshot {
    pub(super) node: Option<(Key, Usage)>,
    pub(super) pods: Vec<Arc<PodUsage>>,
}

impl Snapshot {
    /// Answers `/metrics/resource`. The names are valid names of Kubernetes objects, so none needs escaping.
    pub fn into_metrics(self) -> Reply {
        let pods: Arc<[_]> = self.pods.into();
        let of_containers = [CPU, MEMORY, START].into_iter().flat_map(move |family| {
            let pods = pods.clone();
            let of_pods = (0..pods.len()).map(move |index| {
                let (namespace, pod) = (pods[index].key.namespace(), pods[index].key.name());
                let lines = pods[index].containers().map(|(container, usage)| {
                    let labels = format!(
                        r#"{{container="{container}",namespace="{namespace}",pod="{pod}"}}"#
                    );
                    series("container", family, &labels, usage)
                });
                lines.collect()
            });
            once(heading("container", family)).chain(of_pods)
        });
        let of_node = self.node.into_iter().flat_map(|(_, usage)| {
            [CPU, MEMORY]
                .map(|family| heading("node", family) + &series("node", family, "", &usage))
        });
        paced(PROMETHEUS, of_containers.chain(of_node))
    }

    /// Answers `/stats/summary`, as a kubelet does with `only_cpu_and_memory`.
    pub fn into_summary(self) -> Reply {
        let node = match &self.node {
            Some((name, usage)) => figures("nodeName", name.as_str(), usage),
            None => json!({"nodeName": ""}),
        };
        let pods = self.pods.into_iter().enumerate().map(|(index, pod)| {
            let separator = if index == 0 { "" } else { "," };
            let containers = Vec::from_iter(
                pod.containers()
                    .map(|(name, usage)| figures("name", name, usage)),
            );
            let reference =
                json!({"namespace": pod.key.namespace(), "name": pod.key.name(), "uid": pod.uid});
            format!(
                "{separator}{}",
                json!({"podRef": reference, "containers": containers})
            )
        });
        let head = format!(r#"{{"node":{node},"pods":["#);
        paced(
            reply::JSON,
            once(head).chain(pods).chain(once("]}\n".into())),
        )
    }
}

fn heading(scope: &str, (name, r#type, _): Family) -> String {
    format!("# TYPE {scope}_{name} {type}\n")
}

fn series(scope: &str, (name, _, value): Family, labels: &str, usage: &Usage) -> String {
    let line = |value| {
        format!(
            "{scope}_{name}{labels} {value} {}\n",
            usage.at.as_millisecond()
        )
    };
    value(usage).map(line).unwrap_or_default()
}

fn figures(name_field: &str, name: &str, usage: &Usage) -> Value {
    let text = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let time = text(usage.at);
    let mut figures = json!({
        name_field: name,
        "cpu": {"time": time, "usageNanoCores": usage.nano_cores, "usageCoreNanoSeconds": usage.cpu_nanoseconds},
        "memory": {"time": time, "workingSetBytes": usage.working_set},
    });
    figures.put("startTime", usage.started.map(text));
    figures
}

/// Yields between batches of parts, so that a large cluster's reply does not hold up the status writes.
fn paced(
    content_type: &'static str,
    parts: impl Iterator<Item = String> + Send + 'static,
) -> Reply {
    let batches = stream::iter(parts).chunks(64).then(|batch| async move {
        tokio::task::yield_now().await;
        Ok(batch.concat())
    });
    reply::streamed(content_type, batches)
}
