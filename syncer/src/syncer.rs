//! Building a syncer, running it, and talking to it while it runs.

use std::{collections::BTreeMap, fmt, sync::Arc};

use patch_rules::Rules;
use prometheus::Registry;
use serde_json::Value;
use tokio::sync::broadcast;

use crate::{
    Action, Error, Explanation, FailingCheck, Impact, Options, Planner,
    client::Clients,
    controllers::{self, event::announce_holds, pod::Explainer},
    metrics::{Metrics, Reservation},
    object::address::Key,
    options::is_dns_label,
    planner::{Filter, Hook},
    runtime::Runtime,
};

/// Mirrors one virtual cluster's pods and nodes. The [crate's front page](crate) has an example.
#[derive(Debug)]
pub struct Syncer {
    handle: Handle,
    _metrics: Reservation,
}

impl Syncer {
    /// Begins a syncer for the virtual cluster `name`, whose pods run in `host_namespace`.
    ///
    /// Make both clients with `default_retry` off: the syncer retries from fresh state, and a
    /// request that the client repeats by itself may be one that it would no longer make.
    pub fn builder(
        host: kube::Client,
        virtual_cluster: kube::Client,
        name: impl Into<String>,
        host_namespace: impl Into<String>,
    ) -> Builder {
        Builder {
            host,
            host_watches: None,
            virtual_cluster,
            name: name.into(),
            host_namespace: host_namespace.into(),
            options: Options::default(),
            rules: None,
            registry: Registry::new(),
            filter: None,
            hook: None,
        }
    }

    /// A handle for use while it runs.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until `cancelled` completes, and then for a few seconds at most, to write the statuses
    /// that it has seen and give up its Lease. Dropping the future instead is as safe as a crash.
    ///
    /// No fault of a cluster ends it: it holds its writes, says why in [`Handle::failing_checks`] and
    /// in events, and retries.
    pub async fn run(self, cancelled: impl Future<Output = ()>) {
        let runtime = &self.handle.runtime;
        tokio::select! {
            biased;
            () = runtime.run(cancelled) => {}
            never = announce_holds(runtime) => match never {},
        }
    }
}

/// The optional parts of a [`Syncer`].
#[must_use]
pub struct Builder {
    host: kube::Client,
    host_watches: Option<kube::Client>,
    virtual_cluster: kube::Client,
    name: String,
    host_namespace: String,
    options: Options,
    rules: Option<Rules>,
    registry: Registry,
    filter: Option<Filter>,
    hook: Option<Hook>,
}

impl Builder {
    /// Replaces the default options.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Replaces the rules. Start from [`builtin_rules`](crate::builtin_rules).
    pub fn rules(self, rules: Rules) -> Self {
        Self {
            rules: Some(rules),
            ..self
        }
    }

    /// Registers the metrics here. Several syncers can share a registry: each has its own `tenant` label.
    ///
    /// A syncer's metrics go once it and all its [`Handle`]s are dropped. As soon as the syncer itself
    /// has stopped or is dropped, another of its name can be built, whose metrics replace them.
    pub fn registry(self, registry: &Registry) -> Self {
        Self {
            registry: registry.clone(),
            ..self
        }
    }

    /// Lists and watches the host through this client, which must ping its HTTP/2 connections and close one
    /// that does not answer. kube's default client does neither.
    ///
    /// Where the host answers in HTTP/2, the syncer then leaves its watches open in place of renewing
    /// them every 30 s, and watches only the nodes that it shows.
    pub fn pinging_host_client(self, client: kube::Client) -> Self {
        Self {
            host_watches: Some(client),
            ..self
        }
    }

    /// Sends to the host only the virtual pods for which `filter` is true, and leaves the others alone.
    ///
    /// A pod that has reached the host is synced to its end, whatever the filter says later.
    /// The filter must be quick, and must not call a [`Handle`]. A panic in it stops only that pod.
    pub fn filter(self, filter: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self {
            filter: Some(Arc::new(filter)),
            ..self
        }
    }

    /// Calls `hook` with the virtual pod and the host pod, after the rules and before the creation.
    ///
    /// It may edit the host pod, but for its name and its identity marks. An `Err` refuses the pod,
    /// and the tenant sees the text as a Warning event. The hook may be called more than once for a
    /// pod. It must be quick, and must not call a [`Handle`]. A panic in it stops only that pod.
    pub fn hook(
        self,
        hook: impl Fn(&Value, &mut Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            hook: Some(Arc::new(hook)),
            ..self
        }
    }

