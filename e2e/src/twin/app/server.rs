//! The ports of `e2e app serve`, and its routes.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio_rustls::TlsAcceptor;

use super::{admission, aggregated, conversion};

pub(super) async fn serve(tls: Option<&Path>) -> Result<()> {
    let tls = tls.map(acceptor).transpose()?;
    let https = async {
        let Some(tls) = tls else { return Ok(()) };
        let serve = |stream| {
            let handshake = tls.accept(stream);
            async { http(handshake.await?, 8443).await }
        };
        listen(8443, serve).await
    };
    // A readiness probe asks for 8080, so that opens last.
    tokio::try_join!(
        biased;
        udp(8080),
        https,
        listen(9000, grpc),
        listen(8081, |stream| http(stream, 8081)),
        listen(8080, |stream| http(stream, 8080)),
    )?;
    Ok(())
}

fn acceptor(folder: &Path) -> Result<TlsAcceptor> {
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(folder.join("tls.crt"))?],
            PrivateKeyDer::from_pem_file(folder.join("tls.key"))?,
        )?;
    Ok(Arc::new(config).into())
}

/// An error ends only its connection. It is not printed, since the twins' logs are compared.
async fn listen<F>(port: u16, serve: impl Fn(TcpStream) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0));
    }
}

fn host_name() -> String {
    std::env::var("HOSTNAME").unwrap_or_default()
}

async fn udp(port: u16) -> Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
    let answer = format!("{} {port} UDP\n", host_name());
    loop {
        let (_, caller) = socket.recv_from(&mut [0; 64]).await?;
        socket.send_to(answer.as_bytes(), caller).await?;
    }
}

/// Answers every call as a health check that passes.
async fn grpc(stream: TcpStream) -> Result<()> {
    /// An uncompressed message of two bytes, whose first field is 1, for `SERVING`.
    const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];
    let answer = |request: Request<Incoming>| async {
        request.collect().await?;
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from(0));
        let trailers = std::future::ready(Some(Ok::<_, Infallible>(trailers)));
        let body = Full::new(Bytes::from_static(SERVING)).with_trailers(trailers);
        let reply = Response::builder().header(header::CONTENT_TYPE, "application/grpc");
        anyhow::Ok(reply.body(body)?)
    };
    let server = http2::Builder::new(TokioExecutor::new());
    let connection = server.serve_connection(TokioIo::new(stream), service_fn(answer));
    Ok(connection.await?)
}

async fn http(stream: impl AsyncRead + AsyncWrite + Unpin, port: u16) -> Result<()> {
    let service = service_fn(|request| answer(request, port));
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}

/// Any path that has no route is answered with the pod's name, the port, and what was asked.
async fn answer(request: Request<Incoming>, port: u16) -> Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let json = |code, body: Value| (code, "application/json", body.to_string());
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let (code, content_type, body) = match &segments[..] {
        ["admit", action @ ..] => json(200, admission::review(action, &body).await?),
        ["convert"] => json(200, conversion::review(&body)),
        ["apis" | "openapi", ..] => {
            let (code, reply) = aggregated::answer(&head, &segments, body).await?;
            json(code, reply)
        }
        // An API server's proxy rewrites the links in a page.
        ["page"] => (200, "text/html", "<a href=\"/next\">next</a>\n".into()),
        _ => {
            let echo = format!("{} {port} {} {}\n", host_name(), head.method, head.uri);
            (200, "text/plain", echo)
        }
    };
    let reply = Response::builder().status(code);
    Ok(reply
        .header(header::CONTENT_TYPE, content_type)
        .body(body)?)
}
