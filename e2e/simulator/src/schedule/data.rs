//! This module defines, generates and describes the steps about claims that the syncer syncs.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;

use super::{ClaimAct, Name, Step, generator::pick};

/// These things happen to the claim that has a pod's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DataAct {
    Create,
    /// The tenant creates the claim from a backup of the last one, with its marks and a new UID.
    CreateFromBackup,
    Delete,
    /// The tenant removes all its finalizers.
    StripFinalizers,
    /// The claim is gone without ever having been deleted, as from an emptied store.
    Forget,
    /// The store is restored, and the claim is as it was this many changes ago.
    Restore(u8),
    /// The tenant sets its volume's reclaim policy to `Retain`.
    Retain,
    /// The operator hands a left-over host claim to the tenant.
    Adopt,
    /// The provisioner, the binders and the protection of claims in use each take a step.
    Controllers,
}

pub(super) fn propose(rng: &mut Rng, name: Name) -> Step {
    use DataAct::*;
    let restore = Restore(rng.u8(1..8));
    match rng.u8(..12) {
        0..3 => Step::Data(name, Create),
        3..6 => Step::Data(name, Controllers),
        6 | 7 => Step::Data(name, Delete),
        8 => Step::Claim(
            name,
            pick(
                rng,
                &[ClaimAct::Delete, ClaimAct::Delete, ClaimAct::TakeName],
            ),
        ),
        _ => Step::Data(
            name,
            pick(
                rng,
                &[
                    CreateFromBackup,
                    StripFinalizers,
                    Forget,
                    restore,
                    Retain,
                    Retain,
                    Adopt,
                    Adopt,
                ],
            ),
        ),
    }
}

impl Display for DataAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create => write!(f, "the tenant creates its claim"),
            Self::CreateFromBackup => write!(f, "the tenant creates its claim from a backup"),
            Self::Delete => write!(f, "the tenant deletes its claim"),
            Self::StripFinalizers => write!(f, "the tenant removes its claim's finalizers"),
            Self::Forget => write!(f, "the virtual store loses its claim"),
            Self::Restore(changes) => write!(f, "its claim is restored to {changes} changes ago"),
            Self::Retain => write!(f, "the tenant retains its volume"),
            Self::Adopt => write!(f, "the operator has its left-over host claim adopted"),
            Self::Controllers => write!(f, "the volume controllers take a step"),
        }
    }
}
