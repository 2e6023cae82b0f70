//! Requests to one API server.

use std::{fmt, sync::Mutex, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use kube::client::Body;
use patch_rules::Side;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::{failure::Failure, locked};
use crate::{
    Action,
    metrics::Metrics,
    object::{
        address::{Address, Resource},
        json::Json,
    },
    plan::Verb,
};

/// kube sets no deadline of its own, so a silent connection would hang a request for ever.
const TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
const USER_AGENT: &str = concat!("pod-syncer/", env!("CARGO_PKG_VERSION"));

pub(super) const JSON: &str = "application/json";
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(super) struct Server {
    side: Side,
    client: kube::Client,
    host_namespace: String,
    metrics: Metrics,
    /// The server's time at an instant of ours, so that a skewed local clock decides nothing.
    clock: Mutex<Option<(Timestamp, Instant)>>,
    /// From a 429's `Retry-After`.
    quiet_until: Mutex<Option<Instant>>,
}

impl Server {
    pub fn new(side: Side, client: kube::Client, host_namespace: &str, metrics: Metrics) -> Self {
        Self {
            side,
            client,
            host_namespace: host_namespace.into(),
            metrics,
            clock: Mutex::default(),
            quiet_until: Mutex::default(),
        }
    }

    /// Never ahead of the server's own clock, and behind it by a second or so at most.
    pub fn now(&self) -> Timestamp {
        let reading = *locked(&self.clock);
        reading
            .and_then(|(time, at)| time.checked_add(at.elapsed()).ok())
            .unwrap_or_else(Timestamp::now)
    }

    /// Waits for as long as the server has asked.
    pub async fn give_way(&self) {
        let pause = || locked(&self.quiet_until).filter(|until| *until > Instant::now());
        while let Some(until) = pause() {
            sleep_until(until).await;
        }
    }

    /// An empty `namespace` means all of the virtual cluster's.
    pub fn collection(&self, resource: Resource, namespace: &str) -> String {
        let version = resource.api_version();
        let root = if version == "v1" { "api" } else { "apis" };
        let namespace = if self.side == Side::Host {
            &self.host_namespace
        } else {
            namespace
        };
        if resource.is_namespaced() && !namespace.is_empty() {
            format!(
                "/{root}/{version}/namespaces/{namespace}/{}",
                resource.plural()
            )
        } else {
            format!("/{root}/{version}/{}", resource.plural())
        }
    }

    /// A pod can refer to a Secret by any text. What cannot be an object's name is never put in a path.
    fn path(&self, address: &Address) -> Result<String, Failure> {
        let name = address.key.name();
        if name.trim_matches('.').is_empty()
            || !name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        {
            return Err(Failure {
                code: 404,
                message: format!("{name:?} is not a valid name"),
                ..Failure::default()
            });
        }
        Ok(format!(
            "{}/{name}",
            self.collection(address.resource, address.key.namespace())
        ))
    }

    /// `None` if there is no such object.
    pub async fn get(&self, address: &Address) -> Result<Option<Value>, Failure> {
        match async { parse(&self.read("get", &self.path(address)?, JSON).await?) }.await {
            Err(Failure { code: 404, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn read(
        &self,
        verb: &'static str,
        path: &str,
        accept: &'static str,
    ) -> Result<Bytes, Failure> {
        self.give_way().await;
        self.call(verb, Method::GET, path, accept, None).await
    }

    pub async fn watch(&self, path: &str, accept: &'static str) -> Result<Body, Failure> {
        self.give_way().await;
        self.within_timeout("watch", self.send("watch", Method::GET, path, accept, None))
            .await
    }

    /// Returns the resource version that the write left, if the reply has one.
    pub async fn write(&self, action: &Action) -> Result<Option<u64>, Failure> {
        let object = || self.path(&action.target);
        let (verb, method, path, content_type) = match action.verb {
            Verb::Create => (
                "create",
                Method::POST,
                self.collection(action.target.resource, action.target.key.namespace()),
                JSON,
            ),
            Verb::Bind => ("create", Method::POST, object()? + "/binding", JSON),
            Verb::Replace => ("update", Method::PUT, object()?, JSON),
            Verb::Delete => ("delete", Method::DELETE, object()?, JSON),
            Verb::Merge(None) => (
                "patch",
                Method::PATCH,
                object()?,
                "application/merge-patch+json",
            ),
            Verb::Merge(Some(part)) => (
                "patch",
                Method::PATCH,
                format!("{}/{part}", object()?),
                "application/merge-patch+json",
            ),
            Verb::Strategic(part) => (
                "patch",
                Method::PATCH,
                format!("{}/{part}", object()?),
                "application/strategic-merge-patch+json",
            ),
        };
        let accept = if action.verb == Verb::Bind {
            JSON
        } else {
            METADATA
        };
        let reply = self
            .call(
                verb,
                method,
                &path,
                accept,
                Some((content_type, &action.body)),
            )
            .await?;
        Ok(parse::<Versioned>(&reply)?.metadata.resource_version())
    }

    pub async fn issue_token(&self, account: &Address, request: &Value) -> Result<Value, Failure> {
        let reply: Value = parse(
            &self
                .call(
                    "create",
                    Method::POST,
                    &(self.path(account)? + "/token"),
                    JSON,
                    Some((JSON, request)),
                )
                .await?,
        )?;
        match reply["status"]["token"].text() {
            "" => Err(Failure::unanswered("the reply holds no token")),
            _ => Ok(reply),
        }
    }

    async fn call(
        &self,
        verb: &'static str,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Option<(&'static str, &Value)>,
    ) -> Result<Bytes, Failure> {
        self.within_timeout(verb, async {
            let reply = self.send(verb, method, path, accept, body).await?;
            reply
                .collect_bytes()
                .await
                .map_err(|error| Failure::from_error(&error))
        })
        .await
    }

    async fn within_timeout<T>(
        &self,
        verb: &'static str,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let result = timeout(TIMEOUT, request)
            .await
            .unwrap_or_else(|_| Err(Failure::unanswered("timed out")));
        if let Err(Failure { code: 0, .. }) = result {
            self.metrics.count_request(self.side, verb, "none");
        }
        result
    }

    async fn send(
        &self,
        verb: &'static str,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Option<(&'static str, &Value)>,
    ) -> Result<Body, Failure> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, accept)
            .header(header::USER_AGENT, USER_AGENT);
        let request = match body {
            Some((content_type, body)) => {
                let mut json = Vec::with_capacity(4096);
                serde_json::to_writer(&mut json, body).map_err(Failure::unanswered)?;
                (request.header(header::CONTENT_TYPE, content_type)).body(json.into())
            }
            None => request.body(Body::empty()),
        };
        let response = self
            .client
            .send(request.map_err(Failure::unanswered)?)
            .await
            .map_err(|error| Failure::from_error(&error))?;
        let status = response.status();
        self.metrics.count_request(self.side, verb, status.as_str());
        self.read_headers(&response);
        if status.is_success() {
            return Ok(response.into_body());
        }
        let body = response
            .into_body()
            .collect_bytes()
            .await
            .unwrap_or_default();
        let failure = parse(&body)
            .unwrap_or_else(|_| Failure::unanswered(status.canonical_reason().unwrap_or_default()));
        Err(Failure {
            code: status.as_u16(),
            ..failure
        })
    }

    fn read_headers(&self, response: &Response<Body>) {
        let text = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        if let Some(date) =
            text(header::DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok())
        {
            // A date is cut to the second, so one that is a little behind our reckoning says nothing new.
            let behind = self.now().duration_since(date);
            let mut clock = locked(&self.clock);
            if clock.is_none()
                || !(SignedDuration::ZERO..SignedDuration::from_secs(2)).contains(&behind)
            {
                *clock = Some((date, Instant::now()));
            }
        }
        if response.status() == 429 {
            let wait = Duration::from_secs(
                text(header::RETRY_AFTER)
                    .and_then(|seconds| seconds.parse().ok())
                    .unwrap_or(1),
            );
            *locked(&self.quiet_until) = Some(Instant::now() + wait.min(LONGEST_RETRY_AFTER));
        }
    }
}

/// An object or a list, of which only the place in the server's history matters.
#[derive(Deserialize)]
pub(super) struct Versioned {
    #[serde(default)]
    pub metadata: Position,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    resource_version: String,
    /// Where a list goes on.
    pub r#continue: String,
}

impl Position {
    pub fn resource_version(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T, Failure> {
    // serde's own message can quote the reply, which may hold a Secret.
    serde_json::from_slice(reply).map_err(|error| {
        Failure::unanswered(format!(
            "the reply is not the expected JSON, at column {}",
            error.column()
        ))
    })
}

/// For the value of a query parameter.
pub(super) fn escaped(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
