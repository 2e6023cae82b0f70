//! `rules check` loads rule files, and warns of paths that a kind does not have.

use std::{io::Write, path::PathBuf};

use super::{Failure, diagnostic, fields, load};

pub(super) fn run(paths: &[PathBuf], strict: bool, out: &mut impl Write) -> Result<(), Failure> {
    let (files, rules) = load(paths)?;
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
    for file in files {
        let warned = warnings.iter().any(|warning| warning.file() == file);
        writeln!(
            out,
            "{file}: {}",
            if warned { "ok, with warnings" } else { "ok" }
        )?;
    }
    Ok(())
}
