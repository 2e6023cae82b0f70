//! vcluster's own config, which says whether it still syncs pods.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, time::Duration};

use futures::TryStreamExt;
use k8s_openapi::ByteString;
use kube::{
    Client,
    api::{GetParams, ListParams, WatchEvent, WatchParams},
    core::{Request, request},
};
use pod_syncer::Handle;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::timeout;

use crate::{backoff::Backoff, panics, yaml};

const CHECK: &str = "vcluster";
/// The client has no timeouts of its own.
const READ_LIMIT: Duration = Duration::from_secs(30);
/// A hold is logged as an error, so a usual start waits this long to need none.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const WATCH_SECONDS: u32 = 290;

/// The values of vcluster's Helm release. They can hold passwords, so they are never printed whole.
pub struct Config(pub Value);

impl Config {
    /// The setting at a dotted path, or null.
    pub fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.0, |value, key| &value[key])
    }

    /// Whether the setting is there, and neither false, `auto` nor empty.
    pub fn is_set(&self, path: &str) -> bool {
        match self.get(path) {
            Value::Null => false,
            Value::Bool(on) => *on,
            Value::Number(_) => true,
            Value::String(text) => !["", "false", "auto"].contains(&text.as_str()),
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
        }
    }

    pub fn syncs_pods(&self) -> bool {
        self.is_set("sync.toHost.pods.enabled")
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("not allowed to list the host's Secret {0}")]
    Forbidden(String),
    #[error("cannot read the host's Secret {0}: {1}")]
    Unavailable(String, String),
    #[error("config.yaml in the host's Secret {0} {1}")]
    Malformed(String, yaml::Error),
}

/// k8s-openapi's type would parse `managedFields`, which can be nested too deep for that.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Secret {
    data: BTreeMap<String, ByteString>,
}

#[derive(Deserialize)]
struct SecretList {
    metadata: kube::core::ListMeta,
    items: Vec<Secret>,
}

/// The Secret in which vcluster's chart keeps the config.
pub struct Source {
    host: Client,
    secrets: Request,
    name: String,
}

impl Source {
    pub fn new(host: Client, host_namespace: &str, cluster: &str) -> Self {
        Self {
            host,
            secrets: Request::new(format!("/api/v1/namespaces/{host_namespace}/secrets")),
            name: format!("vc-config-{cluster}"),
        }
    }

    /// `None` where there is no vcluster.
    pub async fn read(&self) -> Result<Option<Config>, Error> {
        self.parse(self.fetch().await?.0)
    }

    /// Takes a first look, and holds the syncer's writes unless that clears them. The future that it
    /// returns holds and releases them as the config changes.
    pub async fn guard(self, handle: Handle) -> impl Future<Output = Infallible> {
        let first = timeout(FIRST_LOOK, self.look(&handle)).await;
        if matches!(first, Err(_) | Ok(Err(Error::Unavailable(..)))) {
            handle.hold(CHECK, "its config has not been read yet");
        }
        let version = first.ok().and_then(Result::ok).flatten();
        async move { panics::restarting(|| self.follow(&handle, version.clone())).await }
    }

    async fn follow(&self, handle: &Handle, mut version: Option<String>) -> Infallible {
        let limit = Duration::from_secs(WATCH_SECONDS.into()) + READ_LIMIT;
        let mut backoff = Backoff::new();
        loop {
            let changed = match &version {
                Some(version) => matches!(
                    timeout(limit, self.changes_after(version)).await,
                    Ok(Ok(true))
                ),
                None => false,
            };
            if !changed {
                backoff.pause().await;
            }
            version = self.look(handle).await.ok().flatten();
        }
    }

    /// Acts on the config as it is now. Returns the version to watch from.
    async fn look(&self, handle: &Handle) -> Result<Option<String>, Error> {
        let listed = self.fetch().await;
        let config = listed.clone().and_then(|(secret, _)| self.parse(secret));
        match verdict(config) {
            Verdict::Hold(why) => handle.hold(CHECK, why),
            Verdict::Release => handle.release(CHECK),
            Verdict::AsBefore => {}
        }
        listed.map(|(_, version)| version)
    }

