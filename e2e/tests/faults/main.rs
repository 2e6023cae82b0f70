//! The guarantees under real faults, against real API servers.
//!
//! A virtual cluster has one syncer, so each scenario has a pair of control planes to itself. Most
//! take turns on the pooled pairs. Those that would spoil a pair for the next start their own.

mod calm;
mod cast;
mod wire;

mod access;
mod crashes;
mod frozen_leader;
mod network;
mod newer_server;
mod outages;
mod starvation;
mod wrong_cluster;
