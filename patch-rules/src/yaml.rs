//! YAML as a tree that remembers each value's place and spelling.
//!
//! A deserializer would give up both: errors found later need the place, and only the spelling
//! tells `1.30` from `1.3`.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError};
use serde_json::{Number, Value};

use crate::error::{Error, Place, Source, quote};

/// The size of the largest file that is read. Its aliases may add as much again.
pub const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 64;
/// What a value counts for besides its text, so that empty ones cannot multiply freely.
const VALUE_BYTES: usize = 16;

/// Maps whose values Kubernetes wants as text, whatever they look like.
pub(crate) const TEXT_MAPS: [&str; 4] = ["labels", "annotations", "nodeSelector", "matchLabels"];

/// Reads one object from YAML or JSON, with the limits and the reading of values that rule files
/// have.
pub fn read_object(file_name: &str, text: &str) -> Result<Value, Error> {
    match &documents(file_name, text)?[..] {
        [_, second, ..] => Err(second
            .place
            .error("a second document; give one object in each file")),
        documents => documents[0].object(),
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub place: Place,
    pub body: Rc<Body>,
    bytes: usize,
    depth: usize,
}

pub(crate) enum Body {
    Null,
    Scalar { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    /// The JSON value. With `as_text`, the node is a label's value, or a map of them.
    pub fn value(&self, as_text: bool) -> Value {
        match &*self.body {
            Body::Null => Value::Null,
            Body::Scalar { text, quoted } if *quoted || as_text => text.as_str().into(),
            Body::Scalar { text, .. } => match (text.parse(), text.parse::<Number>()) {
                (Ok(flag), _) => Value::Bool(flag),
                // Only a number that prints as it was written: `010` and `1.30` stay text.
                (_, Ok(number)) if number.to_string() == *text => Value::Number(number),
                _ => text.as_str().into(),
            },
            Body::List(items) => items.iter().map(|item| item.value(false)).collect(),
            Body::Map(entries) => (entries.iter())
                .map(|Entry { key, value, .. }| {
                    (
                        key.clone(),
                        value.value(as_text || TEXT_MAPS.contains(&key.as_str())),
                    )
                })
                .collect(),
        }
    }
}

/// The file's documents, without the empty ones. There is at least one.
pub(crate) fn documents(name: &str, text: &str) -> Result<Vec<Node>, Error> {
    let too_large = text.len() > MAX_FILE_BYTES;
    let text = if too_large {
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
    if too_large {
        return Err(start.error("the file is larger than 4 MiB"));
    }
    let mut tree = Tree::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| not_yaml(&error, &place(error.marker())))?;
        tree.take(event, place(&span.start))?;
    }
    if tree.documents.is_empty() {
        // A file caught half written must not pass for one with no rules.
        return Err(start.error("the file is empty"));
    }
    Ok(tree.documents)
}

fn not_yaml(error: &ScanError, place: &Place) -> Error {
    let line = place.source_line();
    // The parser may stumble lines after it, and no editor shows it.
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
    aliased_bytes: usize,
}

struct Open {
    place: Place,
    anchor: usize,
    children: Vec<Node>,
}

impl Tree {
    fn take(&mut self, event: Event<'_>, place: Place) -> Result<(), Error> {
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
                let bytes = VALUE_BYTES + value.len();
                self.add(
                    anchor_id,
                    Node {
                        place,
                        body: Rc::new(body),
                        bytes,
                        depth: 0,
                    },
                );
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node = node.ok_or_else(|| place.error("an alias is inside its own anchor"))?;
                self.aliased_bytes += node.bytes;
                if self.aliased_bytes > MAX_FILE_BYTES {
                    return Err(place.error("aliases expand to more than 4 MiB"));
                }
                if self.open.len() + node.depth > MAX_DEPTH {
                    return Err(too_deep());
                }
                self.add(0, Node { place, ..node });
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(too_deep());
                }
                self.open.push(Open {
                    place,
                    anchor: anchor_id,
                    children: Vec::new(),
                });
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Body::List(items)))?,
            Event::MappingEnd { .. } => self.close(|children| entries(&children).map(Body::Map))?,
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, body: impl FnOnce(Vec<Node>) -> Result<Body, Error>) -> Result<(), Error> {
        if let Some(Open {
            place,
            anchor,
            children,
        }) = self.open.pop()
        {
            let bytes = VALUE_BYTES + children.iter().map(|child| child.bytes).sum::<usize>();
            let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
            self.add(
                anchor,
                Node {
                    place,
                    body: Rc::new(body(children)?),
                    bytes,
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

/// Pairs keys with values, and adds what `<<` merges in.
fn entries(children: &[Node]) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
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
        if key == "<<" && !quoted {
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
        entries.extend(
            map.entries()?
                .iter()
                .filter(|entry| seen.insert(&entry.key))
                .cloned(),
        );
    }
    Ok(entries)
}
