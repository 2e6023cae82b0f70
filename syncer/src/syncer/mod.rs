//! Lets a program build a syncer and run it.

mod handle;
#[cfg(feature = "simulation")]
mod simulation;

use std::{fmt, sync::Arc};

use patch_rules::Rules;
use prometheus::Registry;
use serde_json::Value;

pub use self::handle::Handle;
#[cfg(feature = "server")]
use crate::server;
use crate::{
    Error, Options, Permission, Planner,
    client::Clients,
    controllers::{self, event::announce_holds, service::check_ranges, summary::summarise},
    inspect::explain::Explainer,
    metrics::{Metrics, Reservation},
    plan::{Filter, Hook},
};

/// Mirrors one virtual cluster's pods and nodes. The [crate's front page](crate) has an example.
#[derive(Debug)]
pub struct Syncer {
    handle: Handle,
    #[cfg(feature = "server")]
    port: Option<std::net::TcpListener>,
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
            host_streams: None,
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

    /// Returns a handle for use while the syncer runs.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until `cancelled` completes, and then for a few seconds at most, to write the statuses
    /// that it has seen and give up its Lease. Dropping the future instead is as safe as a crash.
    ///
    /// A cluster's fault never ends the run. The syncer holds its writes, gives the reason in
    /// [`Handle::failing_checks`] and in events, and retries.
    pub async fn run(self, cancelled: impl Future<Output = ()>) {
        let runtime = &self.handle.runtime;
        let serve = async {
            #[cfg(feature = "server")]
            if let Some(port) = self.port {
                return Box::pin(server::serve(port, runtime)).await;
            }
            std::future::pending::<std::convert::Infallible>().await
        };
        tokio::select! {
            biased;
            () = runtime.run(cancelled) => {}
            never = announce_holds(runtime) => match never {},
            never = summarise(runtime) => match never {},
            never = check_ranges(runtime) => match never {},
            never = serve => match never {},
        }
    }
}

impl Planner {
    /// Returns every permission that a syncer with these options needs, on both servers.
    pub fn permissions(&self) -> Vec<Permission> {
        let (setup, _) = controllers::all(self.clone());
        #[cfg(feature = "server")]
        let setup = server::with_permissions(setup);
        setup.into_permissions()
    }
}

/// Sets the optional parts of a [`Syncer`].
#[must_use]
pub struct Builder {
    host: kube::Client,
    host_watches: Option<kube::Client>,
    host_streams: Option<kube::Client>,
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
    /// A syncer's metrics disappear once it and all its [`Handle`]s are dropped. As soon as the syncer has
    /// stopped or is dropped, another with the same name can be built, and its metrics replace the old ones.
    pub fn registry(self, registry: &Registry) -> Self {
        Self {
            registry: registry.clone(),
            ..self
        }
    }

    /// Lists and watches the host through this client, which must ping its HTTP/2 connections and close one
    /// that does not answer. kube's default client does neither.
    ///
    /// If the host speaks HTTP/2, the syncer then keeps its watches open instead of renewing them every 30 s,
    /// and watches only the nodes that the tenant sees.
    pub fn pinging_host_client(self, client: kube::Client) -> Self {
        Self {
            host_watches: Some(client),
            ..self
        }
    }

    /// Makes the requests of [`Options::tls_listen`] to the host through this client, so that streams take no
    /// connection from the writes. It must speak HTTP/1.1, as kube's default client does, and have no
    /// `read_timeout`, which would end a quiet stream.
    pub fn streaming_host_client(self, client: kube::Client) -> Self {
        Self {
            host_streams: Some(client),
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
    /// The hook may edit the host pod, except for its name and its identity marks. An `Err` refuses the pod,
    /// and the tenant sees the text as a Warning event. The hook may be called more than once for a pod. It
    /// must be quick, and must not call a [`Handle`]. A panic in it stops only that pod.
    pub fn hook(
        self,
        hook: impl Fn(&Value, &mut Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            hook: Some(Arc::new(hook)),
            ..self
        }
    }

    /// Checks the settings, and opens the port of [`Options::tls_listen`]. No request is made until [`Syncer::run`].
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work. [`Error::Metrics`] means that the
    /// registry is in use by a syncer of this name and host namespace, which has not stopped.
    pub fn build(self) -> Result<Syncer, Error> {
        let syncer = self.assemble()?;
        #[cfg(feature = "server")]
        let syncer = Syncer {
            port: (syncer.handle.runtime).inspect(|context| server::bind(context.planner))?,
            ..syncer
        };
        Ok(syncer)
    }

    fn assemble(self) -> Result<Syncer, Error> {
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
        .with_pinging(self.host_watches)
        .with_streaming(self.host_streams);
        let (setup, plans) = controllers::all(planner);
        let (runtime, explainer) = (
            Arc::new(setup.into_runtime(clients, metrics)),
            Explainer { plans },
        );
        Ok(Syncer {
            #[cfg(feature = "server")]
            port: None,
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
