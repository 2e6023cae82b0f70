//! Replays the changes that a server's watch cache still holds.

use std::time::Duration;

use tokio::time::Instant;

use super::{Search, fit_to_budget};
use crate::client::RequestError;

/// Nothing marks the end of a replay, so it counts as finished when a watch sends nothing for this long.
const QUIET: Duration = Duration::from_secs(1);
/// A replay restarts at most this often because the cache has moved on. The search then relies on etcd.
const MOST_RESTARTS: u32 = 6;

impl Search<'_> {
    /// Returns the resource version after which every change has been seen.
    pub(super) async fn replay(&mut self) -> Result<u64, RequestError> {
        // A watch from 0 would begin at the present.
        let earliest = self.targets.iter().map(|it| it.query.since).min();
        let mut from = earliest.unwrap_or(0).max(1);
        let (mut position, mut restarts, mut failures) = (from, 0, 0);
        while position < self.now && !self.targets.iter().all(|it| it.is_final()) {
            let before = position;
            match self.watch(&mut position).await {
                Ok(()) if position == before => break,
                Ok(()) => failures = 0,
                Err(error) if error.code == 410 => {
                    let Some(oldest) = oldest_cached(&error).filter(|_| restarts < MOST_RESTARTS)
                    else {
                        return Ok(self.now);
                    };
                    // A busy cache keeps dropping its oldest changes, so each retry starts further ahead.
                    let lead = oldest.saturating_sub(position) << restarts;
                    from = oldest + if restarts == 0 { 0 } else { lead };
                    (position, restarts) = (from, restarts + 1);
                }
                Err(error) => self.back_off(error, &mut failures).await?,
            }
        }
        Ok(from.min(self.now))
    }

    /// Runs one short watch, and advances `position` past the events that arrive.
    async fn watch(&mut self, position: &mut u64) -> Result<(), RequestError> {
        let (by_name, began, from) = (self.by_name(), Instant::now(), *position);
        let collection = self.collection(None);
        let mut events = self.client.watch_for(&collection, from, QUIET).await?;
        while let Some(event) = events.next().await? {
            *position = event.object.resource_version();
            let named = by_name.get(&event.object.key(self.client.side, self.resource));
            for index in named.into_iter().flatten() {
                let target = &mut self.targets[*index];
                if target.see(&event.object, fit_to_budget(self.runtime)) {
                    target.is_removed = event.r#type == "DELETED";
                }
            }
            if *position >= self.now
                || named.is_some() && self.targets.iter().all(|it| it.is_final())
            {
                return Ok(());
            }
            self.runtime.watch_slice.yield_if_spent().await;
        }
        // A server that is shutting down ends watches at once, which does not mean that the replay is done.
        if *position == from && began.elapsed() < QUIET / 2 {
            return Err(RequestError::unanswered("the watch was ended early"));
        }
        Ok(())
    }
}

/// Parses the oldest version that a watch can begin at from `too old resource version: ASKED (OLDEST)`. A
/// server without a watch cache gives no such version.
fn oldest_cached(error: &RequestError) -> Option<u64> {
    let (_, oldest) = error.message.strip_suffix(')')?.rsplit_once('(')?;
    oldest.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caches_refusal_names_its_oldest_version() {
        for (message, oldest) in [
            ("too old resource version: 1 (4711)", Some(4711)),
            ("too old resource version: 1 (soon)", None),
            (
                "The resourceVersion for the provided watch is too old.",
                None,
            ),
        ] {
            let error = RequestError::with_code(410, message.into());
            assert_eq!(oldest_cached(&error), oldest, "{message}");
        }
    }
}
