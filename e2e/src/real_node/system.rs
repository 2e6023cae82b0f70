//! The machine's own programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A user's `PATH` often lacks the `sbin` folders.
pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where Debian, Fedora and the plugins' own release put them.
const CNI_FOLDERS: &str = "/usr/lib/cni:/usr/libexec/cni:/opt/cni/bin";

const INSTALL: &str = "on Debian: apt-get install containerd runc containernetworking-plugins \
    iptables iproute2 busybox-static tini ca-certificates";

pub(super) fn check_installed() -> Result<()> {
    for name in "containerd ctr runc iptables ip busybox tini-static unshare nsenter".split(' ') {
        locate(name)?;
    }
    cni_folder().map(drop)
}

pub(super) fn locate(name: &str) -> Result<PathBuf> {
    Ok(folder_with(name, PATH)?.join(name))
}

pub(super) fn cni_folder() -> Result<&'static Path> {
    folder_with("ptp", CNI_FOLDERS)
}

fn folder_with(name: &str, folders: &'static str) -> Result<&'static Path> {
    let mut places = folders.split(':').map(Path::new);
    let found = places.find(|folder| folder.join(name).is_file());
    found.with_context(|| format!("{name} is not in {folders}; {INSTALL}"))
}

/// The shared libraries that a program links.
pub(super) fn libraries(program: &Path) -> Vec<String> {
    // ldd fails on a static program.
    let linked = output(command("ldd").arg(program)).unwrap_or_default();
    let paths = linked
        .split_whitespace()
        .filter(|word| word.starts_with('/'));
    paths.map(String::from).collect()
}

/// A command that inherits nothing: no proxy, and no kubeconfig.
pub(crate) fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", PATH).stdin(Stdio::null());
    command
}

/// A command from words that have no spaces in them.
pub(crate) fn words(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = command(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// Runs a command to a successful end, and returns what it prints.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    let [printed, errors] = [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
    let status = output.status;
    let program = command.get_program().display();
    let arguments = Vec::from_iter(command.get_args());
    ensure!(
        status.success(),
        "{program} {arguments:?}: {status}\n{printed}{errors}"
    );
    Ok(printed.into())
}
