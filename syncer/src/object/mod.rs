//! Defines how the syncer stores objects of any kind, and the marks that tie the two clusters together.

pub(crate) mod abridged;
pub(crate) mod cut;
pub(crate) mod definition;
mod foreign;
pub(crate) mod marks;
pub(crate) mod memory;
mod packed;
pub(crate) mod raw;
pub(crate) mod scan;
pub(crate) mod stored;
pub(crate) mod strategy;
pub(crate) use self::{
    foreign::{keep_foreign_metadata, record_own_keys},
    marks::Names,
    memory::{Charge, MemoryBudget, room_address},
    raw::{Fields, Raw},
    stored::Object,
    strategy::Strategy,
};
