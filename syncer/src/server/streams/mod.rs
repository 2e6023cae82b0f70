//! Passes `logs`, `exec`, `attach` and `port-forward` on to the host's API server.

mod copy;
mod host_pod;

use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderMap, Request, StatusCode, header};
use hyper::{body::Incoming, upgrade};
use prometheus::IntGauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::{copy::Turns, host_pod::HostPod};
use super::{
    reply::{self, Refusal, Reply},
    route::{Kind, Target},
};
use crate::{
    Options,
    api::{Address, Side},
    client::Pool,
    cluster::pods::{STRATEGY, virtual_address},
    object::{Names, Object},
    runtime::Runtime,
};

/// There is one slot for each 2 MiB of the memory limit. A stream whose reader has stopped takes about a quarter MiB.
const MEMORY_PER_SLOT: u64 = 2 << 20;
/// A pod can be large, so few are read at once.
const MOST_READS: usize = 4;
/// These headers choose the protocol. No other is passed on, since the host would take it as the syncer's own.
const UPGRADE_HEADERS: [&str; 8] = [
    "connection",
    "upgrade",
    "x-stream-protocol-version",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-protocol",
    "sec-websocket-version",
];

/// Copies an upgraded connection both ways, to its end.
pub(super) type Pipe = BoxFuture<'static, ()>;

/// Counts as one stream until it is dropped.
pub(super) struct Slot {
    _permit: OwnedSemaphorePermit,
    gauge: IntGauge,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.gauge.dec();
    }
}

pub(super) struct Streams {
    runtime: Arc<Runtime>,
    names: Names,
    limit: usize,
    slots: Arc<Semaphore>,
    reads: Semaphore,
    turns: Turns,
}

impl Streams {
    pub fn new(runtime: Arc<Runtime>, options: &Options) -> Self {
        let limit = (options.memory_limit / MEMORY_PER_SLOT).clamp(8, 4096) as usize;
        Self {
            names: runtime.inspect(|context| context.planner.names.clone()),
            runtime,
            limit,
            slots: Arc::new(Semaphore::new(limit)),
            reads: Semaphore::new(MOST_READS),
            turns: Turns::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.limit - self.slots.available_permits()
    }

    pub fn reserve(&self, kind: Kind) -> Result<Slot, Refusal> {
        let permit = self.slots.clone().try_acquire_owned().map_err(|_| {
            let why = format!(
                "this cluster already has {} streams of logs, exec, attach and port-forward open, which is its limit",
                self.limit
            );
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, why)
        })?;
        let gauge = self.runtime.metrics().streams(kind.subresource());
        gauge.inc();
        Ok(Slot {
            _permit: permit,
            gauge,
        })
    }

    /// Reads both pods from their servers, since a store may still show an earlier pod of the same name.
    pub async fn find(&self, target: &Target) -> Result<HostPod, Refusal> {
        let _turn = self.reads.acquire().await;
        let addresses = [
            virtual_address(&target.pod),
            HostPod::address_of(&self.names, target),
        ];
        let (pod, host_pod) =
            futures::try_join!(self.read(&addresses[0]), self.read(&addresses[1]))?;
        HostPod::of(
            &self.names,
            target,
            [pod, host_pod].each_ref().map(Option::as_ref),
        )
    }

    async fn read(&self, address: &Address) -> Result<Option<Object>, Refusal> {
        let found = self
            .runtime
            .clients
            .get_through(Pool::Streams, address, STRATEGY)
            .await;
        found.map_err(|error| Refusal::unavailable(address.side, &error))
    }

    /// Returns the reply, and for an upgrade the pipe that must run once the reply has been sent.
    pub async fn open(
        &self,
        target: &Target,
        host_pod: &HostPod,
        mut request: Request<Incoming>,
    ) -> Result<(Reply, Option<Pipe>), Refusal> {
        let is_upgrade = target.kind != Kind::Logs;
        if is_upgrade && !request.headers().contains_key(header::UPGRADE) {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "Upgrade request required",
            ));
        }
        let query = target.host_query(request.uri().query().unwrap_or_default());
        let address = HostPod::address_of(&self.names, target);
        let headers = match is_upgrade {
            true => upgrade_headers(request.headers()),
            false => HeaderMap::new(),
        };
        let subresource = format!("{}?{query}", target.kind.subresource());
        let host = self.runtime.clients.of(Side::Host);
        let answer = host
            .stream(request.method().clone(), &address, &subresource, headers)
            .await;
        let mut answer = answer.map_err(|error| host_pod::refusal(&self.names, target, &error))?;

        // These requests take no UID. If the name had the same pod before and after, they reached that pod.
        let turn = self.reads.acquire().await;
        let is_same = (self.read(&address).await?).is_some_and(|now| *now.uid == *host_pod.uid);
        drop(turn);
        if !is_same {
            return Err(host_pod::not_found(target));
        }

        match (
            is_upgrade,
            answer.status() == StatusCode::SWITCHING_PROTOCOLS,
        ) {
            (false, false) => {
                let log = copy::batches(answer.into_body(), self.turns.clone());
                Ok((reply::closing(reply::streamed(reply::TEXT, log)), None))
            }
            (true, true) => {
                let mut reply = reply::whole(reply::TEXT, Bytes::new());
                *reply.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
                *reply.headers_mut() = upgrade_headers(answer.headers());
                let (client, host) = (upgrade::on(&mut request), upgrade::on(&mut answer));
                Ok((
                    reply,
                    Some(copy::pipe(client, host, self.turns.clone()).boxed()),
                ))
            }
            _ => {
                let why = format!("the host's API server answered with {}", answer.status());
                Err(Refusal::new(StatusCode::BAD_GATEWAY, why))
            }
        }
    }
}

fn upgrade_headers(all: &HeaderMap) -> HeaderMap {
    let mut kept = HeaderMap::new();
    for (name, value) in all
        .iter()
        .filter(|(name, _)| UPGRADE_HEADERS.contains(&name.as_str()))
    {
        // A proxy before the host would drop each header that `Connection` lists, such as our credentials.
        let is_list = name == header::CONNECTION;
        kept.append(
            name,
            if is_list {
                http::HeaderValue::from_static("Upgrade")
            } else {
                value.clone()
            },
        );
    }
    kept
}
