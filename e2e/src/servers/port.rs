//! Free ports that stay free until a server binds them, and while it restarts.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

use super::claim::Claim;

/// A TCP port that no other run takes until this is dropped.
pub(crate) struct Port {
    number: u16,
    _claim: Claim,
}

impl Port {
    /// Finds one below the range that the kernel gives to outgoing connections.
    pub fn reserve() -> Result<Self> {
        let claim = |number| {
            let _claim = Claim::on(&format!("port-{number}"))?;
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
