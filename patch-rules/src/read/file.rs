//! This module reads one rule file, before it is joined with the others.

use serde_json::Value;

use crate::{
    model::{
        digest::Digest,
        error::{Error, quote},
        expiry::Expiry,
        rule::{Name, Rule},
        rules::Usage,
        test_case::TestCase,
    },
    read::yaml::{self, Body, Node},
};

#[derive(Default)]
pub(crate) struct File {
    pub rules: Vec<Rule>,
    pub expiries: Vec<Expiry>,
    pub disable: Vec<Name>,
    pub tests: Vec<TestCase>,
    /// This holds a digest of each entry that bears on a write, in the order of the file.
    pub entries: Vec<Digest>,
}

impl File {
    pub fn read(name: &str, text: &str, usage: &mut Usage) -> Result<Self, Error> {
        let mut file = Self::default();
        for document in yaml::documents(name, text, usage)? {
            // The version is checked first, since the keys of a later version would otherwise be
            // reported as typing errors.
            let version = document
                .entries()?
                .iter()
                .find(|entry| &*entry.key == "version");
            if let Some(version) = version.map(|entry| &entry.value)
                && version.text()? != "1"
            {
                return Err(version.place.error(format!(
                    "this release reads `version: 1`, not {}; a later version needs a later release",
                    quote(version.text()?)
                )));
            }
            let fields =
                document.fields("", &["version", "rules", "expire", "disable", "tests"])?;
            if version.is_none() {
                return Err(document
                    .place
                    .error("each document of a rule file needs `version: 1`"));
            }
            file.rules
                .extend(fields.each("rules", |node| Rule::read(node, usage))?);
            file.expiries
                .extend(fields.each("expire", |node| Expiry::read(node, usage))?);
            file.tests.extend(fields.each("tests", TestCase::read)?);
            file.disable.extend(fields.each("disable", |node| {
                Ok(Name {
                    text: node.text()?.into(),
                    place: node.place.clone(),
                })
            })?);
            for key in ["disable", "rules", "expire"] {
                file.entries.extend(fields.each(key, |node| {
                    Ok(digest_of(node, Digest::default().with(key.as_bytes())))
                })?);
            }
        }
        Ok(file)
    }
}

/// Continues `start` with the node as JSON with sorted keys. The JSON is never built, since it
/// would double the memory that a large file takes.
fn digest_of(node: &Node, start: Digest) -> Digest {
    let after =
        |digest: Digest, position: usize| digest.with(if position == 0 { b"" } else { b"," });
    match &*node.body {
        Body::List(items) => (items.iter().enumerate())
            .fold(start.with(b"["), |digest, (position, item)| {
                digest_of(item, after(digest, position))
            })
            .with(b"]"),
        Body::Map(entries) => {
            let mut sorted = Vec::from_iter(entries);
            sorted.sort_by_key(|entry| &entry.key);
            (sorted.into_iter().enumerate())
                .fold(start.with(b"{"), |digest, (position, entry)| {
                    let key = format!("{}:", Value::from(&*entry.key));
                    digest_of(&entry.value, after(digest, position).with(key.as_bytes()))
                })
                .with(b"}")
        }
        Body::Null | Body::Scalar { .. } => start.with(node.value(false).to_string().as_bytes()),
    }
}
