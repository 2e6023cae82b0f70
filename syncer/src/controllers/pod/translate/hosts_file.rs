//! Adds an init container that writes a pod's full name to `/etc/hosts`.
//!
//! A kubelet would write a name in the host namespace, and only the running pod knows its address.

use crate::api::*;

/// Both the container and its volume have this name.
const HOSTS: &str = "pod-syncer-hosts";
const PATH: &str = "/etc/hosts";
const SCRIPT: &str =
    r#"sed -E "s/^([0-9a-f.:]+[[:space:]]+)$1\$/\1$2\t$1/" /etc/hosts > /hosts/hosts"#;

pub(super) fn rewrite(full_name: &str, image: &str, spec: &mut PodSpec) {
    // The init container's command and security context work only on Linux.
    if spec.os().name() == "windows" {
        return;
    }
    let model = model(spec);
    let user = (model.security_context().run_as_user()).or(spec.security_context().run_as_user());
    let writer = build!(Container {
        name: HOSTS,
        image: image,
        command: ["sh", "-c", SCRIPT, "sh", spec.hostname(), full_name],
        volume_mounts: [build!(VolumeMount {
            name: HOSTS,
            mount_path: "/hosts"
        })],
        resources: resources_like(model),
        security_context: build!(SecurityContext {
            run_as_non_root: true,
            run_as_user: user.filter(|user| *user != 0).unwrap_or(65534),
            allow_privilege_escalation: false,
            read_only_root_filesystem: true,
            capabilities: build!(Capabilities { drop: ["ALL"] }),
            seccomp_profile: build!(SeccompProfile {
                r#type: "RuntimeDefault"
            }),
        }),
    });
    let mount = build!(VolumeMount {
        name: HOSTS,
        mount_path: PATH,
        sub_path: "hosts"
    });
    // An ephemeral container cannot mount a subpath.
    for list in REGULAR_AND_INIT {
        for container in spec.each(list) {
            let mounts = container.volume_mounts();
            if mounts.find(VolumeMount::MOUNT_PATH, PATH).is_none() {
                container.volume_mounts_mut().push(&mount);
            }
        }
    }
    spec.init_containers_mut().push_front(writer);
    spec.volumes_mut().push(build!(Volume {
        name: HOSTS,
        empty_dir: build!(EmptyDirVolumeSource {})
    }));
}

/// Picks the container to copy settings from. A plain init container is best, since it is never resized.
fn model(spec: &PodSpec) -> &Container {
    let mut plain = (spec.init_containers().iter()).filter(|it| it.restart_policy().is_empty());
    (plain.next().or(spec.containers().iter().next())).unwrap_or(Container::absent())
}

/// Copies the model's CPU, memory and storage. A first init container that asks for the same as another
/// container passes the same LimitRange and quota, fits the pod's own limits, and changes neither the QoS
/// class nor the effective request. It needs no devices or huge pages for that.
fn resources_like(model: &Container) -> ResourceRequirements {
    let mut resources = build!(ResourceRequirements {});
    for bound in [ResourceRequirements::REQUESTS, ResourceRequirements::LIMITS] {
        let amounts = model.resources()[bound].iter();
        let basic =
            amounts.filter(|(name, _)| ["cpu", "memory", "ephemeral-storage"].contains(name));
        resources.put(bound, basic.collect::<Map<Any>>());
    }
    resources
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_writer_asks_for_what_one_of_the_pods_own_containers_does() {
        let asks = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": "9"}}});
        let device = json!({"resources": {"limits": {"memory": "1Gi", "example.com/gpu": "1"}}});
        for (spec, expected) in [
            (json!({"containers": [{}]}), json!({})),
            (
                json!({"containers": [asks("5m")]}),
                json!({"requests": {"cpu": "5m"}}),
            ),
            (
                json!({"containers": [device]}),
                json!({"limits": {"memory": "1Gi"}}),
            ),
            (
                json!({"initContainers": [sidecar, asks("1")], "containers": [asks("2")]}),
                json!({"requests": {"cpu": "1"}}),
            ),
            (
                json!({"os": {"name": "windows"}, "containers": [{}]}),
                json!(null),
            ),
        ] {
            let mut spec = PodSpec::from_json(spec);
            rewrite("a.b", "image", &mut spec);
            assert_eq!(spec.json()["initContainers"][0]["resources"], expected);
        }
    }
}
