//! Sends requests to an API server, for objects of any kind.

mod backoff;
mod clock;
mod delegated;
mod error;
pub(crate) mod list;
pub(crate) mod stream;

use std::{fmt, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header};
use kube::client::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::watch, time::timeout};

use self::stream::{Events, Page, watch_lifetime};
pub(crate) use self::{
    backoff::Backoff,
    clock::ServerClock,
    error::{Cause, ErrorClass, RequestError},
};
use crate::{
    Action, Purpose,
    api::{Address, Resource, Side},
    metrics::Metrics,
    object::{Object, Raw, Strategy, scan::Scanner},
    plan::{Input, Write},
};

/// kube sets no deadline of its own, so a silent connection would hang a request for ever.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// An API server allows a write this long, and slow admission webhooks can use all of that time.
pub(crate) const SERVER_WRITE_TIMEOUT: Duration = Duration::from_secs(34);
/// This exceeds the server's timeout, since hanging up would cancel a write that can still succeed.
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
const USER_AGENT: &str = concat!("pod-syncer/", env!("CARGO_PKG_VERSION"));

const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(crate) struct Clients([Client; 2]);

impl Clients {
    pub fn new(
        host: kube::Client,
        virtual_cluster: kube::Client,
        host_namespace: &str,
        metrics: &Metrics,
    ) -> Self {
        let sides = [(Side::Host, host), (Side::Virtual, virtual_cluster)];
        Self(sides.map(|(side, kube)| Client {
            side,
            kube,
            pinging: None,
            streaming: None,
            is_pinged: watch::Sender::default(),
            host_namespace: host_namespace.into(),
            metrics: metrics.clone(),
            clock: ServerClock::default(),
        }))
    }

    /// Makes the host's lists and watches use this client, which pings its HTTP/2 connections.
    pub fn with_pinging(mut self, client: Option<kube::Client>) -> Self {
        self.0[0].pinging = client;
        self
    }

    /// Makes the TLS port's requests to the host use this client.
    pub fn with_streaming(mut self, client: Option<kube::Client>) -> Self {
        self.0[0].streaming = client;
        self
    }

