//! The commands behind the aliases in `.cargo/config.toml`.

mod demo;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use e2e::Version;

#[derive(Parser)]
enum Command {
    /// Show pod-syncer at work between two real control planes
    Demo {
        /// Leave both clusters up afterwards, until Ctrl-C
        #[arg(long)]
        keep: bool,
        /// Only start the two clusters, for the crate's examples to run against
        #[arg(long, conflicts_with = "keep")]
        clusters: bool,
    },
    /// Fetch a program that versions.json pins, and print its path
    Fetch {
        /// Such as etcd, helm or kubectl
        program: String,
        /// The version, for one of Kubernetes' own programs
        version: Option<Version>,
    },
    /// Run the scenarios on pairs of Kubernetes versions, and print a table
    Matrix(e2e::matrix::Matrix),
    /// Run the chart and real containers on a real kubelet, in private namespaces. Needs root
    RealNode {
        /// For the test harness, such as a filter or --nocapture
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Switch a real vcluster on the real node. Needs root, VCLUSTER_BIN and VCLUSTER_CHART
    RealSwitch {
        /// For the test harness, such as a filter or --nocapture
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run manifests both on the host and through the virtual cluster, and compare. Needs root
    Twin(e2e::twin::Twin),
    /// The server and the clients that the twin test's cases run
    #[command(hide = true, subcommand)]
    App(e2e::twin::App),
    /// What `real-node` runs inside those namespaces
    #[command(hide = true)]
    FurnishRealNode { command: Vec<OsString> },
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Demo { clusters: true, .. } => demo::clusters::run().await?,
        Command::Demo { keep, .. } => demo::run(keep).await?,
        Command::Fetch { program, version } => {
            let path = match version {
                Some(version) => e2e::program(&program, version).await?,
                None => e2e::tool(&program).await?,
            };
            println!("{}", path.display());
        }
        Command::Matrix(matrix) => return matrix.run().await,
        Command::RealNode { arguments } => {
            return e2e::real_node::run("real_node", &arguments).await;
        }
        Command::RealSwitch { arguments } => {
            return e2e::real_node::run("real_switch", &arguments).await;
        }
        Command::Twin(twin) => return twin.run().await,
        Command::App(app) => app.run().await?,
        Command::FurnishRealNode { command } => {
            match e2e::real_node::furnish_and_exec(&command)? {}
        }
    }
    Ok(ExitCode::SUCCESS)
}
