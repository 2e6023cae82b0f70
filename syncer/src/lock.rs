//! Locking that outlasts a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic is contained to the object that caused it, so a poisoned lock is used on.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
