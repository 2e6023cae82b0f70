//! Points a `hostPath` into another pod's kubelet folder at the folder of its host pod, as vcluster does.
//!
//! Backup and hot-plug controllers build such paths from a pod's UID, and the kubelet knows only the host's.
//! A path with any other UID, such as a neighbour's, stays in the [tenant's own folder](super::host_paths).

use std::collections::{BTreeMap, BTreeSet};

use super::{admit::wait_for, host_paths::KUBELET_PODS};
use crate::{api::*, controllers::pod::Snapshot, plan::Plan};

const PODS: &str = "/var/lib/kubelet/pods/";

/// Redirects the paths, and says whether the pod can be created now. If not, `plan` says why.
pub(super) fn redirect(snapshot: &Snapshot, spec: &mut PodSpec, plan: &mut Plan) -> bool {
    let own = KUBELET_PODS.of_tenant(&snapshot.planner.names) + "/";
    let uids: BTreeSet<_> = (spec.volumes().iter())
        .filter_map(|volume| Some(split(&own, volume.host_path().path())?.0))
        .collect();
    if uids.is_empty() {
        return true;
    }
    let mut host_uids = BTreeMap::new();
    for other in snapshot.cluster.virtual_pods(&uids) {
        let (key, other) = (Key::of(&other), Pod::of(&other));
        let name = snapshot.planner.names.host_name(&key);
        let host_pod = (snapshot.cluster.host_object(Resource::POD, &name)).map(Pod::from_json);
        // A host pod that has no node has no folder, and may still be replaced.
        match host_pod.filter(|it| snapshot.belong_together(other, it) && node_name(it).is_some()) {
            Some(host_pod) => {
                host_uids.insert(other.uid().to_owned(), host_pod.uid().to_owned());
            }
            None if has_ended(other) => {}
            None => {
                let why = format!(
                    "The pod mounts a folder of pod {:?}, and waits until that has a node.",
                    key.as_str()
                );
                plan.waits.push(Address::in_virtual(Resource::POD, key));
                wait_for(snapshot, Address::on_host(Resource::POD, &name), why, plan);
                return false;
            }
        }
    }
    for volume in spec.each(PodSpec::VOLUMES) {
        let on_node = split(&own, volume.host_path().path())
            .and_then(|(uid, rest)| Some(format!("{PODS}{}{rest}", host_uids.get(uid)?)));
        if let Some(path) = on_node {
            volume.host_path_mut().set_path(path);
        }
    }
    true
}

/// Splits a path below `folder` into a pod's UID and the rest.
fn split<'a>(folder: &str, path: &'a str) -> Option<(&'a str, &'a str)> {
    let below = path.strip_prefix(folder)?;
    Some(below.split_at(below.find('/').unwrap_or(below.len())))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        controllers::pod::fixtures::{Story, lifecycle},
        fixtures::{exited, summary, tenant, with},
    };

    /// Returns a pod that mounts `path`, in a cluster that also has the pod of `other`.
    fn beside(other: Story, path: &str) -> Story {
        let volumes = json!([{"name": "a", "hostPath": {"path": format!("{PODS}{path}")}}]);
        let own =
            json!({"metadata": {"name": "backup", "uid": "v2"}, "spec": {"volumes": volumes}});
        let mut story = Story::new(with(tenant(), own));
        story.cluster.virtual_pods.extend(other.tenant);
        (story.cluster.host_objects).extend(other.host.map(|pod| (Resource::POD, pod)));
        story
    }

    fn path_on_host(story: Story) -> Value {
        story.send().host()["spec"]["volumes"][0]["hostPath"]["path"].clone()
    }

    #[test]
    fn a_virtual_pods_uid_becomes_its_host_pods() {
        let own = "/tmp/vcluster/host/vc/kubelet/pods/";
        for (path, folder, expected) in [
            ("v1", PODS, "h1"),
            ("/./v1/", PODS, "h1"),
            ("v1/volumes/v1", PODS, "h1/volumes/v1"),
            ("v11/volumes", own, "v11/volumes"),
            ("h1/volumes", own, "h1/volumes"),
        ] {
            let found = path_on_host(beside(Story::running(tenant()), path));
            assert_eq!(found, format!("{folder}{expected}"));
        }
    }

    #[test]
    fn the_pod_waits_while_the_other_may_yet_get_a_folder() {
        let successor = json!({"metadata": {"uid": "v3"}});
        for (other, uid, expected) in [
            (Story::new(tenant()), "v1", "PodRefused"),
            (Story::sent(tenant()), "v1", "PodRefused"),
            (
                Story::running(tenant()).on_virtual(successor),
                "v3",
                "PodRefused",
            ),
            (Story::new(with(tenant(), exited(1))), "v1", "Create host"),
        ] {
            assert_eq!(summary(&beside(other, uid).plan(lifecycle)), expected);
        }
    }
}
