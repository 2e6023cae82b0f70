//! A client whose kubeconfig may be missing at first, and may be replaced at any time.

mod files;
mod kubeconfig;
mod plugin;
mod proxy;
mod reconnect;
mod transport;

use std::{panic::AssertUnwindSafe, path::PathBuf, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use kube::{Client, client::Body};
use tokio::sync::watch;
use tower::{BoxError, ServiceExt};

use self::{
    reconnect::{Cluster, Reconnector},
    transport::{Pool, Transport},
};
use crate::panics;

#[derive(Clone)]
pub struct Connection(Arc<Reconnector>);

impl Connection {
    /// Watches the kubeconfig for the rest of the process. Without one, the pod's own service account is
    /// used. `server` replaces the server in the kubeconfig.
    pub fn open(kubeconfig: Option<PathBuf>, server: Option<String>) -> Self {
        let reconnector = Arc::new(Reconnector {
            kubeconfig,
            server,
            transport: watch::Sender::default(),
            cluster: watch::Sender::default(),
        });
        let connection = Self(reconnector.clone());
        tokio::spawn(async move { panics::restart_on_panic(|| reconnector.run()).await });
        connection
    }

    /// Waits for the first attempt to connect, which takes as long as an exec plugin does.
    pub async fn first_attempt(&self) {
        drop(self.transport().await);
    }

    /// Returns a client. While there is no usable kubeconfig, each of its requests fails with the reason.
    pub fn client(&self) -> Client {
        self.client_of(Pool::Plain)
    }

    /// Returns a client that uses HTTP/2 with pings, if the server supports that.
    pub fn pinging_client(&self) -> Client {
        self.client_of(Pool::Pinged)
    }

    /// Returns a client whose connections are for `logs`, `exec` and the like.
    pub fn streaming_client(&self) -> Client {
        self.client_of(Pool::Streams)
    }

    fn client_of(&self, pool: Pool) -> Client {
        let connection = self.clone();
        let service = tower::service_fn(move |mut request: http::Request<Body>| {
            request.extensions_mut().insert(pool);
            connection.clone().send(request)
        });
        Client::new(service, "default")
    }

    async fn send(
        self,
        request: http::Request<Body>,
    ) -> Result<http::Response<impl hyper::body::Body<Data = Bytes, Error = BoxError>>, BoxError>
    {
        let transport = self.transport().await?;
        let cluster = self.0.cluster.subscribe();
        // kube's layers panic on a request that they cannot make, such as one whose URL is too long.
        let reply = AssertUnwindSafe(transport.oneshot(request)).catch_unwind();
        let reply = reply
            .await
            .map_err(|_| "the kubeconfig's server and user make no valid request")??;
        Ok(reply.map(|body| abort_on_server_change(body, cluster)))
    }

    async fn transport(&self) -> Result<Transport, BoxError> {
        let mut transport = self.0.transport.subscribe();
        loop {
            if let Some(outcome) = transport.borrow_and_update().clone() {
                return Ok(outcome?);
            }
            transport.changed().await?;
        }
    }
}

/// Aborts a response when the kubeconfig changes to another server.
///
/// A watch would otherwise go on feeding the old cluster's objects to writes that reach the new
/// one. After an aborted watch, the syncer holds its writes until it has checked the pairing again.
fn abort_on_server_change(
    body: Incoming,
    cluster: watch::Receiver<Option<Cluster>>,
) -> impl hyper::body::Body<Data = Bytes, Error = BoxError> {
    StreamBody::new(stream::unfold(
        (body, cluster),
        |(mut body, mut cluster)| async move {
            let frame = tokio::select! {
                biased;
                Ok(()) = cluster.changed() => Err("the kubeconfig now names another server".into()),
                frame = body.frame() => frame?.map_err(BoxError::from),
            };
            Some((frame, (body, cluster)))
        },
    ))
}
