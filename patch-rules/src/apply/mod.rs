//! This layer applies the rules to objects.

pub(crate) mod condition;
pub(crate) mod copy;
pub(crate) mod diff;
pub(crate) mod edit;
pub(crate) mod evaluate;
pub(crate) mod inputs;
pub(crate) mod judge;
pub(crate) mod pairing;
pub(crate) mod plan;
pub(crate) mod rewrite;
pub(crate) mod test_case;
pub(crate) mod trace;
pub(crate) mod write;
