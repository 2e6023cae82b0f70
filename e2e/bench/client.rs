//! This module makes writes without parsing their replies, to leave the CPU to the processes that
//! are measured.

use anyhow::{Context, Result, ensure};
use e2e::{Api, PATIENCE};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::Value;

use crate::progress;

/// The tenant keeps this many writes in flight, and so do the nodes.
pub const IN_FLIGHT: usize = 16;
pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";

/// This is a client for one collection on one API server.
#[derive(Clone)]
pub struct Collection {
    pub api: Api,
    pub path: String,
}

impl Collection {
    pub fn namespaced(api: &Api, namespace: &str, resource: &str) -> Self {
        Self {
            api: api.clone(),
            path: format!("/api/v1/namespaces/{namespace}/{resource}"),
        }
    }

    pub async fn create(&self, object: &Value) -> Result<()> {
        self.send(Method::POST, "", object).await
    }

    pub async fn bind(&self, name: &str, binding: &Value) -> Result<()> {
        self.send(Method::POST, &format!("/{name}/binding"), binding)
            .await
    }

    pub async fn request_token(&self, account: &str, request: &Value) -> Result<()> {
        self.send(Method::POST, &format!("/{account}/token"), request)
            .await
    }

    pub async fn patch_status(&self, name: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, &format!("/{name}/status"), patch)
            .await
    }

    pub async fn delete(&self, name: &str, options: &Value) -> Result<()> {
        self.send(Method::DELETE, &format!("/{name}"), options)
            .await
    }

    pub async fn send(&self, method: Method, rest: &str, body: &Value) -> Result<()> {
        let content_type = match method {
            Method::PATCH => MERGE_PATCH,
            _ => JSON,
        };
        // Protobuf is the cheapest reply for a server to encode.
        let types = [content_type, "application/vnd.kubernetes.protobuf"];
        self.send_as(method, rest, types, body).await
    }

    /// Sends a request with these media types for its body and for its reply.
    pub async fn send_as(
        &self,
        method: Method,
        rest: &str,
        [content_type, accept]: [&str; 2],
        body: &Value,
    ) -> Result<()> {
        let path = format!("{}{rest}", self.path);
        let request = self.api.request(method.clone(), &path).timeout(PATIENCE);
        let request = request
            .header("content-type", content_type)
            .header("accept", accept)
            .body(body.to_string());
        let reply = request
            .send()
            .await
            .with_context(|| format!("{method} {path}"))?;
        let (code, reply) = (reply.status(), reply.bytes().await?);
        ensure!(
            code.is_success(),
            "{method} {path}: {code}: {:?}",
            String::from_utf8_lossy(&reply)
        );
        Ok(())
    }
}

/// Makes one write for each name, as a busy controller would.
pub async fn for_each(
    what: &'static str,
    names: &[String],
    write: impl AsyncFn(&str) -> Result<()>,
) -> Result<()> {
    let bar = progress::bar(what, names.len());
    stream::iter(names)
        .map(|name| write(name))
        .buffer_unordered(IN_FLIGHT)
        .inspect_ok(|()| bar.inc(1))
        .try_collect()
        .await
}
