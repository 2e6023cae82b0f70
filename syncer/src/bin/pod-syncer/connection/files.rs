//! Remembers the files that a connection was made from, and notices when one of them changes.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

/// This is enough for a kubeconfig with several hundred clusters.
const MAX_FILE_MIB: u64 = 4;

#[derive(Default)]
pub struct WatchedFiles(Vec<WatchedFile>);

struct WatchedFile {
    path: PathBuf,
    content: Result<Vec<u8>, String>,
    ignores_removal: bool,
}

impl WatchedFiles {
    /// Reads the file, and watches it from now on even if the read fails.
    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        self.watch(path, false)
    }

    /// Reads and watches a token file. Removing or emptying it does not count as a change, because some
    /// set-ups remove it once it has been read, and kubectl then keeps the token.
    pub fn read_token(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        self.watch(path, true)
    }

    fn watch(&mut self, path: &Path, ignores_removal: bool) -> Result<Vec<u8>, String> {
        let content = read(path);
        self.0.push(WatchedFile {
            path: path.into(),
            content: content.clone(),
            ignores_removal,
        });
        content
    }

    /// Polls the contents, because file events miss the symlink swap by which a mounted Secret is updated.
    pub async fn changed(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.0.iter().any(WatchedFile::has_changed) {
                return;
            }
        }
    }
}

impl WatchedFile {
    fn has_changed(&self) -> bool {
        let now = read(&self.path);
        let is_there = now.as_ref().is_ok_and(|now| !now.trim_ascii().is_empty());
        now != self.content && (is_there || !self.ignores_removal)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let read = || {
        // Opening a pipe would block the only thread.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (limit, mut bytes) = (MAX_FILE_MIB << 20, Vec::new());
        if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::other(format!(
                "it is larger than {MAX_FILE_MIB} MiB"
            )));
        }
        Ok(bytes)
    };
    read().map_err(|error| error.to_string())
}
