//! Models the part of the Kubernetes API that the syncer uses: addresses, typed views of JSON, and what the
//! fields mean. Nothing here is specific to a virtual cluster.

pub(crate) mod address;
mod fields;
pub(crate) mod json;
pub(crate) mod parse;
pub(crate) mod pod;
pub(crate) mod selector;
pub(crate) mod taints;
pub(crate) mod versions;
pub(crate) mod view;

pub(crate) use self::{
    fields::*,
    view::{Any, Field, Fits, Int, List, Map, Text, View, build},
};
