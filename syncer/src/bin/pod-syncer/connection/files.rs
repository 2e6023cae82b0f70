//! The files that a connection was made from, as they were then.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

/// Room for a kubeconfig of several hundred clusters.
const MAX_FILE_MIB: u64 = 4;

#[derive(Default)]
pub struct Files(Vec<Followed>);

struct Followed {
    path: PathBuf,
    content: Result<Vec<u8>, String>,
    may_vanish: bool,
}

impl Files {
    /// Follows the file from now on, even if it cannot be read yet.
    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        self.follow(path, false)
    }

    /// Likewise, but the file's going or being emptied is no change. Some set-ups remove a token
    /// file once it has been read, and kubectl then keeps the token.
    pub fn read_token(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        self.follow(path, true)
    }

    fn follow(&mut self, path: &Path, may_vanish: bool) -> Result<Vec<u8>, String> {
        let content = read(path);
        self.0.push(Followed {
            path: path.into(),
            content: content.clone(),
            may_vanish,
        });
        content
    }

    /// Compares contents, which sees through a mounted Secret's symlink swap as file events do not.
    pub async fn changed(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.0.iter().any(Followed::has_changed) {
                return;
            }
        }
    }
}

impl Followed {
    fn has_changed(&self) -> bool {
        let now = read(&self.path);
        let is_there = now.as_ref().is_ok_and(|now| !now.trim_ascii().is_empty());
        now != self.content && (is_there || !self.may_vanish)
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
