//! A client whose kubeconfig may be missing at first, and may be replaced at any time.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use futures::{
    TryFutureExt,
    future::{Either, ready},
    stream,
};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::{Client as HttpClient, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::sync::watch;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Incoming>, BoxError>;
/// A server's address, and the authorities that vouch for it.
type Cluster = (http::Uri, Option<Vec<Vec<u8>>>);

pub struct Connection {
    /// `None` for the pod's own service account, whose token kube reads again by itself.
    kubeconfig: Option<PathBuf>,
    /// The files that `transport` was made from, as they were then.
    files: Vec<(PathBuf, Option<Vec<u8>>)>,
    transport: watch::Sender<Result<Transport, String>>,
    /// Where the last usable kubeconfig led.
    cluster: watch::Sender<Option<Cluster>>,
}

impl Connection {
    pub async fn open(kubeconfig: Option<PathBuf>) -> Self {
        let mut connection = Self {
            kubeconfig,
            files: Vec::new(),
            transport: watch::Sender::new(Err(String::new())),
            cluster: watch::Sender::default(),
        };
        connection.load().await;
        connection
    }

    /// While there is no usable kubeconfig, each of its requests fails with the reason.
    pub fn client(&self) -> Client {
        let (transport, cluster) = (self.transport.subscribe(), self.cluster.subscribe());
        let service = tower::service_fn(move |request| match &*transport.borrow() {
            Ok(transport) => {
                let mut cluster = cluster.clone();
                cluster.mark_unchanged();
                let reply = transport.clone().oneshot(request);
                Either::Left(reply.map_ok(|reply| reply.map(|body| until_moved(body, cluster))))
            }
            Err(why) => Either::Right(ready(Err(BoxError::from(why.clone())))),
        });
        Client::new(service, "default")
    }

    pub async fn keep_current(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let broken = self.transport.borrow().is_err();
            if broken
                || self
                    .files
                    .iter()
                    .any(|(path, content)| fs::read(path).ok() != *content)
            {
                self.load().await;
            }
        }
    }

    async fn load(&mut self) {
        self.files.clear();
        let transport = match self.kubeconfig.clone() {
            Some(path) => self
                .read(&path)
                .await
                .map_err(|why| format!("cannot use the kubeconfig {}: {why}", path.display())),
            None => Config::incluster()
                .map_err(BoxError::from)
                .and_then(|config| transport(&config))
                .map_err(|why| format!("not in a cluster, so pass --host-kubeconfig: {why}")),
        };
        self.transport.send_modify(|current| *current = transport);
    }

    async fn read(&mut self, path: &Path) -> Result<Transport, BoxError> {
        self.files.push((path.into(), Some(fs::read(path)?)));
        // A YAML error quotes the line, which may hold a key or a token.
        let kubeconfig = Kubeconfig::read_from(path)
            .map_err(|_| "it is not YAML in the form of a kubeconfig")?;
        let authorities = kubeconfig
            .clusters
            .iter()
            .filter_map(|named| named.cluster.as_ref())
            .map(|cluster| &cluster.certificate_authority);
        let identities = kubeconfig
            .auth_infos
            .iter()
            .filter_map(|named| named.auth_info.as_ref())
            .flat_map(|user| [&user.client_certificate, &user.client_key]);
        self.files.extend(
            authorities
                .chain(identities)
                .flatten()
                .map(|file| (file.into(), fs::read(file).ok())),
        );
        let config =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let transport = transport(&config)?;
        let cluster = Some((config.cluster_url, config.root_cert));
        if *self.cluster.borrow() != cluster {
            self.cluster.send_replace(cluster);
        }
        Ok(transport)
    }
}

/// Breaks a reply off when the kubeconfig comes to name another server.
///
/// A watch would otherwise go on feeding the old cluster's objects to writes that reach the new
/// one. A broken watch holds the writes until the pairing has been checked.
fn until_moved(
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

/// kube's own stack, less its retries and with `TCP_NODELAY`.
fn transport(config: &Config) -> Result<Transport, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(3)));
    let http = HttpClient::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        // A connection that has gone silent while idle costs a request its whole timeout.
        .pool_idle_timeout(Duration::from_secs(15))
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?);
    Ok(BoxCloneSyncService::new(
        stack.map_err(BoxError::from).service(http),
    ))
}