    fn selector(&self) -> String {
        format!("metadata.name={}", self.name)
    }

    /// Unlike a get, a list gives a version to watch from even if the Secret is missing. But a server
    /// whose watch cache is down, as for one Secret that it cannot decrypt, answers only the get.
    async fn fetch(&self) -> Result<(Option<Secret>, Option<String>), Error> {
        let fetch = async {
            let only = ListParams::default().fields(&self.selector());
            match self.ask::<SecretList>(self.secrets.list(&only)).await {
                Ok(mut list) => Ok((list.items.pop(), list.metadata.resource_version)),
                Err(kube::Error::Api(status)) if status.code == 429 => {
                    Ok((self.get().await?, None))
                }
                Err(error) => Err(error),
            }
        };
        let unavailable = |why: String| Error::Unavailable(self.name.clone(), why);
        match timeout(READ_LIMIT, fetch).await {
            Ok(Ok(found)) => Ok(found),
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                Err(Error::Forbidden(self.name.clone()))
            }
            Ok(Err(error)) => Err(unavailable(error.to_string())),
            Err(_) => Err(unavailable("no answer".into())),
        }
    }

    async fn get(&self) -> kube::Result<Option<Secret>> {
        match self
            .ask(self.secrets.get(&self.name, &GetParams::default()))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            reply => reply.map(Some),
        }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> kube::Result<T> {
        self.host
            .request(request.map_err(kube::Error::BuildRequest)?)
            .await
    }

    /// Waits for a change. False if the watch ends first.
    async fn changes_after(&self, version: &str) -> kube::Result<bool> {
        let only = WatchParams::default().fields(&self.selector());
        let only = only.timeout(WATCH_SECONDS).disable_bookmarks();
        let watch = self.secrets.watch(&only, version);
        let watch = watch.map_err(kube::Error::BuildRequest)?;
        let mut events = pin!(self.host.request_events::<Secret>(watch).await?);
        Ok(!matches!(
            events.try_next().await?,
            None | Some(WatchEvent::Error(_))
        ))
    }

    fn parse(&self, secret: Option<Secret>) -> Result<Option<Config>, Error> {
        let Some(text) = secret.and_then(|mut secret| secret.data.remove("config.yaml")) else {
            return Ok(None);
        };
        let documents =
            yaml::parse(&text.0).map_err(|why| Error::Malformed(self.name.clone(), why))?;
        Ok(Some(Config(
            documents.into_iter().next().unwrap_or_default(),
        )))
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Hold(String),
    Release,
    AsBefore,
}

fn verdict(config: Result<Option<Config>, Error>) -> Verdict {
    match config {
        Ok(Some(config)) if config.syncs_pods() => Verdict::Hold(
            "vcluster still syncs pods, so nothing is written; \
             set sync.toHost.pods.enabled=false in its values"
                .into(),
        ),
        Ok(_) | Err(Error::Forbidden(_)) => Verdict::Release,
        // A vcluster that runs has its config from before.
        Err(error @ Error::Malformed(..)) => {
            Verdict::Hold(format!("{error}, so vcluster may still sync pods"))
        }
        Err(Error::Unavailable(..)) => Verdict::AsBefore,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_are_held_while_vcluster_may_sync_pods() {
        let pods = |pods| Ok(Some(Config(json!({"sync": {"toHost": {"pods": pods}}}))));
        let secret = || "vc-config-vc".to_owned();

        assert!(matches!(
            verdict(pods(json!({"enabled": true}))),
            Verdict::Hold(_)
        ));
        assert!(matches!(
            verdict(Err(Error::Malformed(secret(), yaml::Error::TooLarge))),
            Verdict::Hold(_)
        ));
        assert_eq!(verdict(pods(json!({"enabled": false}))), Verdict::Release);
        assert_eq!(
            verdict(pods(json!({}))),
            Verdict::Release,
            "vcluster reads absent as off"
        );
        assert_eq!(verdict(Ok(None)), Verdict::Release);
        assert_eq!(verdict(Err(Error::Forbidden(secret()))), Verdict::Release);
        assert_eq!(
            verdict(Err(Error::Unavailable(secret(), "503".into()))),
            Verdict::AsBefore
        );
    }
}
