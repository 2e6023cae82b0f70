//! Serves the routes with limits, so that clients which hold connections open cannot block the kubelet's probes.
//!
//! `axum::serve` has no limit on the number of connections, on their life or on the size of a header, and no
//! way to set one. This loop adds those three, and leaves the rest to axum and hyper.

use std::{collections::HashMap, convert::Infallible, net::IpAddr, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};

const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 16 << 10;
/// A connection carries one request, so this one limit covers a slow header, a slow reader and an idle client.
const CONNECTION_LIFE: Duration = Duration::from_secs(10);

/// Each connection has its own task, so a panic in a route ends only that connection.
pub async fn serve(mut listener: TcpListener, routes: Router) -> Infallible {
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
    let mut open: Vec<(IpAddr, JoinHandle<_>)> = Vec::new();
    loop {
        // Unlike tokio's `accept`, axum's retries after an error such as "too many open files".
        let (stream, client) = Listener::accept(&mut listener).await;
        let routes = TowerToHyperService::new(routes.clone());
        let connection = http.serve_connection(TokioIo::new(stream), routes);
        open.retain(|(_, task)| !task.is_finished());
        open.push((
            client.ip(),
            tokio::spawn(timeout(CONNECTION_LIFE, connection)),
        ));
        // At the limit an old connection is closed. If we stopped accepting, a probe would wait in the kernel's queue.
        if open.len() > MAX_CONNECTIONS
            && let Some(index) = oldest_of_busiest(open.iter().map(|(client, _)| *client))
        {
            open.remove(index).1.abort();
        }
        // Yielding lets the new connection be served before later ones can have it closed.
        tokio::task::yield_now().await;
    }
}

/// Returns the index of the oldest connection from the address that has the most connections.
fn oldest_of_busiest(oldest_first: impl Iterator<Item = IpAddr> + Clone) -> Option<usize> {
    let mut counts = HashMap::<_, usize>::new();
    for client in oldest_first.clone() {
        *counts.entry(client).or_default() += 1;
    }
    let most = counts.values().max()?;
    oldest_first
        .into_iter()
        .position(|client| counts[&client] == *most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_from_one_address_pushes_out_only_its_own() {
        for (clients, closed) in [([1, 2, 2, 2], 1), ([1, 2, 3, 4], 0), ([1, 2, 3, 3], 2)] {
            let clients = clients.map(|last: u8| IpAddr::from([10, 0, 0, last]));
            assert_eq!(oldest_of_busiest(clients.into_iter()), Some(closed));
        }
    }
}
