//! The words that scenarios and the demo are written in.

pub mod devices;
mod history;
mod job;
mod pod;
mod pool;
mod rest;
mod scheduling;
mod stage;
mod tenant;

pub use history::History;
pub use job::Job;
pub use pod::Pod;
pub use scheduling::Scheduling;
pub use stage::Stage;
pub use tenant::Tenant;
