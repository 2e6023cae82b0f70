//! `pod-syncer explain`.

use std::{future::pending, io::Write, process::ExitCode, time::Duration};

use pod_syncer::Handle;
use tower::BoxError;

use crate::{
    flags::{Flags, Format},
    rules::files,
};

#[derive(clap::Args)]
pub struct Args {
    /// The pod, by its name in the virtual cluster
    #[arg(value_name = "NAMESPACE/POD", value_parser = pod)]
    pod: (String, String),
    /// The form of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    flags: Flags,
}

fn pod(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('/')
        .map(|(namespace, name)| (namespace.into(), name.into()))
        .ok_or("expected NAMESPACE/POD, such as default/web-0")
}

/// Plans with the caches of a dry run, so that the answer is the one that `run` would reach.
pub async fn run(args: Args) -> ExitCode {
    let connections = args.flags.log_in().await;
    let syncer = match args.flags.builder(&connections, true).build() {
        Ok(syncer) => syncer,
        Err(error) => return crate::bad_flags(error),
    };
    let handle = syncer.handle();
    tokio::spawn(syncer.run(pending()));
    if let Err(error) = explain(&args, &handle).await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn explain(args: &Args, handle: &Handle) -> Result<(), BoxError> {
    handle.set_rules(files::compile(&files::read(&args.flags.rules)?)?);
    while tokio::time::timeout(Duration::from_secs(2), handle.ready())
        .await
        .is_err()
    {
        let mut failing = handle.failing_checks().into_iter();
        if let Some(fault) = failing.find(|check| !check.is_starting()) {
            return Err(format!("{}: {}", fault.name(), fault.reason()).into());
        }
    }
    let (namespace, name) = &args.pod;
    let explanation = handle.explain(namespace, name).await?;
    if !explanation.pod_exists() {
        return Err(format!("neither cluster has the pod {namespace}/{name}").into());
    }
    let text = match args.output {
        Format::Text => explanation.to_string(),
        Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
