//! Compresses the text of stored objects.

use std::borrow::Cow;

use lz4_flex::block;

use super::strategy::Strategy;

/// Holds text that is compressed against a kind's [vocabulary](Strategy::vocabulary).
#[derive(Clone, Debug)]
pub(super) struct Packed(Box<[u8]>);

impl Packed {
    pub fn new(text: &str, strategy: &Strategy) -> Self {
        let (text, vocabulary) = (text.as_bytes(), strategy.vocabulary.as_bytes());
        Self(block::compress_prepend_size_with_dict(text, vocabulary)[..].into())
    }

    pub fn text(&self, strategy: &Strategy) -> String {
        let vocabulary = strategy.vocabulary.as_bytes();
        let bytes = block::decompress_size_prepended_with_dict(&self.0, vocabulary);
        String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// Holds text that changes often. Compressing it is worth the time only for a kind that has a vocabulary.
#[derive(Clone, Debug)]
pub(super) enum MaybePacked {
    Plain(Box<str>),
    Packed(Packed),
}

impl MaybePacked {
    pub fn new(text: String, strategy: &Strategy) -> Self {
        match strategy.vocabulary {
            "" => Self::Plain(text.into()),
            _ => Self::Packed(Packed::new(&text, strategy)),
        }
    }

    pub fn text(&self, strategy: &Strategy) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            Self::Packed(packed) => packed.text(strategy).into(),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Packed(packed) => packed.size(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_whole_and_a_vocabulary_makes_it_smaller() {
        let text = r#"{"accessModes":["ReadWriteOnce"],"volumeName":"é"}"#;
        let sizes = [
            "",
            "other words",
            r#"{"accessModes":["ReadWriteOnce"],"volumeName":""#,
        ]
        .map(|vocabulary| {
            let strategy = Strategy {
                vocabulary,
                ..*Strategy::PLAIN
            };
            let stored = MaybePacked::new(text.into(), &strategy);
            assert_eq!(stored.text(&strategy), text);
            stored.size()
        });
        assert!(
            sizes[0] == text.len() && sizes[2] < text.len() / 2,
            "{sizes:?}"
        );
    }
}
