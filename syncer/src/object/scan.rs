//! Splits a JSON object into the texts of its fields, which `serde_json` only skips over.

use serde::{Deserialize, de::IgnoredAny};

/// Holds the unread rest of the text. Each method returns `None` if the text is not what it expects.
pub(crate) struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    /// Runs `read` on the text, and fails unless `read` consumes all of it.
    pub fn read<T>(text: &'a [u8], read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut scanner = Self(text);
        read(&mut scanner).filter(|_| scanner.0.trim_ascii().is_empty())
    }

    /// Parses the value at this path of fields. The text after the value is not read, and so not checked.
    pub fn pick<T: Deserialize<'a>>(text: &'a [u8], path: &[&str]) -> Option<T> {
        let mut scanner = Self(text);
        for wanted in path {
            scanner.take("{")?;
            while scanner.name()? != *wanted {
                scanner.skip()?;
                scanner.take(",")?;
            }
        }
        scanner.parse()
    }

    pub fn parse<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_slice(self.0).into_iter();
        let value = values.next()?.ok()?;
        self.0 = &self.0[values.byte_offset()..];
        Some(value)
    }

    /// Skips a value, however deeply it is nested.
    pub fn skip(&mut self) -> Option<()> {
        self.parse().map(|IgnoredAny| ())
    }

    /// Returns the next value as unparsed text.
    pub fn json(&mut self) -> Option<&'a str> {
        let start = self.0;
        self.skip()?;
        str::from_utf8(start[..start.len() - self.0.len()].trim_ascii_start()).ok()
    }

    /// Calls `field` with each name in an object. `field` must consume that name's value.
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&'a str, &mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take("{")?;
        if self.take("}").is_some() {
            return Some(());
        }
        loop {
            field(self.name()?, self)?;
            if self.take(",").is_none() {
                return self.take("}");
            }
        }
    }

    /// Consumes a field's name and the colon after it.
    fn name(&mut self) -> Option<&'a str> {
        let name = self.parse()?;
        self.take(":").map(|()| name)
    }

    /// Consumes `token`, or consumes nothing if another token is next.
    #[inline]
    pub fn take(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_ascii_start().strip_prefix(token.as_bytes())?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_picked_only_at_its_own_path() {
        for (text, expected) in [
            (r#"{"a":{"b":"1"}}"#, Some("1")),
            (
                r#" { "b": "0", "a": { "a": {"b": "0"}, "b": "\"1" } }"#,
                Some("\"1"),
            ),
            (
                r#"{"c":"\"a\":{\"b\":\"0\"}","a":{"b":"1","unread"#,
                Some("1"),
            ),
            (r#"{"a":{"c":"0"},"b":"0"}"#, None),
            (r#"{"a":{},"b":"0"}"#, None),
            (r#"{"a":null}"#, None),
            (r#"{"a":{"b":1}}"#, None),
            ("<html>", None),
        ] {
            let picked = Scanner::pick::<String>(text.as_bytes(), &["a", "b"]);
            assert_eq!(picked.as_deref(), expected, "{text}");
        }
    }
}
