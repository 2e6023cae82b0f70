#![doc = include_str!("../README.md")]

mod condition;
mod edit;
mod error;
mod expiry;
mod fields;
mod file;
mod identity;
mod lint;
mod patch;
mod path;
mod rewrite;
mod rule;
mod rules;
mod target;
mod test_case;
mod trace;
mod version;
mod yaml;

pub use error::{Error, ParseError};
pub use expiry::Expiry;
pub use json_patch;
pub use patch::{Plan, merge_patch};
pub use path::Path;
pub use rules::Rules;
pub use target::{Kind, Side, Target};
pub use test_case::{Mismatch, TestCase};
pub use trace::{Step, Trace};
pub use version::Version;
pub use yaml::{MAX_FILE_BYTES, read_object};

/// The JSON Schema of a rule file, for editors. [`Rules::parse`] checks more than it can say.
pub const JSON_SCHEMA: &str = include_str!("schema.json");
