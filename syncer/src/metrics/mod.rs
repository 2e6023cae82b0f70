//! Defines one syncer's metrics. No label ever holds a tenant's text.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use prometheus::{
    Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec,
    Opts, Registry,
    core::{Collector, Desc, Describer},
    proto::MetricFamily,
};

use crate::{
    Action, Planner, Purpose,
    api::{Resource, Side},
    object::{MemoryBudget, Names},
};

/// Declares each metric once: its field, its type, its name, its labels and its help.
macro_rules! metrics {
    ($($field:ident: $type:ident $name:literal $labels:tt $help:literal,)*) => {
        #[derive(Clone)]
        pub(crate) struct Metrics {
            sync_lag: HistogramVec,
            $($field: $type,)*
            /// Owns all the metrics above. The registry exports them only while this field lives.
            all: Arc<Collectors>,
        }

        impl Metrics {
            fn unregistered(names: &Names) -> prometheus::Result<Self> {
                let help = "From seeing a change of a pod to having written it.";
                let lag = HistogramOpts::from(options("sync_lag_seconds", help, names));
                let seconds = vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];
                let sync_lag = HistogramVec::new(lag.buckets(seconds), &["direction"])?;
                $(let $field = metrics!(new $type options($name, $help, names), $labels)?;)*
                let all: Collectors = vec![Box::new(sync_lag.clone()), $(Box::new($field.clone()),)*];
                Ok(Self { sync_lag, $($field,)* all: Arc::new(all) })
            }
        }
    };
    (new $type:ident $options:expr, []) => { $type::with_opts($options) };
    (new $type:ident $options:expr, $labels:tt) => { $type::new($options, &$labels) };
}

metrics! {
    queue_depth: IntGaugeVec "queue_depth" ["priority"] "Keys that wait to be reconciled.",
    queue_oldest: GaugeVec "queue_oldest_seconds" ["priority"] "How long the first key in line has waited.",
    requests: IntCounterVec "requests_total" ["side", "verb", "code"]
        "Requests to an API server. The code is none where no answer came.",
    refusals: IntCounterVec "refusals_total" ["side", "kind"] "Writes that an API server refused.",
    refused_fields: IntCounterVec "refused_fields_total" ["kind", "field"]
        "Refusals that named a field, which was then left out.",
    rule_hits: IntCounterVec "rule_hits_total" ["rule"] "Writes that a rule had a part in.",
    rule_warnings: IntCounterVec "rule_warnings_total" ["rule"]
        "Objects that a rule would have denied, but only warned of.",
    rules_info: IntGaugeVec "rules_info" ["digest"] "Always 1. The digest is that of all loaded rule files.",
    rule_file_info: IntGaugeVec "rule_file_info" ["file", "digest"] "Always 1, for each loaded rule file.",
    synthesised_failures: IntCounter "synthesised_failures_total" []
        "Virtual pods failed because their outcome is unknown.",
    expired: IntCounterVec "expired_total" ["kind", "rule"] "Objects deleted by an expire rule.",
    watch_restarts: IntCounterVec "watch_restarts_total" ["side", "resource"]
        "Lists and watches that failed, and were begun again.",
    panics: IntCounterVec "panics_total" ["controller"] "Bugs that were contained to one object.",
    leader: IntGauge "leader" [] "1 unless this replica is a standby.",
    budget_used: Gauge "memory_budget_used_ratio" []
        "The share of its budget that the caches hold. Past 1, new pods wait.",
    check_failing: IntGaugeVec "check_failing" ["check"] "1 while this readiness check fails.",
    pods: IntGaugeVec "pods" ["side"] "Pods in the cache.",
    pods_waiting: IntGaugeVec "pods_waiting" ["reason"] "Pods that have no host pod, or a refused change.",
    pods_waiting_oldest: GaugeVec "pods_waiting_oldest_seconds" ["reason"] "How long the oldest of those pods has waited.",
    objects_waiting: IntGaugeVec "objects_waiting" ["kind", "reason"] "Objects of other kinds that cannot be synced.",
    objects_waiting_oldest: GaugeVec "objects_waiting_oldest_seconds" ["kind", "reason"]
        "How long the oldest of those objects has waited.",
    rules_load_failed: IntGauge "rules_load_failed" [] "1 while the rule files do not load.",
    streams: IntGaugeVec "streams" ["subresource"] "Open streams of logs, exec, attach and port-forward.",
    port_refusals: IntCounterVec "port_refusals_total" ["reason"]
        "Requests and connections that the TLS port refused. The reason is a status code, tls, http or timeout.",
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
        let metrics = Self::unregistered(names)?;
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
        metrics.streams.with_label_values(&["log"]);
        metrics.port_refusals.with_label_values(&["429"]);
        metrics.forget_waiting();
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

    pub fn set_rules(&self, Planner { rules, options, .. }: &Planner) {
        self.rules_info.reset();
        self.rules_info.with_label_values(&[rules.digest()]).set(1);
        self.rule_file_info.reset();
        for (path, digest) in rules.file_digests() {
            let labels = [crate::rule_file_name(path), &digest];
            self.rule_file_info.with_label_values(&labels).set(1);
        }
        // A series that first appears at 1 shows no increase.
        for rule in rules.warning_rules(options.pod_security_warn) {
            self.rule_warnings.with_label_values(&[rule]);
        }
    }

    pub fn count_rule_warning(&self, rule: &str) {
        self.rule_warnings.with_label_values(&[rule]).inc();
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

    pub fn streams(&self, subresource: &str) -> IntGauge {
        self.streams.with_label_values(&[subresource])
    }

    pub fn count_port_refusal(&self, reason: &str) {
        self.port_refusals.with_label_values(&[reason]).inc();
    }

    /// Leaves one series of each metric at 0, so that a sum over a tenant with nothing waiting is 0 too.
    pub fn forget_waiting(&self) {
        self.pods_waiting.reset();
        self.pods_waiting_oldest.reset();
        self.objects_waiting.reset();
        self.objects_waiting_oldest.reset();
        self.set_waiting(Resource::POD.kind(), "HostRefused", 0, 0.0);
        self.set_waiting(Resource::CONFIG_MAP.kind(), "MountFailed", 0, 0.0);
    }

    pub fn set_waiting(&self, kind: &str, reason: &str, count: usize, oldest_seconds: f64) {
        let (counts, ages, labels) = match kind == Resource::POD.kind() {
            true => (&self.pods_waiting, &self.pods_waiting_oldest, &[reason][..]),
            false => (
                &self.objects_waiting,
                &self.objects_waiting_oldest,
                &[kind, reason][..],
            ),
        };
        counts.with_label_values(labels).set(count as i64);
        ages.with_label_values(labels).set(oldest_seconds.floor());
    }

    pub fn set_rules_load_failed(&self, has_failed: bool) {
        self.rules_load_failed.set(has_failed.into());
    }

    pub fn has_rules_load_failed(&self) -> bool {
        self.rules_load_failed.get() != 0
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
