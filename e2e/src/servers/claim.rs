//! Locks that hold between all the runs on a machine.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// An abstract socket's name is a lock that needs no file, and ends with its process.
pub(super) struct Claim {
    _socket: UnixDatagram,
}

impl Claim {
    /// `None` if someone has it.
    pub fn on(name: &str) -> Option<Self> {
        let name = SocketAddr::from_abstract_name(format!("pod-syncer-e2e-{name}")).ok()?;
        Some(Self {
            _socket: UnixDatagram::bind_addr(&name).ok()?,
        })
    }

    /// Waits until fewer control planes are starting than there are cores. An API server that is
    /// starved of CPU while it starts gives up.
    pub async fn turn_to_start() -> Self {
        // First come, first served within a run, so that the halves of a pair start together.
        static QUEUE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _first = QUEUE.lock().await;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        loop {
            if let Some(turn) = (0..cores).find_map(|n| Self::on(&format!("start-{n}"))) {
                return turn;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
