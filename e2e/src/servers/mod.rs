//! Fetching, starting and stopping real Kubernetes servers.

mod audit;
mod certificates;
mod claim;
mod control_plane;
mod download;
mod etcd;
mod flags;
mod kubeconfig;
mod port;
mod process;
mod scratch;
mod versions;

pub use audit::{AuditLog, Request};
pub use control_plane::{ControlPlane, Pair};
pub use download::{program, tool};
pub use flags::{Controllers, PlaneOptions};
pub use kubeconfig::Kubeconfig;
pub(crate) use port::Port;
pub use process::Process;
pub(crate) use process::{die_with_parent, last_lines};
pub use scratch::scratch_dir;
pub use versions::Version;
