//! What is no request of the kubelet's API is refused, and costs little.

use std::sync::Arc;

use e2e::{PATIENCE, Stage, eventually};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Port, administrator, own_authority, peak_memory, prepare};

/// Returns what the syncer says until it closes the connection.
async fn last_words(mut connection: impl AsyncRead + Unpin) -> String {
    let mut said = Vec::new();
    let closed = tokio::time::timeout(PATIENCE, connection.read_to_end(&mut said)).await;
    assert!(closed.is_ok(), "the connection stays open");
    String::from_utf8_lossy(&said).into()
}

#[tokio::test]
async fn bad_input_is_refused_and_a_crowd_of_it_keeps_no_caller_out() {
    let stage = Stage::exclusive().await;
    prepare(&stage).await;
    let syncer = stage.launch().kubelet_api().start().await;
    let (address, mut roots) = (
        syncer.launch().tls_address(),
        rustls::RootCertStore::empty(),
    );
    roots
        .add(CertificateDer::from_pem_slice(own_authority(&stage).await.as_bytes()).unwrap())
        .unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(super::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tls = TlsConnector::from(Arc::new(tls));
    let send = async |bytes: &[u8]| {
        let mut connection = tls
            .connect(address.ip().into(), TcpStream::connect(address).await?)
            .await?;
        // The syncer may close before it has read all.
        connection
            .write_all(bytes)
            .await
            .and(connection.flush().await)
            .ok();
        std::io::Result::Ok(connection)
    };

    let mut plain = TcpStream::connect(address).await.unwrap();
    plain
        .write_all(b"GET /pods HTTP/1.1\r\n\r\n")
        .await
        .unwrap();
    assert!(last_words(plain).await.contains("takes only HTTPS"));

    // No body is sent, so each answer shows that the syncer did not wait for one.
    let huge = "Content-Length: 10000000000";
    for (request, code) in [
        ("GET /configz HTTP/1.1".to_owned(), 404),
        ("PUT /pods HTTP/1.1".into(), 405),
        (format!("POST /exec/a/b/c HTTP/1.1\r\n{huge}"), 413),
        (
            "GET /pods HTTP/1.1\r\nTransfer-Encoding: chunked".into(),
            413,
        ),
        (format!("POST /admit/guess HTTP/1.1\r\n{huge}"), 413),
        (
            "POST /admit/guess HTTP/1.1\r\nContent-Length: 100".into(),
            404,
        ),
        ("\0\u{1}\u{2}".into(), 400),
    ] {
        let said = last_words(send(format!("{request}\r\n\r\n").as_bytes()).await.unwrap()).await;
        assert!(
            said.starts_with(&format!("HTTP/1.1 {code} ")),
            "{request}: {said}"
        );
    }
    let endless = format!("GET /pods HTTP/1.1\r\nX: {}", "x".repeat(1 << 20));
    last_words(send(endless.as_bytes()).await.unwrap()).await;
    let refusals = async |reason| {
        syncer
            .metric("pod_syncer_port_refusals_total", &[("reason", reason)])
            .await
    };
    eventually("both bad heads are counted", async || {
        (refusals("http").await == 2.0).then_some(())
    })
    .await;

    // More connections than the port takes stall, some before TLS and some just short of the largest head.
    let (mut silent, mut stalled) = (Vec::new(), Vec::new());
    for _ in 0..150 {
        silent.push(TcpStream::connect(address).await.unwrap());
        stalled.extend(send(&endless.as_bytes()[..60 << 10]).await);
    }
    let port = Port::of(&stage, &administrator(&stage)).await;
    let is_served = async || {
        port.request(http::Method::GET, "/healthz")
            .send()
            .await
            .ok()
    };
    assert_eq!(
        eventually("a caller is served", is_served).await.status(),
        200
    );
    for connection in silent {
        assert_eq!(last_words(connection).await, "");
    }
    for connection in stalled {
        assert_eq!(last_words(connection).await, "");
    }
    assert!(refusals("timeout").await >= 150.0);
    // The chart's limit is 256 MiB, of which 128 are for all but the caches.
    assert!(peak_memory(&syncer) < 128, "{} MiB", peak_memory(&syncer));
}
