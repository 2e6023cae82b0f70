//! This module parses YAML into a tree that remembers each value's place and spelling.
//!
//! A deserializer would lose both. Errors that are found later need the place, and only the
//! spelling tells `1.30` from `1.3`.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    slice,
    sync::Arc,
};

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError};
use serde_json::{Number, Value};

use crate::{
    model::{
        error::{Error, Place, Source, quote},
        path::TEXT_MAPS,
        rules::Usage,
    },
    read::limits::MAX_DEPTH,
};

/// Each value counts as this many bytes besides its text, so that aliases cannot multiply empty
/// values for free.
const VALUE_BYTES: usize = 16;
/// Even the smallest map takes as much memory as this many other values.
const MAP_VALUES: usize = 4;

#[derive(Clone)]
pub(crate) struct Node {
    pub place: Place,
    pub body: Rc<Body>,
    bytes: usize,
    values: usize,
    depth: usize,
}

pub(crate) enum Body {
    Null,
    Scalar { text: Rc<str>, quoted: bool },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    pub place: Place,
    pub value: Node,
}

impl Node {
    pub fn expected(&self, shape: &str) -> Error {
        let found = match &*self.body {
            Body::Null => "nothing".into(),
            Body::Scalar { text, .. } => quote(text),
            Body::List(_) => "a list".into(),
            Body::Map(_) => "a map".into(),
        };
        self.place.error(format!("expected {shape}, found {found}"))
    }

    /// Returns the items of a list that is not empty. A single value counts as a list of one.
    pub fn one_or_more(&self) -> Result<&[Node], Error> {
        match &*self.body {
            Body::List(items) if items.is_empty() => Err(self.place.error("the list is empty")),
            Body::List(items) => Ok(items),
            _ => Ok(slice::from_ref(self)),
        }
    }

    pub fn entries(&self) -> Result<&[Entry], Error> {
        match &*self.body {
            Body::Map(entries) => Ok(entries),
            _ => Err(self.expected("a map")),
        }
    }

    /// Converts the node to JSON. With `as_text`, scalars stay strings, as the values of labels
    /// must.
    pub fn value(&self, as_text: bool) -> Value {
        match &*self.body {
            Body::Null => Value::Null,
            Body::Scalar { text, quoted } if *quoted || as_text => Value::from(&**text),
            Body::Scalar { text, .. } => match (text.parse(), text.parse::<Number>()) {
                (Ok(flag), _) => Value::Bool(flag),
                // A scalar becomes a number only if it prints as it was written, so `010` and
                // `1.30` stay text.
                (_, Ok(number)) if number.to_string() == **text => Value::Number(number),
                _ => Value::from(&**text),
            },
            Body::List(items) => items.iter().map(|item| item.value(false)).collect(),
            Body::Map(entries) => (entries.iter())
                .map(|Entry { key, value, .. }| {
                    (
                        key.to_string(),
                        value.value(as_text || TEXT_MAPS.contains(&&**key)),
                    )
                })
                .collect(),
        }
    }
}

/// Parses the file's documents and drops the empty ones. It fails if none is left.
pub(crate) fn documents(name: &str, text: &str, usage: &mut Usage) -> Result<Vec<Node>, Error> {
    let within_limits = usage.file(text.len());
    let text = if within_limits.is_err() {
        ""
    } else {
        text.trim_start_matches('\u{feff}')
    };
    let source = Arc::new(Source {
        name: name.into(),
        text: text.into(),
    });
    let place = |mark: &Marker| Place {
        source: source.clone(),
        line: mark.line(),
        column: mark.col() + 1,
    };
    let start = place(&Marker::new(0, 1, 0));
    within_limits.map_err(|why| start.error(why))?;
    let mut tree = Tree::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| not_yaml(&error, &place(error.marker())))?;
        tree.take(event, place(&span.start), usage)?;
    }
    if tree.documents.is_empty() {
        // An empty file is an error, so that one that is read while it is being written does not
        // pass for a file with no rules.
        return Err(start.error("the file is empty"));
    }
    Ok(tree.documents)
}

