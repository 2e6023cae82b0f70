//! A regex of a known size.

use regex_lite::{Regex, RegexBuilder};

use crate::model::error::quote;

/// The engine parses a regex into a tree of about 100 bytes a character before it checks any limit.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// For all regexes together, as [`Pattern::bytes`] counts them.
pub(crate) const MAX_REGEX_BYTES: usize = 16 << 20;
/// The least that one state of the engine takes.
const STATE_BYTES: usize = 32;

#[derive(Debug)]
pub(crate) struct Pattern {
    pub regex: Regex,
    /// The engine has at most this many states for it.
    pub states: usize,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let refusal = |why: &str| format!("{} is not a regex{why}", quote(text));
        if text.len() > MAX_TEXT_BYTES {
            return Err(refusal(" of at most 64 KiB"));
        }
        // The engine does not tell a regex's size, but only whether it fits a limit.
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

    /// Its memory once it has run: a search keeps two tables of each group's ends in each state.
    pub fn bytes(&self) -> usize {
        let row = (1 + 2 * self.regex.captures_len()) * size_of::<usize>();
        self.regex.as_str().len() + self.states * (STATE_BYTES + 2 * row)
    }
}
