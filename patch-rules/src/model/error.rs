//! This module defines the errors that say what is wrong with a file, and where.

use std::{fmt, sync::Arc};

/// This error describes a mistake at one place in a file. It displays as one line:
/// `file:line:column: message`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Error {
    place: Place,
    message: String,
}

impl Error {
    /// Returns the name under which the file was given.
    pub fn file(&self) -> &str {
        &self.place.source.name
    }

    /// Returns the line number, counted from 1.
    pub fn line(&self) -> usize {
        self.place.line
    }

    /// Returns the column in characters, counted from 1.
    pub fn column(&self) -> usize {
        self.place.column
    }

    /// Returns what is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns the text of the offending line.
    pub fn source_line(&self) -> &str {
        self.place.source_line()
    }
}

/// This error says that a text is not a valid [`Path`](crate::Path), [`Version`](crate::Version),
/// [`Kind`](crate::Kind) or [`Side`](crate::Side).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(crate) String);

pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub source: Arc<Source>,
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn error(&self, message: impl fmt::Display) -> Error {
        Error {
            place: self.clone(),
            message: message.to_string(),
        }
    }

    pub fn source_line(&self) -> &str {
        let mut lines = self.source.text.lines();
        lines.nth(self.line.saturating_sub(1)).unwrap_or_default()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.line, self.column)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Quotes the user's text for a message, shortened and escaped so that it fits on one line.
pub(crate) fn quote(text: &str) -> String {
    const SHOWN: usize = 120;
    let mut quoted = String::from("`");
    for character in text.chars().take(SHOWN) {
        match character {
            '"' | '\'' | '\\' => quoted.push(character),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    if text.chars().nth(SHOWN).is_some() {
        quoted.push_str("...");
    }
    quoted + "`"
}

/// Returns the suffix "; did you mean ...?" for a message, if one of `known` is close to `word`.
pub(crate) fn did_you_mean<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let word = word.to_lowercase();
    let (distance, nearest) = known
        .into_iter()
        .filter(|known| word.len() <= 2 * known.len() + 2)
        .map(|known| (strsim::osa_distance(&word, &known.to_lowercase()), known))
        .min()?;
    (distance <= nearest.len().div_ceil(3)).then(|| format!("; did you mean `{nearest}`?"))
}

/// Builds a message that says that `word` is none of `known`, and what to write instead.
pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let advice = did_you_mean(word, known.iter().copied())
        .unwrap_or_else(|| format!("; use one of: {}", known.join(", ")));
    format!("unknown {what} {}{advice}", quote(word))
}
