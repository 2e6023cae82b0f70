//! This module stores the results as JSON, and makes the tables from them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::figure::{Figure, Part, Target, median, quantile, rounded};
use crate::plot;

const BEGIN: &str = "<!-- `cargo bench-syncer publish` writes from here -->\n";
const END: &str = "<!-- to here -->\n";

#[derive(Default, Deserialize, Serialize)]
pub struct Results {
    parts: Vec<Part>,
}

impl Results {
    /// Reads the results in a folder. They are empty if the folder has none.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("performance.json");
        if !path.exists() {
            return Ok(Self::default());
        }
        serde_json::from_slice(&fs::read(&path)?)
            .with_context(|| format!("move {} away: it holds no results", path.display()))
    }

    pub fn replace(&mut self, part: Part) {
        match self.parts.iter_mut().find(|old| old.title == part.title) {
            Some(old) => *old = part,
            None => self.parts.push(part),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        self.write_with(folder, &self.tables())
    }

    /// Writes the results into the manual's performance page and the files beside it. The results
    /// of other parts stay.
    pub fn publish(self, docs: &Path) -> Result<()> {
        ensure!(
            !self.parts.is_empty(),
            "there are no results yet: run the benchmark first"
        );
        let mut all = Self::read(docs)?;
        self.parts.into_iter().for_each(|part| all.replace(part));
        let page = fs::read_to_string(docs.join("performance.md"))?;
        let page = spliced(&page, &all.tables())
            .with_context(|| format!("docs/performance.md needs the lines\n{BEGIN}{END}"))?;
        all.write_with(docs, &page)
    }

    fn write_with(&self, folder: &Path, page: &str) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let json = serde_json::to_string_pretty(self)? + "\n";
        for (ending, content) in [
            ("json", &*json),
            ("md", page),
            ("svg", &plot::svg(&self.parts)),
        ] {
            let path = folder.join("performance").with_extension(ending);
            fs::write(&path, content)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn tables(&self) -> String {
        let tables: Vec<_> = self.parts.iter().map(table).collect();
        format!(
            "![The tables below, plotted](performance.svg)\n\n{}",
            tables.join("\n")
        )
    }
}

fn spliced(page: &str, tables: &str) -> Option<String> {
    let (before, rest) = page.split_once(BEGIN)?;
    let (_, after) = rest.split_once(END)?;
    Some(format!("{before}{BEGIN}\n{tables}\n{END}{after}"))
}

pub fn table(part: &Part) -> String {
    let header = [
        "Figure",
        "pod-syncer",
        "vcluster",
        "The pair",
        "Direct write",
        "Target",
        "Result",
    ];
    let rows: Vec<_> = part.figures.iter().map(cells).collect();
    let used: Vec<_> = (0..header.len())
        .filter(|column| rows.iter().any(|row| !row[*column].is_empty()))
        .collect();
    let mut text = format!("### {}\n\n{}\n\n", part.title, part.setting);
    let head = [header, ["---"; 7]].map(|row| row.map(String::from));
    for row in head.iter().chain(&rows) {
        let cells: Vec<_> = used.iter().map(|column| row[*column].as_str()).collect();
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

fn cells(figure: &Figure) -> [String; 7] {
    let unit = format!(" {}", figure.unit);
    let unit = unit.trim_end();
    let relative = |factor, whose, base: &[f64]| {
        let share = median(&figure.pod_syncer).zip(median(base));
        let share = share.map(|(ours, base)| format!(": {} ×", rounded(ours / base)));
        (
            format!("at most {factor} × {whose}"),
            share.unwrap_or_default(),
        )
    };
    let (target, share) = match figure.target {
        None => Default::default(),
        Some(Target::AtLeast(limit)) => (format!("at least {limit}{unit}"), String::new()),
        Some(Target::AtMost(0.0)) => ("none".into(), String::new()),
        Some(Target::AtMost(limit)) => (format!("at most {limit}{unit}"), String::new()),
        Some(Target::Under(limit)) => (format!("under {limit}{unit}"), String::new()),
        Some(Target::TimesVcluster(factor)) => relative(factor, "vcluster's", &figure.vcluster),
        Some(Target::TimesDirect(factor)) => relative(factor, "a direct write", &figure.direct),
    };
    let result = match figure.is_met() {
        Some(true) => format!("met{share}"),
        Some(false) => format!("**missed**{share}"),
        None if figure.target.is_some() => "not measured".into(),
        None => String::new(),
    };
    [
        figure.name.clone(),
        summary(&figure.pod_syncer, unit),
        summary(&figure.vcluster, unit),
        summary(&figure.pair, unit),
        summary(&figure.direct, unit),
        target,
        result,
    ]
}

/// Formats the median, and the range if there were several runs.
fn summary(samples: &[f64], unit: &str) -> String {
    let at = |share| quantile(samples, share).map(rounded).unwrap_or_default();
    match samples.len() {
        0 => String::new(),
        1 => format!("{}{unit}", at(0.5)),
        _ => format!("{}{unit} ({} to {})", at(0.5), at(0.0), at(1.0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_the_median_the_spread_and_the_verdict() {
        let mut part = Part::new("Cost");
        let row = part.row("CPU", "ms", Target::TimesVcluster(0.1));
        (row.pod_syncer, row.vcluster) = (vec![9.0, 4.0, 5.0], vec![40.0]);

        assert!(table(&part).ends_with(
            "| CPU | 5.00 ms (4.00 to 9.00) | 40.0 ms | at most 0.1 × vcluster's | **missed**: 0.125 × |\n"
        ));
    }

    #[test]
    fn publishing_one_part_keeps_the_others() {
        let docs = tempfile::tempdir().unwrap();
        let page = docs.path().join("performance.md");
        fs::write(&page, format!("{BEGIN}{END}")).unwrap();

        for title in ["First", "Second", "First"] {
            let parts = vec![Part::new(title)];
            Results { parts }.publish(docs.path()).unwrap();
        }

        let page = fs::read_to_string(page).unwrap();
        let titles: Vec<_> = page.lines().filter(|line| line.starts_with('#')).collect();
        assert_eq!(titles, ["### First", "### Second"]);
    }

    #[test]
    fn publishing_replaces_the_manuals_tables_and_nothing_else() {
        let page = include_str!("../../docs/performance.md");
        let first = spliced(page, "first tables").unwrap();

        assert!(first.contains("first tables") && first.contains("## Figures"));
        assert_eq!(spliced(&first, "second"), spliced(page, "second"));
    }
}
