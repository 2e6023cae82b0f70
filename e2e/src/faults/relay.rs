//! A loopback relay before one API server. It passes TLS through, and so HTTP/2 and its pings.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::listener::Listener;
use crate::ControlPlane;

/// Dropping it closes its connections.
pub struct Relay {
    listener: Listener,
    shared: Arc<Shared>,
}

struct Shared {
    server: SocketAddr,
    received: AtomicU64,
    silenced: watch::Sender<()>,
}

impl Relay {
    /// Starts one before that plane's API server.
    pub async fn before(plane: &ControlPlane) -> Result<Self> {
        let shared = Arc::new(Shared {
            server: plane.address(),
            received: AtomicU64::new(0),
            silenced: watch::Sender::default(),
        });
        let serving = shared.clone();
        let listener = Listener::start(move |stream| serving.clone().serve(stream)).await?;
        Ok(Self { listener, shared })
    }

    /// For a kubeconfig's `server`.
    pub fn url(&self) -> String {
        format!("https://{}", self.listener.address)
    }

    /// How many bytes the server has sent through it.
    pub fn received(&self) -> u64 {
        self.shared.received.load(Ordering::Relaxed)
    }

    /// The connections that are open stay so, and carry nothing any more. New ones work.
    pub fn silence_connections(&self) {
        self.shared.silenced.send_replace(());
    }
}

impl Shared {
    /// An error is either end's going away.
    async fn serve(self: Arc<Self>, mut client: TcpStream) -> Result<()> {
        let mut silenced = self.silenced.subscribe();
        let mut server = TcpStream::connect(self.server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let replies = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_server.read(&mut buffer).await? {
                self.received.fetch_add(length as u64, Ordering::Relaxed);
                to_client.write_all(&buffer[..length]).await?;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            biased;
            _ = silenced.changed() => pending().await,
            ended = replies => ended,
            ended = copy(&mut from_client, &mut to_server) => Ok(ended.map(drop)?),
        }
    }
}
