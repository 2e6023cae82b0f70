//! Programs that were written against a release, linked as one. `RELEASED_PROGRAM` chooses.

#![allow(deprecated, reason = "a deprecated item still works")]
#![allow(clippy::all, reason = "the programs are frozen")]

#[path = "0.1.0/programs"]
mod v0_1_0 {
    // With a path of its own, a file finds its modules beside it, as it did when it was a crate.
    #[path = "hook.rs"]
    pub mod hook;
    #[path = "minimal.rs"]
    pub mod minimal;
    #[path = "other_controller.rs"]
    pub mod other_controller;
    #[path = "tenants.rs"]
    pub mod tenants;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    match std::env::var("RELEASED_PROGRAM")?.as_str() {
        "0.1.0/hook" => v0_1_0::hook::main(),
        "0.1.0/minimal" => v0_1_0::minimal::main(),
        "0.1.0/other_controller" => v0_1_0::other_controller::main(),
        "0.1.0/tenants" => v0_1_0::tenants::main(),
        other => Err(format!("releases/programs.rs does not list {other}").into()),
    }
}
