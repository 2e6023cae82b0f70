//! Fetching pinned programs into the user's cache folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use super::versions::{self, Package, Version};

const BIN_DIR: &str = "POD_SYNCER_E2E_BIN_DIR";
/// Without a terminal there is no progress bar, so a line is printed after this many bytes.
const BYTES_PER_LINE: u64 = 16 << 20;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The path of one of Kubernetes' programs, such as `kubectl` or `kubelet`, fetched if need be.
pub async fn program(name: &str, version: Version) -> Result<PathBuf> {
    locate(name, version.packages(), &version.to_string()).await
}

/// The path of a program under `tools` in `versions.json`, such as `helm`, fetched if need be.
pub async fn tool(name: &str) -> Result<PathBuf> {
    locate(name, versions::tools(), "").await
}

async fn locate(name: &str, packages: &'static [Package], folder: &str) -> Result<PathBuf> {
    if let Some(dir) = std::env::var_os(BIN_DIR) {
        let dir = std::path::absolute(dir)?;
        let places = [dir.join(folder).join(name), dir.join(name)];
        let found = places.iter().find(|path| path.is_file()).cloned();
        return found
            .with_context(|| format!("{BIN_DIR} is set, but there is no {}", places[0].display()));
    }
    let package = packages
        .iter()
        .find(|each| each.programs.iter().any(|program| program == name));
    let package = package.with_context(|| format!("e2e/versions.json pins no program {name:?}; Kubernetes' own need a version, such as {}", Version::newest()))?;
    let unpacked = tokio::task::spawn_blocking(|| cached(package)).await?;
    let unpacked = unpacked.with_context(|| {
        format!(
            "cannot fetch {}; to run offline, put {name} in a folder and set {BIN_DIR}",
            package.archive
        )
    })?;
    Ok(unpacked.join("bin").join(name))
}

fn cached(package: &Package) -> Result<PathBuf> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the pinned programs are for Linux on x86-64"
    );
    let cache = dirs::cache_dir().context("there is no cache folder: set HOME")?;
    let cache = cache.join("pod-syncer-e2e");
    let unpacked = cache.join(&package.sha256);
    if unpacked.exists() {
        return Ok(unpacked);
    }
    fs::create_dir_all(&cache)?;
    // Another run may be fetching the same archive.
    let lock = File::create(unpacked.with_extension("lock"))?;
    lock.lock()?;
    if !unpacked.exists() {
        let partial = unpacked.with_extension("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        let archive = partial.join(&package.archive);
        download(&package.archive, &archive)?;
        report("Unpacking", &package.archive);
        unpack(&archive, &package.sha256, &unpacked)?;
        fs::remove_dir_all(&partial)?;
    }
    Ok(unpacked)
}

/// Prints a line of progress as cargo does. A test's `eprintln!` would be captured, and not shown.
fn report(verb: &str, what: &str) {
    BARS.suspend(|| writeln!(io::stderr(), "{verb:>12} {what}").ok());
}

fn download(archive: &str, to: &Path) -> Result<()> {
    report("Downloading", archive);

    let channel = Channel::from_name(
        "conda-forge",
        &ChannelConfig::default_with_root_dir("/".into()),
    );
    let url = channel.platform_url(Subdir::Linux64).join(archive)?;
    crate::api::use_ring();
    let client = reqwest::blocking::Client::builder()
        .timeout(Duration::from_secs(300))
        .build()?;
    let reply = client.get(url).send()?.error_for_status()?;
    let bar = ProgressBar::new(reply.content_length().unwrap_or_default())
        .with_style(ProgressStyle::with_template(
            "{prefix:44} {bar:20} {bytes}/{total_bytes}",
        )?)
        .with_prefix(archive.to_owned())
        .with_finish(ProgressFinish::AndClear);
    let bar = BARS.add(bar);
    let (mut reply, mut file) = (bar.wrap_read(reply), File::create(to)?);
    while io::copy(&mut reply.by_ref().take(BYTES_PER_LINE), &mut file)? == BYTES_PER_LINE {
        if bar.is_hidden() {
            let so_far = HumanBytes(bar.position());
            report("Downloading", &format!("{archive}: {so_far} so far"));
        }
    }
    Ok(())
}

/// Nothing appears at `to` unless all of it is there, and came from the pinned archive.
fn unpack(archive: &Path, sha256: &str, to: &Path) -> Result<()> {
    let files = archive.with_file_name("files");
    let found = hex::encode(rattler_package_streaming::fs::extract(archive, &files)?.sha256);
    ensure!(
        found == sha256,
        "its SHA-256 is {found}, but versions.json pins {sha256}"
    );
    Ok(fs::rename(files, to)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_with_another_checksum_is_not_used() {
        // The smallest package: an empty tar file, compressed with bzip2.
        let empty =
            "425a683931415926535974f5adf70000044000c0000008200030802a6945ac38bb9229c28483a7ad6fb8";
        let dir = tempfile::tempdir().unwrap();
        let (archive, to) = (dir.path().join("a-1-0.tar.bz2"), dir.path().join("to"));
        fs::write(&archive, hex::decode(empty).unwrap()).unwrap();

        let error = unpack(&archive, "00", &to).unwrap_err();

        assert!(
            error.to_string().contains("versions.json pins 00"),
            "{error:#}"
        );
        assert!(!to.exists());
    }
}
