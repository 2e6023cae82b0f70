//! Sends the requests of `go-back`, `doctor` and `status` to the API servers.

use std::time::Duration;

use kube::{
    Client,
    api::{GetParams, ListParams},
    core::{ListMeta, Request, request},
};
use patch_rules::Side;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::timeout;

use crate::object::{Kind, Object};

/// Each request needs this limit, because the client has no timeouts of its own.
const TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;
/// A search reads whole objects, and may run under the syncer's memory limit, so its pages are short.
const SEARCH_PAGE_SIZE: u32 = 50;
/// A search ends once it has found this many objects.
const MOST_FOUND: usize = 5;

pub struct Servers {
    pub host: Client,
    pub tenant: Client,
}

/// This is a namespace of one cluster, or all of that cluster if the name is empty.
#[derive(Clone, Copy)]
pub struct Scope<'a>(pub Side, pub &'a str);

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    /// An empty list of metadata has null here.
    items: Option<Vec<Object>>,
}

impl Servers {
    pub async fn get(
        &self,
        Scope(side, namespace): Scope<'_>,
        kind: Kind,
        name: &str,
    ) -> Result<Option<Object>, String> {
        let request = Request::new(kind.path(namespace)).get(name, &GetParams::default());
        let reply = self.send(side.as_str(), request).await;
        let found = reply.map_err(|why| format!("cannot get the {side} {kind}/{name}: {why}"))?;
        Ok(found.map(|object| Object { kind, ..object }))
    }

    /// Lists the objects that match a label selector. Only the host's pods, Secrets and workloads are read in full.
    pub async fn list(
        &self,
        scope: Scope<'_>,
        kind: Kind,
        selector: &str,
    ) -> Result<Vec<Object>, String> {
        let is_whole = matches!(
            (scope.0, kind),
            (
                Side::Host,
                Kind::Pod | Kind::Secret | Kind::Deployment | Kind::StatefulSet
            )
        );
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        let mut all = Vec::new();
        loop {
            all.extend(self.page(scope, kind, &mut params, is_whole).await?);
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Says whether the server has the API of resource claims and device classes.
    pub async fn serves_devices(&self, side: Side) -> Result<bool, String> {
        let request = Request::new("/apis/resource.k8s.io").get("v1", &GetParams::default());
        let reply = self.send::<IgnoredAny>(side.as_str(), request).await;
        (reply.map(|found| found.is_some()))
            .map_err(|why| format!("cannot ask the {side} server for its APIs: {why}"))
    }

    /// Returns the first few objects that match.
    pub async fn search(
        &self,
        scope: Scope<'_>,
        kind: Kind,
        params: ListParams,
        matches: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>, String> {
        let (mut params, mut found) = (params.limit(SEARCH_PAGE_SIZE), Vec::new());
        loop {
            let page = self.page(scope, kind, &mut params, true).await?;
            found.extend(page.filter(&matches).take(MOST_FOUND - found.len()));
            if params.continue_token.is_none() || found.len() == MOST_FOUND {
                return Ok(found);
            }
        }
    }

    /// Reads one page, and makes `params` ask for the next.
    async fn page(
        &self,
        Scope(side, namespace): Scope<'_>,
        kind: Kind,
        params: &mut ListParams,
        is_whole: bool,
    ) -> Result<impl Iterator<Item = Object> + use<>, String> {
        let collection = Request::new(kind.path(namespace));
        let request = match is_whole {
            true => collection.list(params),
            false => collection.list_metadata(params),
        };
        let page: Page = (self.send(side.as_str(), request).await)
            .and_then(|page| page.ok_or("the server has no such resource".into()))
            .map_err(|why| format!("cannot list the {side} {kind}: {why}"))?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        let objects = page.items.into_iter().flatten();
        Ok(objects.map(move |object| Object { kind, ..object }))
    }

    /// Returns `None` if the server has no such object.
    pub async fn send<T: DeserializeOwned>(
        &self,
        side: &str,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<Option<T>, String> {
        let is_host = side == Side::Host.as_str();
        let client = if is_host { &self.host } else { &self.tenant };
        let request = request.map_err(|why| why.to_string())?;
        match timeout(TIMEOUT, client.request(request)).await {
            Ok(Ok(reply)) => Ok(Some(reply)),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(None),
            Ok(Err(kube::Error::Api(status))) => Err(status.message),
            Ok(Err(error)) => Err(innermost_cause(&error)),
            Err(_) => Err("the server did not answer".into()),
        }
    }
}

/// The outer errors only say that a connection failed, and the innermost says why.
fn innermost_cause(error: &dyn std::error::Error) -> String {
    (error.source()).map_or_else(|| error.to_string(), innermost_cause)
}
