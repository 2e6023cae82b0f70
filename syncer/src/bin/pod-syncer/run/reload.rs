//! Loads the rule files again whenever they change.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use pod_syncer::Handle;
use tracing::{error, info};

use crate::{panics, rules::files};

const CHECK: &str = "rules";

/// This holds each file's name and text, or the reason why they could not be read.
type RuleFiles = Result<Vec<(String, String)>, String>;

pub struct Reloader {
    paths: Vec<PathBuf>,
    handle: Handle,
    loaded: RuleFiles,
    has_good_rules: bool,
}

impl Reloader {
    /// Loads the rules. If that fails, all writes are held, because a missing rule may be one that confines pods.
    pub fn start(paths: Vec<PathBuf>, handle: Handle) -> Self {
        let mut reloader = Self {
            loaded: read(&paths),
            paths,
            handle,
            has_good_rules: false,
        };
        reloader.load();
        reloader
    }

    /// Polls the contents, because file events miss the symlink swap by which a mounted ConfigMap is updated.
    pub async fn watch(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let found = read(&self.paths);
            if found != self.loaded {
                // A half-written file can be valid YAML, so a change counts only when two reads agree.
                tokio::time::sleep(Duration::from_millis(200)).await;
                if read(&self.paths) == found {
                    self.loaded = found;
                    self.load();
                }
            }
        }
    }

    fn load(&mut self) {
        let rules = self
            .loaded
            .clone()
            .and_then(|files| attempt(|| files::compile(&files)));
        if rules.is_err() {
            self.handle.report_rules_not_loaded();
        }
        match rules {
            Ok(rules) => {
                let digest = rules.digest();
                self.handle.set_rules(rules);
                self.handle.release(CHECK);
                self.has_good_rules = true;
                info!(digest, "rules loaded");
            }
            Err(why) if self.has_good_rules => error!(why, "keeping the last good rules"),
            Err(why) => self.handle.hold(CHECK, why),
        }
    }
}

fn read(paths: &[PathBuf]) -> RuleFiles {
    attempt(|| files::read(paths))
}

/// Reports a panic like any other failure to load a file.
fn attempt<T>(step: impl FnOnce() -> Result<T, files::Error>) -> Result<T, String> {
    panics::catch(step)
        .map_err(|panicked| format!("cannot load a rule file: {panicked}"))?
        .map_err(|error| error.to_string())
}
