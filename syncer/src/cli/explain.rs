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
        if let Some((check, why)) = handle
            .failing()
            .into_iter()
            .find(|(_, why)| !is_starting(why))
        {
            return Err(format!("{check}: {why}").into());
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

/// Whether a check fails for this reason only because its step of the start has not come yet.
pub fn is_starting(why: &str) -> bool {
    ["not listed yet", "not checked yet"].contains(&why)
}

#[cfg(test)]
mod tests {
    use kube::client::Body;
    use pod_syncer::Syncer;

    use super::*;

    /// The library gives its reasons as text, so this is what holds the two to the same words.
    #[tokio::test]
    async fn a_new_syncer_is_only_starting() {
        let silent = |_: http::Request<Body>| pending::<Result<http::Response<Body>, BoxError>>();
        let client = kube::Client::new(tower::service_fn(silent), "default");
        let syncer = Syncer::builder(client.clone(), client, "shop", "tenant-shop");

        let failing = syncer.build().unwrap().handle().failing();

        assert!(!failing.is_empty());
        assert!(failing.values().all(|why| is_starting(why)), "{failing:?}");
    }
}
