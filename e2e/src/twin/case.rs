//! A case: manifests, and perhaps a story of what is then done to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::FOLDER;
use super::planted::Plant;
use crate::object::{items, name, text};

pub(super) struct Case {
    pub name: String,
    pub objects: Vec<Value>,
    pub story: Story,
    /// What had to be taken out of the objects, so that they run on the node.
    pub stand_ins: BTreeSet<String>,
}

/// A document of `kind: Story`, which has no `apiVersion`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Story {
    /// The conformance suite's behaviours that the case has, each with its number of tests there.
    pub covers: BTreeMap<String, usize>,
    /// Shell functions, which come before each script.
    pub prelude: String,
    /// After the last, both sides are compared.
    pub steps: Vec<Step>,
    /// The pods that are meant to have a container that never starts.
    pub never_start: Vec<String>,
    /// Only the host can place its pods, so a virtual scheduler would add events that say so.
    pub needs_host_scheduler: bool,
    /// If there are any, the case passes only if the two sides differ in each of these ways.
    pub planted: Vec<Plant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    /// More objects, to create before the script runs.
    #[serde(default)]
    pub create: Vec<Value>,
    /// A shell script, which must succeed and print the same on both sides. Its `kubectl` has the
    /// case's namespace.
    pub run: Option<String>,
    /// `POD/CONTAINER`, to run it in.
    pub r#in: Option<String>,
    /// It is run again until it prints this.
    pub prints: Option<String>,
    /// Afterwards, compare all that both sides show.
    #[serde(default)]
    pub look: bool,
}

/// The files of the corpus.
pub(super) fn corpus() -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(format!("{FOLDER}/corpus"))?.map(|file| Ok(file?.path()));
    let mut files = files.collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

impl Case {
    pub fn read(file: &Path) -> Result<Self> {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let read = || Self::parse(&name, &fs::read_to_string(file)?);
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    fn parse(case: &str, yaml: &str) -> Result<Self> {
        let (mut objects, mut story) = (Vec::new(), Story::default());
        for mut document in serde_saphyr::from_multiple::<Value>(yaml)? {
            match (text(&document["apiVersion"]), text(&document["kind"])) {
                _ if document.is_null() => {}
                ("", "Story") => {
                    document.as_object_mut().map(|fields| fields.remove("kind"));
                    story = serde_json::from_value(document).context("in the Story")?;
                }
                (_, "List") => objects.extend_from_slice(items(&document["items"])),
                _ => objects.push(document),
            }
        }
        for (number, object) in (1..).zip(&objects) {
            let parts = [
                text(&object["apiVersion"]),
                text(&object["kind"]),
                name(object),
            ];
            ensure!(
                !parts.contains(&""),
                "object {number} lacks an apiVersion, a kind or a metadata.name"
            );
        }
        // The case gets a namespace of its own.
        objects.retain(|object| object["kind"] != "Namespace");
        ensure!(!objects.is_empty(), "it has no objects");
        Ok(Self {
            name: case.into(),
            objects,
            story,
            stand_ins: BTreeSet::new(),
        })
    }

    /// Returns all that the case's author wrote, as one text.
    pub fn written(&self) -> String {
        let Story { prelude, steps, .. } = &self.story;
        let scripts = steps.iter().filter_map(|step| step.run.clone());
        let later = steps.iter().flat_map(|step| &step.create);
        let objects = self.objects.iter().chain(later).map(Value::to_string);
        objects.chain(scripts).chain([prelude.clone()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";

    #[test]
    fn a_manifest_is_read_as_people_save_it() {
        let list = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]}";
        let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";
        let clean = Case::parse("", POD).unwrap().objects;
        for saved in [
            format!("\u{feff}{}", POD.replace('\n', "\r\n")),
            format!("---\n# nothing\n---\n{POD}---\n"),
            format!("{namespace}\n---\n{POD}"),
            list.into(),
        ] {
            assert_eq!(Case::parse("", &saved).unwrap().objects, clean, "{saved}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (yaml, cause) in [
            ("# nothing", "no objects"),
            ("kind: Pod", "object 1 lacks an apiVersion"),
            ("just text", "object 1 lacks an apiVersion"),
            ("{kind: Story, steps: [{ran: x}]}", "unknown field `ran`"),
        ] {
            let error = format!("{:#}", Case::parse("", yaml).err().unwrap());
            assert!(error.contains(cause), "{yaml}: {error}");
        }
    }
}
