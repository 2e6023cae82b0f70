//! This module reads one rule file, before it is joined with the others.

use crate::{
    model::{
        error::{Error, quote},
        expiry::Expiry,
        rule::{Name, Rule},
        rules::Usage,
        test_case::TestCase,
    },
    read::yaml,
};

#[derive(Default)]
pub(crate) struct File {
    pub rules: Vec<Rule>,
    pub expiries: Vec<Expiry>,
    pub disable: Vec<Name>,
    pub tests: Vec<TestCase>,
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
        }
        Ok(file)
    }
}
