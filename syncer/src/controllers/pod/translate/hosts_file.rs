//! Adds an init container that writes a pod's full name to `/etc/hosts`.
//!
//! A kubelet would write a name in the host namespace, and only the running pod knows its address.
//! The container, called the writer, is modelled on the pod's own, so that it passes the same policies.

use serde_json::Value;

use crate::{api::*, plan::DryRun};

/// Both the container and its volume have this name.
const HOSTS: &str = "pod-syncer-hosts";
const PATH: &str = "/etc/hosts";
/// The writer runs as this user if it must not be root, and neither the pod nor the host names a user.
const NOBODY: i64 = 65534;
/// A seccomp or AppArmor profile of this type is one that was installed on the node.
const CUSTOM: &str = "Localhost";
const SCRIPT: &str =
    r#"sed -E "s/^([0-9a-f.:]+[[:space:]]+)$1\$/\1$2\t$1/" /etc/hosts > /hosts/hosts"#;

pub(super) fn rewrite(full_name: &str, image: &str, spec: &mut PodSpec) {
    // The init container's command and security context work only on Linux.
    if spec.os().name() == "windows" {
        return;
    }
    let model = security_model(spec);
    let mut writer = build!(Container {
        name: HOSTS,
        image: image,
        command: ["sh", "-c", SCRIPT, "sh", spec.hostname(), full_name],
        volume_mounts: [build!(VolumeMount {
            name: HOSTS,
            mount_path: "/hosts"
        })],
        resources: resources_like(resource_model(spec)),
        security_context: context_like(model, spec),
    });
    writer.copy(Container::TERMINATION_MESSAGE_POLICY, model);
    if lacks_user(&writer, spec) {
        writer.security_context_mut().set_run_as_user(NOBODY);
    }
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
        // Some policies demand a limit. No pod is large enough to have more host aliases than this.
        empty_dir: build!(EmptyDirVolumeSource {
            size_limit: Any::from_json("4Mi".into())
        })
    }));
}

/// Picks the container whose security settings the writer gets. That is the least privileged one, since a
/// policy may have made an exception for another.
fn security_model(spec: &PodSpec) -> &Container {
    let all = spec
        .containers()
        .iter()
        .chain(spec.init_containers().iter());
    let privileges = |container: &&Container| {
        let user = user_of(container, spec);
        (
            container.security_context().privileged() == Some(true),
            user == Some(0),
            user.is_none(),
            !must_be_non_root(container, spec),
        )
    };
    (all.filter(|it| it.name() != HOSTS).min_by_key(privileges)).unwrap_or(Container::absent())
}

/// Copies the model's user, group, SELinux options and profiles, and takes away the privileges that no
/// policy demands. A field that the model leaves to the pod or to the host is left out too.
fn context_like(model: &Container, spec: &PodSpec) -> SecurityContext {
    let mut context = model.security_context().clone();
    context.set_allow_privilege_escalation(false);
    context.set_read_only_root_filesystem(true);
    context.set_privileged(context.privileged().map(|_| false));
    context.set_proc_mount(
        context
            .has(SecurityContext::PROC_MOUNT)
            .then_some("Default"),
    );
    // A policy may look for a capability by its name, and not accept `ALL` for it.
    let mut dropped = context.capabilities().drop().clone();
    if !dropped.iter().any(|name| name.read() == "ALL") {
        dropped.push("ALL");
    }
    context.set_capabilities(build!(Capabilities { drop: dropped }));
    // A profile that was made for the tenant's program may not let a shell run.
    let is_custom = |own: &str, pods: &str| own == CUSTOM || own.is_empty() && pods == CUSTOM;
    let of_pod = spec.security_context();
    if is_custom(
        context.seccomp_profile().r#type(),
        of_pod.seccomp_profile().r#type(),
    ) {
        context.set_seccomp_profile(build!(SeccompProfile {
            r#type: "RuntimeDefault"
        }));
    }
    if is_custom(
        context.app_armor_profile().r#type(),
        of_pod.app_armor_profile().r#type(),
    ) {
        context.set_app_armor_profile(build!(AppArmorProfile {
            r#type: "RuntimeDefault"
        }));
    }
    context
}

