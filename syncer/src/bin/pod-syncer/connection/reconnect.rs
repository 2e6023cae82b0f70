//! Makes a new transport whenever a kubeconfig, a file that it names, or its credential changes.

use std::{convert::Infallible, future::pending, path::PathBuf, sync::Arc, time::Duration};

use backon::BackoffBuilder;
use http::StatusCode;
use jiff::Timestamp;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tower::{BoxError, ServiceExt};
use tracing::{error, warn};

use super::{
    files::WatchedFiles,
    kubeconfig::ClientConfig,
    plugin,
    transport::{self, Transport},
};
use crate::{BACKOFF, BACKOFF_RESET};

/// A cluster is identified by its server's address and its CA certificates.
pub type Cluster = (http::Uri, Option<Vec<Vec<u8>>>);

pub struct Reconnector {
    /// Without a kubeconfig, the pod's own service account is used.
    pub kubeconfig: Option<PathBuf>,
    /// This URL replaces the server in the kubeconfig.
    pub server: Option<String>,
    /// This is `None` until the first attempt to connect has ended.
    pub transport: watch::Sender<Option<Result<Transport, String>>>,
    /// This is the cluster that the last usable kubeconfig named.
    pub cluster: watch::Sender<Option<Cluster>>,
}

impl Reconnector {
    pub async fn run(&self) -> Infallible {
        let Some(path) = &self.kubeconfig else {
            return self.keep_connected(ClientConfig::in_cluster).await;
        };
        loop {
            let mut files = WatchedFiles::default();
            let client_config = ClientConfig::read(path, self.server.as_deref(), &mut files)
                .map_err(|why| why.to_string());
            tokio::select! {
                never = self.keep_connected(|| Ok(client_config.clone()?)) => match never {},
                () = files.changed() => {}
            }
        }
    }

    /// Connects, and connects again after a failure or when a plugin's credential must be renewed.
    async fn keep_connected(
        &self,
        client_config: impl Fn() -> Result<ClientConfig, BoxError>,
    ) -> Infallible {
        let mut backoff = BACKOFF.build();
        let mut valid_until = None;
        loop {
            let started = Instant::now();
            match async { self.connect(client_config()?).await }.await {
                Ok(None) => return pending().await,
                Ok(Some(PluginCredential {
                    expires,
                    unauthorized,
                })) => {
                    // The credential is renewed before it expires, so that no request fails.
                    let renewal = expires.map_or(Duration::MAX, |end| time_until(end) / 5 * 4);
                    valid_until = tokio::select! {
                        () = sleep(renewal) => expires,
                        () = unauthorized.notified() => None,
                    };
                    // A plugin may return the same credential until it expires, so in its last second
                    // the renewals back off.
                    if valid_until.is_some() && renewal >= Duration::from_secs(1) {
                        continue;
                    }
                }
                Err(why) if valid_until.is_some_and(|end| end > Timestamp::now()) => {
                    warn!(
                        why = self.error_message(&why),
                        "keeping the credential until it expires"
                    );
                }
                Err(why) => self.fail(self.error_message(&why)),
            }
            if started.elapsed() > BACKOFF_RESET {
                backoff = BACKOFF.build();
            }
            sleep(backoff.next().unwrap_or(BACKOFF_RESET)).await;
        }
    }

    /// Publishes a new transport. If a plugin gave its credential, this returns when to renew that.
    async fn connect(
        &self,
        mut client_config: ClientConfig,
    ) -> Result<Option<PluginCredential>, BoxError> {
        let credential = match &client_config.plugin {
            Some(plugin) => Some(PluginCredential {
                expires: plugin::log_in(plugin, &mut client_config.config.auth_info).await?,
                unauthorized: Arc::default(),
            }),
            None => None,
        };
        let config = &client_config.config;
        let cluster = Some((config.cluster_url.clone(), config.root_cert.clone()));
        let mut transport = transport::build(client_config).await?;
        if let Some(credential) = &credential {
            transport = credential.notify_on_401(transport);
        }
        if *self.cluster.borrow() != cluster {
            self.cluster.send_replace(cluster);
        }
        self.transport.send_replace(Some(Ok(transport)));
        Ok(credential)
    }

    /// Makes each request fail with the reason.
    fn fail(&self, why: String) {
        let before = self.transport.send_replace(Some(Err(why.clone())));
        // At the start, `/readyz` gives the reason. Later the open watches keep working and it may stay
        // ready, so the reason is logged.
        let has_worked = self.cluster.borrow().is_some();
        if has_worked && !matches!(before, Some(Err(said)) if said == why) {
            error!(why, "new requests will fail");
        }
    }

    fn error_message(&self, why: &BoxError) -> String {
        match &self.kubeconfig {
            Some(path) => format!("cannot use the kubeconfig {}: {why}", path.display()),
            None => format!("not in a cluster, so pass --host-kubeconfig: {why}"),
        }
    }
}

/// A plugin's credential is used until it expires or the server answers 401.
struct PluginCredential {
    expires: Option<Timestamp>,
    unauthorized: Arc<Notify>,
}

impl PluginCredential {
    /// This also covers an expired client certificate, which an API server accepts in the TLS handshake
    /// and then answers with 401.
    fn notify_on_401(&self, transport: Transport) -> Transport {
        let unauthorized = self.unauthorized.clone();
        Transport::new(transport.map_response(move |reply: http::Response<_>| {
            if reply.status() == StatusCode::UNAUTHORIZED {
                unauthorized.notify_one();
            }
            reply
        }))
    }
}

fn time_until(moment: Timestamp) -> Duration {
    let span = moment.duration_since(Timestamp::now());
    span.try_into().unwrap_or_default()
}
