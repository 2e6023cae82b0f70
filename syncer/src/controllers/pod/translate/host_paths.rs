//! Points `hostPath` volumes of a node's log and pod folders at the tenant's own, as vcluster does.
//!
//! A stock log collector would otherwise ship the neighbours' logs. This is no security boundary: a pod that
//! may have a `hostPath` can name any other folder, or mount the whole of a parent.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::{Planner, api::*, object::Names};

#[derive(PartialEq)]
pub(super) struct Folder {
    on_node: &'static str,
    /// This path is relative both to the tenant's folder on the node and to [`LINK_TARGETS`].
    relative: &'static str,
    /// We add a volume of this name for the node's real folder.
    volume: &'static str,
}

const LOGS: Folder = Folder {
    on_node: "/var/log",
    relative: "log",
    volume: "pod-syncer-logs",
};
const POD_LOGS: Folder = Folder {
    on_node: "/var/log/pods",
    relative: "log/pods",
    volume: "pod-syncer-pod-logs",
};
pub(super) const KUBELET_PODS: Folder = Folder {
    on_node: "/var/lib/kubelet/pods",
    relative: "kubelet/pods",
    volume: "pod-syncer-kubelet-pods",
};

/// The links that vcluster's hostpath mapper makes lead to this path in a container.
const LINK_TARGETS: &str = "/var/vcluster/physical";

impl Folder {
    /// Returns the path of the tenant's own version of this folder on the node.
    pub fn of_tenant(&self, names: &Names) -> String {
        let (namespace, cluster) = (&names.host_namespace, &names.cluster);
        format!("/tmp/vcluster/{namespace}/{cluster}/{}", self.relative)
    }

    /// Returns the outermost folder that holds this path, and the rest of the path.
    fn holding(path: &Path) -> Option<(&'static Self, &Path)> {
        [&LOGS, &KUBELET_PODS]
            .into_iter()
            .find_map(|folder| Some((folder, path.strip_prefix(folder.on_node).ok()?)))
    }

    /// Returns the real folder that the mapper's links under this path lead to, if there are any links.
    fn linked_from(path: &Path) -> Option<&'static Self> {
        if path.starts_with(POD_LOGS.on_node) || path.starts_with("/var/log/containers") {
            return Some(&POD_LOGS);
        }
        let (folder, rest) = Self::holding(path)?;
        rest.as_os_str().is_empty().then_some(folder)
    }
}

pub(super) fn redirect(planner: &Planner, spec: &mut PodSpec) {
    give_sub_paths_a_volume(spec);
    let mut linked = [&LOGS, &POD_LOGS, &KUBELET_PODS].map(|folder| (folder, BTreeSet::new()));
    for volume in spec.each(PodSpec::VOLUMES) {
        let path = resolved(volume.host_path().path());
        let Some((folder, rest)) = Folder::holding(&path) else {
            continue;
        };
        let own = Path::new(&folder.of_tenant(&planner.names)).join(rest);
        let source = volume.host_path_mut();
        source.set_path(own.to_string_lossy().trim_end_matches('/'));
        // The node has the real folder, but the tenant's folder may not exist yet.
        if source.r#type() == "Directory" {
            source.put(HostPathVolumeSource::TYPE, "DirectoryOrCreate");
        }
        let real = Folder::linked_from(&path);
        if let Some((_, volumes)) = linked.iter_mut().find(|(it, _)| Some(*it) == real) {
            volumes.insert(volume.name().to_owned());
        }
    }
    let with_mapper = planner.options.host_path_mapper;
    for (folder, volumes) in linked.iter().filter(|(_, volumes)| !volumes.is_empty()) {
        for list in REGULAR_AND_INIT {
            for container in spec.each(list) {
                adapt_mounts(container, volumes, with_mapper.then_some(folder));
            }
        }
        if with_mapper {
            (spec.volumes_mut()).push(host_path(folder.volume, folder.on_node));
        }
    }
}

/// Normalizes a path as a node does. `Path` skips `.` and repeated slashes, and no server admits `..`.
fn resolved(path: &str) -> PathBuf {
    Path::new("/").join(path).components().collect()
}

fn host_path(name: &str, path: &str) -> Volume {
    build!(Volume {
        name: name,
        host_path: build!(HostPathVolumeSource { path: path })
    })
}

