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
use tokio::time::timeout;

use crate::{
    backoff::Backoff,
    panics,
    settings::{Config, POD_ANNOTATIONS, SWITCHED_POD},
    yaml,
};

const CHECK: &str = "vcluster";
/// The client has no timeouts of its own.
const READ_LIMIT: Duration = Duration::from_secs(30);
/// A hold is logged as an error, so a usual start waits this long to need none.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const WATCH_SECONDS: u32 = 290;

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
}

#[derive(Deserialize)]
struct List<T> {
    metadata: kube::core::ListMeta,
    items: Vec<T>,
}

/// The Secret in which vcluster's chart keeps the config.
pub struct Source {
    host: Client,
    secrets: Request,
    pods: Request,
    name: String,
    /// Selects vcluster's own pods. No tenant's pod can have the label `release` on the host.
    replicas: String,
}

impl Source {
    pub fn new(host: Client, host_namespace: &str, cluster: &str) -> Self {
        Self {
            host,
            secrets: Request::new(format!("/api/v1/namespaces/{host_namespace}/secrets")),
            pods: Request::new(format!("/api/v1/namespaces/{host_namespace}/pods")),
            name: format!("vc-config-{cluster}"),
            replicas: format!("app=vcluster,release={cluster}"),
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
        if let Ok(Some(config)) = &config
            && let Some(why) = self.old_replica(config).await
        {
            handle.hold(CHECK, why);
            // No change of the Secret tells of that pod's end.
            return Ok(None);
        }
        match verdict(config) {
            Verdict::Hold(why) => handle.hold(CHECK, why),
            Verdict::Release => handle.release(CHECK),
            Verdict::AsBefore => {}
        }
        listed.map(|(_, version)| version)
    }

    /// The Secret changes before vcluster's pods do, and an old one goes on syncing until it ends.
    async fn old_replica(&self, config: &Config) -> Option<String> {
        if config.syncs_pods() || config.get(POD_ANNOTATIONS)[SWITCHED_POD].is_null() {
            return None;
        }
        let replicas = self
            .pods
            .list(&ListParams::default().labels(&self.replicas));
        let Ok(Ok(replicas)) = timeout(READ_LIMIT, self.ask::<List<Pod>>(replicas)).await else {
            return Some("vcluster's pods cannot be listed, so one may still sync pods".into());
        };
        let is_old = |pod: &&Pod| {
            !pod.metadata.annotations.contains_key(SWITCHED_POD)
                && !["Succeeded", "Failed"].contains(&&*pod.status.phase)
        };
        let name = &replicas.items.iter().find(is_old)?.metadata.name;
        Some(format!(
            "vcluster's pod {name} is from before the switch, so nothing is written until it has gone"
        ))
    }

    fn selector(&self) -> String {
        format!("metadata.name={}", self.name)
    }

    /// Unlike a get, a list gives a version to watch from even if the Secret is missing. But a server
    /// whose watch cache is down, as for one Secret that it cannot decrypt, answers only the get.
    async fn fetch(&self) -> Result<(Option<Secret>, Option<String>), Error> {
        let fetch = async {
            let only = ListParams::default().fields(&self.selector());
            match self.ask::<List<Secret>>(self.secrets.list(&only)).await {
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
