//! The commands behind the aliases in `.cargo/config.toml`.

mod demo;

use clap::Parser;
use e2e::Version;

#[derive(Parser)]
enum Command {
    /// Show pod-syncer at work between two real control planes
    Demo {
        /// Leave both clusters up afterwards, until Ctrl-C
        #[arg(long)]
        keep: bool,
    },
    /// Fetch a program that versions.json pins, and print its path
    Fetch {
        /// Such as etcd, helm or kubectl
        program: String,
        /// The version, for one of Kubernetes' own programs
        version: Option<Version>,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Demo { keep } => demo::run(keep).await?,
        Command::Fetch { program, version } => {
            let path = match version {
                Some(version) => e2e::program(&program, version).await?,
                None => e2e::tool(&program).await?,
            };
            println!("{}", path.display());
        }
    }
    Ok(())
}
