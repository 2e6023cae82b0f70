//! Stacks kube's layers for TLS, the address, credentials and impersonation on three connection pools.
//!
//! kube's `ClientBuilder` stacks the same layers, but offers no `TCP_NODELAY`, no HTTP/2 pings and no
//! idle limit for the pool. There are no retries and no read timeout here, since the library has its own.

use std::time::Duration;

use http::HeaderValue;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client as HttpClient,
        connect::{Connect, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{AuthError, Body, ConfigExt, RustlsTlsError},
};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, service_fn, util::BoxCloneSyncService};

use super::kubeconfig::ClientConfig;
use crate::panics;

pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Incoming>, BoxError>;

/// An HTTP/2 connection is pinged after it has been quiet for this long.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// The connection is closed if a ping gets no answer in this time.
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// A request's extension of this type chooses its connection.
#[derive(Clone, Copy)]
pub enum Pool {
    Plain,
    /// These requests go over HTTP/2 with pings, if the server speaks that.
    Pinged,
    /// Each of these requests may keep an HTTP/1.1 connection for hours, or upgrade it.
    Streams,
}

pub async fn build(client_config: ClientConfig) -> Result<Transport, BoxError> {
    // kube runs an auth-provider's command on the calling thread.
    let may_block = client_config.config.auth_info.auth_provider.is_some();
    let build = move || panics::catch(|| assemble(&client_config))?;
    if may_block {
        tokio::task::spawn_blocking(build).await?
    } else {
        build()
    }
}

fn assemble(ClientConfig { config, proxy, .. }: &ClientConfig) -> Result<Transport, BoxError> {
    let user = &config.auth_info;
    let token = user.token.iter().map(ExposeSecret::expose_secret);
    let id_token = user
        .auth_provider
        .iter()
        .filter_map(|provider| provider.config.get("id-token"));
    // kube would panic on a token that cannot be a header value.
    if token
        .chain(id_token.map(String::as_str))
        .any(|token| HeaderValue::from_str(token).is_err())
    {
        return Err("its token holds a line break or another control character".into());
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // A followed log can be quiet for hours, and only these probes then show that its server has gone.
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_connect_timeout(Some(Duration::from_secs(3)));
    let direct = config
        .rustls_https_connector_with_connector(tcp.clone())
        .map_err(reword_error)?;
    match proxy {
        None => stack(config, tcp),
        // As with kubectl, an https proxy needs a certificate that the cluster's CA signed.
        Some(proxy) => stack(config, proxy.connector(direct)?),
    }
}

fn stack<C>(config: &Config, connector: C) -> Result<Transport, BoxError>
where
    C: Clone,
    HttpsConnector<C>: Connect + Clone + Send + Sync + 'static,
{
    let tls = config.rustls_client_config().map_err(reword_error)?;
    let https = || {
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls.clone())
            .https_or_http();
        Ok::<_, BoxError>(match config.tls_server_name.clone() {
            Some(name) => {
                https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?))
            }
            None => https,
        })
    };
    let mut http1 = HttpClient::builder(TokioExecutor::new());
    // Idle connections are closed early, because a request on one that has silently died waits for its whole timeout.
    (http1.pool_timer(TokioTimer::new())).pool_idle_timeout(Duration::from_secs(15));
    // A connection keeps the buffer that a list has grown. The limit also bounds how much of a log waits in memory
    // for a slow reader.
    http1.http1_max_buf_size(32 << 10);
    let [plain, streams] = [https()?, https()?]
        .map(|https| http1.build(https.enable_http1().wrap_connector(connector.clone())));
    let pinged = HttpClient::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        // The window sizes limit how much of a list response can wait in memory.
        .http2_initial_stream_window_size(256 << 10)
        .http2_initial_connection_window_size(1 << 20)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .build(https()?.enable_all_versions().wrap_connector(connector));
    let http = service_fn(
        move |request: http::Request<Body>| match request.extensions().get() {
            Some(Pool::Pinged) => pinged.request(request),
            Some(Pool::Streams) => streams.request(request),
            Some(Pool::Plain) | None => plain.request(request),
        },
    );
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(reword_error)?)
        .layer(config.extra_headers_layer().map_err(reword_error)?);
    Ok(BoxCloneSyncService::new(
        stack.map_err(BoxError::from).service(http),
    ))
}

/// Rewords those of kube's errors that mislead, or that quote a credential.
fn reword_error(error: kube::Error) -> BoxError {
    match &error {
        // rustls gives this cause no type that could be matched, so the text is searched.
        kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(cause))
            if format!("{cause:?}").contains("UnsupportedCertVersion") =>
        {
            "its client certificate is X.509 v1, and only v3 is supported: \
             issue it again with an extension, such as extendedKeyUsage=clientAuth"
                .into()
        }
        kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => {
            "its client certificate or key is not valid PEM".into()
        }
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            format!("its auth-provider's command {cmd} failed: {}", out.status).into()
        }
        kube::Error::HttpError(_) => {
            "a user, UID, group or extra that it impersonates holds a control character".into()
        }
        _ => error.into(),
    }
}
