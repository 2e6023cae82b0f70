//! Gives a host pod the copies of its resource claims, and keeps it from devices in any other way.

use std::collections::BTreeSet;

use super::admit::wait_for;
use crate::{
    Options, SyncedKind,
    api::{json::digest, *},
    cluster::resource_claims::{FLAG, Unusable, api_address, check_class, of_pod},
    controllers::pod::Snapshot,
    object::{Names, marks},
    plan::{Notice, Plan},
};

/// A container that asks for this extended resource, with a class's name after it, gets a device of that class.
const CLASS_AS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

pub(super) fn check(options: &Options, spec: &PodSpec) -> Result<(), String> {
    if spec.has(PodSpec::RESOURCE_CLAIMS) && !options.sync.contains(&SyncedKind::ResourceClaims) {
        return Err(format!(
            "spec.resourceClaims is not supported in this virtual cluster. Its operator can allow it with {FLAG}."
        ));
    }
    (extended_resources(spec).into_iter())
        .filter_map(|resource| resource.strip_prefix(CLASS_AS_RESOURCE))
        .try_for_each(|class| check_class(options, class))
}

fn extended_resources(spec: &PodSpec) -> BTreeSet<&str> {
    containers(spec)
        .flat_map(|it| [it.resources().limits(), it.resources().requests()])
        .flat_map(View::field_names)
        .filter(|name| name.contains('/'))
        .collect()
}

/// Says whether the pod can get the devices that it asks for now. If not, `plan` says why.
pub(super) fn admit(snapshot: &Snapshot, virtual_pod: &Pod, plan: &mut Plan) -> bool {
    let options = &snapshot.planner.options;
    for resource in extended_resources(virtual_pod.spec()) {
        let mut classes = snapshot.cluster.device_classes_behind(resource).into_iter();
        if let Some(class) = classes.find(|class| check_class(options, class.name()).is_err()) {
            let class = Address::on_host(Resource::DEVICE_CLASS, class.name());
            plan.waits.push(class);
            plan.warn(Notice::POD_REFUSED, format!(
                "On the host, {resource:?} stands for a device class that is not allowed. Its operator can allow it with --allow-device-class."
            ));
            return false;
        }
    }
    match record(snapshot, virtual_pod, &mut plan.waits) {
        Ok(_) => return true,
        Err(Unusable::NotYet(why)) => wait_for(snapshot, api_address(), why, plan),
        Err(Unusable::Refused(why)) => plan.warn(Notice::POD_REFUSED, why),
    }
    false
}

/// Returns the value of [`marks::RESOURCE_CLAIMS`] for a host pod that is made now, and adds what it depends on
/// to `waits`. A pod that has no claim has none.
pub(in crate::controllers::pod) fn record(
    snapshot: &Snapshot,
    virtual_pod: &Pod,
    waits: &mut Vec<Address>,
) -> Result<Option<String>, Unusable> {
    if !virtual_pod.spec().has(PodSpec::RESOURCE_CLAIMS) {
        return Ok(None);
    }
    if let Err(why) = snapshot.cluster.check_device_api() {
        waits.push(api_address());
        return Err(Unusable::Refused(why));
    }
    let mut text = node_name(virtual_pod).unwrap_or_default().to_owned();
    for (name, key) in of_pod(virtual_pod) {
        let key = key.ok_or_else(|| {
            Unusable::NotYet(format!(
                "The pod waits for this cluster's controller manager to make its resource claim {name:?} from the template."
            ))
        })?;
        let copy = snapshot.planner.names.host_name(&key);
        waits.push(Address::on_host(Resource::RESOURCE_CLAIM, &copy));
        waits.push(Address::in_virtual(Resource::RESOURCE_CLAIM, key.clone()));
        text.extend([" ", &snapshot.cluster.resource_claim_copy(&key)?]);
    }
    Ok(Some(digest(&text, 12)))
}

/// Each claim keeps its name within the pod, by which containers and their devices' health refer to it.
pub(super) fn rename(names: &Names, virtual_pod: &Pod, spec: &mut PodSpec) {
    let claims = of_pod(virtual_pod).map(|(name, key)| {
        build!(PodResourceClaim {
            name: name,
            resource_claim_name: key.map(|key| names.host_name(&key))
        })
    });
    spec.set_resource_claims(Vec::from_iter(claims));
}

