//! The simulator runs the real syncer against two in-memory API servers, on a paused clock, from a
//! seed.
//!
//! `docs/contributing/simulator.md` says what happens in a schedule and what the oracle checks.

mod actors;
mod cluster;
mod network;
mod object;
mod oracle;
mod process;
mod replicas;
mod run;
mod schedule;
mod search;
mod server;
mod simulation;
mod taints;
mod transcript;
mod wire;
mod world;

pub use self::{
    cluster::{Cluster, Interception},
    search::{Failure, Recording, record, search},
    server::{Reply, Request, Review, Server, Verb, Watch},
    world::Side,
};
