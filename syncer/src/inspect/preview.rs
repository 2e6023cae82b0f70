//! Shows a tenant's manifest as the host would get it, without any cluster.

use jiff::Timestamp;
use patch_rules::{Inputs, Kind, Trace, Translation};
use serde_json::{Value, json};

use crate::{
    Error, Planner,
    api::*,
    controllers::pod::{ClusterState, Snapshot, translate},
};

/// Holds what [`Planner::preview`] makes of a pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// Holds the host pod before the rules, and the objects that the rules read.
    pub translation: Translation,
    /// This is the host pod after the rules.
    pub host_pod: Value,
    /// Says what the rules did, and whether a rule refuses the pod.
    pub trace: Trace,
    /// Says why the syncer itself refuses the pod, as for a runtime class that is not allowed.
    pub refusal: Option<String>,
}

/// Describes two clusters that are empty, except for the pod's namespace.
struct InNamespace<'a>(&'a Value);

impl ClusterState for InNamespace<'_> {
    fn namespace(&self, _: &str) -> Option<Value> {
        Some(self.0.clone())
    }
}

impl Planner {
    /// Translates a pod's manifest and applies the rules, whether or not it would be refused.
    ///
    /// It fills in the names and the few defaults that the translation reads. No admission plugin
    /// runs, and the host is taken to have no Services.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `pod` does not have the form of a pod.
    pub fn preview(&self, pod: &Value, namespace: Option<&Value>) -> Result<Preview, Error> {
        let invalid = |problem: &str| Error::Invalid {
            setting: "pod",
            problem: problem.into(),
        };
        if Pod::of(pod).spec().containers().is_empty() {
            return Err(invalid("it has no spec.containers"));
        }
        let (source, namespace) =
            as_stored(Pod::of(pod), AnyObject::of(namespace.unwrap_or_default()));
        let (key, cluster) = (Key::of(&source), InNamespace(&namespace));
        let snapshot = Snapshot::new(self, &cluster, &key, Some(&source), None, Timestamp::MAX);
        let desired =
            translate::to_host(&snapshot, Pod::of(&source), AnyObject::of(&namespace)).into_json();
        let mut host_pod = desired.clone();
        let inputs = Inputs::default().source(&source).namespace(&namespace);
        let target = self.target(Kind::Pod, Side::Host);
        let trace = self.rules.apply_with(&target, inputs, None, &mut host_pod);
        let refusal = translate::check(&snapshot, Pod::of(&source)).err();
        Ok(Preview {
            translation: Translation::new(source, namespace, desired),
            host_pod,
            trace,
            refusal,
        })
    }
}

/// Returns the pod and its Namespace, with the fields that an API server would fill in.
fn as_stored(pod: &Pod, namespace: &AnyObject) -> (Value, Value) {
    let names = [pod.namespace(), namespace.name()];
    let name = names.into_iter().find(|name| !name.is_empty());
    let name = name.unwrap_or("default");
    let mut stored = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "pod", "namespace": name, "uid": "00000000-0000-0000-0000-000000000000"},
        "spec": {
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "serviceAccountName": "default",
        },
    });
    json_patch::merge(&mut stored, pod.json());
    default_requests_to_limits(&mut stored);
    // A create cannot carry ephemeral containers.
    Pod::of_mut(&mut stored)
        .spec_mut()
        .take(PodSpec::EPHEMERAL_CONTAINERS);
    let mut own = json!({"metadata": namespace.metadata().json()});
    let identity = json!({"name": name, "labels": {"kubernetes.io/metadata.name": name}});
    json_patch::merge(&mut own, &json!({"metadata": identity}));
    (stored, own)
}

/// An API server does this before any rule sees the pod, so a rule's default request does not apply there.
fn default_requests_to_limits(pod: &mut Value) {
    for list in ["/spec/initContainers", "/spec/containers"] {
        for container in pod
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let resources = &container["resources"];
            let mut requests = resources["limits"].clone();
            if requests.is_object() {
                if resources["requests"].is_object() {
                    json_patch::merge(&mut requests, &resources["requests"]);
                }
                json_patch::merge(container, &json!({"resources": {"requests": requests}}));
            }
        }
    }
}