fn user_of(container: &Container, spec: &PodSpec) -> Option<i64> {
    (container.security_context().run_as_user()).or(spec.security_context().run_as_user())
}

fn must_be_non_root(container: &Container, spec: &PodSpec) -> bool {
    let own = container.security_context().run_as_non_root();
    own.or(spec.security_context().run_as_non_root()) == Some(true)
}

/// Says whether a kubelet would refuse to start the writer, whose image's user may be root.
fn lacks_user(writer: &Container, spec: &PodSpec) -> bool {
    must_be_non_root(writer, spec) && user_of(writer, spec).is_none()
}

/// Settles, by dry runs of the host pod, what only the host's admission knows about the writer: whether it
/// assigns a user, as OpenShift does, and whether it demands more likeness to the pod's own containers.
pub(in crate::controllers::pod) fn adjust_hosts_writer(pod: &mut Value, dry_run: DryRun) -> bool {
    let pod = Pod::of_mut(pod);
    let Some(mut writer) = writer_of(pod).cloned() else {
        return false;
    };
    let model = security_model(pod.spec()).clone();
    let needs_dry_run = match dry_run {
        DryRun::NotYet => {
            let spec = pod.spec();
            let has_our_user = user_of(&writer, spec) == Some(NOBODY)
                && user_of(&model, spec).is_none()
                && must_be_non_root(&writer, spec);
            if has_our_user {
                writer
                    .security_context_mut()
                    .take(SecurityContext::RUN_AS_USER);
            }
            // A host before 1.30 knows an AppArmor profile only by its annotation.
            let profile = app_armor_annotation(pod, &model).map(|own| match own {
                own if own.starts_with("localhost/") => "runtime/default".into(),
                own => own,
            });
            if profile.is_some() && app_armor_annotation(pod, &writer).is_none() {
                pod.annotate(&app_armor_key(&writer), profile);
            }
            user_of(&writer, pod.spec()).is_none()
                || imitate(&model, &mut writer.clone(), &mut pod.clone())
        }
        DryRun::Refused => imitate(&model, &mut writer, pod),
        DryRun::Admitted(admitted) => {
            let admitted = Pod::of(admitted);
            if writer_of(admitted).is_some_and(|it| lacks_user(it, admitted.spec())) {
                writer.security_context_mut().set_run_as_user(NOBODY);
            }
            false
        }
    };
    if let Some(stored) = (pod.spec_mut().each(PodSpec::INIT_CONTAINERS)).find(|it| is_writer(it)) {
        *stored = writer;
    }
    needs_dry_run
}

/// Gives the writer one more of the model's settings that could keep it from running, and so are copied only
/// for a host that refuses the pod without them. Returns false if none is left.
fn imitate(model: &Container, writer: &mut Container, pod: &mut Pod) -> bool {
    let policy = model.image_pull_policy();
    if ["Always", "Never"].contains(&policy) && writer.image_pull_policy() != policy {
        writer.set_image_pull_policy(policy);
        return true;
    }
    let before = (writer.clone(), app_armor_annotation(pod, writer));
    let (context, models) = (writer.security_context_mut(), model.security_context());
    context.copy(SecurityContext::SECCOMP_PROFILE, models);
    context.copy(SecurityContext::APP_ARMOR_PROFILE, models);
    let profile = app_armor_annotation(pod, model);
    pod.annotate(&app_armor_key(writer), profile.clone());
    before != (writer.clone(), profile)
}

/// A tenant's container may have the writer's name in a pod that has no writer.
fn is_writer(container: &Container) -> bool {
    container.name() == HOSTS && container.command().iter().any(|word| word.read() == SCRIPT)
}

fn writer_of(pod: &Pod) -> Option<&Container> {
    pod.spec().init_containers().iter().find(|it| is_writer(it))
}

fn app_armor_key(container: &Container) -> String {
    format!(
        "container.apparmor.security.beta.kubernetes.io/{}",
        container.name()
    )
}

fn app_armor_annotation(pod: &Pod, container: &Container) -> Option<String> {
    pod.annotation(&app_armor_key(container)).map(Into::into)
}

