//! The runtime that outlives any one test.
//!
//! Each `#[tokio::test]` has a runtime of its own, whose tasks and connections end with it. What
//! tests share must run elsewhere.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().enable_all().build();
    runtime.expect("cannot start the background runtime")
});

/// A background task that ends when this is dropped.
pub(crate) struct Task(AbortHandle);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs `work` in the background, and waits for its result.
pub(crate) async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let work = RUNTIME.spawn(work);
    let _ends_with_the_caller = Task(work.abort_handle());
    work.await.expect("a background task panicked")
}
