//! pod-syncer.
