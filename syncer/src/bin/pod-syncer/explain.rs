//! `pod-syncer explain` shows one pod on both sides, and what the syncer will do with it next.

use std::{future::pending, io::Write, process::ExitCode, time::Duration};

use pod_syncer::{Explanation, Handle};
use tower::BoxError;

use crate::{
    flags::{Flags, Format},
    rules::files,
};

#[derive(clap::Args)]
pub struct Args {
    /// The pod, as NAMESPACE/POD in the virtual cluster, or by its name on the host
    #[arg(value_name = "NAMESPACE/POD|HOST-POD")]
    pod: String,
    /// The form of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    flags: Flags,
}

/// Looks for a virtual pod first. `NAMESPACE/POD` may also name a host pod, since alerts print it that way.
async fn find(args: &Args, handle: &Handle) -> Result<Explanation, BoxError> {
    let pod = args.pod.as_str();
    let mut host_name = Some(pod);
    if let Some((namespace, name)) = pod.split_once('/') {
        let explanation = handle.explain(namespace, name).await?;
        if explanation.pod_exists() {
            return Ok(explanation);
        }
        host_name = (namespace == args.flags.host_namespace).then_some(name);
    }
    match host_name.and_then(|name| handle.virtual_name(name)) {
        Some((namespace, name)) => Ok(handle.explain(&namespace, &name).await?),
        None if pod.contains('/') => Err(format!("neither cluster has the pod {pod}").into()),
        None => Err(format!(
            "no pod of this cluster has the host name {pod}; give a virtual pod as NAMESPACE/POD, such as default/web-0"
        ).into()),
    }
}

/// Starts a dry run and asks it, so that the answer is the one that `run` would reach.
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
        if let Some(check) = failing.find(|check| !check.is_starting()) {
            return Err(format!("{}: {}", check.name(), check.reason()).into());
        }
    }
    let explanation = find(args, handle).await?;
    let text = match args.output {
        Format::Text => explanation.to_string(),
        Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
