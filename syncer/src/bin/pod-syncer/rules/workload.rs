//! Makes the first pod of a workload, as Kubernetes' controllers would.
//!
//! What only a cluster can choose has a fixed stand-in of the usual form.

use serde_json::{Value, json};

const UID: &str = "00000000-0000-0000-0000-000000000000";
/// This stands for the hash of a pod template.
const HASH: &str = "bbbbbbbbbb";
/// This stands for the random end of a generated name.
const SUFFIX: &str = "xxxxx";
/// This stands for the minute for which a CronJob starts a Job.
const MINUTE: &str = "00000000";
const NODE: &str = "node";
/// An API server cuts a `generateName` to this length, so that the name has at most 63 characters.
const MAX_PREFIX: usize = 58;

/// Each row has a kind that makes pods, and the JSON pointer to its pod template.
const TEMPLATES: [(&str, &str); 9] = [
    ("Pod", ""),
    ("PodTemplate", "/template"),
    ("CronJob", "/spec/jobTemplate/spec/template"),
    ("DaemonSet", "/spec/template"),
    ("Deployment", "/spec/template"),
    ("Job", "/spec/template"),
    ("ReplicaSet", "/spec/template"),
    ("ReplicationController", "/spec/template"),
    ("StatefulSet", "/spec/template"),
];

pub(super) fn makes_pods(object: &Value) -> bool {
    TEMPLATES.iter().any(|(kind, _)| object["kind"] == *kind)
}

pub(super) fn kinds() -> String {
    TEMPLATES.map(|(kind, _)| kind).join(", ")
}

/// Returns a pod as it is, or a workload's first pod. A manifest with no `kind` is read as a pod.
pub(super) fn pod_of(manifest: &Value) -> Result<Value, String> {
    let kind = manifest["kind"].as_str().unwrap_or("Pod");
    let (_, place) = (TEMPLATES.iter().find(|(known, _)| *known == kind))
        .ok_or_else(|| format!("the kind {kind:?} is not one of {}", kinds()))?;
    let template = (manifest.pointer(place))
        .filter(|pod| pod["spec"]["containers"].is_array())
        .ok_or_else(|| {
            let path = format!("{place}/spec/containers").replace('/', ".");
            format!("the {kind} has no list at {}", &path[1..])
        })?;
    let (own, spec) = (&manifest["metadata"], &manifest["spec"]);
    let generated = own["generateName"].as_str().map(generated_name);
    let name = (own["name"].as_str().or(generated.as_deref())).unwrap_or("pod");
    let uid = own["uid"].as_str().unwrap_or(UID);
    let mut pod = match kind {
        "Pod" | "PodTemplate" => Pod(template.clone()).with(&json!({"metadata": {"name": name}})),
        "CronJob" => job_pod(
            template,
            &spec["jobTemplate"]["spec"],
            &format!("{name}-{MINUTE}"),
            UID,
        ),
        "Job" => job_pod(template, spec, name, uid),
        "Deployment" => Pod::owned(
            template,
            "apps/v1",
            "ReplicaSet",
            &format!("{name}-{HASH}"),
            UID,
        )
        .labelled(&json!({"pod-template-hash": HASH})),
        "DaemonSet" => daemon_pod(Pod::owned(template, "apps/v1", kind, name, uid), own),
        "StatefulSet" => stateful_pod(Pod::owned(template, "apps/v1", kind, name, uid), spec, name),
        "ReplicaSet" => Pod::owned(template, "apps/v1", kind, name, uid),
        _ => Pod::owned(template, "v1", kind, name, uid),
    };
    pod = pod.with(&json!({"metadata": {"namespace": own["namespace"]}}));
    Ok(pod.0)
}

fn generated_name(prefix: &str) -> String {
    prefix
        .chars()
        .take(MAX_PREFIX)
        .chain(SUFFIX.chars())
        .collect()
}

/// All changes are merge patches, which cope with a manifest of any shape.
struct Pod(Value);

impl Pod {
    fn owned(template: &Value, api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let owner = json!({
            "apiVersion": api_version, "kind": kind, "name": name, "uid": uid,
            "controller": true, "blockOwnerDeletion": true,
        });
        // A controller takes no other metadata from its template.
        let given = &template["metadata"];
        let metadata = json!({
            "labels": given["labels"], "annotations": given["annotations"],
            "finalizers": given["finalizers"], "ownerReferences": [owner],
        });
        Self(json!({"spec": template["spec"]}))
            .with(&json!({"metadata": metadata}))
            .generated(&format!("{name}-"))
    }

