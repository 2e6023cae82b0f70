//! One syncer's metrics. No label ever holds a tenant's text.

use std::time::Duration;

use patch_rules::Side;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, core::Collector,
};

use crate::{
    Action, Purpose,
    object::{address::Resource, marks::Names},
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
    check_failing: IntGaugeVec,
    pods: IntGaugeVec,
}

impl Metrics {
    pub fn new(names: &Names, registry: &Registry) -> prometheus::Result<Self> {
        fn add<M: Collector + Clone + 'static>(
            registry: &Registry,
            metric: prometheus::Result<M>,
        ) -> prometheus::Result<M> {
            metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
        }
        let tenant = format!("{}/{}", names.host_namespace, names.cluster);
        let opts = |name, help| {
            Opts::new(name, help)
                .namespace("pod_syncer")
                .const_label("tenant", &tenant)
        };
        let counter = |name, help, labels: &[&str]| {
            add(registry, IntCounterVec::new(opts(name, help), labels))
        };
        let gauge =
            |name, help, labels: &[&str]| add(registry, IntGaugeVec::new(opts(name, help), labels));
        let lag = HistogramOpts::from(opts(
            "sync_lag_seconds",
            "From seeing a change of a pod to having written it.",
        ));
        let metrics = Self {
            sync_lag: add(
                registry,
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
                registry,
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
                registry,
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
                registry,
                IntGauge::with_opts(opts("leader", "1 unless this replica is a standby.")),
            )?,
            check_failing: gauge(
                "check_failing",
                "1 while this readiness check fails.",
                &["check"],
            )?,
            pods: gauge("pods", "Pods in the cache.", &["side"])?,
        };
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

    /// Begins its series at 0, so that its first panic shows as an increase.
    pub fn add_controller(&self, name: &str) {
        self.panics.with_label_values(&[name]);
    }

    pub fn count_panic(&self, controller: &str) {
        self.panics.with_label_values(&[controller]).inc();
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
