//! Rules that compute and refuse.

mod add_ons;
mod computed;
mod copies;
mod denied;
mod grammar;
mod new_rules;
mod same_as_kubernetes;
mod standards;
mod warn_only;
mod workloads;

use std::sync::Arc;

use e2e::object::text;
use e2e::{Pod, Stage, eventually};

/// A stage whose syncer has these flags, and a rule file with these keys.
async fn stage_with(flags: &[&str], rules: &str) -> Arc<Stage> {
    let stage = Stage::exclusive().await;
    let launch = stage.launch().flags(flags);
    launch
        .rules("rules.yaml", &format!("version: 1\n{rules}"))
        .start()
        .await;
    stage
}

/// Waits for a Warning on the pod whose message says `why`.
async fn is_warned(pod: &Pod, reason: &str, why: &str) {
    let event = eventually(&format!("{reason} says {why:?}"), async || {
        let mut events = pod.events(reason).await.into_iter();
        events.find(|event| text(&event["message"]).contains(why))
    })
    .await;
    assert_eq!(event["type"], "Warning");
}
