//! Answers questions about pods with the controllers' own plans, and writes nothing.

pub(crate) mod explain;
mod explanation;
pub(crate) mod impact;
mod offline;
mod preview;
mod rule_changes;
pub(crate) mod waiting;

pub use self::{
    explanation::Explanation,
    impact::{Harm, Impact},
    preview::Preview,
    rule_changes::RuleChange,
    waiting::Waiting,
};
