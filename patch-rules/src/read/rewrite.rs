//! This module reads the replacement of a `rewrite`.

use regex_lite::Regex;

use crate::{
    model::{
        error::{Error, quote},
        rule::Rewrite,
        rules::Usage,
    },
    read::fields::Fields,
};

impl Rewrite {
    pub fn read(fields: &Fields<'_>, usage: &mut Usage) -> Result<Self, Error> {
        let (form, node) = fields.one_of(&["prefix", "regex"])?;
        let pair = node.fields(&format!("`{form}`"), &["from", "to"])?;
        let (from, to) = (pair.require("from")?, pair.require("to")?);
        if form == "prefix" {
            return Ok(Self::Prefix {
                from: from.text()?.into(),
                to: to.text()?.into(),
            });
        }
        let from = from.pattern(usage)?;
        if let Some(group) = unknown_group(&from.regex, to.text()?) {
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

    /// Returns the replacement that undoes this one, if there is any.
    pub fn reverse(&self) -> Option<Self> {
        match self {
            Self::Prefix { from, to } if !to.is_empty() => Some(Self::Prefix {
                from: to.clone(),
                to: from.clone(),
            }),
            _ => None,
        }
    }
}

/// Returns the first group that the replacement uses and the regex lacks. The engine would silently
/// insert nothing for it, and it reads `$1a` as a group named `1a`.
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
