//! This module reads YAML nodes as the types that the format expects, or says what it found
//! instead.

use std::{str::FromStr, sync::Arc};

use serde_json::Value;

use crate::{
    model::{
        error::{Error, ParseError, Place, unknown},
        path::{Path, Segment},
        pattern::Pattern,
        rule::Name,
        rules::Usage,
    },
    read::yaml::{Body, Entry, Node},
};

impl Node {
    /// Returns a scalar's text as it was written.
    pub fn text(&self) -> Result<&str, Error> {
        match &*self.body {
            Body::Scalar { text, .. } => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    pub fn flag(&self) -> Result<bool, Error> {
        let flag = self
            .text()
            .ok()
            .and_then(|text| text.to_lowercase().parse().ok());
        flag.ok_or_else(|| self.expected("true or false"))
    }

    pub fn parse<T: FromStr<Err = ParseError>>(&self) -> Result<T, Error> {
        self.text()?.parse().map_err(|why| self.place.error(why))
    }

    pub fn pattern(&self, usage: &mut Usage) -> Result<Arc<Pattern>, Error> {
        let pattern = Pattern::new(self.text()?).map_err(|why| self.place.error(why))?;
        usage.regex(&pattern).map_err(|why| self.place.error(why))?;
        Ok(pattern.into())
    }

    pub fn path(&self, usage: &mut Usage) -> Result<Path, Error> {
        let path: Path = self.parse()?;
        (usage.values(path.0.len())).map_err(|why| self.place.error(why))?;
        // `labels.example.com/team` parses as nested fields and would silently select nothing, so
        // it is refused.
        let map = path.0.iter().position(Segment::is_text_map);
        if map.is_some_and(|map| path.0.len() > map + 2) {
            return Err(self.place.error(format!(
                "`{path}` goes inside a text value; write a key with dots as [\"example.com/key\"]"
            )));
        }
        Ok(path)
    }

    /// Returns the node as a value to be written at `path`. Below a map such as `labels`, scalars
    /// stay strings.
    pub fn value_at(&self, path: &Path) -> Value {
        self.value(path.holds_text())
    }

    pub fn object(&self) -> Result<Value, Error> {
        self.entries().map(|_| self.value(false))
    }

    /// Returns a list's items. A key with no value counts as an empty list.
    pub fn list(&self) -> Result<&[Node], Error> {
        match &*self.body {
            Body::List(items) => Ok(items),
            Body::Null => Ok(&[]),
            _ => Err(self.expected("a list")),
        }
    }

    /// Reads a map, and refuses any key that is not in `known`. Error messages call the map `what`.
    pub fn fields<'a>(&'a self, what: &str, known: &[&str]) -> Result<Fields<'a>, Error> {
        let Body::Map(entries) = &*self.body else {
            return Err(self.expected(&format!("a map with the keys {}", known.join(", "))));
        };
        match entries.iter().find(|entry| !known.contains(&&*entry.key)) {
            Some(entry) => Err(entry.place.error(unknown("key", &entry.key, known))),
            None => Ok(Fields {
                what: what.into(),
                place: &self.place,
                entries,
            }),
        }
    }
}

pub(crate) struct Fields<'a> {
    what: String,
    place: &'a Place,
    entries: &'a [Entry],
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        let entry = self.entries.iter().find(|entry| &*entry.key == key);
        entry.map(|entry| &entry.value)
    }

    pub fn require(&self, key: &str) -> Result<&'a Node, Error> {
        self.get(key)
            .ok_or_else(|| self.place.error(format!("{} needs `{key}`", self.what)))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }

    /// Reads each item of the list under `key`. A missing key counts as an empty list.
    pub fn each<T>(
        &self,
        key: &str,
        read: impl FnMut(&'a Node) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.optional(key, Node::list)?
            .unwrap_or_default()
            .iter()
            .map(read)
            .collect()
    }

    /// Returns the one key of `keys` that is given, and its value. It fails if there is none, or
    /// more than one.
    pub fn one_of(&self, keys: &[&str]) -> Result<(&'a str, &'a Node), Error> {
        let mut given = self
            .entries
            .iter()
            .filter(|entry| keys.contains(&&*entry.key));
        match (given.next(), given.next()) {
            (Some(only), None) => Ok((&only.key, &only.value)),
            (Some(first), Some(second)) => Err(second.place.error(format!(
                "{} has both `{}` and `{}`; give it one of them",
                self.what, first.key, second.key
            ))),
            (None, _) => {
                Err(self
                    .place
                    .error(format!("{} needs one of: {}", self.what, keys.join(", "))))
            }
        }
    }

    /// Reads a rule's `name`. Only plain characters are allowed, since the name goes into metrics
    /// and log lines unescaped.
    pub fn name(&self) -> Result<Name, Error> {
        let node = self.require("name")?;
        let text = node.text()?;
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if text.is_empty() || text.len() > 253 || !text.chars().all(plain) {
            return Err(node.expected("a name of up to 253 letters, digits, `-`, `_` and `.`"));
        }
        Ok(Name {
            text: text.into(),
            place: node.place.clone(),
        })
    }
}
