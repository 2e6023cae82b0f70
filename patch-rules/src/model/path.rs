//! This module parses paths into an object, and finds the values that they select.

use std::{
    fmt::{self, Write},
    str::FromStr,
    sync::Arc,
};

use serde_json::Value;

use crate::model::{
    error::{ParseError, quote},
    marks,
};

/// The number of segments is limited because a walk recurses once for each.
const MAX_SEGMENTS: usize = 64;

/// Kubernetes requires the values of these maps to be strings, even if they look like numbers or
/// booleans.
pub(crate) const TEXT_MAPS: [&str; 4] = ["labels", "annotations", "nodeSelector", "matchLabels"];

/// A path selects values in an object: `a.b`, `list[*]`, `list[0]`, `list[name=app]`,
/// `map["dotted/key"]` or `map["prefix/*"]`. The field paths in an API server's errors parse too.
///
/// ```
/// # use {patch_rules::Path, serde_json::json};
/// let path: Path = "spec.containers[name=app].image".parse()?;
/// let pod = json!({"spec": {"containers": [{"name": "app", "image": "nginx"}]}});
/// assert_eq!(path.select(&pod), ["nginx"]);
/// # Ok::<(), patch_rules::ParseError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub(crate) Arc<[Segment]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Segment {
    Key(String),
    Prefix(String),
    /// This segment selects every item of a list, or every entry of a map.
    Each,
    /// This segment selects every label or annotation except the marks. The parser never produces
    /// it: loading a rule puts it in place of a wildcard.
    Unmarked,
    Index(usize),
    Where {
        key: String,
        value: String,
    },
}

impl Segment {
    pub fn is_text_map(&self) -> bool {
        matches!(self, Self::Key(key) if TEXT_MAPS.contains(&key.as_str()))
    }

    pub fn names_key(&self, key: &str) -> bool {
        match self {
            Self::Key(name) => key == name,
            Self::Prefix(prefix) => key.starts_with(prefix.as_str()),
            Self::Each => true,
            Self::Unmarked => !marks::is_mark(key),
            // An API server prints the label "7" as `labels[7]`, so an index can also be a map's
            // key.
            Self::Index(index) => key.parse() == Ok(*index),
            Self::Where { .. } => false,
        }
    }

    pub fn names_item(&self, position: usize, item: &Value) -> bool {
        match self {
            Self::Each => true,
            Self::Index(index) => position == *index,
            Self::Where { key, value } => match item.get(key) {
                Some(Value::String(text)) => text == value,
                Some(Value::Bool(flag)) => value.parse() == Ok(*flag),
                Some(Value::Number(number)) => value.parse().as_ref().ok() == Some(number),
                _ => false,
            },
            Self::Key(_) | Self::Prefix(_) | Self::Unmarked => false,
        }
    }
}

impl Path {
    /// Returns the values that the path selects. A null counts as absent.
    pub fn select<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        let mut found = Vec::new();
        self.any(object, |value| {
            found.push(value);
            false
        });
        found
    }

    pub(crate) fn any<'a>(
        &self,
        object: &'a Value,
        mut test: impl FnMut(&'a Value) -> bool,
    ) -> bool {
        any(&self.0, object, &mut test)
    }

    pub(crate) fn holds_text(&self) -> bool {
        self.0.iter().any(Segment::is_text_map)
    }

    /// Checks that the path would select this item once it is set. Otherwise every write would
    /// append the item again.
    pub(crate) fn check_item(&self, item: &Value) -> Result<(), String> {
        match self.0.last() {
            Some(selector @ Segment::Where { key, value }) if !selector.names_item(0, item) => {
                Err(format!(
                    "the value is a whole list item, so it needs `{key}: {value}` as the path has"
                ))
            }
            _ => Ok(()),
        }
    }

    /// Returns whether one of the two paths leads into the other, so that they may select the same
    /// value.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0.iter()).all(|pair| match pair {
            (Segment::Key(key), other) | (other, Segment::Key(key)) => other.names_key(key),
            _ => true,
        })
    }

    pub(crate) fn is_under(&self, field: &str) -> bool {
        self.0.first().is_some_and(|first| first.names_key(field))
    }
}

fn any<'a>(
    segments: &[Segment],
    value: &'a Value,
    test: &mut impl FnMut(&'a Value) -> bool,
) -> bool {
    let Some((segment, rest)) = segments.split_first() else {
        return !value.is_null() && test(value);
    };
    match (segment, value) {
        (Segment::Key(key), _) => value.get(key).is_some_and(|child| any(rest, child, test)),
        (_, Value::Object(map)) => map
            .iter()
            .any(|(key, child)| segment.names_key(key) && any(rest, child, test)),
        (_, Value::Array(items)) => (items.iter().enumerate())
            .any(|(position, item)| segment.names_item(position, item) && any(rest, item, test)),
        _ => false,
    }
}