fn not_yaml(error: &ScanError, place: &Place) -> Error {
    let line = place.source_line();
    // A no-break space is invisible in editors, and the parser may fail only some lines after it.
    let mut read = place.source.text.lines().take(place.line);
    let advice = if read.any(|line| line.contains('\u{a0}')) {
        "; the file has a no-break space (U+00A0) here or above, which YAML takes for a letter"
    } else if line.contains("server: >") {
        r#"; put the range in quotes: ">=1.32""#
    } else if line.split('[').count() > 2 || (line.contains('{') && line.contains('[')) {
        "; inside [...] or {...}, a path with brackets needs single quotes around it"
    } else {
        ""
    };
    place.error(format!("not valid YAML: {}{advice}", error.info()))
}

#[derive(Default)]
struct Tree {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
}

struct Open {
    place: Place,
    anchor: usize,
    values: usize,
    children: Vec<Node>,
}

impl Tree {
    fn take(&mut self, event: Event<'_>, place: Place, usage: &mut Usage) -> Result<(), Error> {
        let too_deep = || place.error(format!("values are nested more than {MAX_DEPTH} deep"));
        let tagged_text = match event.tag() {
            Some(tag) if tag.is_yaml_core_schema_tag("str") && event.scalar().is_some() => true,
            Some(tag) => {
                return Err(place.error(format!(
                    "the tag {} has no meaning here; put text that begins with `!` in quotes",
                    quote(&tag.original())
                )));
            }
            None => false,
        };
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let quoted = tagged_text || !matches!(style, ScalarStyle::Plain { .. });
                let body = match &*value {
                    "" | "~" | "null" if !quoted => Body::Null,
                    text => Body::Scalar {
                        text: text.into(),
                        quoted,
                    },
                };
                usage.values(1).map_err(|why| place.error(why))?;
                let bytes = VALUE_BYTES + value.len();
                self.add(
                    anchor_id,
                    Node {
                        place,
                        body: Rc::new(body),
                        bytes,
                        values: 1,
                        depth: 0,
                    },
                );
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node = node.ok_or_else(|| place.error("an alias is inside its own anchor"))?;
                (usage.alias(node.bytes, node.values)).map_err(|why| place.error(why))?;
                if self.open.len() + node.depth > MAX_DEPTH {
                    return Err(too_deep());
                }
                self.add(0, Node { place, ..node });
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(too_deep());
                }
                let is_map = matches!(event, Event::MappingStart { .. });
                let values = if is_map { MAP_VALUES } else { 1 };
                usage.values(values).map_err(|why| place.error(why))?;
                self.open.push(Open {
                    values,
                    place,
                    anchor: anchor_id,
                    children: Vec::new(),
                });
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Body::List(items)))?,
            Event::MappingEnd { .. } => {
                self.close(|children| entries(&children, usage).map(Body::Map))?
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, body: impl FnOnce(Vec<Node>) -> Result<Body, Error>) -> Result<(), Error> {
        if let Some(Open {
            place,
            anchor,
            values,
            mut children,
        }) = self.open.pop()
        {
            let bytes = VALUE_BYTES + children.iter().map(|child| child.bytes).sum::<usize>();
            let values = values + children.iter().map(|child| child.values).sum::<usize>();
            children.shrink_to_fit();
            let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
            self.add(
                anchor,
                Node {
                    place,
                    body: Rc::new(body(children)?),
                    bytes,
                    values,
                    depth,
                },
            );
        }
        Ok(())
    }

    fn add(&mut self, anchor: usize, node: Node) {
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if matches!(*node.body, Body::Null) => {}
            None => self.documents.push(node),
        }
    }
}

/// Pairs keys with values, and adds the entries that the merge key `<<` brings in.
fn entries(children: &[Node], usage: &mut Usage) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut merged: &[Node] = &[];
    let mut seen = HashSet::new();
    for [key_node, value] in children.as_chunks().0 {
        let place = key_node.place.clone();
        let Body::Scalar { text: key, quoted } = &*key_node.body else {
            return Err(place.error("a key must be text"));
        };
        if !seen.insert(key) {
            return Err(place.error(format!("the key {} is given twice", quote(key))));
        }
        if &**key == "<<" && !quoted {
            merged = value.one_or_more()?;
        } else {
            entries.push(Entry {
                key: key.clone(),
                place,
                value: value.clone(),
            });
        }
    }
    for map in merged {
        // Merged entries are counted, since each level of nested merges copies all of them again.
        (usage.values(map.entries()?.len())).map_err(|why| map.place.error(why))?;
        entries.extend(
            map.entries()?
                .iter()
                .filter(|entry| seen.insert(&entry.key))
                .cloned(),
        );
    }
    Ok(entries)
}
