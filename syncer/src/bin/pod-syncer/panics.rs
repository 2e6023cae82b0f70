//! A panic gets one line in the log, and ends only the work that caused it.

use std::{
    any::Any,
    convert::Infallible,
    panic::{self, AssertUnwindSafe},
};

use backon::Retryable;
use futures::FutureExt;
use tracing::error;

use crate::BACKOFF;

#[derive(Debug, thiserror::Error)]
#[error("it caused a panic, whose place is in the log")]
pub struct Panicked;

/// Replaces Rust's own hook, whose lines would break a JSON log.
pub fn install_log_hook() {
    panic::set_hook(Box::new(|panic| {
        let at = panic.location().map(ToString::to_string);
        error!(at, why = summary(panic.payload()), "panicked");
    }));
}

/// A formatted panic message can quote a token or a Secret's data, so this cuts it where a value may begin.
fn summary(payload: &dyn Any) -> &str {
    match payload.downcast_ref::<String>() {
        Some(formatted) => formatted
            .split([':', ';', '`', '"', '\'', '\n'])
            .next()
            .unwrap_or_default(),
        None => payload.downcast_ref::<&str>().unwrap_or(&""),
    }
}

/// Turns a panic into an error. Some parsers panic on a malformed file, which must not end the process.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| Panicked)
}

/// Runs an endless loop, and starts it again after each panic.
pub async fn restart_on_panic<F: Future<Output = Infallible>>(start: impl Fn() -> F) -> Infallible {
    let attempt = || AssertUnwindSafe(start()).catch_unwind();
    loop {
        let Err(_) = attempt.retry(BACKOFF).sleep(tokio::time::sleep).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending, time::Duration};

    use super::*;

    #[test]
    fn a_summary_quotes_no_value() {
        let secret = std::hint::black_box("hunter2é");
        let cases: [(&dyn Fn(), &str); 3] = [
            (&|| panic!("as: written"), "as: written"),
            (&|| panic!("not a header: {secret}"), "not a header"),
            (&|| drop(secret[..8].to_owned()), "is not a char boundary"),
        ];
        for (work, ending) in cases {
            let payload = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_err();
            let summary = summary(&*payload);
            assert!(summary.ends_with(ending), "{summary}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_panics_is_started_again() {
        let starts = Cell::new(0);
        let fails_twice = || async {
            starts.set(starts.get() + 1);
            assert!(starts.get() > 2);
            pending().await
        };

        let Err(_) =
            tokio::time::timeout(Duration::from_secs(600), restart_on_panic(fails_twice)).await;

        assert_eq!(starts.get(), 3);
    }
}
