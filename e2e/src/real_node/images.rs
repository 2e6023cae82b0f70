//! The node's images, made from local files since there is no registry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::dockerfile::{DOCKERFILE, Recipe};
use super::system::{self, output, words};
use crate::{Version, program, scratch_dir, syncer_binary, tool};

pub(super) const PAUSE: &str = "docker.io/library/pause:1";
pub(super) const COREDNS: &str = "docker.io/library/coredns:1";
/// The image of a [plain pod](crate::object::pod): busybox and kubectl.
pub(crate) const APP: &str = "docker.io/library/app:1";
/// Another, to change a pod's image to.
const NEXT_APP: &str = "docker.io/library/app:2";
/// The name that the chart asks for by default, so that the tests leave `image` alone.
pub(super) const SYNCER: &str = concat!("docker.io/library/pod-syncer:", env!("CARGO_PKG_VERSION"));

/// As under the scripted kubelet: it runs until it is told a code, and exits with 143 when stopped.
const AWAIT_EXIT_CODE: &str = "mkfifo /exit && exit $(cat /exit)";

/// Makes every image and gives it to containerd.
pub(super) async fn import_all() -> Result<()> {
    let kubectl = program("kubectl", Version::host()).await?;
    let coredns = tool("coredns").await?;
    let all = move || {
        let pause = json!({"Entrypoint": ["/bin/tini-static", "/bin/sleep", "inf"]});
        import(PAUSE, pause, install_busybox)?;
        import_app(APP, &[kubectl])?;
        import_app(NEXT_APP, &[])?;
        let server = json!({"Entrypoint": ["/bin/coredns"]});
        import(COREDNS, server, |root| install(root, &coredns))?;
        let (recipe, source) = (Recipe::read(DOCKERFILE)?, scratch_dir("source")?);
        import(SYNCER, recipe.config.clone(), |root| {
            recipe.assemble(&syncer_binary()?, source.path(), root)
        })
    };
    tokio::task::spawn_blocking(all).await?
}

/// Makes `e2e:1` of busybox and this very program, which runs as `e2e app serve`.
pub(crate) fn import_e2e() -> Result<()> {
    let config = json!({
        "Env": ["PATH=/bin"],
        "Entrypoint": ["tini-static", "--", "e2e", "app", "serve"],
    });
    import("docker.io/library/e2e:1", config, |root| {
        install_busybox(root)?;
        install(root, &std::env::current_exe()?)
    })
}

/// Gives containerd the images in a file that `docker save` wrote.
pub(crate) fn import_archive(archive: &Path) -> Result<()> {
    output(words("ctr --namespace k8s.io images import").arg(archive)).map(drop)
}

/// The full name of each image that the node has.
pub(crate) fn names() -> Result<Vec<String>> {
    let listed = output(&mut words("ctr --namespace k8s.io images list --quiet"))?;
    Ok(listed.lines().map(String::from).collect())
}

fn import_app(name: &str, more_programs: &[PathBuf]) -> Result<()> {
    let config = json!({
        "Env": ["PATH=/bin"],
        "Entrypoint": ["tini-static", "--", "sh", "-c"],
        "Cmd": [AWAIT_EXIT_CODE],
    });
    import(name, config, |root| {
        install_busybox(root)?;
        more_programs
            .iter()
            .try_for_each(|each| install(root, each))
    })
}

pub(super) fn install_busybox(root: &Path) -> Result<()> {
    for name in ["busybox", "tini-static"] {
        install(root, &system::locate(name)?)?;
    }
    let link_applets = ["/bin/busybox", "--install", "-s", "/bin"];
    output(words("chroot").arg(root).args(link_applets)).map(drop)
}

/// Copies a program to an image's `/bin`, with the libraries that it links.
pub(super) fn install(root: &Path, program: &Path) -> Result<()> {
    output(words("install -D -t").arg(root.join("bin")).arg(program))?;
    // ldd omits the loader of a program that needs nothing else.
    let loader = "/lib64/ld-linux-x86-64.so.2".into();
    for library in system::libraries(program).into_iter().chain([loader]) {
        output(words("cp --parents --dereference").arg(library).arg(root))?;
    }
    Ok(())
}

/// Imports an image of one layer, which `fill` puts in a folder, in the format of `docker save`.
pub(super) fn import(
    name: &str,
    config: Value,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let dir = scratch_dir("image")?;
    let run = |line: &str| output(words(line).current_dir(&dir));
    run("install -d root")?;
    fill(&dir.path().join("root"))?;
    run("tar --xattrs -cf layer.tar -C root .")?;
    let sum = run("sha256sum layer.tar")?;
    let config = json!({
        "os": "linux",
        "architecture": "amd64",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{sum:.64}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    fs::write(dir.path().join("config.json"), config.to_string())?;
    fs::write(dir.path().join("manifest.json"), manifest.to_string())?;
    run("tar -cf image.tar manifest.json config.json layer.tar")?;
    run("ctr --namespace k8s.io images import image.tar").map(drop)
}
