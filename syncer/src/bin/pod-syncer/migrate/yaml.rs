//! Writes values as YAML that Helm reads back unchanged.
//!
//! The serializer follows YAML 1.2, while Helm follows an older version that differs in numbers, line breaks
//! and tabs. Both read double-quoted strings alike, so all but the plainest strings are quoted.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

pub fn text(values: &Value) -> String {
    // Long lines are not folded, because a folded line is hard to edit and to compare.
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
        // The serializer itself quotes words such as `yes` and `null`, and any string that contains `: `.
        let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/');
        if is_word && text.chars().all(|it| matches!(it, ' '..='~')) {
            serializer.serialize_str(text)
        } else {
            DoubleQuoted(text).serialize(serializer)
        }
    }
}

/// Returns whether a string of several lines, such as a manifest, can be written as a block. White space at either end
/// would change how the block's indentation or its end is read.
fn is_block(text: &str) -> bool {
    let is_shown = |it: char| matches!(it, '\n' | ' '..='~') || it.is_alphanumeric();
    let lines = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n') && !lines.is_empty() && lines.trim() == lines && text.chars().all(is_shown)
}
