//! Sends the requests of `go-back` to the two API servers.

use std::time::Duration;

use kube::{
    Client,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, Preconditions},
    core::{ListMeta, Request, request},
};
use patch_rules::Side;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::timeout;

use super::{
    object::{Kind, Object},
    plan::{Action, Change},
};

/// Each request needs this limit, because the client has no timeouts of its own.
const TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;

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

    /// Lists the objects that match a label selector. Only the host's pods and Secrets are read in full.
    pub async fn list(
        &self,
        Scope(side, namespace): Scope<'_>,
        kind: Kind,
        selector: &str,
    ) -> Result<Vec<Object>, String> {
        let collection = Request::new(kind.path(namespace));
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        let mut all = Vec::new();
        loop {
            let request = match (side, kind) {
                (Side::Host, Kind::Pod | Kind::Secret) => collection.list(&params),
                _ => collection.list_metadata(&params),
            };
            let page: Page = (self.send(side.as_str(), request).await)
                .and_then(|page| page.ok_or("the server has no such resource".into()))
                .map_err(|why| format!("cannot list the {side} {kind}: {why}"))?;
            let objects = page.items.into_iter().flatten();
            all.extend(objects.map(|object| Object { kind, ..object }));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Each write names the object's UID, so it cannot reach another object that has taken the name.
    pub async fn apply(&self, Change { action, object }: &Change) -> Result<(), String> {
        let collection = Request::new(object.kind.path(&object.namespace));
        let (verb, request) = match action {
            Action::HandBack { patch } => {
                let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
                ("hand back", collection.patch(&object.name, &params, &patch))
            }
            Action::Remove => {
                let params = DeleteParams::background().preconditions(Preconditions {
                    uid: Some(object.uid.clone()),
                    resource_version: None,
                });
                ("remove", collection.delete(&object.name, &params))
            }
        };
        let reply = self.send::<IgnoredAny>(object.side, request).await;
        (reply.map(drop)).map_err(|why| format!("cannot {verb} the {object}: {why}"))
    }

    /// Returns `None` if the server has no such object.
    async fn send<T: DeserializeOwned>(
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
