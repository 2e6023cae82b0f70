//! This target checks that a path prints as text that parses to the same path, and that it can walk
//! an object without a panic.

#![no_main]

use libfuzzer_sys::fuzz_target;
use patch_rules::Path;
use serde_json::json;

fuzz_target!(|text: &str| {
    let Ok(path) = text.parse::<Path>() else {
        return;
    };
    assert_eq!(path.to_string().parse().as_ref(), Ok(&path));

    let current = json!({"a": [{"name": "a", "b": 1}, {"a": [true]}, null], "b": {"0": "a"}});
    let mut desired = json!({"a": [{"a": []}, {"name": "a", "b": {"a": 2}}], "c": null});
    path.select(&current);
    path.ignore(&current, &mut desired);
});
