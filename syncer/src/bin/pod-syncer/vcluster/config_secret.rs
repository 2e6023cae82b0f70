//! Reads vcluster's config from its Secret, and holds the syncer's writes while vcluster still syncs pods.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, time::Duration};

use backon::BackoffBuilder;
use futures::TryStreamExt;
use k8s_openapi::ByteString;
use kube::{
    Client,
    api::{GetParams, ListParams, WatchEvent, WatchParams},
    core::{Request, request},
};
use pod_syncer::Handle;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};

use super::{POD_ANNOTATIONS, SWITCHED_POD};
use crate::{BACKOFF, BACKOFF_RESET, helm::Values, panics, yaml};

const CHECK: &str = "vcluster";
/// Each read needs this limit, because the client has no timeouts of its own.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The start waits this long for the config before it holds writes, because a hold is logged as an error.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(3);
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

/// k8s-openapi's `Secret` is not used, because it fails to parse deeply nested `managedFields`.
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

/// vcluster's chart keeps the config in the host Secret `vc-config-NAME`.
pub struct ConfigSecret {
    host: Client,
    secrets: Request,
    pods: Request,
    name: String,
    /// This label selector finds vcluster's own pods. No tenant's pod can have the label `release` on the host.
    replicas: String,
}

impl ConfigSecret {
    pub fn new(host: Client, host_namespace: &str, cluster: &str) -> Self {
        Self {
            host,
            secrets: Request::new(format!("/api/v1/namespaces/{host_namespace}/secrets")),
            pods: Request::new(format!("/api/v1/namespaces/{host_namespace}/pods")),
            name: format!("vc-config-{cluster}"),
            replicas: format!("app=vcluster,release={cluster}"),
        }
    }

    /// Returns the config, or `None` if there is no vcluster.
    pub async fn read(&self) -> Result<Option<Values>, Error> {
        self.parse(self.fetch().await?.0)
    }

    /// Reads the config once, and holds the syncer's writes unless it shows that they are safe. The returned
    /// future then holds and releases them as the config changes.
    pub async fn hold_writes(self, handle: Handle) -> impl Future<Output = Infallible> {
        let first = timeout(FIRST_READ_TIMEOUT, self.update_hold(&handle)).await;
        if matches!(first, Err(_) | Ok(Err(Error::Unavailable(..)))) {
            handle.hold(CHECK, "its config has not been read yet");
        }
        let version = first.ok().and_then(Result::ok).flatten();
        async move { panics::restart_on_panic(|| self.watch(&handle, version.clone())).await }
    }

    async fn watch(&self, handle: &Handle, mut version: Option<String>) -> Infallible {
        let limit = Duration::from_secs(WATCH_SECONDS.into()) + READ_TIMEOUT;
        let mut backoff = BACKOFF.build();
        loop {
            let started = Instant::now();
            let changed = match &version {
                Some(version) => matches!(
                    timeout(limit, self.changes_after(version)).await,
                    Ok(Ok(true))
                ),
                None => false,
            };
            if started.elapsed() > BACKOFF_RESET {
                backoff = BACKOFF.build();
            }
            if !changed {
                sleep(backoff.next().unwrap_or(BACKOFF_RESET)).await;
            }
            version = self.update_hold(handle).await.ok().flatten();
        }
    }

    /// Holds or releases writes by the current config, and returns the `resourceVersion` to watch from.
    async fn update_hold(&self, handle: &Handle) -> Result<Option<String>, Error> {
        let listed = self.fetch().await;
        let config = listed.clone().and_then(|(secret, _)| self.parse(secret));
        if let Ok(Some(config)) = &config
            && let Some(why) = self.old_replica(config).await
        {
            handle.hold(CHECK, why);
            // The Secret does not change when that pod ends, so the caller must poll instead of watching.
            return Ok(None);
        }
        match decide(config) {
            Decision::Hold(why) => handle.hold(CHECK, why),
            Decision::Release => handle.release(CHECK),
            Decision::Unchanged => {}
        }
        listed.map(|(_, version)| version)
    }

