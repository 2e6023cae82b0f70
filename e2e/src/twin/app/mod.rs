//! `e2e app`: what the corpus needs of a program, beyond busybox and `kubectl`.
//!
//! It is a server in the image `e2e:1`, and a client there and in a story's steps.

mod admission;
mod aggregated;
mod client;
mod conversion;
mod server;

use std::path::PathBuf;

use anyhow::Result;
use http::Method;

/// What to be.
#[derive(clap::Subcommand)]
pub enum App {
    /// Answer HTTP on 8080 and 8081, UDP on 8080, and gRPC health checks on 9000
    Serve {
        /// Also answer HTTPS on 8443, with tls.crt and tls.key from this folder
        #[arg(long, value_name = "FOLDER")]
        tls: Option<PathBuf>,
    },
    /// Send a datagram, and print the answer
    Udp {
        /// HOST:PORT
        address: String,
    },
    /// Send a request to the API server in KUBECONFIG, and print the reply. It follows no redirect
    Request {
        /// Such as OPTIONS
        method: Method,
        /// With any query
        path: String,
    },
    /// Open a WebSocket to that server, and print what comes on each channel
    Websocket {
        /// Such as v4.channel.k8s.io
        protocol: String,
        /// With any query
        path: String,
    },
}

impl App {
    /// A server runs until it is stopped.
    pub async fn run(self) -> Result<()> {
        crate::api::use_ring();
        match self {
            Self::Serve { tls } => server::serve(tls.as_deref()).await,
            Self::Udp { address } => client::udp(&address).await,
            Self::Request { method, path } => client::request(method, &path).await,
            Self::Websocket { protocol, path } => client::websocket(&protocol, &path).await,
        }
    }
}
