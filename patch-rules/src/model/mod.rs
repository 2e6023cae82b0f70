//! This layer defines the rules as they are held in memory after loading.

#[cfg(feature = "cel")]
pub(crate) mod cel;
pub(crate) mod condition;
pub(crate) mod cost;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod expiry;
pub(crate) mod expression;
pub(crate) mod marks;
pub(crate) mod path;
pub(crate) mod pattern;
pub(crate) mod quantity;
pub(crate) mod rule;
pub(crate) mod rules;
pub(crate) mod target;
pub(crate) mod test_case;
pub(crate) mod variable;
pub(crate) mod version;