/// Gives a volume of its own to each mount that reaches a folder through a parent, as `/var` does with the
/// sub-path `log/pods`. The parent's volume stays, since other mounts may need it.
fn give_sub_paths_a_volume(spec: &mut PodSpec) {
    let volumes = spec.volumes().iter().filter(|it| it.has(Volume::HOST_PATH));
    let mut parents: BTreeMap<_, _> = volumes
        .map(|volume| {
            (
                volume.name().to_owned(),
                resolved(volume.host_path().path()),
            )
        })
        .collect();
    parents.retain(|_, path| Folder::holding(path).is_none());
    let mut added = BTreeMap::new();
    for list in REGULAR_AND_INIT {
        let containers = spec.each(list);
        for mount in containers.flat_map(|container| container.each(Container::VOLUME_MOUNTS)) {
            let Some(parent) = parents.get(mount.name()) else {
                continue;
            };
            for field in [VolumeMount::SUB_PATH, VolumeMount::SUB_PATH_EXPR] {
                let path = parent.join(mount[field].read());
                if let Some((folder, rest)) = Folder::holding(&path) {
                    let name = format!("{}-own", folder.volume);
                    mount.put(field, rest.to_str().filter(|rest| !rest.is_empty()));
                    mount.set_name(&*name);
                    added.insert(name, folder.on_node);
                }
            }
        }
    }
    for (name, path) in added {
        spec.volumes_mut().push(host_path(&name, path));
    }
}

/// Adapts a container's mounts of the `redirected` volumes, and adds a mount of the `real` folder.
fn adapt_mounts(container: &mut Container, redirected: &BTreeSet<String>, real: Option<&Folder>) {
    let mut read_only = None;
    for mount in container.each(Container::VOLUME_MOUNTS) {
        if !redirected.contains(mount.name()) {
            continue;
        }
        read_only = Some(read_only.unwrap_or(true) && mount.read_only() == Some(true));
        // Later mounts below the folder must propagate, but a recursively read-only mount forbids that.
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
    use crate::{Options, api::json::Json};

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
    fn each_spelling_and_subfolder_of_the_log_and_pod_folders_is_redirected() {
        for (path, own) in [
            ("/var/log", Some("log")),
            ("/var//log/", Some("log")),
            ("//var/./log/.", Some("log")),
            ("var/log", Some("log")),
            ("./var/log/pods", Some("log/pods")),
            ("/var/log/containers", Some("log/containers")),
            ("/var/log/./containers//", Some("log/containers")),
            (
                "/var/log/pods/team_db_1/app",
                Some("log/pods/team_db_1/app"),
            ),
            ("/var/log/journal", Some("log/journal")),
            ("/var/lib/kubelet/pods/", Some("kubelet/pods")),
            ("/var/lib//kubelet/pods/1/a", Some("kubelet/pods/1/a")),
            ("/var/logs", None),
            ("/var/lib/kubelet/", None),
            ("/var", None),
        ] {
            let spec = |path| json!({"volumes": [{"name": "a", "hostPath": {"path": path}}]});
            let expected = own.map(|own| format!("/tmp/vcluster/team/vc/{own}"));
            let expected = spec(expected.as_deref().unwrap_or(path));
            assert_eq!(redirected(spec(path), false), expected);
        }
    }

    #[test]
    fn a_folder_that_must_exist_is_made_if_it_is_the_tenants() {
        for (path, expected) in [("/var/log/a", "DirectoryOrCreate"), ("/etc", "Directory")] {
            let source = json!({"path": path, "type": "Directory"});
            let spec = redirected(json!({"volumes": [{"hostPath": source}]}), false);
            assert_eq!(spec["volumes"][0]["hostPath"]["type"], expected);
        }
    }

    #[test]
    fn a_sub_path_of_a_parent_leads_to_the_tenants_folder_too() {
        let own = "/tmp/vcluster/team/vc";
        for (parent, field, sub_path, expected) in [
            ("/var", "subPath", "log", format!("{own}/log ")),
            ("/", "subPath", "./var//log/pods", format!("{own}/log pods")),
            (
                "/var/",
                "subPathExpr",
                "log/$(A)",
                format!("{own}/log $(A)"),
            ),
            (
                "/var/lib",
                "subPath",
                "kubelet/pods",
                format!("{own}/kubelet/pods "),
            ),
            ("/var/log", "subPath", "pods", format!("{own}/log pods")),
            ("/var", "subPath", "cache", "/var cache".into()),
        ] {
            let spec = json!({
                "volumes": [{"name": "a", "hostPath": {"path": parent}}],
                "initContainers": [{"volumeMounts": [{"name": "a", field: sub_path}, {"name": "a"}]}],
            });

            let spec = redirected(spec, false);

            let mounts = &spec["initContainers"][0]["volumeMounts"];
            let volume = spec["volumes"].item("name", mounts[0]["name"].text());
            let path = volume.unwrap()["hostPath"]["path"].text();
            assert_eq!(format!("{path} {}", mounts[0][field].text()), expected);
            assert_eq!(mounts[1]["name"], "a");
        }
    }

    #[test]
    fn with_the_mapper_a_subfolder_brings_a_real_folder_only_if_it_holds_links() {
        for (path, expected) in [
            ("/var/log/containers", json!("/var/log/pods")),
            ("/var/log/journal", Value::Null),
            ("/var/lib/kubelet/pods/1", Value::Null),
        ] {
            let spec = json!({"volumes": [{"name": "a", "hostPath": {"path": path}}]});
            let spec = redirected(spec, true);
            assert_eq!(spec["volumes"][1]["hostPath"]["path"], expected, "{path}");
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
