//! Each relative link in the project's Markdown files leads to a file, and to a heading in that file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".md") {
            pages.push(entry.path());
        } else if entry.file_type().unwrap().is_dir() && name != "target" && !name.starts_with('.')
        {
            pages.extend(pages_under(&entry.path()));
        }
    }
    pages
}

/// Returns a page without its code blocks, in which `#` begins a comment and not a heading.
fn prose(page: &str) -> String {
    let mut is_code = false;
    let lines = page.lines().filter(|line| {
        let is_fence = line.trim_start().starts_with("```");
        is_code ^= is_fence;
        !is_code && !is_fence
    });
    Vec::from_iter(lines).join("\n")
}

fn links(page: &str) -> Vec<String> {
    static CODE_OR_LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"`[^`]*`|\]\(([^)\s]+)\)").unwrap());
    let prose = prose(page);
    let targets = CODE_OR_LINK.captures_iter(&prose);
    let targets = targets.filter_map(|found| Some(found.get(1)?.as_str().to_owned()));
    targets.filter(|target| !target.contains("://")).collect()
}

/// Returns the anchor that GitHub gives each heading.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words
            .replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "")
            .replace(' ', "-")
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.parent().unwrap().join(file),
    };
    let has_anchor = |text: String| anchors(&text).iter().any(|it| it == anchor);
    target.exists() && (anchor.is_empty() || fs::read_to_string(&target).is_ok_and(has_anchor))
}

fn broken_links(root: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for page in pages_under(root) {
        for link in links(&fs::read_to_string(&page).unwrap()) {
            if !resolves(&page, &link) {
                let page = page.strip_prefix(root).unwrap().display();
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    broken
}

#[test]
fn each_link_in_the_manual_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    assert_eq!(broken_links(root), [""; 0]);
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let root = tempfile::tempdir().unwrap();
    let page = "## 2. A pod's `life`\n\n```sh\n# Comment\n```\n\n\
        [a](#2-a-pods-life) [b](page.md#comment) [`c`](other.md) `[d](code)` [e](https://example.com)";
    fs::create_dir(root.path().join("docs")).unwrap();
    fs::write(root.path().join("docs/page.md"), page).unwrap();

    assert_eq!(
        broken_links(root.path()),
        ["docs/page.md: page.md#comment", "docs/page.md: other.md"]
    );
}
