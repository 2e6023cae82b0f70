//! The programs that a release's manual links to, built as one. `RELEASED_PROGRAM` chooses which runs.

#![allow(clippy::all, reason = "the programs are frozen")]

#[path = "d17b6d1/programs"]
mod d17b6d1 {
    // With a path of its own, a file finds its modules beside it, as it did when it was a crate.
    #[path = "hook.rs"]
    pub mod hook;
    #[path = "minimal.rs"]
    pub mod minimal;
    #[expect(dead_code, reason = "it only has to compile")]
    mod names;
    #[path = "tenants.rs"]
    pub mod tenants;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    match std::env::var("RELEASED_PROGRAM")?.as_str() {
        "d17b6d1/hook" => d17b6d1::hook::main(),
        "d17b6d1/minimal" => d17b6d1::minimal::main(),
        "d17b6d1/tenants" => d17b6d1::tenants::main(),
        other => Err(format!("releases/programs.rs does not list {other}").into()),
    }
}