    /// Returns a reason to hold writes if a vcluster pod from before the switch may still run. The Secret
    /// changes before those pods are replaced, and they sync pods until they end.
    async fn old_replica(&self, config: &Values) -> Option<String> {
        if config.syncs_pods() || config.get(POD_ANNOTATIONS)[SWITCHED_POD].is_null() {
            return None;
        }
        let replicas = self
            .pods
            .list(&ListParams::default().labels(&self.replicas));
        let Ok(Ok(replicas)) = timeout(READ_TIMEOUT, self.request::<List<Pod>>(replicas)).await
        else {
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

    /// Lists the Secret, because a list gives a version to watch from even if the Secret is missing. It falls
    /// back to a get after a 429, which a server sends while its watch cache is down, for example
    /// because it cannot decrypt some Secret.
    async fn fetch(&self) -> Result<(Option<Secret>, Option<String>), Error> {
        let fetch = async {
            let only = ListParams::default().fields(&self.selector());
            match self.request::<List<Secret>>(self.secrets.list(&only)).await {
                Ok(mut list) => Ok((list.items.pop(), list.metadata.resource_version)),
                Err(kube::Error::Api(status)) if status.code == 429 => {
                    Ok((self.get().await?, None))
                }
                Err(error) => Err(error),
            }
        };
        let unavailable = |why: String| Error::Unavailable(self.name.clone(), why);
        match timeout(READ_TIMEOUT, fetch).await {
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
            .request(self.secrets.get(&self.name, &GetParams::default()))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            reply => reply.map(Some),
        }
    }

    async fn request<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> kube::Result<T> {
        self.host
            .request(request.map_err(kube::Error::BuildRequest)?)
            .await
    }

    /// Waits for the Secret to change. It returns false if the watch ends first.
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

    fn parse(&self, secret: Option<Secret>) -> Result<Option<Values>, Error> {
        let Some(text) = secret.and_then(|mut secret| secret.data.remove("config.yaml")) else {
            return Ok(None);
        };
        let documents =
            yaml::parse(&text.0).map_err(|why| Error::Malformed(self.name.clone(), why))?;
        Ok(Some(Values(
            documents.into_iter().next().unwrap_or_default(),
        )))
    }
}

#[derive(Debug, PartialEq)]
enum Decision {
    Hold(String),
    Release,
    Unchanged,
}

fn decide(config: Result<Option<Values>, Error>) -> Decision {
    match config {
        Ok(Some(config)) if config.syncs_pods() => Decision::Hold(
            "vcluster still syncs pods, so nothing is written; \
             set sync.toHost.pods.enabled=false in its values"
                .into(),
        ),
        Ok(_) | Err(Error::Forbidden(_)) => Decision::Release,
        // A running vcluster keeps the config that it started with, which may have pod syncing on.
        Err(error @ Error::Malformed(..)) => {
            Decision::Hold(format!("{error}, so vcluster may still sync pods"))
        }
        Err(Error::Unavailable(..)) => Decision::Unchanged,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_are_held_while_vcluster_may_sync_pods() {
        let pods = |pods| Ok(Some(Values(json!({"sync": {"toHost": {"pods": pods}}}))));
        let secret = || "vc-config-vc".to_owned();

        assert!(matches!(
            decide(pods(json!({"enabled": true}))),
            Decision::Hold(_)
        ));
        assert!(matches!(
            decide(Err(Error::Malformed(secret(), yaml::Error::TooLarge))),
            Decision::Hold(_)
        ));
        assert_eq!(decide(pods(json!({"enabled": false}))), Decision::Release);
        assert_eq!(
            decide(pods(json!({}))),
            Decision::Release,
            "vcluster reads absent as off"
        );
        assert_eq!(decide(Ok(None)), Decision::Release);
        assert_eq!(decide(Err(Error::Forbidden(secret()))), Decision::Release);
        assert_eq!(
            decide(Err(Error::Unavailable(secret(), "503".into()))),
            Decision::Unchanged
        );
    }
}
