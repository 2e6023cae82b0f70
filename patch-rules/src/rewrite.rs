//! Replacements in text.

use regex_lite::Regex;

use crate::{Error, error::quote, fields::Fields, yaml::Node};

#[derive(Clone, Debug)]
pub(crate) enum Rewrite {
    Prefix { from: String, to: String },
    Regex { from: Regex, to: String },
}

impl Rewrite {
    pub fn read(fields: &Fields<'_>) -> Result<Self, Error> {
        let (form, node) = fields.one_of(&["prefix", "regex"])?;
        let pair = node.fields(&format!("`{form}`"), &["from", "to"])?;
        let (from, to) = (pair.require("from")?, pair.require("to")?);
        if form == "prefix" {
            return Ok(Self::Prefix {
                from: from.text()?.into(),
                to: to.text()?.into(),
            });
        }
        let from = read_regex(from)?;
        if let Some(group) = unknown_group(&from, to.text()?) {
            return Err(to.place.error(format!(
                "the regex has no group {}; write ${{1}} where text follows a group, and $$ for a dollar",
                quote(group)
            )));
        }
        Ok(Self::Regex {
            from,
            to: to.text()?.into(),
        })
    }

    /// The replacement that undoes this one, if there is any.
    pub fn reverse(&self) -> Option<Self> {
        match self {
            Self::Prefix { from, to } if !to.is_empty() => Some(Self::Prefix {
                from: to.clone(),
                to: from.clone(),
            }),
            _ => None,
        }
    }

    pub fn apply(&self, text: &str) -> Option<String> {
        match self {
            Self::Prefix { from, to } => text
                .strip_prefix(from.as_str())
                .map(|rest| format!("{to}{rest}")),
            Self::Regex { from, to } => from
                .is_match(text)
                .then(|| from.replace_all(text, to.as_str()).into_owned()),
        }
    }
}

pub(crate) fn read_regex(node: &Node) -> Result<Regex, Error> {
    let text = node.text()?;
    Regex::new(text).map_err(|why| {
        node.place
            .error(format!("{} is not a regex: {why}", quote(text)))
    })
}

/// The regex engine puts nothing in place of a group that it lacks, and reads `$1a` as one name.
fn unknown_group<'a>(regex: &Regex, mut replacement: &'a str) -> Option<&'a str> {
    while let Some((_, rest)) = replacement.split_once('$') {
        if let Some(rest) = rest.strip_prefix('$') {
            replacement = rest;
            continue;
        }
        let group = match rest
            .strip_prefix('{')
            .and_then(|braced| braced.split_once('}'))
        {
            Some((group, _)) => group,
            None => rest
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()?,
        };
        let known = match group.parse::<usize>() {
            Ok(number) => number < regex.captures_len(),
            Err(_) => regex.capture_names().any(|name| name == Some(group)),
        };
        if !known {
            return Some(group);
        }
        replacement = rest;
    }
    None
}
