//! This module does to virtual pods what the tenant and its controllers do.

use serde_json::{Value, json};

use super::{
    MIRRORED, MOUNTED, TENANT_KEY, bind, devices, evict, patch_pod, set_condition, ungate,
};
use crate::{
    object::{Object, upsert},
    schedule::{Feature, HOST_NODES, Name, OWN_NODE, TenantAct},
    server::{Resource, Verb},
    taints::{DEDICATED, NOT_READY, UNREACHABLE},
    world::{Side::Virtual, World},
};

/// The virtual server's admission lets each pod stay on an unready node for this many seconds.
/// Kubernetes' default of 300 is longer than most schedules.
const DEFAULT_TOLERATION: u8 = 20;

pub(super) fn create(world: &mut World, name: Name, features: &[Feature]) {
    let mut pod = json!({
        "metadata": {"namespace": name.namespace, "name": name.name, "labels": {TENANT_KEY: "0"}},
        "spec": {"terminationGracePeriodSeconds": 300, "containers": [{"name": "app", "image": "app:0"}]},
    });
    for feature in features {
        let spec = &mut pod["spec"];
        match *feature {
            Feature::Job => {
                spec["restartPolicy"] = "Never".into();
                pod["metadata"]["finalizers"] = json!(["batch.kubernetes.io/job-tracking"]);
            }
            Feature::SchedulingGate => spec["schedulingGates"] = json!([{"name": TENANT_KEY}]),
            Feature::ReadinessGate => {
                spec["readinessGates"] = json!([{"conditionType": TENANT_KEY}])
            }
            Feature::Requests => {
                spec["containers"][0]["resources"] = json!({"requests": {"cpu": "4"}})
            }
            Feature::Mount(Resource::Secret) => mount(
                spec,
                json!({"name": "secret", "secret": {"secretName": MOUNTED}}),
            ),
            Feature::Mount(_) => mount(
                spec,
                json!({"name": "config", "configMap": {"name": MOUNTED}}),
            ),
            Feature::Token => {
                spec["serviceAccountName"] = "default".into();
                mount(
                    spec,
                    json!({
                        "name": "token",
                        "projected": {
                            "sources": [{
                                "serviceAccountToken": {
                                    "path": "token",
                                    "expirationSeconds": 864_000,
                                },
                            }],
                        },
                    }),
                );
            }
            Feature::Claim => mount(
                spec,
                json!({"name": "claim", "persistentVolumeClaim": {"claimName": name.name}}),
            ),
            Feature::Device { from_template } => {
                let field = if from_template {
                    "resourceClaimTemplateName"
                } else {
                    "resourceClaimName"
                };
                spec["resourceClaims"] =
                    json!([{"name": "device", field: devices::shared_claim(name)}]);
            }
            Feature::NoLinks => spec["enableServiceLinks"] = false.into(),
            Feature::Node(node) => spec["nodeName"] = node.into(),
            Feature::ForgedMarks => json_patch::merge(&mut pod["metadata"], &forged_marks(world)),
            Feature::Toleration(seconds) => tolerate(spec, DEDICATED, seconds),
        }
    }
    if world.setting.competition.is_some() {
        for key in [NOT_READY, UNREACHABLE] {
            tolerate(&mut pod["spec"], key, Some(DEFAULT_TOLERATION));
        }
    }
    if pod.node() != Some(OWN_NODE) || world.node(Virtual, OWN_NODE).is_some() {
        world.create(Virtual, Resource::Pod, pod);
    }
}

fn tolerate(spec: &mut Value, key: &str, seconds: Option<u8>) {
    let mut toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute"});
    toleration.put("tolerationSeconds", seconds.into());
    spec["tolerations"].list().push(toleration);
}

fn mount(spec: &mut Value, volume: Value) {
    let mount = json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].text())});
    spec["containers"][0]["volumeMounts"].list().push(mount);
    spec["volumes"].list().push(volume);
}

/// Returns labels and annotations that imitate the marks of another pod, if there is one.
fn forged_marks(world: &World) -> Value {
    let other = world
        .all(Virtual, Resource::Pod)
        .first()
        .map_or(&Value::Null, |pod| &**pod);
    json!({
        "labels": {
            "release": "vc",
            "vcluster.loft.sh/managed-by": "another",
            "vcluster.loft.sh/namespace": "kube-system",
        },
        "annotations": {
            "vcluster.loft.sh/object-name": other.name(),
            "vcluster.loft.sh/object-namespace": other.namespace(),
            "vcluster.loft.sh/object-uid": other.uid(),
            "pod-syncer/sent": "{}",
            MIRRORED: other.meta("annotations")[MIRRORED].text(),
        },
    })
}

pub(super) fn act(world: &mut World, name: Name, act: TenantAct) {
    let Some(pod) = world.virtual_pod(name) else {
        return;
    };
    let mut strategic = |subresource, spec| {
        world.write(
            Virtual,
            Verb::Strategic,
            Resource::Pod,
            &pod,
            subresource,
            json!({"spec": spec}),
        )
    };
    match act {
        TenantAct::Image(tag) => strategic(
            "",
            json!({"containers": [{"name": "app", "image": format!("app:{tag}")}]}),
        ),
        TenantAct::Debug => strategic(
            "/ephemeralcontainers",
            json!({"ephemeralContainers": [{"name": "debug", "image": "debug"}]}),
        ),
        TenantAct::Resize(cores) => strategic(
            "/resize",
            json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": cores.to_string()}}}]}),
        ),
        TenantAct::Delete(grace) => world.delete(Virtual, Resource::Pod, &pod, grace),
        TenantAct::Evict => evict(world, Virtual, &pod),
        TenantAct::Label(value) => patch_pod(
            world,
            Virtual,
            &pod,
            json!({"metadata": {"labels": {TENANT_KEY: value.map(|value| value.to_string())}}}),
        ),
        TenantAct::Tolerate => {
            let mut tolerations = pod["spec"]["tolerations"].clone();
            upsert(
                &mut tolerations,
                "key",
                json!({"key": TENANT_KEY, "operator": "Exists"}),
            );
            patch_pod(
                world,
                Virtual,
                &pod,
                json!({"spec": {"tolerations": tolerations}}),
            );
        }
        TenantAct::Deadline => patch_pod(
            world,
            Virtual,
            &pod,
            json!({"spec": {"activeDeadlineSeconds": 9000}}),
        ),
        TenantAct::Ungate => ungate(world, Virtual, &pod, TENANT_KEY),
        TenantAct::Approve(status) => set_condition(
            world,
            Virtual,
            &pod,
            json!({"type": TENANT_KEY, "status": if status { "True" } else { "False" }}),
        ),
        TenantAct::Fail if !pod.is_terminal() => {
            world.patch_status(Virtual, Resource::Pod, &pod, json!({"phase": "Failed"}))
        }
        TenantAct::Bind if world.node(Virtual, HOST_NODES[0]).is_some() => {
            bind(world, Virtual, &pod, HOST_NODES[0])
        }
        // The mark is stripped only from a started pod, since before that nothing else shows that
        // the pod was mirrored.
        TenantAct::StripMarks if !pod["status"]["startTime"].is_null() => patch_pod(
            world,
            Virtual,
            &pod,
            json!({"metadata": {"annotations": {MIRRORED: null}}}),
        ),
        TenantAct::ReleaseFinalizer if pod.is_terminal() => patch_pod(
            world,
            Virtual,
            &pod,
            json!({"metadata": {"finalizers": null}}),
        ),
        TenantAct::Fail | TenantAct::Bind | TenantAct::StripMarks | TenantAct::ReleaseFinalizer => {
        }
    }
}
