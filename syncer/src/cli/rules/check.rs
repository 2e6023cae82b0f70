//! `rules check`

use std::{io::Write, path::PathBuf};

use k8s_openapi::api::{
    core::v1::{Node, Pod},
    storage::v1::CSINode,
};
use patch_rules::Kind;
use schemars::schema_for;

use super::{Failure, diagnostic, load};

pub(super) fn run(paths: &[PathBuf], strict: bool, out: &mut impl Write) -> Result<(), Failure> {
    let (files, rules) = load(paths)?;
    let schemas = [
        (Kind::Pod, schema_for!(Pod)),
        (Kind::Node, schema_for!(Node)),
        (Kind::CsiNode, schema_for!(CSINode)),
    ];
    let mut warnings: Vec<_> = (schemas.iter())
        .flat_map(|(kind, schema)| rules.lint(*kind, schema.as_value()))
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
