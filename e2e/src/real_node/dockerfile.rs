//! The syncer's image as the Dockerfile describes it, for machines with no Docker.
//!
//! The archive is made from the Dockerfile's own words, so the two cannot drift apart. What is not
//! understood here is an error, and never skipped.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::system;
use crate::syncer::AS_SHIPPED;

pub(super) const DOCKERFILE: &str = include_str!("../../../Dockerfile");

/// The one step that is not run. The binary under test stands in for what it makes.
const COMPILE: &str = "cargo rustc --release ";
const COMPILED: &str = "target/release/pod-syncer";

#[derive(Debug)]
pub(super) struct Recipe {
    /// The build stage's commands, which fill `/image`.
    steps: Vec<String>,
    /// As in an image's configuration.
    pub config: Value,
}

impl Recipe {
    pub fn read(dockerfile: &str) -> Result<Self> {
        let text = dockerfile.replace("\\\n", " ");
        let lines = text.lines().map(str::trim);
        let (mut steps, mut config) = (Vec::new(), json!({}));
        let (mut stage, mut copied, mut env) = ("", false, Vec::new());
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (instruction, rest) = line.split_once(' ').unwrap_or((line, ""));
            match (stage, instruction, rest) {
                ("", "FROM", _) if rest.ends_with(" AS build") => stage = "build",
                ("build", "WORKDIR", _) | ("build", "COPY", ". .") => {}
                ("build", "RUN", _) if rest.strip_prefix(COMPILE) == Some(AS_SHIPPED) => {}
                ("build", "RUN", _) if rest.contains(" /image") && !rest.contains("cargo ") => {
                    steps.push(rest.to_owned());
                }
                ("build", "FROM", "scratch") => stage = "final",
                ("final", "COPY", "--from=build /image /") => copied = true,
                // Neither changes what runs.
                ("final", "LABEL" | "EXPOSE", _) => {}
                ("final", "ENV", _) if !rest.contains(['"', '\'', '$']) => {
                    env.extend(rest.split_whitespace());
                }
                ("final", "USER", _) => config["User"] = rest.into(),
                ("final", "ENTRYPOINT", _) => config["Entrypoint"] = exec_form(rest)?,
                ("final", "CMD", _) => config["Cmd"] = exec_form(rest)?,
                _ => bail!(
                    "the tested archive would lack `{line}`: teach it to {}",
                    file!()
                ),
            }
        }
        ensure!(copied, "the Dockerfile does not copy /image to the image");
        config["Env"] = env.into();
        Ok(Self { steps, config })
    }

    /// Runs the steps in the empty folder `source`, and leaves the image's files in `root`.
    pub fn assemble(&self, binary: &Path, source: &Path, root: &Path) -> Result<()> {
        ensure!(
            system::libraries(binary).is_empty(),
            "{} needs libraries, and the image has none: link it as the Dockerfile does",
            binary.display()
        );
        let compiled = source.join(COMPILED);
        fs::create_dir_all(compiled.with_file_name(""))?;
        symlink(binary, compiled)?;
        for step in &self.steps {
            let mut sh = system::command("sh");
            sh.args(["-c", &step.replace(" /image", " \"$IMAGE\"")]);
            system::output(sh.env("IMAGE", root).current_dir(source))?;
        }
        Ok(())
    }
}

fn exec_form(text: &str) -> Result<Value> {
    serde_json::from_str(text)
        .with_context(|| format!("`{text}` needs a shell: make it a JSON list"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_archive_follows_all_of_the_dockerfile() {
        let recipe = Recipe::read(DOCKERFILE).unwrap();

        assert!(recipe.steps.iter().any(|step| step.contains(COMPILED)));
        assert_eq!(recipe.config["User"], "65532:65532");
        assert_eq!(recipe.config["Entrypoint"][0], "/usr/local/bin/pod-syncer");
    }

    #[test]
    fn a_change_that_the_archive_would_miss_is_an_error() {
        for (old, new) in [
            ("FROM scratch", "FROM debian"),
            ("--locked", "--no-default-features"),
            ("\nUSER ", "\nCOPY LICENSE /\nUSER "),
            ("\nUSER ", "\nWORKDIR /data\nUSER "),
            ("\nFROM scratch", "\nRUN strip pod-syncer\nFROM scratch"),
            ("COPY --from=build /image /", ""),
            (r#"CMD ["run"]"#, "CMD run"),
        ] {
            let changed = DOCKERFILE.replace(old, new);
            assert!(Recipe::read(&changed).is_err(), "{new:?} went unnoticed");
        }
    }
}
