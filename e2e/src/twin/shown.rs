//! All that one side shows at one moment: by its API, and inside its containers.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::Facts;
use super::inside::Process;
use super::normalise::Normaliser;
use super::order::{self, Tracks};
use super::side::Side;
use super::{output, reported, translation};
use crate::PlaneOptions;
use crate::object::{
    condition, created_at, holds, is_terminal, is_terminating, items, name, text, uid,
};

pub(super) const CONTAINER_LISTS: [(&str, &str); 3] = [
    ("initContainers", "initContainerStatuses"),
    ("containers", "containerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

/// A pod that has waited for a claim this long counts as stuck.
const CLAIMS_COME_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default, PartialEq)]
pub(super) struct Shown {
    pub facts: Facts,
    pub tracks: Tracks,
    /// Whether every pod has started, ended or got stuck.
    pub is_settled: bool,
}

/// A look inside the containers and at their host pods costs far more than one at the API alone.
pub(super) async fn look(side: &Side<'_>, is_inside: bool) -> Shown {
    let lives = lives(side);
    let normaliser = Normaliser::of(side).await;
    let events = side.events.states(|_| true);
    let host_states = side.host_pods.states(|_| true);
    let mut sources = Vec::new();
    if is_inside && !side.is_virtual {
        for kind in ["configmaps", "secrets"] {
            sources.extend(side.api().list(&side.path(kind)).await);
        }
    }
    let setting = translation::Setting {
        host_namespace: side.stage.host_namespace(),
        schedules_virtually: PlaneOptions::schedules_virtually(),
        sources: &sources,
    };
    // These are compared as they are, without the normaliser.
    let mut exact = Facts::new();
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
        let Some(host_pod) = reported.last().filter(|_| is_inside) else {
            continue;
        };
        let translated = match side.is_virtual {
            true => Some(translation::comparable(host_pod)),
            false => translation::promised(pod, &setting),
        };
        let translated = translated.unwrap_or_default();
        flatten(&format!("{alias} host pod"), &translated, &mut facts);
        let of_pod = |(key, value)| (format!("{alias} {key}"), value);
        facts.extend(containers(pod, host_pod).await.into_iter().map(of_pod));
        exact.extend(reported::misreported(pod, host_pod).into_iter().map(of_pod));
    }
    for service in side.api().list(&side.path("services")).await {
        facts.extend(of_service(&service));
    }
    facts.extend(of_claims(side).await);
    let whole = ["/pods/", "/services/", "/persistentvolumeclaims/"];
    let is_whole = |path: &str| whole.iter().any(|kind| path.contains(kind));
    for path in side.created.iter().filter(|path| !is_whole(path)) {
        let object = side.api().find(path).await.unwrap_or_default();
        let mut parts = path.rsplit('/');
        let (name, plural) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        let status = &object["status"];
        flatten(&format!("{plural}/{name}.status"), status, &mut facts);
        // Until a workload's controller has seen it, its pods are yet to come.
        let is_workload = object["apiVersion"] == "apps/v1" && status.is_object();
        is_settled &= match status.get("observedGeneration") {
            Some(observed) => *observed == object["metadata"]["generation"],
            None => !is_workload,
        };
    }
    for track in tracks.values_mut() {
        track.rewrite(|value| normaliser.text(value));
    }
    let normal = |(key, value): (String, String)| (normaliser.text(&key), normaliser.text(&value));
    Shown {
        facts: facts.into_iter().map(normal).chain(exact).collect(),
        tracks,
        is_settled,
    }
}

/// Both twins' node ports are ports of one node, and their IPv6 addresses of one range. So these
/// differ, and only a step's traffic can tell whether they are right.
fn of_service(service: &Value) -> Facts {
    let mut facts = Facts::new();
    flatten(&format!("service/{}", name(service)), service, &mut facts);
    for (fact, value) in &mut facts {
        if fact.ends_with("].nodePort") || fact.ends_with(".spec.healthCheckNodePort") {
            *value = "<node port>".into();
        } else if fact.contains(".spec.clusterIP") && value.contains(':') {
            *value = "<IPv6 address>".into();
        }
    }
    facts
}

/// A volume goes by the name of its claim.
async fn of_claims(side: &Side<'_>) -> Facts {
    let mut facts = Facts::new();
    for claim in side.api().list(&side.path("persistentvolumeclaims")).await {
        flatten(&format!("claim/{}", name(&claim)), &claim, &mut facts);
    }
    for volume in side.volumes().await {
        let claim = text(&volume["spec"]["claimRef"]["name"]);
        flatten(&format!("volume/{claim}"), &volume, &mut facts);
    }
    facts
}

pub(super) struct Life {
    /// Never empty.
    pub states: Vec<Value>,
    pub is_gone: bool,
}

impl Life {
    pub fn last(&self) -> &Value {
        &self.states[self.states.len() - 1]
    }
}

/// Each pod that there has been, under a name that its twin has too, such as `pod/web-*#2`.
pub(super) fn lives(side: &Side) -> BTreeMap<String, Life> {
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
    CONTAINER_LISTS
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
    let scheduled = condition(pod, "PodScheduled");
    let may_yet_get_claim = order::awaits_claim(text(&scheduled["message"]))
        && Timestamp::now() < created_at(pod) + CLAIMS_COME_WITHIN;
    let is_held_up = scheduled["status"] == "False" && !may_yet_get_claim
        || events
            .iter()
            .rfind(|event| !order::is_the_schedulers(event))
            .is_some_and(|event| event["type"] == "Warning");
    is_terminal(pod) || (has_started || is_held_up) && !is_terminating(pod)
}

async fn containers(pod: &Value, host_pod: &Value) -> Facts {
    let mut facts = Facts::new();
    for container in CONTAINER_LISTS
        .iter()
        .flat_map(|(list, _)| items(&pod["spec"][list]))
    {
        let called = text(&container["name"]);
        let status = container_statuses(pod).find(|status| status["name"] == called);
        let Some(status) = status.filter(|status| status["state"]["waiting"].is_null()) else {
            continue;
        };
        let log = output::log(host_pod, status);
        let (pod, container, process) = (pod.clone(), container.clone(), Process::of(status));
        let survey = move || process.map(|process| process.survey(&pod, &container));
        let seen = tokio::task::spawn_blocking(survey).await;
        let seen = seen.expect("the survey panicked").unwrap_or_default();
        for (key, value) in seen.into_iter().chain(log) {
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
                // A kubelet may lose a last state by chance, so `reported` holds that to the host pod's.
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