    /// Checks the settings. No request is made until [`Syncer::run`].
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work. [`Error::Metrics`] means that the
    /// registry is in use by a syncer of this name and host namespace, which has not stopped.
    pub fn build(self) -> Result<Syncer, Error> {
        let mut planner = Planner::new(&self.name, &self.host_namespace, self.options)?;
        (planner.filter, planner.hook) = (self.filter, self.hook);
        if let Some(rules) = self.rules {
            planner.rules = rules;
        }
        let reservation = Reservation::new(&planner.names, &self.registry)?;
        let metrics = Metrics::new(&planner.names, &self.registry)?;
        let clients = Clients::new(
            self.host,
            self.virtual_cluster,
            &self.host_namespace,
            &metrics,
        )
        .with_pinging(self.host_watches);
        let (controllers, explainer) = controllers::all();
        let mut runtime = Runtime::new(clients, planner, controllers, metrics);
        runtime.are_strangers = controllers::strangers::are_strangers;
        let runtime = Arc::new(runtime);
        Ok(Syncer {
            handle: Handle { runtime, explainer },
            _metrics: reservation,
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.name)
            .field("host_namespace", &self.host_namespace)
            .finish_non_exhaustive()
    }
}

/// Observes and steers a running [`Syncer`]. Clones are cheap.
#[derive(Clone)]
pub struct Handle {
    runtime: Arc<Runtime>,
    explainer: Explainer,
}

impl Handle {
    /// Completes when no check fails: both clusters are listed, and belong together.
    pub async fn ready(&self) {
        self.runtime.health.ready().await;
    }

    /// The checks that fail now, each with its reason. Empty when the syncer is ready.
    pub fn failing(&self) -> BTreeMap<String, String> {
        let entry = |check: &FailingCheck| (check.name().into(), check.reason().into());
        self.failing_checks().iter().map(entry).collect()
    }

    /// The same checks, in a form that tells a fault from a start that is not over yet.
    pub fn failing_checks(&self) -> Vec<FailingCheck> {
        self.runtime.health.failing()
    }

    /// Receives each write once it is made. A receiver that falls far behind is told how many it missed.
    pub fn subscribe(&self) -> broadcast::Receiver<Action> {
        self.runtime.subscribe()
    }

    /// Replaces the rules. They reach existing objects where a field can change without restarting a container.
    pub fn set_rules(&self, rules: Rules) {
        self.runtime.set_rules(rules);
    }

    /// Holds all writes, and fails the check of this name, until [`Self::release`].
    ///
    /// If the hold lasts, an event on the host gives `check` and `why`. The tenant's events give neither.
    pub fn hold(&self, check: &str, why: impl Into<String>) {
        self.runtime.health.fail(check, HELD, why.into(), true);
    }

    /// Ends a [`Self::hold`].
    pub fn release(&self, check: &str) {
        self.runtime.health.pass(check, HELD);
    }

    /// The namespace and name of the virtual pod that has this name on the host, or would have it.
    /// Await [`Self::ready`] first.
    pub fn virtual_name(&self, host_pod: &str) -> Option<(String, String)> {
        let key = Explainer::virtual_key(&self.runtime, host_pod)?;
        Some((key.namespace().into(), key.name().into()))
    }

    /// Plans every pod and node, and says which workloads would suffer. It is meant for a dry run
    /// beside the syncer that this one is to replace. Await [`Self::ready`] first.
    pub async fn impact(&self) -> Vec<Impact> {
        self.explainer.impact(&self.runtime).await
    }

    /// Reads one pod on both sides, and says what the syncer would do next. Await [`Self::ready`] first.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if a server does not answer, and [`Error::Invalid`] for an impossible namespace.
    pub async fn explain(&self, namespace: &str, pod: &str) -> Result<Explanation, Error> {
        if !is_dns_label(namespace) {
            return Err(Error::Invalid {
                setting: "namespace",
                problem: format!("{namespace:?} cannot be a namespace's name"),
            });
        }
        self.explainer
            .explain(&self.runtime, &Key::new(namespace, pod))
            .await
    }
}

/// Keeps an embedder's hold apart from the syncer's own problems under the same check.
const HELD: &str = "held";

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("failing", &self.failing())
            .finish_non_exhaustive()
    }
}
