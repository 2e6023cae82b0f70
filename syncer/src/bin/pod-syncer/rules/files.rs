//! Finds rule files on disk, and compiles them after the built-in rules.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use patch_rules::{MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES, Rules};

/// The chart joins its rule files into one, and puts this text and a name before each. A syncer whose flags name
/// that one file therefore gets every file, and holds its writes while the ConfigMap is missing.
const SEPARATOR: &str = "\n--- # rule file: ";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is not UTF-8 text; save it as UTF-8", .0.display())]
    NotUtf8(PathBuf),
    #[error("{} is larger than 4 MiB", .0.display())]
    TooLarge(PathBuf),
    #[error("{} and the rule files before it are more than 1,000 files or 8 MiB", .0.display())]
    TooMany(PathBuf),
    #[error(transparent)]
    Invalid(#[from] patch_rules::Error),
}

/// Returns the name and text of each file, and of each directory's `*.yaml` and `*.yml` in name order.
pub fn read(paths: &[PathBuf]) -> Result<Vec<(String, String)>, Error> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    for path in paths {
        let found = if path.is_dir() {
            list(path).map_err(unreadable(path))?
        } else {
            vec![path.clone()]
        };
        for file in found {
            let text = text(&file)?;
            bytes += text.len();
            files.extend(split(&file.display().to_string(), &text).take(MAX_FILES + 1));
            if bytes > MAX_TOTAL_BYTES || files.len() > MAX_FILES {
                return Err(Error::TooMany(file));
            }
        }
    }
    Ok(files)
}

/// Returns the name and text of each file that is joined in `text`. Whatever comes before the first
/// [`SEPARATOR`] has the name `path`.
pub fn split<'a>(path: &'a str, text: &'a str) -> impl Iterator<Item = (String, String)> {
    let unmarked = text.trim_start_matches('\u{feff}').trim_start();
    let joined = unmarked.strip_prefix(&SEPARATOR[1..]);
    let mut parts = joined.unwrap_or(text).split(SEPARATOR);
    let first = joined.is_none().then(|| parts.next()).flatten();
    let named = parts.map(|part| part.split_once('\n').unwrap_or((part, "")));
    (first.map(|text| (path, text)).into_iter())
        .chain(named.map(|(name, text)| (name.trim(), text)))
        .map(|(name, text)| (name.into(), text.into()))
}

/// Compiles the built-in rules, followed by those of `files`.
pub fn compile(files: &[(String, String)]) -> Result<Rules, Error> {
    let add = |rules: Rules, (name, text): &(String, String)| rules.with(name, text);
    Ok(files.iter().try_fold(pod_syncer::builtin_rules(), add)?)
}

pub(super) fn text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable(path))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge(path.into()));
    }
    String::from_utf8(bytes).map_err(|_| Error::NotUtf8(path.into()))
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        // Hidden entries are skipped, because a mounted ConfigMap has a second copy of each file under `..data`.
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let yaml = path
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml");
        if yaml && !hidden && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Unreadable {
        path: path.into(),
        cause,
    }
}
