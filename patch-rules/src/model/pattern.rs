//! This module compiles a regex and finds out how large it is.

use regex_lite::{Regex, RegexBuilder};

use crate::model::error::quote;

/// A regex's text is limited because the engine builds a tree of about 100 bytes for each character
/// before it checks its own limit.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// This limits the memory of all regexes together, as [`Pattern::bytes`] counts it.
pub(crate) const MAX_REGEX_BYTES: usize = 16 << 20;
/// One state of the regex engine takes at least this many bytes.
const STATE_BYTES: usize = 32;

#[derive(Debug)]
pub(crate) struct Pattern {
    pub regex: Regex,
    /// The compiled regex has at most this many states.
    pub states: usize,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let refusal = |why: &str| format!("{} is not a regex{why}", quote(text));
        if text.len() > MAX_TEXT_BYTES {
            return Err(refusal(" of at most 64 KiB"));
        }
        // The engine does not report a regex's size, so we double the limit until the regex fits.
        let mut limit = 8 * STATE_BYTES;
        loop {
            match RegexBuilder::new(text).size_limit(limit).build() {
                Ok(regex) => {
                    let states = limit / STATE_BYTES;
                    return Ok(Self { regex, states });
                }
                Err(why) if !why.to_string().contains("size limit") => {
                    return Err(refusal(&format!(": {why}")));
                }
                Err(_) if limit >= MAX_COMPILED_BYTES => {
                    return Err(refusal(
                        " that compiles to at most 1 MiB; lower its counts in {...}",
                    ));
                }
                Err(_) => limit *= 2,
            }
        }
    }

    /// Returns the regex's memory once it has run. A search keeps two tables with each group's
    /// start and end for each state.
    pub fn bytes(&self) -> usize {
        let row = (1 + 2 * self.regex.captures_len()) * size_of::<usize>();
        self.regex.as_str().len() + self.states * (STATE_BYTES + 2 * row)
    }
}
