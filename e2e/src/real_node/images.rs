//! The node's images, made from local files since there is no registry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::dockerfile::{DOCKERFILE, Recipe};
use super::system::{self, output, words};
use crate::{Version, program, scratch_dir, syncer_binary, tool};

pub(super) const PAUSE: &str = "docker.io/library/pause:1";
pub(super) const COREDNS: &str = "docker.io/library/coredns:1";
/// The image of a [plain pod](crate::object::pod): busybox and kubectl.
pub(super) const APP: &str = "docker.io/library/app:1";
/// The same, to change a pod's image to.
const NEXT_APP: &str = "docker.io/library/app:2";
/// The name that the chart asks for by default, so that the tests leave `image` alone.
const SYNCER: &str = concat!("docker.io/library/pod-syncer:", env!("CARGO_PKG_VERSION"));

/// As under the scripted kubelet: it runs until it is told a code, and exits with 143 when stopped.
const AWAIT_EXIT_CODE: &str = "mkfifo /exit && exit $(cat /exit)";

/// Makes every image and gives it to containerd.
pub(super) async fn import_all() -> Result<()> {
    let kubectl = program("kubectl", Version::host()).await?;
    let coredns = tool("coredns").await?;
    let all = move || {
        import_pause()?;
        import_app(kubectl)?;
        import(
            &[COREDNS],
            json!({"Entrypoint": ["/bin/coredns"]}),
            |root| install(root, &[coredns]),
        )?;
        let (recipe, source) = (Recipe::read(DOCKERFILE)?, scratch_dir("source")?);
        import(&[SYNCER], recipe.config.clone(), |root| {
            recipe.assemble(&syncer_binary()?, source.path(), root)
        })
    };
    tokio::task::spawn_blocking(all).await?
}

fn import_pause() -> Result<()> {
    let command = ["/bin/tini-static", "/bin/busybox", "sleep", "inf"];
    import(&[PAUSE], json!({"Entrypoint": command}), |root| {
        install(
            root,
            &[system::locate("busybox")?, system::locate("tini-static")?],
        )
    })
}

fn import_app(kubectl: PathBuf) -> Result<()> {
    let config = json!({
        "Env": ["PATH=/bin"],
        "Entrypoint": ["tini-static", "--", "sh", "-c"],
        "Cmd": [AWAIT_EXIT_CODE],
    });
    import(&[APP, NEXT_APP], config, |root| {
        let busybox = system::locate("busybox")?;
        install(root, &[busybox, system::locate("tini-static")?, kubectl])?;
        let mut link_applets = system::command("chroot");
        link_applets
            .arg(root)
            .args(["/bin/busybox", "--install", "-s", "/bin"]);
        let linked = output(&mut link_applets).map(drop);
        linked.context("is this busybox the static one, from busybox-static?")
    })
}

/// Copies static programs to an image's `/bin`.
fn install(root: &Path, programs: &[PathBuf]) -> Result<()> {
    output(words("install -D -t").arg(root.join("bin")).args(programs)).map(drop)
}

/// Imports an image of one layer, which `fill` puts in a folder, in the format of `docker save`.
fn import(names: &[&str], config: Value, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let dir = scratch_dir("image")?;
    let run = |line: &str| output(words(line).current_dir(&dir));
    run("install -d root")?;
    fill(&dir.path().join("root"))?;
    run("tar -cf layer.tar -C root .")?;
    let sum = run("sha256sum layer.tar")?;
    let config = json!({
        "os": "linux",
        "architecture": "amd64",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{sum:.64}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]);
    fs::write(dir.path().join("config.json"), config.to_string())?;
    fs::write(dir.path().join("manifest.json"), manifest.to_string())?;
    run("tar -cf image.tar manifest.json config.json layer.tar")?;
    run("ctr --namespace k8s.io images import image.tar").map(drop)
}
