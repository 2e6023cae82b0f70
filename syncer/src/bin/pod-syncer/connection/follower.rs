//! Makes a new transport whenever a kubeconfig, a file that it names, or its credential changes.

use std::{convert::Infallible, future::pending, path::PathBuf, sync::Arc, time::Duration};

use http::StatusCode;
use jiff::Timestamp;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tower::{BoxError, ServiceExt};
use tracing::{error, warn};

use super::{
    files::Files,
    kubeconfig::Access,
    plugin,
    transport::{self, Transport},
};
use crate::backoff::Backoff;

/// A server's address, and the authorities that vouch for it.
pub type Cluster = (http::Uri, Option<Vec<Vec<u8>>>);

pub struct Follower {
    /// `None` for the pod's own service account.
    pub kubeconfig: Option<PathBuf>,
    /// In place of the kubeconfig's.
    pub server: Option<String>,
    /// `None` until the first attempt has ended.
    pub transport: watch::Sender<Option<Result<Transport, String>>>,
    /// Where the last usable kubeconfig led.
    pub cluster: watch::Sender<Option<Cluster>>,
}

impl Follower {
    pub async fn follow(&self) -> Infallible {
        let Some(path) = &self.kubeconfig else {
            return self.keep_connected(Access::in_cluster).await;
        };
        loop {
            let mut files = Files::default();
            let access = Access::read(path, self.server.as_deref(), &mut files)
                .map_err(|why| why.to_string());
            tokio::select! {
                never = self.keep_connected(|| Ok(access.clone()?)) => match never {},
                () = files.changed() => {}
            }
        }
    }

    /// Connects, and does so again for as long as that fails or a plugin's credential runs out.
    async fn keep_connected(&self, access: impl Fn() -> Result<Access, BoxError>) -> Infallible {
        let mut backoff = Backoff::new();
        let mut good_until = None;
        loop {
            match async { self.connect(access()?).await }.await {
                Ok(None) => return pending().await,
                Ok(Some(Login { expires, refused })) => {
                    // The next credential comes before this one ends, so that no request fails.
                    let renewal = expires.map_or(Duration::MAX, |end| time_until(end) / 5 * 4);
                    good_until = tokio::select! {
                        () = sleep(renewal) => expires,
                        () = refused.notified() => None,
                    };
                    // A plugin may give the same credential again, however little is left of it.
                    if good_until.is_some() && renewal >= Duration::from_secs(1) {
                        continue;
                    }
                }
                Err(why) if good_until.is_some_and(|end| end > Timestamp::now()) => {
                    warn!(
                        why = self.complaint(&why),
                        "keeping the credential until it expires"
                    );
                }
                Err(why) => self.fail(self.complaint(&why)),
            }
            backoff.pause().await;
        }
    }

    /// Returns a login if a plugin gave the credential.
    async fn connect(&self, mut access: Access) -> Result<Option<Login>, BoxError> {
        let login = match &access.plugin {
            Some(plugin) => Some(Login {
                expires: plugin::log_in(plugin, &mut access.config.auth_info).await?,
                refused: Arc::default(),
            }),
            None => None,
        };
        let config = &access.config;
        let cluster = Some((config.cluster_url.clone(), config.root_cert.clone()));
        let mut transport = transport::build(access).await?;
        if let Some(login) = &login {
            transport = login.watch_replies(transport);
        }
        if *self.cluster.borrow() != cluster {
            self.cluster.send_replace(cluster);
        }
        self.transport.send_replace(Some(Ok(transport)));
        Ok(login)
    }

    /// Makes each request fail with the reason.
    fn fail(&self, why: String) {
        let before = self.transport.send_replace(Some(Err(why.clone())));
        // At the start a failing check says why. Later the open watches go on, so none may fail.
        let has_worked = self.cluster.borrow().is_some();
        if has_worked && !matches!(before, Some(Err(said)) if said == why) {
            error!(why, "new requests will fail");
        }
    }

    fn complaint(&self, why: &BoxError) -> String {
        match &self.kubeconfig {
            Some(path) => format!("cannot use the kubeconfig {}: {why}", path.display()),
            None => format!("not in a cluster, so pass --host-kubeconfig: {why}"),
        }
    }
}

/// What ends the use of a plugin's credential.
struct Login {
    expires: Option<Timestamp>,
    refused: Arc<Notify>,
}

impl Login {
    /// An API server takes an expired client certificate in the handshake, and answers 401 too.
    fn watch_replies(&self, transport: Transport) -> Transport {
        let refused = self.refused.clone();
        Transport::new(transport.map_response(move |reply: http::Response<_>| {
            if reply.status() == StatusCode::UNAUTHORIZED {
                refused.notify_one();
            }
            reply
        }))
    }
}

fn time_until(moment: Timestamp) -> Duration {
    let span = moment.duration_since(Timestamp::now());
    span.try_into().unwrap_or_default()
}
