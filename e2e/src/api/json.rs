//! Parsing what a server sends.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

/// A server stores `managedFields` that are nested deeper than `serde_json` follows. An object that
/// has such comes without them.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|too_deep| {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
            return items.iter().map(|item| parse(item.get())).collect();
        }
        let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(text);
        let fields = fields.map_err(|_| too_deep)?.into_iter();
        fields
            .filter(|(key, _)| key != "managedFields")
            .map(|(key, value)| Ok((key, parse(value.get())?)))
            .collect()
    })
}
