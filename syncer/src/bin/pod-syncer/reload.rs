//! Follows the rule files while the syncer runs.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use pod_syncer::Handle;
use prometheus::IntGauge;
use tracing::{error, info};

use crate::{panics, rules::files};

const CHECK: &str = "rules";

/// Each file's name and text, or why they could not be read.
type Found = Result<Vec<(String, String)>, String>;

pub struct Reloader {
    paths: Vec<PathBuf>,
    handle: Handle,
    failed: IntGauge,
    loaded: Found,
    has_good_rules: bool,
}

impl Reloader {
    /// Loads the rules, or holds all writes until they load: one of them may be a safety rule.
    pub fn start(paths: Vec<PathBuf>, handle: Handle, failed: IntGauge) -> Self {
        let mut reloader = Self {
            loaded: read(&paths),
            paths,
            handle,
            failed,
            has_good_rules: false,
        };
        reloader.load();
        reloader
    }

    /// Compares contents, which sees through a mounted ConfigMap's symlink swap as file events do not.
    pub async fn follow(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let found = read(&self.paths);
            if found != self.loaded {
                // An editor or a swap may be caught halfway, and half a file can be valid.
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
        self.failed.set(rules.is_err().into());
        match rules {
            Ok(rules) => {
                self.handle.set_rules(rules);
                self.handle.release(CHECK);
                self.has_good_rules = true;
                info!("rules loaded");
            }
            Err(why) if self.has_good_rules => error!(why, "keeping the last good rules"),
            Err(why) => self.handle.hold(CHECK, why),
        }
    }
}

fn read(paths: &[PathBuf]) -> Found {
    attempt(|| files::read(paths))
}

/// A file that causes a panic is one that does not load.
fn attempt<T>(step: impl FnOnce() -> Result<T, files::Error>) -> Result<T, String> {
    panics::caught(step)
        .map_err(|panicked| format!("cannot load a rule file: {panicked}"))?
        .map_err(|error| error.to_string())
}
