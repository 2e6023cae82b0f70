//! This module simulates the host's admission: webhooks that rewrite pods, and policies that refuse
//! writes.

use serde_json::{Value, json};

use super::{HOST_PREFIX, MANAGED_BY, SIDECAR};
use crate::{
    object::Object,
    schedule::Policy,
    server::{Reply, Request, Resource, Route, Verb, patched},
    taints::DEDICATED,
    world::World,
};

pub(crate) fn review(world: &World, request: &mut Request) -> Result<(), Reply> {
    if world.setting.syncs_claims && request.verb == Verb::Post && request.is_about(Resource::Claim)
    {
        request.body["metadata"]["finalizers"] = json!([super::data::PROTECTION]);
    }
    if world.policies.is_empty() || matches!(request.verb, Verb::Get | Verb::Delete) {
        return Ok(());
    }
    let Some(route) = Route::parse(&request.path).filter(|route| route.subresource.is_empty())
    else {
        return Ok(());
    };
    let refuse = |policy, applies: bool| match applies && world.policies.contains(&policy) {
        true => Err(Reply::failure(
            403,
            "Forbidden",
            &format!("admission webhook {policy:?} denied the request"),
        )),
        false => Ok(()),
    };
    match (
        route.resource,
        world
            .host
            .store
            .get(route.resource, route.namespace, route.name),
    ) {
        (Resource::Pod, Some(old)) => {
            let new = patched(old, request);
            refuse(
                Policy::RefuseImageEdits,
                new["spec"]["containers"] != old["spec"]["containers"],
            )?;
            // The syncer's own label is left out of the comparison, since a policy that guarded it
            // would have refused its removal too.
            let [old, new] = [&**old, &new].map(|pod| {
                let mut labels = pod.meta("labels").clone();
                labels.unset(MANAGED_BY);
                labels
            });
            refuse(Policy::RefuseLabelEdits, new != old)
        }
        (Resource::Pod, None) if request.verb == Verb::Post => {
            refuse(Policy::RefusePods, true)?;
            world
                .policies
                .iter()
                .for_each(|policy| mutate(*policy, &mut request.body));
            Ok(())
        }
        (Resource::ConfigMap | Resource::Secret, _) => refuse(
            Policy::RefuseCopies,
            !request.body.meta("annotations")["pod-syncer/source"].is_null(),
        ),
        // Only the syncer creates objects with this record, and only its patches name a version.
        (kind, _) if world.setting.copied_kinds().contains(&kind) => refuse(
            Policy::RefuseCopies,
            request.verb == Verb::Post
                && !request.body.meta("annotations")["pod-syncer/sent"].is_null()
                || request.verb == Verb::Merge && !request.body.meta("resourceVersion").is_null(),
        ),
        _ => Ok(()),
    }
}

fn mutate(policy: Policy, pod: &mut Value) {
    let own = format!("{HOST_PREFIX}admission");
    let spec = &mut pod["spec"];
    match policy {
        // The sidecar goes first in the list, so that a syncer that paired containers by index
        // would hit the wrong one.
        Policy::InjectSidecar => spec["containers"]
            .list()
            .insert(0, json!({"name": SIDECAR, "image": SIDECAR})),
        Policy::MirrorImages => {
            for container in spec["containers"].list() {
                container["image"] = format!("{HOST_PREFIX}{}", container["image"].text()).into();
            }
        }
        Policy::AddLabelAndToleration => {
            spec["tolerations"]
                .list()
                .push(json!({"key": own, "operator": "Exists"}));
            pod["metadata"]["labels"][own] = "added".into();
        }
        // The toleration goes first in the list, since the taint manager heeds only the first match.
        Policy::TolerateDedicated => spec["tolerations"]
            .list()
            .insert(0, json!({"key": DEDICATED, "operator": "Exists"})),
        Policy::AddGate if spec["nodeName"].is_null() => {
            spec["schedulingGates"].list().push(json!({"name": own}))
        }
        Policy::DefaultRequests => {
            for container in spec["containers"].list() {
                container["resources"]["requests"]["memory"] = "1Gi".into();
            }
        }
        _ => {}
    }
}
