//! API objects: how they are found, read and marked.

pub(crate) mod abridged;
pub(crate) mod address;
pub(crate) mod api;
pub(crate) mod budget;
pub(crate) mod cut;
pub(crate) mod definition;
pub(crate) mod json;
pub(crate) mod marks;
pub(crate) mod parse;
pub(crate) mod raw;
pub(crate) mod scan;
pub(crate) mod stored;
pub(crate) mod view;
