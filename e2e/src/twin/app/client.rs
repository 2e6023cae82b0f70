//! The requests that neither `kubectl` nor busybox can send.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode, header};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UdpSocket;

use crate::PATIENCE;
use crate::object::text;

/// A step that waits for an answer tries again after this.
const UDP_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn udp(address: &str) -> Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    socket.connect(address).await?;
    socket.send(b"hello").await?;
    let mut answer = [0; 256];
    let length = tokio::time::timeout(UDP_TIMEOUT, socket.recv(&mut answer)).await;
    let length = length.context("no answer came")??;
    print!("{}", String::from_utf8_lossy(&answer[..length]));
    Ok(())
}

pub(super) async fn request(method: Method, path: &str) -> Result<()> {
    let reply = to_api_server(method, path)?.send().await?;
    let line = format!("{} {}", reply.status().as_u16(), {
        match reply.headers().get(header::LOCATION) {
            Some(location) => location.to_str()?.to_owned(),
            None => reply.text().await?,
        }
    });
    println!("{}", line.trim_end());
    Ok(())
}

pub(super) async fn websocket(protocol: &str, path: &str) -> Result<()> {
    let request = to_api_server(Method::GET, path)?
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, BASE64_STANDARD.encode([0; 16]))
        .header(header::SEC_WEBSOCKET_PROTOCOL, protocol);
    let reply = request.send().await?;
    let status = reply.status();
    ensure!(
        status == StatusCode::SWITCHING_PROTOCOLS,
        "{status}: {}",
        reply.text().await?
    );
    let (mut socket, mut channels) = (reply.upgrade().await?, BTreeMap::<u8, Vec<u8>>::new());
    while let Some(message) = tokio::time::timeout(PATIENCE, next_frame(&mut socket)).await?? {
        // A log has no channels. In `exec`, each message begins with its channel's number.
        let (channel, data) = match message.split_first() {
            Some((channel, data)) if protocol.contains("channel") => (*channel, data),
            _ => (0, &message[..]),
        };
        channels.entry(channel).or_default().extend(data);
    }
    for (channel, data) in channels.iter().filter(|(_, data)| !data.is_empty()) {
        println!("{channel}: {}", String::from_utf8_lossy(data).trim_end());
    }
    Ok(())
}

/// A frame's data, or nothing once the server closes. A server's frames have no mask.
async fn next_frame(socket: &mut (impl AsyncRead + Unpin)) -> Result<Option<Vec<u8>>> {
    const CLOSE: u8 = 8;
    if socket.read_u8().await? & 0x0f == CLOSE {
        return Ok(None);
    }
    let length = match socket.read_u8().await? {
        126 => socket.read_u16().await?.into(),
        127 => socket.read_u64().await?.try_into()?,
        length => length.into(),
    };
    let mut data = vec![0; length];
    socket.read_exact(&mut data).await?;
    Ok(Some(data))
}

/// The kubeconfig is a step's, so it is JSON, and has a token.
fn to_api_server(method: Method, path: &str) -> Result<reqwest::RequestBuilder> {
    let file = std::env::var("KUBECONFIG").context("KUBECONFIG")?;
    let config: Value = serde_json::from_slice(&std::fs::read(file)?)?;
    let cluster = &config["clusters"][0]["cluster"];
    let authority = BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"]))?;
    let client = reqwest::Client::builder()
        .tls_certs_only([reqwest::Certificate::from_pem(&authority)?])
        .no_proxy()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(PATIENCE)
        .build()?;
    let request = client.request(method, format!("{}{path}", text(&cluster["server"])));
    Ok(request.bearer_auth(text(&config["users"][0]["user"]["token"])))
}
