//! Values as YAML that Helm reads back unchanged.
//!
//! The writer follows YAML 1.2, and Helm an older version with other numbers, line breaks and rules for
//! tabs. They agree on text in double quotes, so all text but the plainest gets them.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

pub fn text(values: &Value) -> String {
    // A folded line is hard to edit, and to compare.
    let options =
        serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(&Node(values), options)
        .expect("JSON can be written as YAML")
}

struct Node<'a>(&'a Value);

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if is_block(text) => serializer.serialize_str(text),
            Value::String(text) => Line(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Node)),
            Value::Object(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (Line(key), Node(value))))
            }
            other => other.serialize(serializer),
        }
    }
}

struct Line<'a>(&'a str);

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.0;
        // The writer itself quotes such words as `yes` and `null`, and what has a `: ` in it.
        let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/');
        if is_word && text.chars().all(|it| matches!(it, ' '..='~')) {
            serializer.serialize_str(text)
        } else {
            DoubleQuoted(text).serialize(serializer)
        }
    }
}

/// Whether text of several lines, such as a manifest, can be shown as it is. White space at either end
/// would change how the block's indentation or its end is read.
fn is_block(text: &str) -> bool {
    let is_shown = |it: char| matches!(it, '\n' | ' '..='~') || it.is_alphanumeric();
    let lines = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n') && !lines.is_empty() && lines.trim() == lines && text.chars().all(is_shown)
}
