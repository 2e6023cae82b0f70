//! These are the parts of the benchmark. Each starts its own servers.

mod baseline;
mod bystanders;
mod claims;
mod compare;
mod fleet;
mod growth;
mod large;
mod priority;
mod requests;
mod rounds;
mod services;

pub use baseline::baseline;
pub use bystanders::bystanders;
pub use claims::claims;
pub use compare::{CHART_LIKE_CPU, TOTAL, compare};
pub use fleet::fleet;
pub use growth::growth;
pub use large::large;
pub use priority::priority;
pub use requests::requests;
pub use rounds::rounds;
pub use services::services;
