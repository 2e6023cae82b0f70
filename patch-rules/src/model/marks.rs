//! This module lists the marks: the labels and annotations by which the syncer and vcluster
//! recognise their objects.

pub(crate) const MARK_PREFIXES: [&str; 2] = ["vcluster.loft.sh/", "pod-syncer/"];

/// vcluster's Service selects its API server by this label.
pub(crate) const RELEASE: &str = "release";

pub(crate) fn is_mark(key: &str) -> bool {
    key == RELEASE || has_mark_prefix(key)
}

pub(crate) fn has_mark_prefix(key: &str) -> bool {
    MARK_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}