impl FromStr for Path {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let segments = segments(text)
            .map_err(|why| ParseError(format!("{} is not a path: {why}", quote(text))))?;
        Ok(Self(segments.into()))
    }
}

fn is_bare(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '/')
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_bare)
}

fn segments(mut rest: &str) -> Result<Vec<Segment>, &'static str> {
    let mut segments = Vec::new();
    while segments.is_empty() || !rest.is_empty() {
        if segments.len() == MAX_SEGMENTS {
            return Err("it has more than 64 parts");
        }
        let segment;
        (segment, rest) = if let Some(inside) = rest.strip_prefix('[') {
            bracketed(inside)?
        } else if segments.is_empty() {
            field(rest)?
        } else if let Some(after) = rest.strip_prefix('.') {
            field(after)?
        } else {
            return Err(concat!(
                "expected `.` or `[` after a field; ",
                r#"write an unusual key as ["key"] and a prefix as ["prefix*"]"#,
            ));
        };
        segments.push(segment);
    }
    Ok(segments)
}

fn field(text: &str) -> Result<(Segment, &str), &'static str> {
    let (name, rest) = text.split_at(text.find(|c| !is_bare(c)).unwrap_or(text.len()));
    if name.is_empty() {
        return Err("a field name is missing; a path looks like spec.containers[*].image");
    }
    Ok((Segment::Key(name.into()), rest))
}

/// Parses the text after a `[`, and returns the segment and what follows its `]`.
fn bracketed(text: &str) -> Result<(Segment, &str), &'static str> {
    const UNCLOSED: &str = "a `[` has no `]`";
    if text.starts_with(['"', '\'']) {
        let (key, is_prefix, rest) = quoted(text)?;
        let segment = if is_prefix {
            Segment::Prefix(key)
        } else {
            Segment::Key(key)
        };
        return Ok((segment, rest.strip_prefix(']').ok_or(UNCLOSED)?));
    }
    let (head, tail) = text.split_at(text.find(['=', ']']).ok_or(UNCLOSED)?);
    if let Some(tail) = tail.strip_prefix('=') {
        const SELECTOR: &str =
            "select list items by one field and its exact value, as in [name=app]";
        let (value, is_prefix, rest) = if tail.starts_with(['"', '\'']) {
            quoted(tail)?
        } else {
            let (value, rest) = tail.split_at(tail.find(']').ok_or(UNCLOSED)?);
            if value.is_empty() || value.contains(['*', '=', ',', ' ', '[', '"', '\'']) {
                return Err(SELECTOR);
            }
            (value.into(), false, rest)
        };
        if is_prefix || !is_word(head) {
            return Err(SELECTOR);
        }
        let segment = Segment::Where {
            key: head.into(),
            value,
        };
        return Ok((segment, rest.strip_prefix(']').ok_or(UNCLOSED)?));
    }
    let segment = if head == "*" {
        Segment::Each
    } else if let Some(index) = head.parse().ok().filter(|n: &usize| n.to_string() == head) {
        Segment::Index(index)
    } else if head.starts_with(|c: char| c.is_ascii_alphanumeric())
        && head.chars().all(|c| is_bare(c) || c == '.')
    {
        Segment::Key(head.into())
    } else {
        return Err(r#"brackets hold `*`, an index, name=value, "a.key" or "a.prefix/*""#);
    };
    Ok((segment, &tail[1..]))
}

/// Parses a quoted text, and returns its content, whether it ends in `*`, and what follows it.
fn quoted(text: &str) -> Result<(String, bool, &str), &'static str> {
    const UNCLOSED: &str = "a quote is not closed";
    let mut characters = text.chars();
    let quote = characters.next().ok_or(UNCLOSED)?;
    let mut content = String::new();
    loop {
        match characters.next().ok_or(UNCLOSED)? {
            end if end == quote => return Ok((content, false, characters.as_str())),
            '*' if characters.next() == Some(quote) => {
                return Ok((content, true, characters.as_str()));
            }
            '*' => return Err("`*` may only end a key"),
            '\\' => content.push(characters.next().ok_or(UNCLOSED)?),
            other => content.push(other),
        }
    }
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if matches!(character, '"' | '\\' | '*') {
                f.write_char('\\')?;
            }
            f.write_char(character)
        })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(position, segment)| match segment {
                Segment::Key(key) if !is_word(key) => write!(f, "[\"{}\"]", Escaped(key)),
                Segment::Key(key) if position == 0 => f.write_str(key),
                Segment::Key(key) => write!(f, ".{key}"),
                Segment::Prefix(prefix) => write!(f, "[\"{}*\"]", Escaped(prefix)),
                Segment::Each => f.write_str("[*]"),
                Segment::Unmarked => f.write_str("[\"*\"]"),
                Segment::Index(index) => write!(f, "[{index}]"),
                Segment::Where { key, value } if is_word(value) => write!(f, "[{key}={value}]"),
                Segment::Where { key, value } => write!(f, "[{key}=\"{}\"]", Escaped(value)),
            })
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Path({self})")
    }
}
