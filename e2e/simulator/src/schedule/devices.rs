//! This module defines, generates and describes the steps about resource claims.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;

use super::{Name, Step, generator::pick};
use crate::world::Side;

/// Each is done to the claim that a pod of this name uses or would use, or to its copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DeviceAct {
    Create {
        is_allowed: bool,
    },
    Delete,
    /// The tenant removes the claim's finalizer and deletes it, though pods may use it.
    ForceDelete,
    DeleteCopy,
    /// Someone else creates a claim with the copy's name, or deletes theirs again.
    TakeName(bool),
    /// This side's resourceclaim controller does all that is due, for every claim.
    Control(Side),
    /// The host's operator creates or deletes the allowed class, or the tenant deletes its mirror.
    ToggleClass(Side),
}

pub(super) fn propose(rng: &mut Rng, name: Name) -> Step {
    use DeviceAct::*;
    let (is_usual, side) = (rng.u8(..5) > 0, pick(rng, &[Side::Host, Side::Virtual]));
    let act = match rng.u8(..10) {
        0..3 => Create {
            is_allowed: is_usual,
        },
        3..7 => Control(side),
        _ => pick(
            rng,
            &[
                Delete,
                ForceDelete,
                ForceDelete,
                DeleteCopy,
                TakeName(is_usual),
                ToggleClass(side),
            ],
        ),
    };
    Step::Device(name, act)
}

impl Display for DeviceAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { is_allowed: true } => write!(f, "the tenant creates its resource claim"),
            Self::Create { .. } => write!(
                f,
                "the tenant creates its resource claim, for a forbidden class"
            ),
            Self::Delete => write!(f, "the tenant deletes its resource claim"),
            Self::ForceDelete => write!(f, "the tenant deletes its resource claim by force"),
            Self::DeleteCopy => write!(f, "on the host, its resource claim is deleted"),
            Self::TakeName(true) => {
                write!(f, "on the host, someone takes its resource claim's name")
            }
            Self::TakeName(false) => write!(f, "on the host, someone gives that name back"),
            Self::Control(side) => write!(f, "the {side} resourceclaim controller runs"),
            Self::ToggleClass(side) => write!(f, "the {side} device class comes or goes"),
        }
    }
}
