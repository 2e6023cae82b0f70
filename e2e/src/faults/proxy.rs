//! A loopback proxy before one API server, which misbehaves when told to.
//!
//! It ends TLS with the server's own certificate, so a client needs only another address, and a
//! bearer token: a client certificate does not get through.

use std::fs;
use std::future::pending;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reqwest::Body;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::listener::Listener;
use crate::ControlPlane;

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its method.
    pub method: Method,
    /// Its path, without the query.
    pub path: String,
    /// Its query, as it was sent.
    pub query: String,
    /// When it arrived.
    pub at: Instant,
}

impl Call {
    /// Whether it asks for a change.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }
}

/// What befalls one request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The proxy answers 200 with this, in the server's place.
    Answer(Value),
    /// The proxy answers with a `Status` of this code.
    Fail(u16),
    /// The proxy answers 429, with this `Retry-After` in seconds.
    Throttle(u64),
    /// The connection is closed, and the server hears nothing.
    Close,
    /// Nothing happens, for ever.
    Hang,
    /// The server gets it at once, and its reply is this late.
    DelayReply(Duration),
    /// The server gets it, and its reply never comes.
    LoseReply,
}

/// How the connections that are open come to an end.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Cut,
    Silence,
}

type Script = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

/// It passes everything on until it is told otherwise. Dropping it closes its connections.
pub struct Proxy {
    listener: Listener,
    shared: Arc<Shared>,
}

struct Shared {
    server: SocketAddr,
    http: reqwest::Client,
    tls: TlsAcceptor,
    script: Mutex<Script>,
    calls: Mutex<Vec<Call>>,
    endings: watch::Sender<Ending>,
}

impl Proxy {
    /// Starts one before that plane's API server.
    pub async fn before(plane: &ControlPlane) -> Result<Self> {
        let authority = fs::read(plane.dir().join("ca.crt"))?;
        let http = reqwest::Client::builder()
            .tls_certs_only([reqwest::Certificate::from_pem(&authority)?])
            .no_proxy()
            .build()?;
        let shared = Arc::new(Shared {
            server: plane.address(),
            http,
            tls: tls_of(plane)?,
            script: Mutex::new(Box::new(|_| None)),
            calls: Mutex::default(),
            endings: watch::Sender::new(Ending::Cut),
        });
        let serving = shared.clone();
        let listener = Listener::start(move |stream| serving.clone().serve(stream)).await?;
        Ok(Self { listener, shared })
    }

    /// For a kubeconfig's `server`.
    pub fn url(&self) -> String {
        format!("https://{}", self.listener.address)
    }

    /// From now on `script` says what befalls each new request. `None` passes it on.
    pub fn inject(&self, script: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.shared.script.lock().unwrap() = Box::new(script);
    }

    /// Passes each new request on again.
    pub fn heal(&self) {
        self.inject(|_| None);
    }

    /// Closes the connections that are open, and so ends every watch.
    pub fn cut_connections(&self) {
        self.shared.endings.send_replace(Ending::Cut);
    }

    /// The connections that are open stay so, and carry nothing any more. New ones work.
    pub fn silence_connections(&self) {
        self.shared.endings.send_replace(Ending::Silence);
    }

    /// The requests so far that are `wanted`, oldest first.
    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let calls = self.shared.calls.lock().unwrap();
        calls.iter().filter(|call| wanted(call)).cloned().collect()
    }
}

impl Shared {
    /// An error is the client's going away, or a fault at work.
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let mut endings = self.endings.subscribe();
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(self.tls.accept(stream).await?);
        let service = service_fn(|request| self.clone().answer(request));
        let mut connection = pin!(http1::Builder::new().serve_connection(stream, service));
        tokio::select! {
            biased;
            _ = endings.changed() => {}
            ended = &mut connection => return Ok(ended?),
        }
        if *endings.borrow() == Ending::Silence {
            pending::<()>().await;
        }
        Ok(())
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let call = Call {
            method: request.method().clone(),
            path: request.uri().path().into(),
            query: request.uri().query().unwrap_or_default().into(),
            at: Instant::now(),
        };
        // A reply to a request that is half read would close the connection.
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
        let fault = self.script.lock().unwrap()(&call);
        self.calls.lock().unwrap().push(call);
        let reply = Response::builder().header(header::CONTENT_TYPE, "application/json");
        Ok(match fault {
            None => self.forward(request).await?,
            Some(Fault::Answer(body)) => reply.body(body.to_string().into())?,
            Some(Fault::Fail(code)) => reply.status(code).body(status(code))?,
            Some(Fault::Throttle(seconds)) => reply
                .status(429)
                .header(header::RETRY_AFTER, seconds)
                .body(status(429))?,
            Some(Fault::Close) => bail!("closed on purpose"),
            Some(Fault::Hang) => pending().await,
            Some(Fault::DelayReply(delay)) => {
                let reply = self.forward(request).await?;
                tokio::time::sleep(delay).await;
                reply
            }
            Some(Fault::LoseReply) => {
                self.forward(request).await?;
                pending().await
            }
        })
    }

    async fn forward(&self, request: Request<Body>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let url = format!("https://{}{}", self.server, head.uri);
        let request = self.http.request(head.method, url).headers(head.headers);
        // A write that has been sent lands, even if its sender has died since.
        let reply = tokio::spawn(request.body(body).send()).await??;
        let (mut head, body) = Response::from(reply).into_parts();
        head.version = http::Version::HTTP_11;
        Ok(Response::from_parts(head, body))
    }
}

/// Ends TLS with the certificate of that plane's API server.
pub fn tls_of(plane: &ControlPlane) -> Result<TlsAcceptor> {
    let file = |name| fs::read(plane.dir().join(name));
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    let tls = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(&file("server.crt")?)?],
            PrivateKeyDer::from_pem_slice(&file("server.key")?)?,
        )?;
    Ok(Arc::new(tls).into())
}

fn status(code: u16) -> Body {
    let message = "injected by the proxy";
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message})
        .to_string()
        .into()
}
