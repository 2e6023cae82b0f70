//! All that one side shows at one moment: by its API, and inside its containers.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Facts;
use super::inside::Process;
use super::normalise::Normaliser;
use super::order::{self, Tracks};
use super::side::Side;
use crate::object::{condition, holds, is_terminal, is_terminating, items, name, text, uid};

const LISTS: [(&str, &str); 3] = [
    ("initContainers", "initContainerStatuses"),
    ("containers", "containerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

#[derive(Default, PartialEq)]
pub(super) struct Shown {
    pub facts: Facts,
    pub tracks: Tracks,
    /// Whether every pod has started, ended or got stuck.
    pub is_settled: bool,
}

/// A look inside the containers costs far more than one at the API alone.
pub(super) async fn look(side: &Side<'_>, is_inside: bool) -> Shown {
    let lives = lives(side);
    let normaliser = Normaliser::of(side).await;
    let events = side.events.states(|_| true);
    let host_states = side.host_pods.states(|_| true);
    let (mut facts, mut tracks, mut is_settled) = (Facts::new(), Tracks::new(), true);
    for (alias, life) in &lives {
        let pod = life.last();
        let about_it = |event: &&Value| event["involvedObject"]["uid"] == uid(pod);
        let events: Vec<_> = events.iter().filter(about_it).collect();
        let is_its = |host: &&Value| {
            let twin = &host["metadata"]["annotations"]["vcluster.loft.sh/object-uid"];
            uid(host) == uid(pod) || twin == uid(pod)
        };
        let reported: Vec<_> = host_states.iter().filter(is_its).collect();
        for (key, track) in order::tracks(&life.states, &reported, &events) {
            tracks.insert(format!("{alias} {key}"), track);
        }
        if life.is_gone {
            facts.insert(alias.clone(), "gone".into());
            continue;
        }
        is_settled &= has_settled(pod, &events);
        flatten(alias, pod, &mut facts);
        if is_inside {
            for (key, value) in containers(side, pod).await {
                facts.insert(format!("{alias} {key}"), value);
            }
        }
    }
    for path in side.created.iter().filter(|path| !path.contains("/pods/")) {
        let object = side.api().find(path).await.unwrap_or_default();
        let mut parts = path.rsplit('/');
        let (name, plural) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        let status = &object["status"];
        flatten(&format!("{plural}/{name}.status"), status, &mut facts);
        is_settled &= (status.get("observedGeneration"))
            .is_none_or(|observed| *observed == object["metadata"]["generation"]);
    }
    for track in tracks.values_mut() {
        track.rewrite(|value| normaliser.text(value));
    }
    let normal = |(key, value): (String, String)| (normaliser.text(&key), normaliser.text(&value));
    Shown {
        facts: facts.into_iter().map(normal).collect(),
        tracks,
        is_settled,
    }
}

struct Life {
    /// Never empty.
    states: Vec<Value>,
    is_gone: bool,
}

impl Life {
    fn last(&self) -> &Value {
        &self.states[self.states.len() - 1]
    }
}

/// Each pod that there has been, under a name that its twin has too, such as `pod/web-*#2`.
fn lives(side: &Side) -> BTreeMap<String, Life> {
    let mut lives: Vec<Life> = Vec::new();
    for change in side.pods.changes() {
        let pod = change.object.clone();
        match lives.iter_mut().find(|life| uid(life.last()) == uid(&pod)) {
            Some(life) => {
                life.states.push(pod);
                life.is_gone = change.deleted;
            }
            None => lives.push(Life {
                states: vec![pod],
                is_gone: change.deleted,
            }),
        }
    }
    // Replicas are alike, and which of them a controller picks is chance.
    lives.sort_by_key(|life| {
        let pod = life.last();
        let phase = text(&pod["status"]["phase"]).to_owned();
        let labels = pod["metadata"]["labels"].as_object().map_or(0, |l| l.len());
        (!life.is_gone, phase, holds(pod, "Ready"), labels)
    });
    let mut named = BTreeMap::new();
    for life in lives {
        let base = format!("pod/{}", super::normalise::steady_name(life.last()));
        let numbered = (2..).map(|number| format!("{base}#{number}"));
        let mut aliases = [base.clone()].into_iter().chain(numbered);
        let alias = aliases.find(|alias| !named.contains_key(alias));
        named.insert(alias.unwrap_or(base), life);
    }
    named
}

pub(super) fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    LISTS
        .iter()
        .flat_map(|(_, list)| items(&pod["status"][list]))
}

fn has_settled(pod: &Value, events: &[&Value]) -> bool {
    let is_starting = |status: &Value| {
        let reason = text(&status["state"]["waiting"]["reason"]);
        ["ContainerCreating", "PodInitializing"].contains(&reason)
    };
    let is_stuck = |status: &Value| status["state"]["waiting"].is_object() && !is_starting(status);
    let has_started = container_statuses(pod).next().is_some()
        && (container_statuses(pod).any(is_stuck) || !container_statuses(pod).any(is_starting));
    let is_held_up = condition(pod, "PodScheduled")["status"] == "False"
        || events
            .iter()
            .rfind(|event| !order::is_the_schedulers(event))
            .is_some_and(|event| event["type"] == "Warning");
    is_terminal(pod) || (has_started || is_held_up) && !is_terminating(pod)
}

async fn containers(side: &Side<'_>, pod: &Value) -> Facts {
    let mut facts = Facts::new();
    for container in LISTS.iter().flat_map(|(list, _)| items(&pod["spec"][list])) {
        let called = text(&container["name"]);
        let status = container_statuses(pod).find(|status| status["name"] == called);
        let Some(status) = status.filter(|status| status["state"]["waiting"].is_null()) else {
            continue;
        };
        let log = format!("{}/log?container={called}", side.host_pod_path(name(pod)));
        let log = match side.stage.host().try_get(&log).await {
            Ok(Value::String(log)) => log,
            Ok(json) => json.to_string(),
            Err(refusal) => format!("HTTP {}", refusal.code),
        };
        let (pod, container, process) = (pod.clone(), container.clone(), Process::of(status));
        let survey = move || process.map(|process| process.survey(&pod, &container));
        let seen = tokio::task::spawn_blocking(survey).await;
        let seen = seen.expect("the survey panicked").unwrap_or_default();
        for (key, value) in seen.into_iter().chain([("log".into(), log)]) {
            facts.insert(format!("container {called} {key}"), value);
        }
    }
    facts
}

/// One fact for each leaf. A condition goes by its type, since its place in the list means nothing.
pub(super) fn flatten(key: &str, value: &Value, facts: &mut Facts) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (field, value) in fields {
                // A kubelet loses a container's last state if it collects that container first.
                if !["resourceVersion", "managedFields", "lastState"].contains(&field.as_str()) {
                    flatten(&format!("{key}.{field}"), value, facts);
                }
            }
        }
        Value::Array(list) => {
            for (index, item) in list.iter().enumerate() {
                let kind = item["type"]
                    .as_str()
                    .filter(|_| key.ends_with("conditions"));
                let place = kind.map_or(index.to_string(), String::from);
                flatten(&format!("{key}[{place}]"), item, facts);
            }
        }
        Value::Null => {}
        Value::String(text) => drop(facts.insert(key.into(), text.clone())),
        other => drop(facts.insert(key.into(), other.to_string())),
    }
}
