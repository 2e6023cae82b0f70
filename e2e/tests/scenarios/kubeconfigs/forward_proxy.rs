//! A forward proxy on loopback that speaks HTTP, HTTPS and SOCKS5, and leads to one API server.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::ControlPlane;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

const TLS_HANDSHAKE: u8 = 22;
const SOCKS5: u8 = 5;

pub struct ForwardProxy {
    pub address: SocketAddr,
    server: SocketAddr,
    tls: TlsAcceptor,
    tunnels: Mutex<Vec<String>>,
}

impl ForwardProxy {
    /// It ends with the test's runtime.
    pub async fn before(plane: &ControlPlane) -> Arc<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let proxy = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            server: plane.address(),
            tls: e2e::proxy::tls_of(plane).unwrap(),
            tunnels: Mutex::default(),
        });
        let serving = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(client));
            }
        });
        proxy
    }

    /// Each different tunnel that was asked for, as `SCHEME USER:PASSWORD HOST:PORT`.
    pub fn tunnels(&self) -> Vec<String> {
        let mut tunnels = self.tunnels.lock().unwrap().clone();
        tunnels.dedup();
        tunnels
    }

    async fn serve(self: Arc<Self>, mut client: TcpStream) -> Result<()> {
        let mut first = [0];
        client.peek(&mut first).await?;
        match first {
            [SOCKS5] => self.join(socks(&mut client).await?, client).await,
            [TLS_HANDSHAKE] => {
                let mut client = self.tls.accept(client).await?;
                self.join(connect("https", &mut client).await?, client)
                    .await
            }
            _ => self.join(connect("http", &mut client).await?, client).await,
        }
    }

    async fn join(
        &self,
        tunnel: String,
        mut client: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<()> {
        self.tunnels.lock().unwrap().push(tunnel);
        copy_bidirectional(&mut client, &mut TcpStream::connect(self.server).await?).await?;
        Ok(())
    }
}

async fn connect(
    scheme: &str,
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let after = |word| {
        head.split_whitespace()
            .skip_while(|each| *each != word)
            .nth(1)
    };
    let login = String::from_utf8(BASE64_STANDARD.decode(after("Basic").unwrap_or_default())?)?;
    Ok(format!(
        "{scheme} {login} {}",
        after("CONNECT").unwrap_or_default()
    ))
}

/// RFC 1928 with the password of RFC 1929, for an IPv4 address.
async fn socks(client: &mut TcpStream) -> Result<String> {
    client.read_u8().await?;
    let _methods = counted(client).await?;
    client.write_all(&[SOCKS5, 2]).await?;
    client.read_u8().await?;
    let (user, password) = (counted(client).await?, counted(client).await?);
    client.write_all(&[1, 0]).await?;
    let _command = client.read_u32().await?;
    let (host, port) = (
        Ipv4Addr::from(client.read_u32().await?),
        client.read_u16().await?,
    );
    client
        .write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .await?;
    Ok(format!("socks5 {user}:{password} {host}:{port}"))
}

async fn counted(client: &mut TcpStream) -> Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8(bytes)?)
}
