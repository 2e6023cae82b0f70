//! One release's fixtures.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use e2e::Stage;
use e2e::object::text;
use serde_json::Value;

/// The host namespace that the fixtures name.
pub const HOST_NAMESPACE: &str = "host-001";

pub struct Release {
    pub version: String,
    folder: PathBuf,
}

impl Release {
    /// Each release that has this fixture.
    pub fn with(fixture: &str) -> Vec<Self> {
        let mut folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("releases"));
        folders.retain(|path| path.join(fixture).exists());
        assert!(!folders.is_empty(), "no release has {fixture}");
        let release = |folder: PathBuf| Self {
            version: folder.file_name().unwrap().to_string_lossy().into(),
            folder,
        };
        folders.into_iter().map(release).collect()
    }

    pub fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        entries(&self.folder.join(folder))
    }

    pub fn read(&self, file: impl AsRef<Path>) -> String {
        let path = self.folder.join(file);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// A fixture's text, moved to the stage's host namespace, and with its one long value spelt out.
    pub fn read_for(&self, stage: &Stage, file: &str) -> String {
        let text = self.read(file).replace("FILLER", &e2e::object::filler());
        text.replace(HOST_NAMESPACE, stage.host_namespace())
    }

    /// Today's binary, in this release's folder and with no environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(e2e::syncer_binary().unwrap());
        command.env_clear().current_dir(&self.folder);
        command
    }

    /// What today's binary prints. It must succeed.
    pub fn printed<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> String {
        let mut command = self.command();
        let output = command.args(arguments).output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// What the released chart rendered from `chart/VALUES.yaml`.
    pub fn rendered(&self, values: &str) -> Vec<Value> {
        documents(&self.read(format!("chart/{values}.rendered.yaml")))
    }
}

/// The syncer's container among a chart's objects, in either mode.
pub fn container(rendered: &[Value]) -> Value {
    if let Some(deployment) = rendered.iter().find(|each| each["kind"] == "Deployment") {
        return deployment["spec"]["template"]["spec"]["containers"][0].clone();
    }
    let for_vcluster = rendered
        .iter()
        .find(|each| each["data"]["values"].is_string());
    let values = documents(text(&for_vcluster.unwrap()["data"]["values"])).remove(0);
    values["controlPlane"]["statefulSet"]["sidecarContainers"][0].clone()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
