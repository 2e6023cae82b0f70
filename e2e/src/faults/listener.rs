//! A loopback port whose connections are served in the background.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::tasks::background::{self, Task};

/// Dropping it closes its connections.
pub(crate) struct Listener {
    pub address: SocketAddr,
    _task: Task,
}

impl Listener {
    /// An error of `serve` ends only that connection.
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let listener = background::run(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).await?;
        let address = listener.local_addr()?;
        let _task = Task::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = listener.accept().await.expect("cannot accept a connection");
                connections.spawn(serve(stream));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _task })
    }
}
