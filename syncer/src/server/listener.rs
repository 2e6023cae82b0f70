//! Opens a port. The binary includes this file too, for the port of its probes and metrics.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
};

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 1024;

/// `0.0.0.0` and `[::]` both mean every address of either family, as they do for Kubernetes' own servers.
/// A pod is reached at its first IP, and that may be of either.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    if !address.ip().is_unspecified() {
        return listen(address);
    }
    match listen((Ipv6Addr::UNSPECIFIED, address.port()).into()) {
        // A kernel without IPv6 refuses the socket, and a sandbox may refuse any later step.
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            listen((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        outcome => outcome,
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        // Without this, the sysctl `net.ipv6.bindv6only` would decide whether IPv4 is served.
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
