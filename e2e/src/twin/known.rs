//! The table of known differences, which the manual prints.

use anyhow::{Context, Result};
use regex_lite::Regex;
use serde::{Deserialize, Deserializer, de::Error};

use super::FOLDER;

pub(super) struct Known(Vec<Row>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Row {
    pub what: String,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the manual"))]
    why: String,
    facts: Vec<Excuse>,
}

/// Of the facts that match, it takes away what each side's pattern matches. The rest must agree.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Excuse {
    fact: Pattern,
    host: Option<Pattern>,
    r#virtual: Pattern,
}

pub(super) struct Pattern(pub Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        let pattern = Regex::new(&String::deserialize(text)?);
        pattern.map(Self).map_err(D::Error::custom)
    }
}

impl Known {
    pub fn read() -> Result<Self> {
        let yaml = std::fs::read_to_string(format!("{FOLDER}/known.yaml"))?;
        Ok(Self(serde_saphyr::from_str(&yaml).context("known.yaml")?))
    }

    pub fn rows(&self) -> &[Row] {
        &self.0
    }

    /// The rows that bear on a difference, and what they leave of the host's and the virtual value.
    pub fn explain(&self, fact: &str, values: [&str; 2]) -> (Vec<String>, [String; 2]) {
        let (mut rows, mut values) = (Vec::new(), values.map(String::from));
        for row in &self.0 {
            for excuse in row.facts.iter().filter(|each| each.fact.0.is_match(fact)) {
                let patterns = [excuse.host.as_ref(), Some(&excuse.r#virtual)];
                let mut pairs = patterns.iter().zip(&values);
                if values[0] == values[1]
                    || !pairs.all(|(pattern, value)| pattern.is_none_or(|it| it.0.is_match(value)))
                {
                    continue;
                }
                for (pattern, value) in patterns.iter().zip(&mut values) {
                    if let Some(Pattern(pattern)) = pattern {
                        *value = pattern.replace_all(value, "$keep").into();
                    }
                }
                rows.push(row.what.clone());
            }
        }
        (rows, values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_excuses_only_what_it_matches() {
        let row = "[{what: w, why: y, facts: [{fact: 'hosts$', virtual: ' alias'}]}]";
        let known = Known(serde_saphyr::from_str(row).unwrap());
        for (fact, mirrored, rows, left) in [
            ("/etc/hosts", "a alias", 1, "a"),
            ("/etc/hosts", "b alias", 1, "b"),
            ("/etc/hosts", "b", 0, "b"),
            ("env", "a alias", 0, "a alias"),
        ] {
            let (found, [_, rest]) = known.explain(fact, ["a", mirrored]);
            assert_eq!((found.len(), rest.as_str()), (rows, left));
        }
    }

    #[test]
    fn a_known_difference_is_excused_wherever_a_container_may_print_it() {
        let kubelets = "kubernetes.io/config.seen=\"<time>\"\nkubernetes.io/config.source=\"api\"";
        let alias = "<API server>\tkubernetes.default.svc.cluster.local\tkubernetes\tkubernetes.default\tkubernetes.default.svc";
        let (file, log) = ("container app file /a content", "container app stdout");
        for (fact, direct, mirrored, agree) in [
            (
                file,
                "build=\"1\"\nbuilder=\"2\"\nK",
                "build=\"1\"\nbuilder=\"2\"",
                true,
            ),
            (
                file,
                "build=\"1\"\nK\nnote=\"2\"",
                "build=\"1\"\nnote=\"2\"",
                true,
            ),
            (file, "K\nnote=\"2\"", "note=\"2\"", true),
            (file, "K", "", true),
            (file, "build=\"1\"\nK", "build=\"1\"\n", false),
            (log, "a\nK\nb\n", "a\n\nb\n", true),
            (
                log,
                "web\nend\n",
                "web\n\n# Entries added by HostAliases.\nA\nend\n",
                true,
            ),
            (log, "own\n", "own\nA\n", true),
            (log, "own\n", "own\nA\tother\n", false),
            (log, "web.v1\n", "web.<as a dash>v1\n", true),
            (log, "a<in full .b> a<in full .b>", "a a<in full .b>", true),
            (
                "container app env NAME",
                "web.v1",
                "web.<as a dash>v1",
                false,
            ),
            ("container app hostname -f", "a<in full .b>", "a", false),
        ] {
            let direct = direct.replace('K', kubelets);
            let mirrored = mirrored.replace("\nA", &format!("\n{alias}"));
            let (_, [one, other]) = Known::read().unwrap().explain(fact, [&direct, &mirrored]);
            assert_eq!(one == other, agree, "{one:?} and {other:?}");
        }
    }

    #[test]
    fn the_manual_prints_the_table() {
        let known = Known::read().unwrap();
        let line = |row: &Row| format!("| {} | {} |\n", row.what, row.why);
        let rows: String = known.rows().iter().map(line).collect();
        let table = format!("| Difference | Why |\n|---|---|\n{rows}\n");
        let manual = include_str!("../../../docs/differences.md");
        assert!(
            manual.contains(&table),
            "docs/differences.md needs:\n{table}"
        );
    }
}
