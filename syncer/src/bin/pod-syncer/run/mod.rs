//! `pod-syncer run` syncs until it is stopped.

#[path = "../../../server/listener.rs"]
mod listener;
mod reload;
mod routes;
mod server;

use std::{
    convert::Infallible, future::pending, io, net::SocketAddr, process::ExitCode, time::Duration,
};

use futures::future::Either;
use prometheus::{IntGauge, Opts, Registry};
use tokio::signal::unix::{SignalKind, signal};
use tower::BoxError;
use tracing::{info, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use self::reload::Reloader;
use crate::{
    flags::{Flags, Format},
    panics,
    vcluster::ConfigSecret,
};

#[derive(clap::Args)]
pub struct Args {
    /// The address of /healthz, /readyz and /metrics; 0.0.0.0 and [::] both serve IPv4 and IPv6
    #[arg(
        long,
        env = "POD_SYNCER_LISTEN",
        value_name = "IP:PORT",
        default_value = "0.0.0.0:9090"
    )]
    listen: SocketAddr,
    /// Log each write instead of making it
    #[arg(long, env = "POD_SYNCER_DRY_RUN")]
    dry_run: bool,
    /// The form of the log, which goes to standard error
    #[arg(
        long,
        env = "POD_SYNCER_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: Format,
    /// error, warn, info, or debug for every write
    #[arg(
        long,
        env = "POD_SYNCER_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: LevelFilter,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args) -> ExitCode {
    start_log(args.log_format, args.log_level);
    panics::install_log_hook();
    serve(args)
        .await
        .map_or_else(crate::bad_flags, |()| ExitCode::SUCCESS)
}

/// Only a bad flag or a port in use is an error here, because a sidecar that exits makes the tenant's
/// API server unready.
async fn serve(
    Args {
        flags,
        listen,
        dry_run,
        ..
    }: Args,
) -> Result<(), BoxError> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let registry = Registry::new();
    let connections = flags.connect();
    let syncer = flags
        .builder(&connections, dry_run)
        .registry(&registry)
        .build()?;

    let build_info = Opts::new("pod_syncer_build_info", "Always 1.");
    let build_info =
        IntGauge::with_opts(build_info.const_label("version", env!("CARGO_PKG_VERSION")))?;
    build_info.set(1);
    registry.register(Box::new(build_info))?;
    #[cfg(target_os = "linux")]
    registry.register(Box::new(
        prometheus::process_collector::ProcessCollector::new(
            std::process::id().try_into()?,
            "pod_syncer",
        ),
    ))?;

    let listener = listener::bind(listen)
        .and_then(tokio::net::TcpListener::from_std)
        .map_err(|error| format!("cannot listen on {listen}: {error}"))?;
    info!(address = %listener.local_addr()?, "listening");
    let routes = routes::router(syncer.handle(), registry);
    tokio::spawn(server::serve(listener, routes));
    let mut rules = Reloader::start(flags.rules.clone(), syncer.handle());
    let vcluster = if dry_run {
        Either::Left(pending())
    } else {
        let config = ConfigSecret::new(connections[0].client(), &flags.host_namespace, &flags.name);
        Either::Right(config.hold_writes(syncer.handle()).await)
    };

    // The syncer gets its own task, so that its many wake-ups do not also poll the loops below.
    let syncing = tokio::spawn(syncer.run(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("stopping");
    }));
    tokio::select! {
        ended = syncing => Ok(ended?),
        never = vcluster => match never {},
        never = return_freed_memory() => match never {},
        never = rules.watch() => match never {},
    }
}

/// The allocator gives freed memory back only while it allocates, so after a burst an idle syncer would keep it.
async fn return_freed_memory() -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        mimalloc::collect(true);
    }
}

fn start_log(format: Format, level: LevelFilter) {
    // Only this crate's lines are logged, because those of the HTTP libraries can show tokens in headers.
    let log = tracing_subscriber::registry().with(Targets::new().with_target("pod_syncer", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(io::stderr);
    match format {
        Format::Text => log.with(lines).init(),
        Format::Json => log.with(lines.json().flatten_event(true)).init(),
    }
}
