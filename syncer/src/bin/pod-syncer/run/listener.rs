//! Opens the port of the probes and the metrics.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 1024;

/// `0.0.0.0` and `[::]` both mean every address of either family, as they do for Kubernetes' own servers.
/// The kubelet probes a pod's first IP, and that may be of either.
pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    if !address.ip().is_unspecified() {
        return TcpListener::bind(address).await;
    }
    match bind_both_families(address.port()) {
        // A kernel without IPv6 refuses the socket, and a sandbox may refuse any later step.
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        outcome => outcome,
    }
}

fn bind_both_families(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v6()?;
    // Without this, the sysctl `net.ipv6.bindv6only` would decide whether IPv4 is served.
    SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}
