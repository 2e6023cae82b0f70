//! Every state that some objects have had, for claims of "never" and about objects that are gone.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::tasks::background::Task;
use crate::{Api, Change, eventually};

/// A recording of a watch.
pub struct History {
    changes: Arc<Mutex<Vec<Arc<Change>>>>,
    _task: Task,
}

impl History {
    /// Records the collection at `path` from now on.
    pub async fn record(api: &Api, path: &str) -> Self {
        let mut watch = api.watch(path).await;
        let changes = Arc::<Mutex<Vec<_>>>::default();
        let recorded = changes.clone();
        let _task = Task::spawn(async move {
            loop {
                let change = watch.next().await;
                recorded.lock().unwrap().push(Arc::new(change));
            }
        });
        Self { changes, _task }
    }

    /// All changes so far, oldest first.
    pub fn changes(&self) -> Vec<Arc<Change>> {
        self.changes.lock().unwrap().clone()
    }

    /// The states so far that are `wanted`, oldest first.
    pub fn states(&self, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let changes = self.changes();
        changes
            .iter()
            .map(|change| &change.object)
            .filter(|state| wanted(state))
            .cloned()
            .collect()
    }

    /// Waits until there has been a change that is `wanted`, and returns the first one's object.
    pub async fn shows(&self, what: &str, wanted: impl Fn(&Change) -> bool) -> Value {
        let first = async || {
            self.changes()
                .iter()
                .find(|change| wanted(change))
                .map(|change| change.object.clone())
        };
        eventually(what, first).await
    }
}
