//! `rules check` loads rule files, warns of paths that a kind does not have, and prints their digests.

use std::{io::Write, path::PathBuf};

use super::{Failure, diagnostic, fields, load};

pub(super) fn run(paths: &[PathBuf], strict: bool, out: &mut impl Write) -> Result<(), Failure> {
    let rules = load(paths)?;
    let mut warnings: Vec<_> = (fields::schemas())
        .flat_map(|(kind, schema)| rules.lint(kind, &schema))
        .collect();
    warnings.sort_by_key(|warning| (warning.file().to_owned(), warning.line(), warning.column()));
    for warning in &warnings {
        eprint!("{}", diagnostic("warning", warning));
    }
    if strict && !warnings.is_empty() {
        return Err(Failure::Verdict("--strict allows no warnings".into()));
    }
    for (file, digest) in rules.file_digests() {
        let warned = warnings.iter().any(|warning| warning.file() == file);
        let verdict = if warned { "ok, with warnings" } else { "ok" };
        writeln!(out, "{file}: {verdict}, digest {digest}")?;
    }
    Ok(writeln!(out, "digest of all files: {}", rules.digest())?)
}
