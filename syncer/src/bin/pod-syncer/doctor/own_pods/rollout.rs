//! Builds the pods that the switch starts, as their controllers would.

use serde_json::{Value, json};

use crate::{
    helm::{self, Values},
    migrate::sidecar,
    vcluster::{
        CONTAINER_CONTEXT, POD_ANNOTATIONS, POD_CONTEXT, RESOURCES, SIDECARS, SWITCHED_POD, VOLUMES,
    },
};

/// vcluster's chart gives its own container this name.
const VCLUSTER_CONTAINER: &str = "syncer";

/// In a rollout, `replicas` pods like `pod` replace `old_pods`.
pub struct Rollout {
    pub pod: Value,
    /// This is the pod that vcluster's workload would make today.
    pub unchanged: Option<Value>,
    pub owner_kind: &'static str,
    pub replicas: u64,
    pub old_pods: Vec<Value>,
    /// This is true if an old pod goes only after its successor is ready.
    pub surges: bool,
}

impl Rollout {
    /// Applies to the running workload's template what `migrate` has changed in vcluster's values.
    pub fn of_vcluster(
        kind: &str,
        workload: &Value,
        theirs: &Values,
        old_pods: Vec<Value>,
    ) -> Self {
        let workload = Values(workload.clone());
        let owner_kind = if kind == "StatefulSet" {
            "StatefulSet"
        } else {
            "ReplicaSet"
        };
        let mut pod = Values(workload.get("spec.template").clone());
        let mut volumes = pod.items("spec.volumes").to_vec();
        for claim in workload.items("spec.volumeClaimTemplates") {
            let name = &claim["metadata"]["name"];
            volumes.retain(|volume| volume["name"] != *name);
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        }
        pod.set("spec.volumes", volumes);
        add_owner(
            &mut pod,
            owner_kind,
            workload.text("metadata.name").unwrap_or_default(),
        );
        let unchanged = Some(pod.0.clone());

        let ours = [
            sidecar::CONTAINER,
            sidecar::KUBECONFIG_VOLUME,
            sidecar::RULES_VOLUME,
        ];
        let is_ours = |item: &&Value| ours.iter().any(|name| item["name"] == *name);
        for (list, setting) in [("spec.containers", SIDECARS), ("spec.volumes", VOLUMES)] {
            let kept = pod.items(list).iter().filter(|item| !is_ours(item));
            let items = kept.chain(theirs.items(setting).iter().filter(is_ours));
            pod.set(list, Vec::from_iter(items.cloned()));
        }
        let mut containers = pod.items("spec.containers").to_vec();
        if let Some(own) = containers
            .iter_mut()
            .find(|it| it["name"] == VCLUSTER_CONTAINER)
        {
            overlay(&mut own["resources"], theirs.get(RESOURCES));
            overlay(&mut own["securityContext"], theirs.get(CONTAINER_CONTEXT));
        }
        pod.set("spec.containers", containers);
        overlay(
            &mut pod.0["spec"]["securityContext"],
            theirs.get(POD_CONTEXT),
        );
        overlay(
            &mut pod.0["metadata"]["annotations"],
            theirs.get(POD_ANNOTATIONS),
        );
        let waits = workload.get("spec.strategy.rollingUpdate.maxUnavailable") == 0;
        Self {
            surges: waits && is_new(&pod, &old_pods),
            pod: pod.0,
            unchanged,
            owner_kind,
            replicas: workload.get("spec.replicas").as_u64().unwrap_or(1),
            old_pods,
        }
    }

    /// Follows the chart's `deployment.yaml`.
    pub fn of_syncer(ours: &Values, namespace: &str, account: &str, old_pods: Vec<Value>) -> Self {
        let mut probed = ours.clone();
        probed.set("sidecar.readinessProbe", true);
        let container = sidecar::container(&probed, namespace);
        let ours = &helm::with_defaults(ours);
        let labels = json!({
            "app.kubernetes.io/name": "pod-syncer",
            "app.kubernetes.io/instance": "pod-syncer",
            "app.kubernetes.io/version": env!("CARGO_PKG_VERSION"),
            "app.kubernetes.io/managed-by": "Helm",
            "release": "pod-syncer",
        });
        let mut pod = Values(json!({
            "metadata": {"labels": ours.get("standalone.podLabels"), "annotations": ours.get("standalone.podAnnotations")},
            "spec": {
                "serviceAccountName": account,
                "enableServiceLinks": false,
                "securityContext": ours.get("standalone.podSecurityContext"),
                "containers": [container],
                "volumes": sidecar::volumes(ours),
            },
        }));
        overlay(&mut pod.0["metadata"]["labels"], &labels);
        for field in [
            "imagePullSecrets",
            "priorityClassName",
            "nodeSelector",
            "tolerations",
            "affinity",
            "topologySpreadConstraints",
        ] {
            pod.0["spec"][field] = ours.get("standalone")[field].clone();
        }
        add_owner(&mut pod, "ReplicaSet", "pod-syncer");
        let replicas = ours.get("standalone.replicas").as_u64().unwrap_or(1);
        // By default a quarter of a Deployment's pods may be unavailable, rounded down.
        let waits = ours.is_set("leaderElection.enabled") && replicas < 4;
        Self {
            surges: waits && is_new(&pod, &old_pods),
            pod: pod.0,
            unchanged: None,
            owner_kind: "ReplicaSet",
            replicas,
            old_pods,
        }
    }

    pub fn was_switched(&self) -> bool {
        let annotations = self
            .unchanged
            .as_ref()
            .map(|pod| &pod["metadata"]["annotations"]);
        annotations.is_some_and(|all| !all[SWITCHED_POD].is_null())
    }

    /// Returns whether an old pod gives up its share of a quota before a new one needs it.
    pub fn frees_first(&self) -> bool {
        !self.surges && !self.old_pods.is_empty()
    }
}

/// Returns false if the files have been applied already, so that no pod needs to be replaced. The host may
/// have added to the old pods.
fn is_new(pod: &Values, old_pods: &[Value]) -> bool {
    let has = |old: &Values, wanted: &Value| {
        let wanted = Values(wanted.clone());
        let mut containers = old.items("spec.containers").iter().cloned().map(Values);
        containers.any(|it| {
            it.get("image") == wanted.get("image")
                && (wanted.items("env").iter()).all(|variable| it.items("env").contains(variable))
        })
    };
    !old_pods.iter().cloned().map(Values).all(|old| {
        let [was, is] = [&old, pod].map(|it| &it.get("metadata.annotations")[SWITCHED_POD]);
        was == is && (pod.items("spec.containers").iter()).all(|wanted| has(&old, wanted))
    })
}

/// Merges a setting as Helm would, so a null inside it removes a key.
fn overlay(target: &mut Value, setting: &Value) {
    if !setting.is_null() {
        json_patch::merge(target, setting);
    }
}

/// Some policies refuse a pod that no controller owns.
fn add_owner(pod: &mut Values, kind: &str, name: &str) {
    pod.set("apiVersion", "v1");
    pod.set("kind", "Pod");
    pod.set("metadata.generateName", format!("{name}-"));
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "dry-run", "controller": true});
    pod.set("metadata.ownerReferences", json!([owner]));
}
