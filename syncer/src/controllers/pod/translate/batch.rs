//! Keeps a pod out of other tenants' groups and queues in the host's Kueue and Volcano.
//!
//! Both find a pod's group by a name that the pod carries, within the host namespace, and neither checks who
//! may use a queue. A host pod keeps the values that it has, since Kueue refuses a change of either, and an
//! earlier release sent them as they were.

use crate::{
    Options, Planner,
    api::*,
    cluster::pods::is_virtually_scheduled,
    controllers::pod::{Snapshot, sent::Sent},
    options::allows,
};

type Keys = Field<ObjectMeta, Map<Text>>;
const LABELS: Keys = ObjectMeta::LABELS;
const ANNOTATIONS: Keys = ObjectMeta::ANNOTATIONS;

const KUEUE_PREFIX: &str = "kueue.x-k8s.io/";
const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";
const KUEUE_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const KUEUE_PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";
/// Kueue uses this key as a label and as a finalizer.
const KUEUE_MANAGED: &str = "kueue.x-k8s.io/managed";
const KUEUE_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
const VOLCANO_QUEUE: &str = "scheduling.volcano.sh/queue-name";

#[derive(Clone, Copy, PartialEq)]
enum Named {
    /// The value names a group of pods, or the Workload by which Kueue admits one.
    Group,
    Queue,
    PriorityClass,
    /// The value names a controller of the virtual cluster. The host's Kueue would wait for that for ever.
    Parent,
}

#[rustfmt::skip]
const KEYS: [(Keys, &str, Named); 13] = [
    (LABELS, KUEUE_GROUP, Named::Group),
    (ANNOTATIONS, KUEUE_GROUP, Named::Group),
    (LABELS, KUEUE_PREBUILT, Named::Group),
    (ANNOTATIONS, KUEUE_PREBUILT, Named::Group),
    (ANNOTATIONS, "kueue.x-k8s.io/workload", Named::Group),
    (ANNOTATIONS, "kueue.x-k8s.io/workload-slice-name", Named::Group),
    (ANNOTATIONS, "kueue.x-k8s.io/workload-slice-replacement-for", Named::Group),
    (ANNOTATIONS, "scheduling.k8s.io/group-name", Named::Group),
    (ANNOTATIONS, "scheduling.volcano.sh/group-name", Named::Group),
    (LABELS, KUEUE_QUEUE, Named::Queue),
    (ANNOTATIONS, VOLCANO_QUEUE, Named::Queue),
    (LABELS, "kueue.x-k8s.io/priority-class", Named::PriorityClass),
    (ANNOTATIONS, KUEUE_PARENT, Named::Parent),
];

/// Refuses a pod that asks the host for a queue that is not allowed, since it must not run unqueued. If the
/// tenant runs a Kueue or a Volcano of its own, the queue is that one's, and only stays off the host.
pub(super) fn check(options: &Options, pod: &Pod) -> Result<(), String> {
    let has_own_kueue =
        pod.label(KUEUE_MANAGED).is_some() || pod.annotation(KUEUE_PARENT).is_some();
    let is_for_host_volcano =
        node_name(pod).is_none() && !is_virtually_scheduled(options, pod.spec());
    let queues = [
        pod.label(KUEUE_QUEUE).filter(|_| !has_own_kueue),
        pod.annotation(VOLCANO_QUEUE)
            .filter(|_| is_for_host_volcano),
    ];
    let is_refused = |queue: &&str| !queue.is_empty() && !allows(&options.allow_queue, queue);
    match queues.into_iter().flatten().find(is_refused) {
        Some(queue) => Err(format!(
            "Queue {queue:?} is not allowed on the host. Its operator can allow it with --allow-queue."
        )),
        None => Ok(()),
    }
}

pub(super) fn confine(snapshot: &Snapshot, virtual_pod: &Pod, pod: &mut Pod) {
    let (planner, host_pod) = (snapshot.planner, snapshot.host_pod.unwrap_or(Pod::absent()));
    for (map, key, named) in KEYS {
        let Some(value) = pod.metadata()[map].get(key).and_then(Text::non_empty) else {
            continue;
        };
        if host_pod.metadata()[map].get(key).map(Text::read) == Some(value) {
            continue;
        }
        let if_in = |allowed| allows(allowed, value).then(|| value.to_owned());
        let on_host = match named {
            Named::Group => Some(host_group(planner, virtual_pod.namespace(), value)),
            Named::Queue => if_in(&planner.options.allow_queue),
            Named::PriorityClass => if_in(&planner.options.allow_priority_class),
            Named::Parent => None,
        };
        let values = pod.metadata_mut().at(map);
        match on_host {
            Some(value) => values.insert(key, value),
            None => values.remove(key),
        }
    }
    // The host's Kueue would take the tenant's gate for its own, and the tenant could then open that.
    let was_sent = |gate: &str| {
        !host_pod.is_absent() && Sent::read(host_pod).is_none_or(|sent| sent.gates.contains(gate))
    };
    for gate in pod.spec_mut().each(PodSpec::SCHEDULING_GATES) {
        if gate.name().starts_with(KUEUE_PREFIX) && !was_sent(gate.name()) {
            gate.set_name(format!("tenant.{}", gate.name()));
        }
    }
}

/// Returns a name that no group of another namespace or virtual cluster can get, unless the operator shares it.
fn host_group(planner: &Planner, namespace: &str, name: &str) -> String {
    match allows(&planner.options.allow_pod_group, name) {
        true => name.into(),
        false => planner.names.copy_name(&Key::new(namespace, name)),
    }
}

