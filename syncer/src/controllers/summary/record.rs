//! Keeps the [summary](Summary) in an annotation of the host's pairing record. It writes only when the summary
//! differs from the one that is there, so neither a syncer at rest nor its restart writes anything.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::{Summary, waiting::Recorded};
use crate::{
    Action, Purpose,
    api::*,
    client::{ErrorClass, RequestError, serialized},
    object::marks,
    runtime::{Leader, Runtime},
};

/// A tenant whose waiting pods change all the time costs the host one write in this time.
const SHORTEST_PAUSE: Duration = Duration::from_secs(15);
/// Another replica or a restore may have changed the record, so it is read this often at rest.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A host that does not answer must not keep the metrics from being updated.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Publisher {
    /// The record had this text when it was last read or written.
    published: Option<(String, Instant)>,
    paused_until: Instant,
    has_logged_refusal: bool,
}

impl Publisher {
    pub fn new() -> Self {
        Self {
            published: None,
            paused_until: Instant::now(),
            has_logged_refusal: false,
        }
    }

    /// Makes the next summary be compared with the record, which another replica may write meanwhile.
    pub fn stand_by(&mut self) {
        self.published = None;
    }

    /// Returns the summary that an earlier process may have left in the record.
    pub async fn recorded(&mut self, runtime: &Runtime) -> Recorded {
        if self.published.is_none() {
            let address = record_address(runtime);
            let read = timeout(TIMEOUT, Box::pin(runtime.clients.get(&address))).await;
            if let Ok(Ok(Some(record))) = read {
                let text = record.definition.annotation(marks::SUMMARY);
                self.published = Some((text.unwrap_or_default(), Instant::now()));
            }
        }
        let text = self.published.as_ref().map_or("", |(text, _)| text);
        serde_json::from_str(text).unwrap_or_default()
    }

    pub async fn publish(&mut self, summary: &Summary, runtime: &Runtime) {
        let text = serde_json::to_string(summary).unwrap_or_default();
        let is_there =
            |(known, at): &(String, Instant)| *known == text && at.elapsed() < LONGEST_PAUSE;
        if self.published.as_ref().is_some_and(is_there) || Instant::now() < self.paused_until {
            return;
        }
        self.published = None;
        self.paused_until = Instant::now() + SHORTEST_PAUSE;
        // The future is boxed, since it is large and rarely needed.
        match timeout(TIMEOUT, Box::pin(write(&text, runtime))).await {
            Ok(Ok(true)) => self.published = Some((text, Instant::now())),
            Ok(Err(error)) if error.class() == ErrorClass::Refused => {
                self.paused_until = Instant::now() + LONGEST_PAUSE;
                if !std::mem::replace(&mut self.has_logged_refusal, true) {
                    warn!(
                        why = error.to_string(),
                        "cannot write the summary that `pod-syncer status` shows"
                    );
                }
            }
            // A failing host already has a failing check, which is logged.
            _ => {}
        }
    }
}

fn record_address(runtime: &Runtime) -> Address {
    let name = runtime.inspect(|context| context.planner.names.record_name());
    Address::on_host(Resource::CONFIG_MAP, &name)
}

/// Returns whether the record now has the text. It has not if it is missing, or if another replica leads.
async fn write(text: &str, runtime: &Runtime) -> Result<bool, RequestError> {
    if !runtime.is_writing() && runtime.leader().await == Leader::Another {
        return Ok(false);
    }
    let address = record_address(runtime);
    let Some(record) = runtime.clients.get(&address).await? else {
        return Ok(false);
    };
    if let Some(action) = plan(address, &record.value(), text) {
        let host = runtime.clients.of(Side::Host);
        host.write(&action, serialized(&action.body)).await?;
    }
    Ok(true)
}

fn plan(address: Address, record: &Value, text: &str) -> Option<Action> {
    let mut desired = AnyObject::of(record).clone();
    desired.annotate(marks::SUMMARY, text);
    (desired.metadata_mut().labels_mut()).insert(marks::SUMMARY, "true");
    (desired.json() != record).then(|| {
        Action::replace(address, record, desired.into_json()).with_purpose(Purpose::Summary)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_record_is_written_only_for_a_new_summary_and_keeps_its_pair() {
        let planned = |record: &Value, text| {
            plan(
                Address::on_host(Resource::CONFIG_MAP, "record"),
                record,
                text,
            )
        };
        let record = json!({"metadata": {"resourceVersion": "7"}, "data": {"hostUID": "h"}});

        let written = planned(&record, "a").unwrap().body;

        assert_eq!(written["data"], record["data"]);
        assert_eq!(written["metadata"]["resourceVersion"], "7");
        assert!(planned(&written, "a").is_none());
        assert!(planned(&written, "b").is_some());
    }
}