/// Picks the container to copy resources from. A plain init container is best, since it is never resized.
fn resource_model(spec: &PodSpec) -> &Container {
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

    fn with_writer(spec: Value) -> Value {
        let mut spec = PodSpec::from_json(spec);
        rewrite("a.b", "image", &mut spec);
        json!({"spec": spec.json()})
    }

    fn context(pod: &Value) -> &Value {
        &pod["spec"]["initContainers"][0]["securityContext"]
    }

    #[test]
    fn the_writer_has_the_identity_of_the_least_privileged_container_and_no_privileges() {
        let with = |context: Value| json!({"name": "app", "securityContext": context});
        let identity = json!({"runAsUser": 7, "runAsGroup": 8, "seLinuxOptions": {"level": "s0"}});
        let custom = json!({"type": "Localhost", "localhostProfile": "app"});
        let default = json!({"type": "RuntimeDefault"});
        let mighty = json!({"privileged": true, "procMount": "Unmasked", "capabilities": {"add": ["SYS_ADMIN"], "drop": ["KILL"]}});
        for (spec, more) in [
            (json!({"containers": [{}]}), json!({})),
            (
                json!({"containers": [with(json!({"runAsUser": 0})), {}], "initContainers": [with(identity.clone())]}),
                identity,
            ),
            (
                json!({"securityContext": {"runAsNonRoot": true}, "containers": [{}]}),
                json!({"runAsUser": NOBODY}),
            ),
            (
                json!({"securityContext": {"runAsNonRoot": true, "runAsUser": 7}, "containers": [{}]}),
                json!({}),
            ),
            (
                json!({"securityContext": {"seccompProfile": custom}, "containers": [with(json!({"appArmorProfile": custom}))]}),
                json!({"seccompProfile": default, "appArmorProfile": default}),
            ),
            (
                json!({"containers": [with(mighty)]}),
                json!({"privileged": false, "procMount": "Default", "capabilities": {"drop": ["KILL", "ALL"]}}),
            ),
        ] {
            let mut expected = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
            json_patch::merge(&mut expected, &more);
            assert_eq!(*context(&with_writer(spec)), expected);
        }
    }

    #[test]
    fn only_a_pod_whose_writer_leaves_a_choice_gets_a_dry_run() {
        let of_user =
            |app: Value| json!({"securityContext": {"runAsUser": 7}, "containers": [app]});
        let namesake = json!({"spec": {"initContainers": [{"name": HOSTS}], "containers": [{}]}});
        for (mut pod, expected) in [
            (namesake, false),
            (
                with_writer(of_user(json!({"imagePullPolicy": "IfNotPresent"}))),
                false,
            ),
            (
                with_writer(of_user(json!({"imagePullPolicy": "Always"}))),
                true,
            ),
            (with_writer(json!({"containers": [{}]})), true),
        ] {
            assert_eq!(
                adjust_hosts_writer(&mut pod, DryRun::NotYet),
                expected,
                "{pod}"
            );
        }
    }

    #[test]
    fn each_refusal_makes_the_writer_more_like_its_model_until_nothing_is_left() {
        let custom = json!({"type": "Localhost", "localhostProfile": "app"});
        let app = json!({"name": "app", "imagePullPolicy": "Always", "securityContext": {"appArmorProfile": custom}});
        let mut pod = with_writer(json!({"containers": [app]}));
        let key = |name| format!("container.apparmor.security.beta.kubernetes.io/{name}");
        pod["metadata"] = json!({"annotations": {key("app"): "localhost/app"}});

        for (dry_run, expected) in [
            (
                DryRun::NotYet,
                json!([true, null, "RuntimeDefault", "runtime/default"]),
            ),
            (
                DryRun::Refused,
                json!([true, "Always", "RuntimeDefault", "runtime/default"]),
            ),
            (
                DryRun::Refused,
                json!([true, "Always", "Localhost", "localhost/app"]),
            ),
            (
                DryRun::Refused,
                json!([false, "Always", "Localhost", "localhost/app"]),
            ),
        ] {
            let actual = json!([
                adjust_hosts_writer(&mut pod, dry_run),
                pod["spec"]["initContainers"][0]["imagePullPolicy"],
                context(&pod)["appArmorProfile"]["type"],
                pod["metadata"]["annotations"][key(HOSTS)],
            ]);
            assert_eq!(actual, expected);
        }
    }
}
