//! Cuts down an object that would take too much memory to parse.
//!
//! A parsed JSON object takes about 700 bytes however short its text is, so one pod that a server accepts can
//! take hundreds of megabytes. Each part of an object is therefore counted before parsing. If a part is over
//! its limit, its longest fields are truncated, and the object records which fields those are.

use std::{cmp::Reverse, ops::Add};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    abridged,
    raw::{Fields, Raw},
    strategy::Strategy,
};

/// A spec may have at most this many objects and values.
pub(crate) const SPEC_LIMIT: Count = Count::new(25_000, 100_000);
/// A spec is cut only this far past the limit, so that a pod within the limit has an uncut host pod. The
/// syncer may add half of this slack, and the rest is for the host's admission.
pub(crate) const SPEC_SLACK: Count = Count::new(1_000, 4_000);
/// This limit applies separately to the status, to the labels and owners, and to the rest of the metadata.
const OTHER_LIMIT: Count = Count::new(10_000, 50_000);
/// A field that is cut keeps about this much.
const KEPT: Count = Count::new(500, 2_000);
/// This top-level field lists an object's [`Cut`]s. No server stores such a field.
pub(super) const RECORD: &str = "pod-syncer/cut";

/// Counts the objects and the leaf values in some JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Count {
    pub objects: usize,
    pub values: usize,
}

impl Count {
    const fn new(objects: usize, values: usize) -> Self {
        Self { objects, values }
    }

    fn of(json: &str) -> Self {
        let count = |byte| punctuation(json).filter(|it| it.1 == byte).count();
        Self::new(count(b'{'), count(b',') + 1)
    }

    pub fn of_parsed(root: &Value) -> Self {
        let (mut count, mut unvisited) = (Self::default(), vec![root]);
        while let Some(value) = unvisited.pop() {
            count.objects += usize::from(value.is_object());
            match value {
                Value::Array(items) if !items.is_empty() => unvisited.extend(items),
                Value::Object(fields) if !fields.is_empty() => unvisited.extend(fields.values()),
                _ => count.values += 1,
            }
        }
        count
    }

    fn is_past(self, limit: Self) -> bool {
        self.objects > limit.objects || self.values > limit.values
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.objects + other.objects, self.values + other.values)
    }
}

/// Describes one field that was truncated.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cut {
    /// The part is `spec`, `status` or `metadata`.
    pub part: String,
    pub field: String,
    /// The count covers the whole part, before the cut.
    pub count: Count,
    pub limit: Count,
}

impl Cut {
    pub fn is_of_status(&self) -> bool {
        self.part == "status"
    }
}

/// Returns the cuts that were made in a parsed object.
pub(crate) fn of(object: &Value) -> Vec<Cut> {
    Vec::deserialize(&object[RECORD]).unwrap_or_default()
}

/// Calls `read` with the object, cut down if it has to be.
pub(super) fn within_limits<T>(raw: &Raw, strategy: &Strategy, read: impl FnOnce(&Raw) -> T) -> T {
    let status = raw.status.as_ref().map_or(0, Fields::text_len);
    let metadata = raw.metadata.text_len() + raw.user_metadata.text_len();
    // Each object or value takes at least two bytes, so a short text is within the limits.
    if raw.spec.as_ref().map_or(0, |spec| spec.len()) <= 2 * SPEC_LIMIT.objects
        && status.max(metadata) <= 2 * OTHER_LIMIT.objects
    {
        return read(raw);
    }
    let (mut raw, mut cuts) = (raw.clone(), Vec::new());
    let spec_text = raw.spec.clone();
    let mut spec = Fields::of(spec_text.as_deref());
    // A server limits the annotations itself, and our marks are among them.
    let mut labels_and_owners = raw.user_metadata.clone();
    labels_and_owners.0.remove("annotations");
    let no_status = Fields::default();
    let status = raw.status.as_ref().unwrap_or(&no_status);
    let shortened = |part, fields, limit, cuts: &mut _| {
        shortened(part, fields, strategy.growing_spec, limit, cuts)
    };
    let of_spec = shortened("spec", &spec, SPEC_LIMIT + SPEC_SLACK, &mut cuts);
    cuts.iter_mut().for_each(|cut| cut.limit = SPEC_LIMIT);
    let of_status = shortened("status", status, OTHER_LIMIT, &mut cuts);
    let of_metadata = shortened("metadata", &raw.metadata, OTHER_LIMIT, &mut cuts);
    let of_user_metadata = shortened("metadata", &labels_and_owners, OTHER_LIMIT, &mut cuts);
    if cuts.is_empty() {
        return read(&raw);
    }
    if !of_spec.is_empty() {
        replace(&mut spec, &of_spec);
        raw.spec = Some(spec.to_json().into());
    }
    if let Some(status) = &mut raw.status {
        replace(status, &of_status);
    }
    replace(&mut raw.metadata, &of_metadata);
    replace(&mut raw.user_metadata, &of_user_metadata);
    let record = serde_json::to_string(&cuts).unwrap_or_default();
    raw.rest.0.insert(RECORD, &record);
    read(&raw)
}

fn replace<'a>(fields: &mut Fields<'a>, with: &'a [(String, String)]) {
    (fields.0).extend(with.iter().map(|(name, json)| (&**name, &**json)));
}