/// Makes a selector's requirement on a group's label match that group's pods on the host too.
pub(super) fn follow_groups(planner: &Planner, namespace: &str, requirement: &mut Requirement) {
    if [KUEUE_GROUP, KUEUE_PREBUILT].contains(&requirement.key()) {
        for value in requirement.values().clone().iter() {
            let on_host = host_group(planner, namespace, value.read());
            if on_host != value.read() {
                requirement.values_mut().push(on_host);
            }
        }
    }
}

/// Says whether Kueue holds this host pod as one of a group. Once such a pod is deleted, Kueue keeps it until
/// another pod joins the group, so no successor can ever get its name.
pub(in crate::controllers::pod) fn is_held_in_group(host_pod: &Pod) -> bool {
    host_pod.label(KUEUE_MANAGED).is_some()
        && (host_pod
            .label(KUEUE_GROUP)
            .or(host_pod.annotation(KUEUE_GROUP)))
        .is_some()
        && !host_pod.metadata().finalizers().is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        controllers::pod::{
            edits,
            fixtures::{Story, lifecycle},
        },
        fixtures::{summary, tenant, with},
        object::Names,
    };

    fn with_key(map: Keys, key: &str, value: &str) -> Value {
        json!({"metadata": {map.name(): {key: value}}})
    }

    fn story(patch: Value) -> Story {
        let mut story = Story::new(with(tenant(), patch));
        let options = &mut story.planner.options;
        for list in [
            &mut options.allow_queue,
            &mut options.allow_pod_group,
            &mut options.allow_priority_class,
        ] {
            list.push("allowed".into());
        }
        story
    }

    fn value_on_host(story: &Story, map: Keys, key: &str) -> Value {
        story.host()["metadata"][map.name()][key].clone()
    }

    #[test]
    fn only_ours_a_new_pod_or_an_edit_names_only_what_is_the_tenants_or_allowed() {
        let own = Names::new("vc", "host").copy_name(&Key::new("shop", "theirs"));
        for (map, key, named) in KEYS {
            let expected = json!((named == Named::Group).then_some(&own));
            let edited = (story(json!({})).send()).on_virtual(with_key(map, key, "theirs"));
            assert_eq!(
                value_on_host(&edited.settled(edits::plan), map, key),
                expected
            );

            let new = story(with_key(map, key, "theirs"));
            match named {
                Named::Queue => assert_eq!(summary(&new.plan(lifecycle)), "PodRefused"),
                _ => assert_eq!(value_on_host(&new.send(), map, key), expected, "{key}"),
            }
            let allowed = story(with_key(map, key, "allowed")).send();
            let expected = json!((named != Named::Parent).then_some("allowed"));
            assert_eq!(value_on_host(&allowed, map, key), expected, "{key}");
        }
    }

    #[test]
    fn the_queue_of_the_tenants_own_scheduler_stays_off_the_host() {
        for (map, key, more) in [
            (LABELS, KUEUE_QUEUE, with_key(LABELS, KUEUE_MANAGED, "true")),
            (
                LABELS,
                KUEUE_QUEUE,
                with_key(ANNOTATIONS, KUEUE_PARENT, "deployment"),
            ),
            (
                ANNOTATIONS,
                VOLCANO_QUEUE,
                json!({"spec": {"nodeName": "n1"}}),
            ),
        ] {
            let story = story(with(with_key(map, key, "own"), more)).send();
            assert_eq!(value_on_host(&story, map, key), Value::Null);
        }
    }

    #[test]
    fn a_host_pod_keeps_what_an_earlier_release_sent() {
        for (map, key, _) in KEYS.into_iter().filter(|it| it.2 != Named::Parent) {
            let mut story = story(with_key(map, key, "allowed")).send();
            story.planner = crate::fixtures::planner();
            assert_eq!(summary(&story.plan(edits::plan)), "", "{key}");
        }
    }

    #[test]
    fn only_ours_the_tenant_cannot_open_the_gate_of_the_hosts_kueue() {
        let gates = |names: &[&str]| {
            let gates = Value::from_iter(names.iter().map(|name| json!({"name": name})));
            json!({"spec": {"schedulingGates": gates}})
        };
        let (kueues, tenants) = (
            "kueue.x-k8s.io/admission",
            "tenant.kueue.x-k8s.io/admission",
        );
        let new = story(gates(&[kueues]))
            .send()
            .on_host(gates(&[tenants, kueues]));
        assert_eq!(summary(&new.plan(edits::plan)), "");
        let opened = new.on_virtual(gates(&[])).settled(edits::plan);
        assert_eq!(
            opened.host()["spec"]["schedulingGates"],
            json!([{"name": kueues}])
        );

        let mut stored = story(gates(&[kueues])).send();
        let text = stored.host().to_string().replace(tenants, kueues);
        stored.host = serde_json::from_str(&text).ok();
        assert_eq!(summary(&stored.plan(edits::plan)), "");
    }

    #[test]
    fn an_affinity_for_a_group_finds_it_on_the_host() {
        let term = json!({"labelSelector": {"matchLabels": {KUEUE_GROUP: "gang"}}});
        let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
        let affinity = json!({"spec": {"affinity": {"podAntiAffinity": terms}}});
        let story = story(with(with_key(LABELS, KUEUE_GROUP, "gang"), affinity)).send();
        let group = value_on_host(&story, LABELS, KUEUE_GROUP).to_string();
        assert!(
            story.host()["spec"]["affinity"]
                .to_string()
                .contains(&group)
        );
    }
}
