//! This module joins a file's rules with those of the files before it.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    model::{
        digest::Digest,
        error::{Error, did_you_mean, quote},
        rule::Name,
        rules::{Rules, Set},
    },
    read::file::File,
};

impl Rules {
    /// Compiles the base file, whose rules later files may replace by name.
    ///
    /// # Errors
    ///
    /// It returns the first mistake in `yaml`. `file_name` is used only in messages: nothing is
    /// read from disk.
    pub fn parse(file_name: &str, yaml: &str) -> Result<Self, Error> {
        Self::base(file_name, yaml, false)
    }

    /// Does what [`parse`](Self::parse) does, but compiles each expression on first use, so a
    /// faulty one fails only then. Use it for a program's built-in rules, and load them with
    /// `parse` in the program's tests.
    ///
    /// # Errors
    ///
    /// It returns the first mistake outside an expression.
    pub fn parse_lazily(file_name: &str, yaml: &str) -> Result<Self, Error> {
        Self::base(file_name, yaml, true)
    }

    fn base(file_name: &str, yaml: &str, lazily: bool) -> Result<Self, Error> {
        let mut set = Set::default();
        set.usage.defers_expressions = lazily;
        set.add(file_name, yaml)?;
        set.usage.defers_expressions = false;
        (set.digest, set.file_digests) = Default::default();
        set.names.values_mut().for_each(|place| *place = None);
        Ok(Self(Arc::new(set)))
    }

    /// Returns these rules followed by those of a later file. That file may replace a base rule by
    /// taking its name, and may `disable` any earlier rule.
    ///
    /// # Errors
    ///
    /// It fails as [`parse`](Self::parse) does, and also on a name that an earlier file other than
    /// the base file has taken.
    pub fn with(&self, file_name: &str, yaml: &str) -> Result<Self, Error> {
        let mut set = Set::clone(&self.0);
        set.add(file_name, yaml)?;
        Ok(Self(Arc::new(set)))
    }
}

impl Set {
    fn add(&mut self, file_name: &str, yaml: &str) -> Result<(), Error> {
        let file = File::read(file_name, yaml, &mut self.usage)?;
        for name in &file.disable {
            self.check_disabled(name)?;
        }
        let disabled: BTreeSet<_> = file.disable.iter().map(|name| &name.text).collect();
        let mut gone: BTreeSet<_> = disabled.iter().copied().cloned().collect();
        let rule_names = file.rules.iter().map(|rule| &rule.name);
        for Name { text, place } in
            rule_names.chain(file.expiries.iter().map(|expiry| &expiry.name))
        {
            if disabled.contains(text) {
                return Err(place.error(format!(
                    "`{text}` is both defined and disabled; to replace a rule, its name is enough"
                )));
            }
            if let Some(Some(first)) = self.names.insert(text.clone(), Some(place.clone())) {
                return Err(
                    place.error(format!("the name `{text}` is taken by the rule at {first}"))
                );
            }
            gone.insert(text.clone());
        }
        let mut test_names = BTreeSet::new();
        if let Some(test) = file
            .tests
            .iter()
            .find(|test| !test_names.insert(test.name()))
        {
            return Err(test.place.error(format!(
                "an earlier test is named {} too",
                quote(test.name())
            )));
        }

        self.rules.retain(|rule| !gone.contains(&rule.name.text));
        self.expiries
            .retain(|expiry| !gone.contains(&expiry.name.text));
        self.rules.extend(file.rules.into_iter().map(Arc::new));
        self.expiries.extend(file.expiries);
        self.tests.extend(file.tests);
        self.digest = self.digest.with_each(&file.entries);
        let alone = Digest::default().with_each(&file.entries);
        self.file_digests.push((file_name.into(), alone));
        let start = Digest(self.revision ^ Digest::default().0);
        self.revision = start.with(yaml.as_bytes()).0;
        Ok(())
    }

    fn check_disabled(&self, name: &Name) -> Result<(), Error> {
        if self.names.contains_key(&name.text) {
            return Ok(());
        }
        let advice = did_you_mean(&name.text, self.names.keys().map(|known| &**known));
        Err(name.place.error(format!(
            "no built-in rule or earlier file has the name {}{}",
            quote(&name.text),
            advice.unwrap_or_default()
        )))
    }
}
