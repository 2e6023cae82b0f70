//! Runs a kubeconfig's exec plugin.
//!
//! kube has a runner too, but it lacks what the manual promises. It cannot kill a plugin that hangs or limit
//! its output, and it renews neither a certificate nor a credential that got a 401. It keeps the process and
//! its parser private, so none of that can be added around it. kube still reads the plugin's settings, and
//! uses the credential.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command, time::timeout};
use tower::BoxError;

use crate::yaml;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_MIB: u64 = 1;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Stores the plugin's credential in `user`, and returns the time at which it expires.
pub async fn log_in(plugin: &ExecConfig, user: &mut AuthInfo) -> Result<Option<Timestamp>, String> {
    let program = plugin.command.as_deref();
    let program = program.ok_or("its exec plugin has no command")?;
    let is_interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    // An interactive plugin has no time limit, because a person may be typing a password.
    let limit = if is_interactive {
        Duration::MAX
    } else {
        TIME_LIMIT
    };
    timeout(limit, output(command(program, plugin, is_interactive)))
        .await
        .unwrap_or_else(|_| Err(format!("it did not end within {TIME_LIMIT:?}").into()))
        .and_then(|output| apply(&output, user))
        .map_err(|why| format!("its exec plugin {program} failed: {why}"))
}

fn command(program: &str, plugin: &ExecConfig, is_interactive: bool) -> Command {
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten();
    let mut command = Command::new(program);
    command
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

async fn output(mut command: Command) -> Result<Vec<u8>, BoxError> {
    let mut child = command.spawn()?;
    let stdout = child.stdout.take().ok_or("it has no standard output")?;
    let (limit, mut output) = (MAX_OUTPUT_MIB << 20, Vec::new());
    if stdout.take(limit + 1).read_to_end(&mut output).await? as u64 > limit {
        return Err(format!("it printed more than {MAX_OUTPUT_MIB} MiB").into());
    }
    match child.wait().await? {
        status if status.success() => Ok(output),
        status => Err(status.to_string().into()),
    }
}

fn apply(output: &[u8], user: &mut AuthInfo) -> Result<Option<Timestamp>, BoxError> {
    // kubectl accepts YAML as well as JSON from a plugin.
    let printed = yaml::parse(output).ok().and_then(|mut all| all.pop());
    let ExecCredential { status } = printed.ok_or("it printed no valid ExecCredential")?;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let identity = given(status.client_certificate_data).zip(given(status.client_key_data));
    user.token = given(status.token).map(Into::into);
    if let Some((certificate, key)) = identity {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    } else if user.token.is_none() {
        return Err("it gave neither a token nor a certificate and its key".into());
    }
    Ok(status.expiration_timestamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn failure(script: &str) -> String {
        let plugin =
            json!({"command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"});
        let plugin = serde_json::from_value(plugin).unwrap();
        log_in(&plugin, &mut AuthInfo::default()).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_failure_names_its_cause_and_quotes_no_output() {
        for (script, cause) in [
            ("echo hunter2; exit 3", "exit status: 3"),
            (
                "echo 'status: {token: [hunter2'",
                "it printed no valid ExecCredential",
            ),
            (
                "echo 'status: {clientKeyData: hunter2}'",
                "it gave neither a token nor a certificate and its key",
            ),
            ("exec yes hunter2", "it printed more than 1 MiB"),
        ] {
            assert_eq!(
                failure(script).await,
                format!("its exec plugin /bin/sh failed: {cause}")
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_that_hangs_is_given_up() {
        assert!(
            failure("exec sleep 600")
                .await
                .ends_with("it did not end within 30s")
        );
    }
}
