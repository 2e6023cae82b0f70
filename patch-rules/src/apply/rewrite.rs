//! Replacements in text.

use crate::model::rule::Rewrite;

impl Rewrite {
    pub fn apply(&self, text: &str) -> Option<String> {
        match self {
            Self::Prefix { from, to } => text
                .strip_prefix(from.as_str())
                .map(|rest| format!("{to}{rest}")),
            Self::Regex { from, to } => from
                .regex
                .is_match(text)
                .then(|| from.regex.replace_all(text, to.as_str()).into_owned()),
        }
    }
}
