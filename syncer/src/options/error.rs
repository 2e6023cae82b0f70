//! Defines the errors that the library returns to an embedder.

use patch_rules::Side;

/// Says why a [`Syncer`](crate::Syncer) cannot be built, or cannot answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name or an option has a value that cannot work.
    #[error("invalid {setting}: {problem}")]
    #[non_exhaustive]
    Invalid {
        /// Names the setting, spelled as its flag is.
        setting: &'static str,
        /// Says what is wrong, and what to give instead.
        problem: String,
    },
    /// The registry already has the metrics of a syncer with this name and host namespace.
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    /// An API server did not answer a read.
    #[error("{side}: {problem}")]
    #[non_exhaustive]
    Unavailable {
        /// Names the server that did not answer.
        side: Side,
        /// Gives the server's refusal, or the reason why there was no answer.
        problem: String,
    },
}
