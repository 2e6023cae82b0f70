//! Models the part of the Kubernetes API that the syncer uses: addresses, typed views of JSON, and what the
//! fields mean. Nothing here is specific to a virtual cluster.

mod address;
mod fields;
pub(crate) mod json;
pub(crate) mod parse;
mod pod;
mod selector;
mod taints;
pub(crate) mod versions;
pub(crate) mod view;

pub(crate) use patch_rules::Side;

pub(crate) use self::{
    address::*,
    fields::*,
    pod::*,
    selector::*,
    taints::*,
    view::{Any, Field, Fits, Int, List, Map, Text, View, build},
};
