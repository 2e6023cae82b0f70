//! This layer reads the text of rule files into the model.

pub(crate) mod condition;
pub(crate) mod copy;
pub(crate) mod expiry;
pub(crate) mod expression;
pub(crate) mod fields;
pub(crate) mod file;
pub(crate) mod identity;
pub(crate) mod join;
pub(crate) mod limits;
pub(crate) mod lint;
pub(crate) mod manifest;
pub(crate) mod rewrite;
pub(crate) mod rule;
pub(crate) mod test_case;
pub(crate) mod yaml;
