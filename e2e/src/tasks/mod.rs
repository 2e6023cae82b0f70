//! Running work in the background of a test, and waiting for a condition.

pub(crate) mod background;
pub(crate) mod wait;
