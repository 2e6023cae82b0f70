//! Images that stand in for the stock ones of the chart's whole-cluster example.
//!
//! Each has the stock image's name, holds one pinned program at the stock path, and has no shell.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::images;
use super::system::{output, words};
use crate::object::text;
use crate::{Version, program, tool};

/// The example's values file.
pub const WHOLE_CLUSTER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../helm/examples/whole-cluster.yaml"
);

/// Gives the node each image that [`WHOLE_CLUSTER`] names.
pub async fn import_stock_images() -> Result<()> {
    let values: Value = serde_saphyr::from_str(&fs::read_to_string(WHOLE_CLUSTER)?)?;
    let server = async |name| program(name, Version::tenant()).await;
    let programs = [
        ("etcd", tool("etcd").await?),
        ("apiServer", server("kube-apiserver").await?),
        (
            "controllerManager",
            server("kube-controller-manager").await?,
        ),
        ("kubectl", program("kubectl", Version::host()).await?),
        ("coredns", tool("coredns").await?),
    ];
    let all = move || {
        (programs.iter()).try_for_each(|(key, program)| {
            import(text(&values["wholeCluster"][key]["image"]), program)
        })
    };
    tokio::task::spawn_blocking(all).await?
}

fn import(image: &str, program: &Path) -> Result<()> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let folder = match &*name {
        "coredns" => "",
        _ => "usr/local/bin",
    };
    let path = Path::new(folder).join(&*name);
    // The servers' images do not start their program by themselves.
    let starts_itself = matches!(&*name, "coredns" | "kubectl");
    let entrypoint = starts_itself.then(|| [Path::new("/").join(&path)]);
    let config = json!({"Env": ["PATH=/usr/local/bin"], "Entrypoint": entrypoint});
    images::import(image, config, |root| {
        images::install(root, program)?;
        fs::create_dir_all(root.join(folder))?;
        fs::rename(root.join("bin").join(&*name), root.join(&path))?;
        // With this mark, the program does not run in a container that drops all capabilities.
        if matches!(&*name, "coredns" | "kube-apiserver") {
            output(words("setcap cap_net_bind_service=+ep").arg(root.join(&path)))?;
        }
        Ok(())
    })
}
