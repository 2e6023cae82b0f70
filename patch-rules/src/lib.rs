#![doc = include_str!("../README.md")]

// The crate has three layers. `read` builds the `model` from files, and `apply` applies it to
// objects. `model` imports neither of the others, and they do not import each other.
mod apply;
mod model;
mod read;

pub use apply::{
    diff::merge_patch,
    inputs::Inputs,
    plan::{Desired, Plan, PlanError},
    test_case::{Mismatch, Translation},
    trace::{Refusal, Step, Trace},
};
pub use json_patch;
pub use model::{
    error::{Error, ParseError},
    expiry::Expiry,
    path::Path,
    quantity::parse_quantity,
    rules::Rules,
    target::{Kind, PodSecurity, Side, Target},
    test_case::TestCase,
    version::Version,
};
pub use read::{
    limits::{MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES},
    manifest::{read_object, read_objects},
};

/// This is the JSON Schema of a rule file, for editors. [`Rules::parse`] checks more than a schema
/// can express.
pub const JSON_SCHEMA: &str = include_str!("schema.json");
