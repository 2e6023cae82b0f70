//! Annotations that tell the scripted kubelet how a pod's containers behave.
//!
//! Without them, containers start at once, run for ever, and exit with 143 when they are told to
//! stop.

/// The containers exit with this code as soon as they have run.
pub const EXIT_CODE: &str = "kubelet.e2e/exit-code";

/// The code that containers exit with when told to stop. With `ignore` they run until their grace
/// period ends, and are killed.
pub const ON_STOP: &str = "kubelet.e2e/on-stop";

/// While this is present, the containers wait, with its value as the reason.
pub const WAITING: &str = "kubelet.e2e/waiting";

/// The kubelet does not admit the pod, with this as the reason.
pub const REJECTED: &str = "kubelet.e2e/rejected";
