//! Defines one syncer's metrics. No label ever holds a tenant's text.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
    time::Duration,
};

use patch_rules::Side;
use prometheus::{
    Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec,
    Opts, Registry,
    core::{Collector, Desc, Describer},
    proto::MetricFamily,
};

use crate::{
    Action, Purpose,
    api::Resource,
    object::{MemoryBudget, Names},
};

#[derive(Clone)]
pub(crate) struct Metrics {
    sync_lag: HistogramVec,
    queue_depth: IntGaugeVec,
    queue_oldest: GaugeVec,
    requests: IntCounterVec,
    refusals: IntCounterVec,
    refused_fields: IntCounterVec,
    rule_hits: IntCounterVec,
    synthesised_failures: IntCounter,
    expired: IntCounterVec,
    watch_restarts: IntCounterVec,
    panics: IntCounterVec,
    leader: IntGauge,
    budget_used: Gauge,
    check_failing: IntGaugeVec,
    pods: IntGaugeVec,
    /// Owns all the metrics above. The registry exports them only while this field lives.
    all: Arc<Collectors>,
}

type Collectors = Vec<Box<dyn Collector>>;

/// Represents many metrics in a registry, so that they are registered all at once or not at all.
#[derive(Clone, Debug)]
struct Entry {
    description: Desc,
    metrics: Weak<Collectors>,
}

impl Entry {
    /// A registry treats two entries with the same `name` and tenant as duplicates.
    fn new(name: &str, names: &Names, metrics: Weak<Collectors>) -> prometheus::Result<Self> {
        let description = options(name, "It is never shown.", names).describe()?;
        Ok(Self {
            description,
            metrics,
        })
    }
}

impl Collector for Entry {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.description]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let metrics = self.metrics.upgrade().unwrap_or_default();
        metrics.iter().flat_map(|it| it.collect()).collect()
    }
}

/// Keeps any other syncer of the same tenant off a registry, until it is dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    registry: Registry,
    entry: Entry,
}

impl Reservation {
    pub fn new(names: &Names, registry: &Registry) -> prometheus::Result<Self> {
        let entry = Entry::new("reservation", names, Weak::new())?;
        registry.register(Box::new(entry.clone()))?;
        let registry = registry.clone();
        Ok(Self { registry, entry })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // Unregistering fails only if the entry is not registered.
        self.registry.unregister(Box::new(self.entry.clone())).ok();
    }
}

fn options(name: &str, help: &str, names: &Names) -> Opts {
    let tenant = format!("{}/{}", names.host_namespace, names.cluster);
    Opts::new(name, help)
        .namespace("pod_syncer")
        .const_label("tenant", tenant)
}

