//! Says what live watches show, one line for each change that a reader would care about.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use e2e::object::{exit_code, holds, is_terminating, name, phase, text, uid};
use e2e::{Api, Change, eventually};
use serde_json::Value;

pub struct Narrator {
    start: Instant,
    /// What was last said of each object, by UID.
    said: Arc<Mutex<HashMap<String, String>>>,
}

impl Narrator {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            said: Arc::default(),
        }
    }

    /// Narrates a collection until the program ends.
    pub async fn follow(&self, side: &'static str, api: &Api, path: &str) {
        let mut watch = api.watch(path).await;
        let (start, said) = (self.start, self.said.clone());
        tokio::spawn(async move {
            loop {
                let change = watch.next().await;
                let (object, state) = (&change.object, describe(&change));
                let mut said = said.lock().unwrap();
                if said.insert(uid(object).into(), state.clone()).as_ref() != Some(&state) {
                    let seconds = (change.at - start).as_secs_f32();
                    let subject = format!("{} {}", text(&object["kind"]), name(object));
                    println!("  {seconds:5.1}s  {side:7}  {subject:28}  {state}");
                }
            }
        });
    }

    /// Waits until the last thing said of that object contains `words`, so that what is printed
    /// next comes after it.
    pub async fn has_said(&self, object: &Value, words: &str) {
        let said = async || {
            self.said
                .lock()
                .unwrap()
                .get(uid(object))?
                .contains(words)
                .then_some(())
        };
        eventually(&format!("{} is {words}", name(object)), said).await;
    }
}

fn describe(change: &Change) -> String {
    let object = &change.object;
    let first_that_holds =
        |conditions: &[&'static str]| conditions.iter().copied().find(|each| holds(object, each));
    match text(&object["kind"]) {
        _ if change.deleted => "gone".into(),
        "Pod" => describe_pod(object),
        "Job" => first_that_holds(&["Complete", "Failed"])
            .unwrap_or("created")
            .into(),
        _ => first_that_holds(&["Ready"]).unwrap_or("created").into(),
    }
}

fn describe_pod(pod: &Value) -> String {
    let facts = [
        Some(phase(pod).to_owned()),
        exit_code(pod).map(|code| format!("exit code {code}")),
        pod["spec"]["nodeName"]
            .as_str()
            .map(|node| format!("on {node}")),
        Some(text(&pod["status"]["qosClass"]).to_owned()),
        holds(pod, "DisruptionTarget").then(|| "DisruptionTarget".into()),
        is_terminating(pod).then(|| "terminating".into()),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
