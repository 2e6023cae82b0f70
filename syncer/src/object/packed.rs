//! Compresses the text of stored objects.

use std::borrow::Cow;

use lz4_flex::block;

/// Holds text that is compressed against a [vocabulary](super::Strategy::vocabulary). Only the same vocabulary
/// gives the text back.
#[derive(Clone, Debug)]
pub(super) struct Packed(Box<[u8]>);

impl Packed {
    pub fn new(text: &str, vocabulary: &str) -> Self {
        let (text, vocabulary) = (text.as_bytes(), vocabulary.as_bytes());
        Self(block::compress_prepend_size_with_dict(text, vocabulary)[..].into())
    }

    pub fn text(&self, vocabulary: &str) -> String {
        let bytes = block::decompress_size_prepended_with_dict(&self.0, vocabulary.as_bytes());
        String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// Holds text that changes often. Compressing it is worth the time only for a kind that has a vocabulary.
///
/// The text repeats the object's key and UID, which are stored anyway. So `words` has the vocabulary and then
/// those two.
#[derive(Clone, Debug)]
pub(super) struct MaybePacked(Packed);

impl MaybePacked {
    pub fn new(text: String, words: [&str; 3]) -> Self {
        Self(match words {
            ["", ..] => Packed(text.into_bytes().into()),
            _ => Packed::new(&text, &words.concat()),
        })
    }

    pub fn text(&self, words: [&str; 3]) -> Cow<'_, str> {
        match words {
            ["", ..] => str::from_utf8(&self.0.0).unwrap_or_default().into(),
            _ => self.0.text(&words.concat()).into(),
        }
    }

    pub fn size(&self) -> usize {
        self.0.size()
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
            let words = [vocabulary, "", ""];
            let stored = MaybePacked::new(text.into(), words);
            assert_eq!(stored.text(words), text);
            stored.size()
        });
        assert!(
            sizes[0] == text.len() && sizes[2] < text.len() / 2,
            "{sizes:?}"
        );
    }

    #[test]
    fn text_comes_back_whole_and_the_key_and_uid_make_it_smaller() {
        let uid = "0b6a8188-ef55-4844-a91a-3add4566b721";
        let text = format!(r#"{{"accessModes":["ReadWriteOnce"],"name":"é","uid":"{uid}"}}"#);
        let vocabulary = r#"{"accessModes":["ReadWriteOnce"],"name":"#;
        let sizes = [
            ["", "é", uid],
            ["other words", "", ""],
            [vocabulary, "", ""],
            [vocabulary, "é", uid],
        ]
        .map(|words| {
            let stored = MaybePacked::new(text.clone(), words);
            assert_eq!(stored.text(words), text);
            stored.size()
        });
        assert!(
            sizes[0] == text.len() && sizes[2] < text.len() - 20 && sizes[3] < sizes[2] - 20,
            "{sizes:?}"
        );
    }
}