/// Cuts fields until the others are within the limit, and returns each cut field with what is left of it.
fn shortened(
    part: &str,
    fields: &Fields,
    growing: &[&str],
    limit: Count,
    cuts: &mut Vec<Cut>,
) -> Vec<(String, String)> {
    let counted = (fields.0.iter()).map(|(name, json)| (*name, *json, Count::of(json)));
    let mut whole = Vec::from_iter(counted);
    let total = |whole: &[(_, _, Count)]| whole.iter().fold(Count::new(1, 0), |sum, it| sum + it.2);
    let (count, mut shortened) = (total(&whole), Vec::new());
    whole.sort_by_key(|(name, _, count)| {
        let is_first = growing.contains(name) && count.is_past(KEPT);
        Reverse((is_first, count.values + 4 * count.objects))
    });
    while total(&whole).is_past(limit) {
        let (field, json, _) = whole.remove(0);
        let rest = match field {
            "labels" => abridged::marks_of(Fields::of(Some(json)), &[]).to_json(),
            _ => beginning(json),
        };
        shortened.push((field.into(), rest));
        cuts.push(Cut {
            part: part.into(),
            field: field.into(),
            count,
            limit,
        });
    }
    shortened
}

/// Truncates the JSON at the first comma after [`KEPT`], and closes the brackets that are open there.
fn beginning(json: &str) -> String {
    let (mut count, mut closers) = (Count::default(), Vec::new());
    for (at, byte) in punctuation(json) {
        match byte {
            b'{' => {
                count.objects += 1;
                closers.push('}');
            }
            b'[' => closers.push(']'),
            b',' if count.is_past(KEPT) => {
                return json[..at]
                    .chars()
                    .chain(closers.into_iter().rev())
                    .collect();
            }
            b',' => count.values += 1,
            _ => drop(closers.pop()),
        }
    }
    json.into()
}

/// Returns the brackets and commas that are outside strings, each with its offset.
fn punctuation(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.bytes().enumerate().filter(move |(_, byte)| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'}' | b'[' | b']' | b',' => return !in_string,
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::Key,
        object::{marks, stored::Object},
    };

    fn stored(object: &Value) -> Value {
        let text = object.to_string();
        let raw = Raw::parse(text.as_bytes()).unwrap();
        const GROWING: &Strategy = &Strategy {
            growing_spec: &["ephemeralContainers", "tolerations"],
            ..*Strategy::PLAIN
        };
        Object::new(Key::named("a"), &raw, GROWING, None).value()
    }

    #[test]
    fn only_a_part_that_is_past_its_limit_is_cut() {
        let objects = |count| vec![json!({"a": "{,\"["}); count];
        let strings = |count| vec![""; count];
        let labels = Value::from_iter((0..60_000).map(|key| (key.to_string(), "")));
        for (object, expected) in [
            (json!({"spec": {"volumes": objects(25_999)}}), ""),
            (
                json!({"spec": {"volumes": objects(26_000)}}),
                "spec.volumes",
            ),
            (
                json!({"spec": {"volumes": objects(24_900), "tolerations": objects(2_000)}}),
                "spec.tolerations",
            ),
            (
                json!({"spec": {"containers": [{"args": strings(200_000)}], "tolerations": [{}]}}),
                "spec.containers",
            ),
            (
                json!({"spec": {"a": objects(30_000), "b": objects(40_000)}}),
                "spec.b spec.a",
            ),
            (
                json!({"status": {"conditions": objects(10_000), "phase": "Running"}}),
                "status.conditions",
            ),
            (
                json!({"metadata": {"finalizers": strings(60_000)}}),
                "metadata.finalizers",
            ),
            (json!({"metadata": {"labels": labels}}), "metadata.labels"),
            (json!({"metadata": {"annotations": labels}}), ""),
            (json!({"data": labels}), ""),
        ] {
            let mut stored = stored(&object);
            let (cuts, mut rest) = (of(&stored), object);
            let paths = cuts.iter().map(|it| format!("{}.{}", it.part, it.field));
            assert_eq!(Vec::from_iter(paths).join(" "), expected);
            for Cut { part, field, .. } in &cuts {
                let left = Count::of(&stored[part][field].take().to_string());
                assert!(!left.is_past(KEPT + KEPT), "{expected}: {left:?}");
                rest[part][field].take();
            }
            for (part, fields) in rest.as_object().unwrap() {
                assert!(stored[part] == *fields, "{expected}: {part} has changed");
            }
        }
    }

    #[test]
    fn a_list_keeps_its_first_items_and_labels_keep_our_marks() {
        let tolerations = Vec::from_iter((0..30_000).map(|key| json!({"key": key})));
        let mut labels = Value::from_iter((0..60_000).map(|key| (key.to_string(), "")));
        labels[marks::CONTROLLED_BY] = marks::CONTROLLER.into();
        let object = json!({"metadata": {"labels": labels}, "spec": {"tolerations": tolerations}});

        let stored = stored(&object);

        assert_eq!(stored["spec"]["tolerations"], json!(tolerations[..501]));
        assert_eq!(
            stored["metadata"]["labels"],
            json!({marks::CONTROLLED_BY: marks::CONTROLLER})
        );
        assert_eq!(of(&stored)[0].count.objects, 30_001);
    }
}
