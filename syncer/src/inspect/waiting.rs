//! Names the objects that wait, with the cause of each, for a dry run beside the syncer that does the work.

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::explain::list;
use crate::{
    Error,
    api::*,
    client::Collection,
    controllers::{
        event::mirror,
        pod::stuck,
        summary::waiting::{self, QUEUED},
    },
    plan::Notice,
    runtime::{Context, Runtime, Selector},
};

/// A dry run gets this long to plan every object.
const PLANNING_TIMEOUT: Duration = Duration::from_secs(30);
/// A working syncer has given a pod its host pod, or the reason why not, within this time.
const USUAL_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// Describes an object of the tenant's that has not reached the host, or whose last change has not.
/// [`Handle::waiting`](crate::Handle::waiting) returns these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// The object's kind, such as `Pod`.
    pub kind: &'static str,
    /// The object's `NAMESPACE/NAME` in the virtual cluster, or its name if it has no namespace.
    pub name: String,
    /// The reason of its Warning event, or `Queued` if no syncer has given one.
    pub reason: String,
    /// Says why it waits. The tenant may have written some of this text.
    pub message: String,
}

/// Holds a reason and a message.
type Cause = (String, String);

/// A dry run sends nothing, and so meets no refusal. It only knows that a write is still due. The cause is then
/// what the working syncer has said in an event.
pub(crate) async fn find(runtime: &Runtime) -> Result<Vec<Waiting>, Error> {
    let deadline = Instant::now() + PLANNING_TIMEOUT;
    while !runtime.is_idle() && Instant::now() < deadline {
        sleep(Duration::from_millis(100)).await;
    }
    let own_warnings = Collection {
        resource: Resource::EVENT,
        namespace: "",
        selector: Some(Selector::Fields("source=pod-syncer,type=Warning").as_parameter()),
        metadata_only: false,
    };
    let events = list(runtime, Side::Virtual, &own_warnings).await;
    let events = events.map_err(|error| Error::Unavailable {
        side: Side::Virtual,
        problem: error.to_string(),
    })?;
    let unfinished = runtime.unfinished();
    Ok(runtime.inspect(|context| with_causes(unfinished, &newest_by_uid(&events), context)))
}

fn newest_by_uid(events: &[Value]) -> BTreeMap<&str, Cause> {
    let mut events = Vec::from_iter(events.iter().map(Event::of));
    events.retain(|event| mirror::is_own(event) && !Notice::is_advice(event.reason()));
    events.sort_by_key(|event| event.last_timestamp());
    let cause = |event: &Event| (event.reason().into(), event.message().into());
    (events
        .into_iter()
        .map(|it| (it.involved_object().uid(), cause(it))))
    .collect()
}

/// `keys` has the objects that get the events of each key. Those of a mounted ConfigMap are its pods.
fn with_causes(
    mut keys: BTreeMap<Address, Vec<Address>>,
    warnings: &BTreeMap<&str, Cause>,
    context: &Context,
) -> Vec<Waiting> {
    let surveyed = waiting::survey(context, false);
    for key in surveyed.keys() {
        keys.entry(key.clone()).or_insert_with(|| vec![key.clone()]);
    }
    keys.retain(|key, _| waiting::is_tenants(key));
    let describe = |(key, subjects): (Address, Vec<Address>)| {
        let created = surveyed.get(&key).and_then(|wait| wait.since);
        let planned = context
            .problem(&key)
            .map(|it| (it.reason.into(), it.message.clone()));
        let in_status = (context.find(&key).filter(|_| created.is_some()))
            .and_then(|pod| stuck::cause(Pod::of(&pod.without_spec())));
        let in_event = subjects
            .iter()
            .find_map(|it| warnings.get(&*context.find(it)?.uid));
        let (reason, message) = planned
            .or(in_status)
            .or(in_event.cloned())
            .or(unexplained(created, context.now()))?;
        Some(Waiting {
            kind: key.resource.kind(),
            name: key.key.to_string(),
            reason,
            message,
        })
    };
    keys.into_iter().filter_map(describe).collect()
}

fn unexplained(created: Option<Timestamp>, now: Timestamp) -> Option<Cause> {
    let message = "No syncer has created the host pod, or said why not.";
    (now.duration_since(created?) >= USUAL_WAIT).then(|| (QUEUED.into(), message.into()))
}