impl Metrics {
    /// Registers the metrics in place of this tenant's earlier ones. The caller must hold a [`Reservation`].
    pub fn new(names: &Names, registry: &Registry) -> prometheus::Result<Self> {
        fn add<M: Collector + Clone + 'static>(
            all: &RefCell<Collectors>,
            metric: prometheus::Result<M>,
        ) -> prometheus::Result<M> {
            metric.inspect(|metric| all.borrow_mut().push(Box::new(metric.clone())))
        }
        let all = &RefCell::default();
        let opts = |name, help| options(name, help, names);
        let counter =
            |name, help, labels: &[&str]| add(all, IntCounterVec::new(opts(name, help), labels));
        let gauge =
            |name, help, labels: &[&str]| add(all, IntGaugeVec::new(opts(name, help), labels));
        let lag = HistogramOpts::from(opts(
            "sync_lag_seconds",
            "From seeing a change of a pod to having written it.",
        ));
        let metrics = Self {
            sync_lag: add(
                all,
                HistogramVec::new(
                    lag.buckets(vec![
                        0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0,
                    ]),
                    &["direction"],
                ),
            )?,
            queue_depth: gauge(
                "queue_depth",
                "Keys that wait to be reconciled.",
                &["priority"],
            )?,
            queue_oldest: add(
                all,
                GaugeVec::new(
                    opts(
                        "queue_oldest_seconds",
                        "How long the first key in line has waited.",
                    ),
                    &["priority"],
                ),
            )?,
            requests: counter(
                "requests_total",
                "Requests to an API server. The code is none where no answer came.",
                &["side", "verb", "code"],
            )?,
            refusals: counter(
                "refusals_total",
                "Writes that an API server refused.",
                &["side", "kind"],
            )?,
            refused_fields: counter(
                "refused_fields_total",
                "Refusals that named a field, which was then left out.",
                &["kind", "field"],
            )?,
            rule_hits: counter(
                "rule_hits_total",
                "Writes that a rule had a part in.",
                &["rule"],
            )?,
            synthesised_failures: add(
                all,
                IntCounter::with_opts(opts(
                    "synthesised_failures_total",
                    "Virtual pods failed because their outcome is unknown.",
                )),
            )?,
            expired: counter(
                "expired_total",
                "Objects deleted by an expire rule.",
                &["kind", "rule"],
            )?,
            watch_restarts: counter(
                "watch_restarts_total",
                "Lists and watches that failed, and were begun again.",
                &["side", "resource"],
            )?,
            panics: counter(
                "panics_total",
                "Bugs that were contained to one object.",
                &["controller"],
            )?,
            leader: add(
                all,
                IntGauge::with_opts(opts("leader", "1 unless this replica is a standby.")),
            )?,
            budget_used: add(
                all,
                Gauge::with_opts(opts(
                    "memory_budget_used_ratio",
                    "The share of its budget that the caches hold. Past 1, new pods wait.",
                )),
            )?,
            check_failing: gauge(
                "check_failing",
                "1 while this readiness check fails.",
                &["check"],
            )?,
            pods: gauge("pods", "Pods in the cache.", &["side"])?,
            all: Arc::new(all.take()),
        };
        let entry = Entry::new("metrics", names, Arc::downgrade(&metrics.all))?;
        // Unregistering fails only if there was no earlier syncer.
        registry.unregister(Box::new(entry.clone())).ok();
        registry.register(Box::new(entry))?;
        // A series that first appears at 1 shows no increase, and so fires no alert.
        for side in [Side::Host, Side::Virtual] {
            metrics.refusals.with_label_values(&[side.as_str(), "Pod"]);
            metrics
                .watch_restarts
                .with_label_values(&[side.as_str(), "pods"]);
            metrics.sync_lag.with_label_values(&[direction(side)]);
        }
        metrics.panics.with_label_values(&["pod"]);
        Ok(metrics)
    }

    pub fn count_request(&self, side: Side, verb: &str, code: &str) {
        self.requests
            .with_label_values(&[side.as_str(), verb, code])
            .inc();
    }

    pub fn count_write(&self, action: &Action, lag: Duration, rules: &[String]) {
        if action.target.resource == Resource::POD {
            self.sync_lag
                .with_label_values(&[direction(action.side())])
                .observe(lag.as_secs_f64());
        }
        if action.purpose == Purpose::Fail {
            self.synthesised_failures.inc();
        }
        for rule in rules {
            self.rule_hits.with_label_values(&[rule]).inc();
            if action.purpose == Purpose::Expire {
                self.expired.with_label_values(&[action.kind(), rule]).inc();
            }
        }
    }

    pub fn count_refusal(&self, side: Side, resource: Resource) {
        self.refusals
            .with_label_values(&[side.as_str(), resource.kind()])
            .inc();
    }

    pub fn count_refused_field(&self, kind: &str, field: &str) {
        self.refused_fields.with_label_values(&[kind, field]).inc();
    }

    pub fn count_watch_restart(&self, side: Side, resource: Resource) {
        self.watch_restarts
            .with_label_values(&[side.as_str(), resource.label()])
            .inc();
    }

    pub fn set_backlog(&self, priority: &str, depth: usize, oldest: Duration) {
        self.queue_depth
            .with_label_values(&[priority])
            .set(depth as i64);
        self.queue_oldest
            .with_label_values(&[priority])
            .set(oldest.as_secs_f64());
    }

    pub fn set_stored(&self, side: Side, resource: Resource, count: usize) {
        if resource == Resource::POD {
            self.pods
                .with_label_values(&[side.as_str()])
                .set(count as i64);
        }
    }

    /// Starts the controller's panic counter at 0, so that its first panic shows as an increase.
    pub fn add_controller(&self, name: &str) {
        self.panics.with_label_values(&[name]);
    }

    pub fn count_panic(&self, controller: &str) {
        self.panics.with_label_values(&[controller]).inc();
    }

    pub fn set_budget_used(&self, budget: &MemoryBudget) {
        (self.budget_used).set(budget.held() as f64 / budget.size().max(1) as f64);
    }

    pub fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }

    pub fn set_check(&self, check: &str, failing: bool) {
        self.check_failing
            .with_label_values(&[check])
            .set(failing.into());
    }
}

fn direction(target: Side) -> &'static str {
    match target {
        Side::Host => "to_host",
        Side::Virtual => "to_virtual",
    }
}
