//! Free ports that stay free until a server binds them, and while it restarts.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result};

/// A TCP port that no other run takes until this is dropped.
pub struct Port {
    number: u16,
    /// An abstract socket's name is a lock that needs no file, and ends with its process.
    _claim: UnixDatagram,
}

impl Port {
    /// Finds one below the range that the kernel gives to outgoing connections.
    pub fn reserve() -> Result<Self> {
        let claim = |number| {
            let name =
                SocketAddr::from_abstract_name(format!("pod-syncer-e2e-port-{number}")).ok()?;
            let _claim = UnixDatagram::bind_addr(&name).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim })
        };
        let found = (0..1000).find_map(|_| claim(fastrand::u16(20000..30000)));
        found.context("no free loopback port between 20000 and 30000")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}
