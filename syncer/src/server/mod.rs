//! Serves the port of `--tls-listen`: the kubelet's API for the mirrored nodes, and the webhook for Services.
//!
//! All of it is one future, which spawns nothing. `connections` limits what a stranger can cost, `route` says
//! what a request asks for, `auth` says who may ask, and `streams`, `stats` and `webhook` answer.

mod auth;
mod authority;
mod certificate;
mod connections;
mod listener;
mod pod_list;
mod reply;
mod route;
mod stats;
mod streams;
mod tls;
mod webhook;

use std::{convert::Infallible, net::TcpListener, sync::Arc};

use http::{Request, StatusCode};
use hyper::body::Incoming;
use tokio::task::coop::unconstrained;

use self::{
    auth::{Auth, User},
    certificate::Certificate,
    connections::Connection,
    reply::{Refusal, Reply},
    route::{Report, Route, Target},
    stats::Stats,
    streams::Streams,
    webhook::Webhook,
};
use crate::{
    Error, Options, Permission, Planner,
    api::{Key, Resource, Side},
    cluster::{Setup, pods::StoredPod},
    runtime::Runtime,
};

/// This check fails while the port has no certificate to serve.
const CHECK: &str = "tls";

/// Notes the permissions that the port needs. The pods' controller already asks for those on pods and Secrets.
pub(crate) fn with_permissions(mut setup: Setup) -> Setup {
    if setup.planner.options.tls_listen.is_none() {
        return setup;
    }
    let of_pods =
        |name, verbs| Permission::new(Side::Host, Resource::POD, verbs).on_subresource(name);
    setup.allow_only(of_pods("log", &["get"]));
    for subresource in ["exec", "attach", "portforward"] {
        // A WebSocket begins with a GET, and SPDY with a POST.
        setup.allow_only(of_pods(subresource, &["get", "create"]));
    }
    setup.allow_only(stats::permission(&setup.planner.options));
    for review in [auth::TOKEN_REVIEW, auth::ACCESS_REVIEW] {
        setup.allow(Side::Virtual, review, &["create"]);
    }
    setup
}

/// Opens the port, unless there is none. A dry run leaves it to the syncer that may be running beside it.
pub(crate) fn bind(Planner { options, .. }: &Planner) -> Result<Option<TcpListener>, Error> {
    let bind = |address| {
        listener::bind(address).map_err(|error| Error::Invalid {
            setting: "tls-listen",
            problem: format!("cannot listen on {address}: {error}"),
        })
    };
    let address = options.tls_listen.filter(|_| !options.dry_run);
    address.map(bind).transpose()
}

/// Serves the port for ever.
pub(crate) async fn serve(listener: TcpListener, runtime: &Arc<Runtime>) -> Infallible {
    runtime.health.unchecked(CHECK, "no certificate yet");
    let options = runtime.inspect(|context| context.planner.options.clone());
    let server = Server::new(runtime.clone(), &options);
    let certificate = Arc::new(Certificate::default());
    tokio::select! {
        biased;
        never = certificate.keep_current(runtime, &options) => never,
        // Under tokio's budget, one busy stream could use up what the task's other futures need. Each loop
        // in here yields by itself instead.
        never = unconstrained(connections::serve(listener, certificate.clone(), &server)) => never,
    }
}

struct Server {
    runtime: Arc<Runtime>,
    auth: Auth,
    streams: Streams,
    stats: Stats,
    webhook: Webhook,
}

impl Server {
    fn new(runtime: Arc<Runtime>, options: &Options) -> Self {
        Self {
            auth: Auth::new(runtime.clone()),
            streams: Streams::new(runtime.clone(), options),
            stats: Stats::new(runtime.clone(), options),
            webhook: Webhook::new(runtime.clone()),
            runtime,
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Reply, Refusal> {
        match Route::of(request.method(), request.uri().path(), request.headers())? {
            Route::Admit { token } => {
                (self.webhook.answer(&token, request.into_body(), connection)).await
            }
            Route::Stream(target) => self.stream(target, request, connection).await,
            Route::Report(report, node) => self.report(report, node, request, connection).await,
        }
    }

    /// Says who makes a request to the kubelet's API. No such request has a body.
    async fn caller(
        &self,
        request: &Request<Incoming>,
        connection: &Connection,
    ) -> Result<User, Refusal> {
        reply::refuse_body(request)?;
        self.auth
            .authenticate(connection.chain(), request.headers())
            .await
    }

    async fn stream(
        &self,
        target: Target,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Reply, Refusal> {
        let user = self.caller(&request, connection).await?;
        let (right, node) = (target.kind.right(), self.node_of(&target.pod));
        self.auth.authorize(&user, right, &node).await?;
        connection.trust();
        let slot = self.streams.reserve(target.kind)?;
        let host_pod = self.streams.find(&target).await?;
        // The store may have shown an earlier pod of this name.
        if host_pod.node != node {
            self.auth.authorize(&user, right, &host_pod.node).await?;
        }
        let (reply, pipe) = self.streams.open(&target, &host_pod, request).await?;
        connection.become_stream(slot, pipe);
        Ok(reply)
    }

    async fn report(
        &self,
        report: Report,
        named: Option<String>,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Reply, Refusal> {
        let user = self.caller(&request, connection).await?;
        let nodes = self.mirrored_nodes(named.as_deref());
        let node = match (&named, &nodes[..]) {
            (Some(name), _) => name.as_str(),
            (None, [only]) => only.as_str(),
            (None, _) => "",
        };
        self.auth.authorize(&user, report.right(), node).await?;
        connection.trust();
        if named.is_some() && nodes.is_empty() {
            let why = format!("the node {node} is not mirrored from the host");
            return Err(Refusal::new(StatusCode::NOT_FOUND, why));
        }
        Ok(reply::closing(match report {
            Report::Health => reply::text(StatusCode::OK, "ok".into()),
            Report::Pods => pod_list::of(self.runtime.clone(), &nodes),
            Report::Metrics => self.stats.read(&nodes).await?.into_metrics(),
            Report::Summary => self.stats.read(&nodes).await?.into_summary(),
        }))
    }

    /// Returns the name of the virtual pod's node. It is empty for an unknown pod, and then only a right to
    /// all nodes passes.
    fn node_of(&self, pod: &Key) -> String {
        self.runtime.inspect(|context| {
            let node = context
                .in_virtual(Resource::POD, pod)
                .and_then(|pod| pod.node_name());
            node.map(Key::to_string).unwrap_or_default()
        })
    }

    /// Returns the mirrored node of that name, or all of them for a request that names none.
    fn mirrored_nodes(&self, named: Option<&str>) -> Vec<Key> {
        self.runtime.inspect(|context| match named {
            Some(name) => {
                let node = context.in_virtual(Resource::NODE, name);
                Vec::from_iter(node.and_then(|node| node.source.clone()))
            }
            None => {
                let all = context.stores.all(Side::Virtual, Resource::NODE);
                all.filter_map(|node| node.source.clone()).collect()
            }
        })
    }
}
