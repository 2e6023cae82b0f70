//! The guarantees under real faults, against real API servers.
//!
//! A fault of one namespace is brought about on the shared stage, where all others are bystanders.
//! Any other scenario has a pair of control planes to itself. Most take turns on the pooled pairs.
//! Those that would spoil a pair for the next start their own.

mod calm;
mod cast;
mod wire;

mod access;
mod crashes;
mod extreme_objects;
mod frozen_leader;
mod lying_webhooks;
mod memory;
mod network;
mod newer_server;
mod outages;
mod slow_webhooks;
mod starvation;
mod stuck_pods;
mod throttling;
mod unseen_ends;
mod wrong_cluster;
