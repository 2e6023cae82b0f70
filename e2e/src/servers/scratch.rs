//! Folders that are removed however the run ends.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

/// A new private folder. It goes when it is dropped, or else just after this process ends.
pub fn scratch_dir(prefix: &str) -> Result<TempDir> {
    static ROOT: LazyLock<Result<(PathBuf, Child)>> = LazyLock::new(swept_root);
    let (root, _) = ROOT.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    Ok(TempDir::with_prefix_in(format!("{prefix}-"), root)?)
}

/// Statics are never dropped, and SIGKILL drops nothing. So a shell waits for the end of a pipe
/// that only this process holds. It tries twice, since a dying server may still add a file.
fn swept_root() -> Result<(PathBuf, Child)> {
    let root = tempfile::Builder::new()
        .prefix("pod-syncer-e2e-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let sweeper = Command::new("sh")
        .args([
            "-c",
            r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#,
        ])
        .arg(root.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Ctrl-C must not reach it.
        .process_group(0)
        .spawn()
        .context("cannot start sh")?;
    Ok((root.keep(), sweeper))
}
