//! This module names the objects that conditions and expressions read.

use crate::model::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    /// This is the desired object.
    Object,
    /// This is the object that the desired one comes from.
    Source,
    /// This is the object as the target server has it now.
    OldObject,
    /// This is the virtual Namespace that the object is in.
    Namespace,
}

impl Variable {
    #[cfg(feature = "cel")]
    pub const ALL: [Self; 4] = [Self::Object, Self::Source, Self::OldObject, Self::Namespace];

    /// Returns the name by which an expression refers to the variable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Source => "source",
            Self::OldObject => "oldObject",
            Self::Namespace => "namespaceObject",
        }
    }
}

/// A read is a value that a rule looks at. An empty path means the whole object.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub variable: Variable,
    pub path: Path,
}

impl Read {
    pub fn looks_into(&self, field: &str) -> bool {
        self.path.0.is_empty() || self.path.is_under(field)
    }
}

/// This error says what is wrong with an expression, and at which byte of its text.
#[derive(Debug)]
pub(crate) struct ExpressionError {
    pub offset: usize,
    pub message: String,
}

impl ExpressionError {
    pub fn at_start(message: &str) -> Self {
        Self {
            offset: 0,
            message: message.into(),
        }
    }

    /// Creates an error at the first place where `text` has `word` as a whole word, or as an operator.
    pub fn at_word(text: &str, word: &str, message: String) -> Self {
        let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut offsets = text.match_indices(word).map(|(offset, _)| offset);
        let offset = offsets.find(|&offset| {
            !word.starts_with(in_word)
                || !text[..offset].ends_with(in_word)
                    && !text[offset + word.len()..].starts_with(in_word)
        });
        Self {
            offset: offset.unwrap_or(0),
            message,
        }
    }
}
