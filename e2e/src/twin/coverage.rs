//! How many of the conformance suite's behaviours the corpus has.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};

use super::FOLDER;
use super::case::Case;

pub(super) struct Coverage {
    covered: usize,
    /// For each reason, the behaviours and their numbers of tests.
    left_out: BTreeMap<String, BTreeMap<String, usize>>,
}

impl Coverage {
    pub fn of(cases: &[Case]) -> Result<Self> {
        let yaml = std::fs::read_to_string(format!("{FOLDER}/not-covered.yaml"))?;
        let counts = cases.iter().flat_map(|case| case.story.covers.values());
        Ok(Self {
            covered: counts.sum(),
            left_out: serde_saphyr::from_str(&yaml).context("not-covered.yaml")?,
        })
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left_out: usize = self.left_out.values().flat_map(BTreeMap::values).sum();
        let (covered, all) = (self.covered, self.covered + left_out);
        writeln!(
            f,
            "The corpus has the behaviours of {covered} of the {all} conformance tests that pass through a pod or a node.\nThese it lacks:\n"
        )?;
        for (why, behaviours) in &self.left_out {
            let counted = |(what, count)| format!("{what} ({count})");
            let behaviours: Vec<_> = behaviours.iter().map(counted).collect();
            writeln!(f, "- {why}: {}.", behaviours.join("; "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::twin::case::corpus;

    #[test]
    fn the_manual_has_the_count() {
        let read = |file: &std::path::PathBuf| Case::read(file).unwrap();
        let cases: Vec<_> = corpus().unwrap().iter().map(read).collect();
        let report = Coverage::of(&cases).unwrap().to_string();
        let manual = include_str!("../../../docs/contributing/twin.md");
        assert!(
            manual.contains(&report),
            "docs/contributing/twin.md needs:\n{report}"
        );
    }
}
