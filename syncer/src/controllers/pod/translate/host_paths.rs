//! Points `hostPath` volumes of a node's log and pod folders at the tenant's own, as vcluster does.
//!
//! A stock log collector would otherwise ship the neighbours' logs. This is no boundary: a pod that may
//! have a `hostPath` can name any other folder.

use std::{collections::BTreeSet, path::Path};

use crate::{Planner, controllers::pod::REGULAR_AND_INIT, object::api::*};

struct Folder {
    on_node: &'static str,
    /// Below the tenant's folder on the node, and below [`LINK_TARGETS`].
    relative: &'static str,
    /// The name of the volume that we add for the real folder.
    volume: &'static str,
}

const FOLDERS: [Folder; 3] = [
    Folder {
        on_node: "/var/log",
        relative: "log",
        volume: "pod-syncer-logs",
    },
    Folder {
        on_node: "/var/log/pods",
        relative: "log/pods",
        volume: "pod-syncer-pod-logs",
    },
    Folder {
        on_node: "/var/lib/kubelet/pods",
        relative: "kubelet/pods",
        volume: "pod-syncer-kubelet-pods",
    },
];

/// Where, in a container, the links that vcluster's hostpath mapper makes lead.
const LINK_TARGETS: &str = "/var/vcluster/physical";

pub(super) fn redirect(planner: &Planner, spec: &mut PodSpec) {
    let names = &planner.names;
    for folder in &FOLDERS {
        let mut redirected = BTreeSet::new();
        for volume in spec.each(PodSpec::VOLUMES) {
            if Path::new(volume.host_path().path()) == Path::new(folder.on_node) {
                redirected.insert(volume.name().to_owned());
                volume.host_path_mut().set_path(format!(
                    "/tmp/vcluster/{}/{}/{}",
                    names.host_namespace, names.cluster, folder.relative
                ));
            }
        }
        if redirected.is_empty() {
            continue;
        }
        let with_mapper = planner.options.host_path_mapper;
        for list in REGULAR_AND_INIT {
            for container in spec.each(list) {
                adapt_mounts(container, &redirected, with_mapper.then_some(folder));
            }
        }
        if with_mapper {
            spec.volumes_mut().push(build!(Volume {
                name: folder.volume,
                host_path: build!(HostPathVolumeSource {
                    path: folder.on_node
                })
            }));
        }
    }
}

/// A container that mounts one of the `redirected` volumes also gets the `real` folder.
fn adapt_mounts(container: &mut Container, redirected: &BTreeSet<String>, real: Option<&Folder>) {
    let mut read_only = None;
    for mount in container.each(Container::VOLUME_MOUNTS) {
        if !redirected.contains(mount.name()) {
            continue;
        }
        read_only = Some(read_only.unwrap_or(true) && mount.read_only() == Some(true));
        // What is mounted below the folder later must show. A recursively read-only mount forbids that.
        if !mount.has(VolumeMount::MOUNT_PROPAGATION)
            && !mount.has(VolumeMount::RECURSIVE_READ_ONLY)
        {
            mount.set_mount_propagation("HostToContainer");
        }
    }
    if let Some((folder, read_only)) = real.zip(read_only) {
        container.volume_mounts_mut().push(build!(VolumeMount {
            name: folder.volume,
            mount_path: format!("{LINK_TARGETS}/{}", folder.relative),
            read_only: read_only,
        }));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Options;

    fn redirected(spec: Value, host_path_mapper: bool) -> Value {
        let options = Options {
            host_path_mapper,
            ..Options::default()
        };
        let mut spec = PodSpec::from_json(spec);
        redirect(&Planner::new("vc", "team", options).unwrap(), &mut spec);
        spec.into_json()
    }

    #[test]
    fn only_the_three_folders_are_redirected() {
        for (path, expected) in [
            ("/var/log", "/tmp/vcluster/team/vc/log"),
            ("/var//log/", "/tmp/vcluster/team/vc/log"),
            ("/var/log/pods", "/tmp/vcluster/team/vc/log/pods"),
            (
                "/var/lib/kubelet/pods/",
                "/tmp/vcluster/team/vc/kubelet/pods",
            ),
            ("/var/log/journal", "/var/log/journal"),
            ("/var", "/var"),
        ] {
            let spec = |path| json!({"volumes": [{"name": "a", "hostPath": {"path": path}}]});
            assert_eq!(redirected(spec(path), false), spec(expected));
        }
    }

    #[test]
    fn with_the_mapper_a_container_gets_each_real_folder_that_it_uses_once() {
        let volume = |name| json!({"name": name, "hostPath": {"path": "/var/log/pods"}});
        let own = json!([
            {"name": "a", "readOnly": true},
            {"name": "b", "readOnly": true, "recursiveReadOnly": "Enabled"},
        ]);
        let spec = json!({
            "volumes": [volume("a"), volume("b")],
            "containers": [{"volumeMounts": own}, {"name": "bystander"}],
        });

        let spec = redirected(spec, true);

        let real = "pod-syncer-pod-logs";
        assert_eq!(spec["volumes"][2], volume(real));
        let mounts = json!([
            {"name": "a", "readOnly": true, "mountPropagation": "HostToContainer"},
            own[1],
            {"name": real, "readOnly": true, "mountPath": "/var/vcluster/physical/log/pods"},
        ]);
        assert_eq!(
            spec["containers"],
            json!([{"volumeMounts": mounts}, {"name": "bystander"}])
        );
    }
}