/// Records which copies a new host pod is made for. Only a scheduler allocates devices, so if the pod names
/// its node, the host's scheduler is asked for that node instead.
pub(super) fn prepare(snapshot: &Snapshot, virtual_pod: &Pod, pod: &mut Pod) {
    let Ok(Some(record)) = record(snapshot, virtual_pod, &mut Vec::new()) else {
        return;
    };
    pod.annotate(marks::RESOURCE_CLAIMS, record);
    let spec = pod.spec_mut();
    let node = spec.take(PodSpec::NODE_NAME);
    let Some(node) = node.non_empty() else {
        return;
    };
    let terms = (spec.affinity_mut().node_affinity_mut().required_mut()).node_selector_terms_mut();
    if terms.is_empty() {
        terms.push(build!(NodeSelectorTerm {}));
    }
    for term in terms.iter_mut() {
        (term.match_fields_mut()).push(one_of("metadata.name", [node]));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        Scheduler,
        controllers::pod::fixtures::{Story, lifecycle},
        fixtures::{summary, tenant, with},
    };

    fn story(patch: Value) -> Story {
        let claims = json!([
            {"name": "a", "resourceClaimName": "shared"},
            {"name": "b", "resourceClaimTemplateName": "template"},
        ]);
        let made = json!([{"name": "b", "resourceClaimName": "web-b-1"}]);
        let claims =
            json!({"spec": {"resourceClaims": claims}, "status": {"resourceClaimStatuses": made}});
        let mut story = Story::new(with(with(tenant(), claims), patch));
        story.planner.options.sync = vec![SyncedKind::ResourceClaims];
        story.planner.options.allow_device_class = vec!["gpu".into()];
        story
    }

    #[test]
    fn the_host_pod_names_the_copies_and_the_status_keeps_the_tenants_names() {
        let story = story(json!({})).send().settled(lifecycle);
        assert_eq!(
            story.host()["spec"]["resourceClaims"],
            json!([
                {"name": "a", "resourceClaimName": "shared-x-shop-x-vc"},
                {"name": "b", "resourceClaimName": "web-b-1-x-shop-x-vc"},
            ])
        );
        let story = story.on_host(json!({"status": {"message": "news"}}));
        let status = story.settled(lifecycle).tenant()["status"].clone();
        assert_eq!(status["message"], "news");
        assert_eq!(
            status["resourceClaimStatuses"][0]["resourceClaimName"],
            "web-b-1"
        );
    }

    #[test]
    fn only_ours_a_pod_gets_no_device_but_through_an_allowed_class() {
        let asks = |resource: &str| {
            let app = json!({"name": "app", "resources": {"limits": {resource: 1}}});
            story(json!({"spec": {"containers": [app]}}))
        };
        let behind = |class| {
            let mut story = asks("example.com/gpu");
            story.cluster.device_classes = vec![Key::named(class)];
            story
        };
        let unmade = story(json!({"status": {"resourceClaimStatuses": null}}));
        let mut refused = story(json!({}));
        refused.cluster.resource_claims = Some(Err(Unusable::Refused(String::new())));
        for (what, story, expected) in [
            (
                "allowed",
                asks(&format!("{CLASS_AS_RESOURCE}gpu")),
                "Create host",
            ),
            (
                "not allowed",
                asks(&format!("{CLASS_AS_RESOURCE}tpu")),
                "PodRefused",
            ),
            ("a device plugin's", asks("example.com/gpu"), "Create host"),
            ("for an allowed class", behind("gpu"), "Create host"),
            ("for another class", behind("tpu"), "PodRefused"),
            ("no claim from the template", unmade, "PodRefused"),
            ("a refused claim", refused, "PodRefused"),
        ] {
            assert_eq!(summary(&story.plan(lifecycle)), expected, "{what}");
        }
    }

    #[test]
    fn the_host_places_the_pod_whoever_else_would() {
        for scheduler in [Scheduler::Host, Scheduler::Virtual] {
            for node in [json!(null), json!("n1")] {
                let mut story = story(json!({"spec": {"nodeName": node}}));
                story.planner.options.scheduler = scheduler;
                let story = story.send().settled(lifecycle);
                let spec = Pod::of(story.host()).spec();
                let terms = spec
                    .affinity()
                    .node_affinity()
                    .required()
                    .node_selector_terms();
                assert!(!spec.has(PodSpec::NODE_NAME));
                assert_eq!(terms.json()[0]["matchFields"][0]["values"][0], node);
                assert_eq!(Pod::of(story.tenant()).annotation(marks::REPLACING), None);
            }
        }
    }

    #[test]
    fn a_host_pod_that_has_no_node_is_replaced_when_its_claims_or_its_node_change() {
        let gone = Some(Err(Unusable::NotYet(String::new())));
        let on_n1 = || json!({"spec": {"nodeName": "n1"}});
        for (what, copy, in_virtual, on_host, is_replaced) in [
            ("unchanged", None, json!({}), json!({}), false),
            (
                "another copy",
                Some(Ok("c2".into())),
                json!({}),
                json!({}),
                true,
            ),
            ("no copy", gone.clone(), json!({}), json!({}), true),
            ("bound by the tenant", None, on_n1(), json!({}), true),
            ("no copy, but placed", gone, json!({}), on_n1(), false),
        ] {
            let mut story = story(json!({}))
                .send()
                .on_virtual(in_virtual)
                .on_host(on_host);
            story.cluster.resource_claims = copy;
            let plan = summary(&story.plan(lifecycle));
            assert_eq!(plan == "Record virtual", is_replaced, "{what}: {plan}");
        }
    }
}
