//! Parsing what a server sends.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

/// `serde_json` gives a meaning of its own to a map that begins with this key.
const SPECIAL_START: &str = r#"{"$serde_json::private::RawValue""#;

/// A map that begins with [`SPECIAL_START`] gains an empty key before that one.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    let defused = format!(r#"{{"":null,{}"#, &SPECIAL_START[1..]);
    parse_deep(&text.replace(SPECIAL_START, &defused))
}

/// A server stores `managedFields` that are nested deeper than `serde_json` follows. An object that
/// has such comes without them.
fn parse_deep(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|too_deep| {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
            return items.iter().map(|item| parse_deep(item.get())).collect();
        }
        let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(text);
        let fields = fields.map_err(|_| too_deep)?.into_iter();
        fields
            .filter(|(key, _)| key != "managedFields")
            .map(|(key, value)| Ok((key, parse_deep(value.get())?)))
            .collect()
    })
}
