//! The objects that conditions and expressions read.

use crate::model::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    /// The desired object.
    Object,
    /// The object that the desired one comes from.
    Source,
    /// The target's current object.
    OldObject,
    /// The virtual namespace.
    Namespace,
}

impl Variable {
    #[cfg(feature = "cel")]
    pub const ALL: [Self; 4] = [Self::Object, Self::Source, Self::OldObject, Self::Namespace];

    /// Its name in an expression.
    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Source => "source",
            Self::OldObject => "oldObject",
            Self::Namespace => "namespaceObject",
        }
    }
}

/// A value that a rule looks at. An empty path is the whole object.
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

/// What is wrong with an expression, at a byte of its text.
#[derive(Debug)]
pub(crate) struct Fault {
    pub offset: usize,
    pub message: String,
}

impl Fault {
    /// A fault at the first place where `text` has `word` by itself.
    pub fn at_word(text: &str, word: &str, message: String) -> Self {
        let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut offsets = text.match_indices(word).map(|(offset, _)| offset);
        let offset = offsets.find(|&offset| {
            !text[..offset].ends_with(in_word) && !text[offset + word.len()..].starts_with(in_word)
        });
        Self {
            offset: offset.unwrap_or(0),
            message,
        }
    }
}