    pub fn of(&self, side: Side) -> &Client {
        &self.0[usize::from(side == Side::Virtual)]
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Object>, RequestError> {
        self.get_through(Pool::Writes, address, Strategy::PLAIN)
            .await
    }

    pub async fn get_through(
        &self,
        pool: Pool,
        address: &Address,
        strategy: &'static Strategy,
    ) -> Result<Option<Object>, RequestError> {
        let client = self.of(address.side);
        let reply = async {
            client
                .call(Call::read("get", client.path(address)?, pool))
                .await
        };
        match reply.await {
            Ok(reply) => Ok(Some(Object::new(
                address.key.clone(),
                &Raw::parse(&reply).ok_or_else(malformed)?,
                strategy,
                None,
            ))),
            Err(RequestError { code: 404, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Selects a request's connection pool. After an address has moved, the pools can reach different clusters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pool {
    Writes,
    /// Lists and watches have a pool of their own only if there is a client that pings.
    Watches,
    /// The TLS port's requests have a pool of their own only if there is a client for streams.
    Streams,
}

/// Selects the objects of one kind for a list or a watch.
pub(crate) struct Collection<'a> {
    pub resource: Resource,
    /// An empty name selects all virtual namespaces. On the host, the syncer's own namespace is always used.
    pub namespace: &'a str,
    /// The pair is a query parameter, such as `labelSelector`, and its value.
    pub selector: Option<(&'static str, String)>,
    pub metadata_only: bool,
}

pub(crate) struct Client {
    pub side: Side,
    kube: kube::Client,
    /// Lists and watches use this client, if it is set.
    pinging: Option<kube::Client>,
    /// The TLS port uses this client, if it is set.
    streaming: Option<kube::Client>,
    /// Says whether the last watch ran on a pinged connection. It is `None` before the first watch.
    is_pinged: watch::Sender<Option<bool>>,
    host_namespace: String,
    metrics: Metrics,
    pub clock: ServerClock,
}

struct Call {
    /// The verb is spelled as in RBAC and in our metrics.
    verb: &'static str,
    pool: Pool,
    method: Method,
    path: String,
    accept: &'static str,
    /// The pair is the content type and the content.
    body: Option<(&'static str, Bytes)>,
}

impl Call {
    fn read(verb: &'static str, path: String, pool: Pool) -> Self {
        Self {
            verb,
            pool,
            method: Method::GET,
            path,
            accept: JSON,
            body: None,
        }
    }
}

impl Client {
    pub async fn version(&self) -> Result<String, RequestError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Info {
            git_version: String,
        }
        let reply = self
            .call(Call::read("get", "/version".into(), Pool::Watches))
            .await?;
        Ok(parse::<Info>(&reply)?.git_version)
    }

    /// Lists at most `limit` items, starting at the `continue` token of the previous page.
    pub async fn list(
        &self,
        collection: &Collection<'_>,
        limit: usize,
        r#continue: &str,
    ) -> Result<Page, RequestError> {
        let mut query = format!("limit={limit}");
        if !r#continue.is_empty() {
            query = format!("{query}&continue={}", escaped(r#continue));
        }
        let reply = self.open("list", collection, &query, METADATA_LIST).await?;
        Ok(Page::new(reply.into_body()))
    }

    /// Reads one object by a list of its name, which needs only the permission of its kind's watch.
    pub async fn find<T>(
        &self,
        address: &Address,
        metadata_only: bool,
        read: impl FnOnce(Raw) -> T,
    ) -> Result<Option<T>, RequestError> {
        let collection = Collection {
            resource: address.resource,
            namespace: address.key.namespace(),
            selector: Some(field_selector("metadata.name", address.key.name())),
            metadata_only,
        };
        let mut page = self.list(&collection, 1, "").await?;
        let object = page.next(read).await?;
        page.finish().await.map(|_| object)
    }

    /// Lists the first page as it was at this revision. The server returns 410 if etcd has compacted it.
    pub async fn list_at(
        &self,
        collection: &Collection<'_>,
        limit: usize,
        revision: u64,
    ) -> Result<Page, RequestError> {
        let query = format!("limit={limit}&resourceVersion={revision}&resourceVersionMatch=Exact");
        let reply = self.open("list", collection, &query, METADATA_LIST).await?;
        Ok(Page::new(reply.into_body()))
    }

    /// Subscribes to whether watches run on pinged connections. Returns `None` if no client pings.
    pub fn pinged(&self) -> Option<watch::Receiver<Option<bool>>> {
        self.pinging.as_ref().map(|_| self.is_pinged.subscribe())
    }

    /// Watches the changes after the resource version `from`.
    pub async fn watch(
        &self,
        collection: &Collection<'_>,
        from: u64,
        is_essential: bool,
    ) -> Result<Events, RequestError> {
        let lifetime = watch_lifetime(*self.is_pinged.borrow() == Some(true), is_essential);
        let reply = self.open_watch(collection, from, lifetime).await?;
        let is_pinged = self.pinging.is_some() && reply.version() == Version::HTTP_2;
        self.is_pinged
            .send_if_modified(|was| was.replace(is_pinged) != Some(is_pinged));
        let trusted_for = if is_pinged {
            lifetime
        } else {
            watch_lifetime(false, is_essential)
        };
        Ok(Events::new(reply.into_body(), trusted_for))
    }

    /// Opens a watch from the resource version `from`, which the server ends after `lifetime`.
    pub async fn watch_for(
        &self,
        collection: &Collection<'_>,
        from: u64,
        lifetime: Duration,
    ) -> Result<Events, RequestError> {
        let reply = self.open_watch(collection, from, lifetime).await?;
        Ok(Events::new(reply.into_body(), lifetime))
    }

    async fn open_watch(
        &self,
        collection: &Collection<'_>,
        from: u64,
        lifetime: Duration,
    ) -> Result<Response<Body>, RequestError> {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={from}",
            lifetime.as_secs()
        );
        self.open("watch", collection, &query, METADATA).await
    }

    async fn open(
        &self,
        verb: &'static str,
        collection: &Collection<'_>,
        query: &str,
        as_metadata: &'static str,
    ) -> Result<Response<Body>, RequestError> {
        let path = self.collection_path(collection.resource, collection.namespace);
        let mut call = Call::read(
            verb,
            match &collection.selector {
                Some((parameter, value)) => {
                    format!("{path}?{parameter}={}&{query}", escaped(value))
                }
                None => format!("{path}?{query}"),
            },
            Pool::Watches,
        );
        if collection.metadata_only {
            call.accept = as_metadata;
        }
        self.within(READ_TIMEOUT, verb, self.send(call)).await
    }

    pub async fn write(&self, action: &Action, body: Bytes) -> Result<Reply, RequestError> {
        self.send_write(action, body, false).await
    }

    pub async fn dry_run(&self, action: &Action, body: Bytes) -> Result<Reply, RequestError> {
        self.send_write(action, body, true).await
    }

    async fn send_write(
        &self,
        action: &Action,
        body: Bytes,
        is_dry_run: bool,
    ) -> Result<Reply, RequestError> {
        let Address { resource, key, .. } = &action.target;
        let mut path = match (action.verb, action.subresource()) {
            // With `timeout`, the deadline includes time in the server's queue. A new leader relies on that.
            (Write::Create, _) => format!(
                "{}?timeout={}s",
                self.collection_path(*resource, key.namespace()),
                SERVER_WRITE_TIMEOUT.as_secs()
            ),
            (_, Some(subresource)) => format!("{}/{subresource}", self.path(&action.target)?),
            // A manager of its own tells this write from a new pairing, in `managedFields` and in an audit log.
            (_, None) if action.purpose == Purpose::Summary => {
                self.path(&action.target)? + "?fieldManager=pod-syncer-summary"
            }
            (_, None) => self.path(&action.target)?,
        };
        if is_dry_run {
            // A server ignores the query of a deletion that has a body, and would really delete.
            assert!(action.verb != Write::Delete, "a deletion has no dry run");
            path += if path.contains('?') {
                "&dryRun=All"
            } else {
                "?dryRun=All"
            };
        }
        let (method, content_type) = match action.verb {
            Write::Create | Write::Bind => (Method::POST, JSON),
            Write::Replace => (Method::PUT, JSON),
            Write::Delete => (Method::DELETE, JSON),
            Write::Merge(_) => (Method::PATCH, "application/merge-patch+json"),
            Write::Strategic(_) => (Method::PATCH, "application/strategic-merge-patch+json"),
        };
        let call = Call {
            verb: action.verb().as_str(),
            pool: Pool::Writes,
            method,
            path,
            // A Binding is answered with a `Status`, which has no metadata form.
            accept: if action.verb == Write::Bind || action.review.is_some() {
                JSON
            } else {
                METADATA
            },
            body: Some((content_type, body)),
        };
        let body = self.call(call).await?;
        // Most of a reply is `managedFields`, so the scan stops at the resource version before them.
        let resource_version = match Scanner::pick::<&str>(&body, &["metadata", "resourceVersion"])
        {
            Some(version) => version.parse().ok(),
            None => parse::<WithListMeta>(&body)?.metadata.resource_version(),
        };
        Ok(Reply {
            resource_version,
            body,
        })
    }

    /// Requests an input of a write, such as a token, and returns the `status` of the reply.
    pub async fn request_input(&self, input: &Input) -> Result<Value, RequestError> {
        #[derive(Deserialize)]
        struct Reply {
            status: Value,
        }
        let call = Call {
            verb: "create",
            pool: Pool::Writes,
            method: Method::POST,
            path: format!("{}/{}", self.path(&input.target)?, input.subresource),
            accept: JSON,
            body: Some((JSON, serialized(&input.body))),
        };
        Ok(parse::<Reply>(&self.call(call).await?)?.status)
    }

    fn collection_path(&self, resource: Resource, namespace: &str) -> String {
        let (version, plural) = (resource.api_version(), resource.plural());
        let root = if version == "v1" { "api" } else { "apis" };
        let namespace = match self.side {
            Side::Host => &self.host_namespace,
            Side::Virtual => namespace,
        };
        if resource.is_namespaced() && !namespace.is_empty() {
            format!("/{root}/{version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{version}/{plural}")
        }
    }

    /// Returns the object's path. A reference can hold any text, so an invalid name gives a 404 instead.
    fn path(&self, address: &Address) -> Result<String, RequestError> {
        let name = address.key.name();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if name.len() > 253 || name.trim_matches('.').is_empty() || !name.bytes().all(is_plain) {
            return Err(RequestError::with_code(
                404,
                "it is not a valid name".into(),
            ));
        }
        let collection = self.collection_path(address.resource, address.key.namespace());
        Ok(format!("{collection}/{name}"))
    }

    async fn call(&self, call: Call) -> Result<Bytes, RequestError> {
        let limit = if call.body.is_some() {
            WRITE_TIMEOUT
        } else {
            READ_TIMEOUT
        };
        let verb = call.verb;
        let reply = async {
            let body = self.send(call).await?.into_body().collect_bytes().await;
            body.map_err(|error| RequestError::from_kube(&error))
        };
        self.within(limit, verb, reply).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        verb: &'static str,
        request: impl Future<Output = Result<T, RequestError>>,
    ) -> Result<T, RequestError> {
        let result = timeout(limit, request).await;
        let result = result.unwrap_or_else(|_| Err(RequestError::unanswered("timed out")));
        if let Err(RequestError { code: 0, .. }) = result {
            self.metrics.count_request(self.side, verb, "none");
        }
        result
    }

    async fn send(&self, call: Call) -> Result<Response<Body>, RequestError> {
        let request = Request::builder()
            .method(call.method)
            .uri(call.path)
            .header(header::ACCEPT, HeaderValue::from_static(call.accept));
        let request = match call.body {
            Some((content_type, body)) => (request
                .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type)))
            .body(body.into()),
            None => request.body(Body::empty()),
        };
        (self.exchange(
            call.verb,
            call.pool,
            request.map_err(RequestError::unanswered)?,
        ))
        .await
    }

    async fn exchange(
        &self,
        verb: &'static str,
        pool: Pool,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, RequestError> {
        (request.headers_mut()).insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        let own = match pool {
            Pool::Writes => None,
            Pool::Watches => self.pinging.as_ref(),
            Pool::Streams => self.streaming.as_ref(),
        };
        let response = own.unwrap_or(&self.kube).send(request).await;
        let (head, body) =
            (response.map_err(|error| RequestError::from_kube(&error))?).into_parts();
        (self.metrics).count_request(self.side, verb, head.status.as_str());
        let header = |name| head.headers.get(name)?.to_str().ok();
        if let Some(date) = header(header::DATE) {
            self.clock.adjust(date);
        }
        if head.status.is_success() || head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(Response::from_parts(head, body));
        }
        let retry_after = header(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        let body = body.collect_bytes().await.unwrap_or_default();
        let mut error =
            parse(&body).unwrap_or_else(|_| match str::from_utf8(&body).map(str::trim) {
                // An API server passes on a kubelet's refusal as it came, which is in plain text.
                Ok(text) if pool == Pool::Streams && !text.is_empty() => {
                    RequestError::unanswered(text)
                }
                _ => RequestError::unanswered(head.status.canonical_reason().unwrap_or_default()),
            });
        error.code = head.status.as_u16();
        Err(error.received(retry_after))
    }
}

pub(crate) struct Reply {
    /// The object has this resource version after the write, if the reply gives one.
    pub resource_version: Option<u64>,
    body: Bytes,
}

impl Reply {
    /// Returns the written object, which has only metadata unless the action has a review.
    pub fn object(&self) -> Value {
        Raw::parse(&self.body)
            .map(|raw| raw.value())
            .unwrap_or_default()
    }
}

/// Parses only the resource version and the `continue` token of an object or a list.
#[derive(Deserialize)]
struct WithListMeta {
    #[serde(default)]
    metadata: ListMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListMeta {
    resource_version: String,
    /// The next page begins at this token, which is empty on the last page.
    pub r#continue: String,
}

impl ListMeta {
    pub fn resource_version(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }
}

pub(crate) fn serialized(body: &Value) -> Bytes {
    // The keys of a `Value` are always strings, so serialization cannot fail.
    serde_json::to_vec(body).unwrap_or_default().into()
}

fn malformed() -> RequestError {
    RequestError::unanswered("the reply is not the expected JSON")
}

fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T, RequestError> {
    // serde's own message can quote the reply, which may hold secret data.
    serde_json::from_slice(reply).map_err(|error| {
        RequestError::unanswered(format_args!(
            "the reply is not the expected JSON, at column {}",
            error.column()
        ))
    })
}

fn escaped(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

/// Returns the query parameter that selects objects by one field. The value stays text, whatever it holds.
pub(crate) fn field_selector(path: &str, value: &str) -> (&'static str, String) {
    let value = value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    ("fieldSelector", format!("{path}={value}"))
}