    fn with(mut self, patch: &Value) -> Self {
        json_patch::merge(&mut self.0, patch);
        self
    }

    fn labelled(self, labels: &Value) -> Self {
        self.with(&json!({"metadata": {"labels": labels}}))
    }

    fn generated(self, prefix: &str) -> Self {
        self.with(&json!({"metadata": {"generateName": prefix, "name": generated_name(prefix)}}))
    }

    fn list(&self, pointer: &str) -> Vec<Value> {
        items(self.0.pointer(pointer).unwrap_or_default()).to_vec()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn job_pod(template: &Value, spec: &Value, name: &str, uid: &str) -> Pod {
    const INDEX: &str = "batch.kubernetes.io/job-completion-index";
    let mut pod = Pod::owned(template, "batch/v1", "Job", name, uid);
    let mut finalizers = pod.list("/metadata/finalizers");
    finalizers.push("batch.kubernetes.io/job-tracking".into());
    pod = pod.with(&json!({"metadata": {"finalizers": finalizers}}));
    if spec["manualSelector"] != true {
        pod = pod.labelled(&json!({
            "batch.kubernetes.io/controller-uid": uid, "controller-uid": uid,
            "batch.kubernetes.io/job-name": name, "job-name": name,
        }));
    }
    if spec["completionMode"] != "Indexed" {
        return pod;
    }
    let field = json!({"apiVersion": "v1", "fieldPath": format!("metadata.labels['{INDEX}']")});
    let variable = json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": {"fieldRef": field}});
    for list in ["/spec/initContainers", "/spec/containers"] {
        for container in pod
            .0
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let mut env = items(&container["env"]).to_vec();
            if !env.iter().any(|given| given["name"] == variable["name"]) {
                env.push(variable.clone());
                json_patch::merge(container, &json!({"env": env}));
            }
        }
    }
    let mut annotations = json!({INDEX: "0"});
    if spec["backoffLimitPerIndex"].is_number() {
        annotations["batch.kubernetes.io/job-index-failure-count"] = "0".into();
    }
    // A long name is cut before the index, so that the index stays in it.
    let short: String = name.chars().take(MAX_PREFIX - "-0-".len()).collect();
    pod.generated(&format!("{short}-0-"))
        .labelled(&json!({INDEX: "0"}))
        .with(&json!({"metadata": {"annotations": annotations}, "spec": {"hostname": format!("{name}-0")}}))
}

fn daemon_pod(pod: Pod, metadata: &Value) -> Pod {
    let on_host_network = pod.0["spec"]["hostNetwork"] == true;
    let taints = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let network = on_host_network.then_some(("network-unavailable", "NoSchedule"));
    let mut tolerations = pod.list("/spec/tolerations");
    for (taint, effect) in taints.into_iter().chain(network) {
        let wanted = json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": effect});
        let is_same = |given: &&mut Value| {
            ["key", "operator", "effect"]
                .iter()
                .all(|it| given[it] == wanted[it])
        };
        match tolerations.iter_mut().find(is_same) {
            Some(given) => *given = wanted,
            None => tolerations.push(wanted),
        }
    }
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [NODE]}]});
    let affinity =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let generation = metadata["annotations"]["deprecated.daemonset.template.generation"].as_str();
    pod.labelled(&json!({"controller-revision-hash": HASH, "pod-template-generation": generation.unwrap_or("1")}))
        .with(&json!({"spec": {"tolerations": tolerations, "affinity": {"nodeAffinity": affinity}}}))
}

fn stateful_pod(pod: Pod, spec: &Value, set: &str) -> Pod {
    let ordinal = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    let name = format!("{set}-{ordinal}");
    let claims = items(&spec["volumeClaimTemplates"])
        .iter()
        .filter_map(|claim| claim["metadata"]["name"].as_str());
    let mut volumes: Vec<_> = (claims.clone())
        .map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}}))
        .collect();
    let given = pod.list("/spec/volumes").into_iter();
    volumes.extend(given.filter(|volume| !claims.clone().any(|claim| volume["name"] == claim)));
    let labels = json!({
        "apps.kubernetes.io/pod-index": ordinal.to_string(),
        "controller-revision-hash": format!("{set}-{HASH}"),
        "statefulset.kubernetes.io/pod-name": name,
    });
    let subdomain = spec["serviceName"].as_str().filter(|name| !name.is_empty());
    let volumes = Some(volumes).filter(|volumes| !volumes.is_empty());
    pod.with(&json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"hostname": name, "subdomain": subdomain, "volumes": volumes},
    }))
}
