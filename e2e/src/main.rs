//! The commands behind the aliases in `.cargo/config.toml`.

use clap::Parser;
use e2e::Version;

#[derive(Parser)]
enum Command {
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
