//! This module stores the results as JSON, and writes them into the manual and the README.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::figure::Part;
use crate::parts::CHART_LIKE_CPU;
use crate::{plot, table};

/// A page asks for a table with this text, the table's title and [`AFTER_TITLE`].
const BEFORE_TITLE: &str = "<!-- `cargo bench-syncer publish` writes: ";
const AFTER_TITLE: &str = " -->\n";
const END: &str = "<!-- to here -->\n";
/// The README's table has this title.
const SUMMARY: &str = "Summary";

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
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let json = serde_json::to_string_pretty(self)? + "\n";
        write(&folder.join("performance.json"), &json)
    }

    /// Replaces every published figure with the results in a folder. If a table has no results,
    /// nothing is written, so that a page never mixes these results with older ones.
    pub fn publish(folder: &Path, workspace: &Path) -> Result<()> {
        let results = Self::read(folder)?;
        let mut files = Vec::new();
        for name in ["docs/performance.md", "README.md"] {
            let page = fs::read_to_string(workspace.join(name))?;
            files.push((name, results.filled_in(&page).context(name)?));
        }
        files.push((
            "docs/performance.svg",
            plot::svg(results.part(CHART_LIKE_CPU)?),
        ));
        // The text is copied, since parsing and writing a number can change its last digit.
        let json = fs::read_to_string(folder.join("performance.json"))?;
        files.push(("docs/performance.json", json));
        (files.iter()).try_for_each(|(name, content)| write(&workspace.join(name), content))
    }

    /// Returns the page with each table that it asks for.
    fn filled_in(&self, page: &str) -> Result<String> {
        let mut sections = page.split(BEFORE_TITLE);
        let mut text = sections.next().unwrap_or_default().to_owned();
        for section in sections {
            let ((title, _), (_, after)) = (section.split_once(AFTER_TITLE))
                .zip(section.split_once(END))
                .with_context(|| format!("a table lacks its last line, {END}"))?;
            let table = match title {
                SUMMARY => table::for_readme(&self.parts).context("run `compare` first")?,
                _ => table::for_manual(self.part(title)?),
            };
            text += &format!("{BEFORE_TITLE}{title}{AFTER_TITLE}\n{table}\n{END}{after}");
        }
        Ok(text)
    }

    fn part(&self, title: &str) -> Result<&Part> {
        let part = self.parts.iter().find(|part| part.title == title);
        part.with_context(|| format!("the table {title:?} has no results: run its part first"))
    }
}

fn write(path: &Path, content: &str) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(tables: [&str; 2]) -> String {
        let block = |title, table| format!("{BEFORE_TITLE}{title}{AFTER_TITLE}\n{table}\n{END}");
        let [first, second] = [block("A", tables[0]), block("B", tables[1])];
        format!("Before\n{first}Between\n{second}After\n")
    }

    fn results(titles: &[&str]) -> Results {
        let part = |title: &&str| {
            let mut part = Part::new(title);
            part.add(title, "ms", None, 1.0);
            part
        };
        let parts = titles.iter().map(part).collect();
        Results { parts }
    }

    #[test]
    fn publishing_replaces_the_tables_that_a_page_asks_for_and_nothing_else() {
        let results = results(&["B", "C", "A"]);
        let [a, b] = ["A", "B"].map(|title| table::for_manual(results.part(title).unwrap()));

        let published = results.filled_in(&page(["old", "old"])).unwrap();

        assert_eq!(published, page([&a, &b]));
    }

    #[test]
    fn a_table_with_no_results_is_refused_by_name() {
        let error = results(&["A"]).filled_in(&page(["old", "old"]));
        assert!(error.unwrap_err().to_string().contains(r#""B""#));
    }

    #[test]
    fn the_manual_and_the_readme_show_the_published_results() {
        let workspace = Path::new(crate::WORKSPACE);
        let results = Results::read(&workspace.join("docs")).unwrap();
        for name in ["docs/performance.md", "README.md"] {
            let page = fs::read_to_string(workspace.join(name)).unwrap();
            assert!(page.contains(BEFORE_TITLE), "{name} has no table");
            assert_eq!(results.filled_in(&page).unwrap(), page, "{name}");
        }
    }
}
