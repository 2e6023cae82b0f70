//! Random pods, drawn from the host's own Pod schema.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::case::{Case, Story};
use super::untried::dropped_fields;
use crate::Api;
use crate::object::{items, merged, pod, text};

/// How many fields are tried on each pod. Those that the host accepts and stores stay.
const TRIES: usize = 60;

/// Fields that no random value makes sense for, or that reach beyond the pod.
const NEVER: &str = "name image imagePullPolicy command args activeDeadlineSeconds \
    livenessProbe readinessProbe startupProbe lifecycle restartPolicyRules nodeName schedulerName \
    privileged hostPID hostIPC ports hostUsers namespaceSelector ephemeralContainers \
    resourceClaims claims volumeDevices mountPropagation localhostProfile seLinuxOptions os \
    nodeSelector schedulingGates hostPath terminationGracePeriodSeconds runAsNonRoot medium \
    requiredDuringSchedulingIgnoredDuringExecution volumeMounts containers initContainers volumes \
    gmsaCredentialSpecName";

/// The volumes that need nothing but the cluster.
const VOLUMES: [&str; 5] = [
    "configMap",
    "secret",
    "downwardAPI",
    "projected",
    "emptyDir",
];

/// Values for the fields whose schema says only `string` or `integer`, by their names. A name that
/// refers to an object is always `settings`.
fn samples(field: &str) -> Value {
    match field {
        "fieldPath" => json!([
            "metadata.name",
            "metadata.namespace",
            "metadata.uid",
            "metadata.labels",
            "metadata.labels['app']",
            "metadata.annotations['note']",
            "spec.nodeName",
            "spec.serviceAccountName",
            "status.podIP",
            "status.hostIP"
        ]),
        "resource" => json!(["limits.cpu", "requests.memory", "limits.memory"]),
        "apiVersion" => json!(["v1"]),
        "containerName" => json!(["app"]),
        "name" | "secretName" | "serviceAccountName" | "serviceAccount" => json!(["settings"]),
        "key" => json!(["a", "b"]),
        "value" => json!(["1", "$(a)", "x y"]),
        "ip" | "nameservers" => json!(["192.0.2.7"]),
        "add" | "drop" => json!(["NET_RAW", "CHOWN"]),
        "workingDir" => json!(["/tmp", "/dev/shm/x"]),
        "terminationMessagePath" => json!(["/last", "/dev/shm/y"]),
        "mode" | "defaultMode" => json!([0o400, 0o440, 0o644, 0o755]),
        "expirationSeconds" => json!([600, 7200]),
        "weight" | "maxSkew" => json!([1, 50]),
        // A CPU limit alone is also the request, and a few such pods would fill a small node.
        "resources" => json!([
            {"requests": {"cpu": "5m"}},
            {"requests": {"memory": "16Mi"}},
            {"limits": {"memory": "64Mi"}},
            {"limits": {"cpu": "200m"}, "requests": {"cpu": "5m"}},
            {"limits": {"cpu": "100m", "memory": "64Mi"}, "requests": {"cpu": "5m"}},
        ]),
        // The node would reject a pod with any other value of these two.
        "sysctls" => json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "80"}]),
        "appArmorProfile" => json!([{"type": "Unconfined"}]),
        "divisor" => json!(["1", "1m", "1Mi"]),
        "sizeLimit" => json!(["8Mi"]),
        "topologyKey" => json!(["kubernetes.io/hostname"]),
        _ => Value::Null,
    }
}

struct Draw<'a> {
    schemas: &'a Value,
    rng: Rng,
}

impl<'a> Draw<'a> {
    /// The schema that a property stands for.
    fn resolved(&self, schema: &'a Value) -> &'a Value {
        let reference = schema.get("allOf").map_or(schema, |all| &all[0]);
        match text(&reference["$ref"]).rsplit_once('/') {
            Some((_, name)) => &self.schemas[name],
            None => schema,
        }
    }

    fn of_type(&self, name: &str) -> &'a Value {
        &self.schemas[format!("io.k8s.api.core.v1.{name}")]
    }

    fn pick(&mut self, values: &Value) -> Option<Value> {
        self.rng.choice(items(values)).cloned()
    }

    fn value(&mut self, field: &str, schema: &'a Value) -> Value {
        let schema = self.resolved(schema);
        if schema["type"] == "array" {
            return json!([self.value(field, &schema["items"])]);
        }
        if let Some(value) = (self.pick(&schema["enum"])).or_else(|| self.pick(&samples(field))) {
            return value;
        }
        match text(&schema["type"]) {
            "boolean" => json!(self.rng.bool()),
            "integer" => json!([0, 1000, 2000][self.rng.usize(..3)]),
            "string" => json!(format!("w{}", self.rng.u8(..4))),
            _ => {
                // What the schema requires, what it names another object by, and one field more.
                let mut fields = self.one_field(schema);
                let required = items(&schema["required"]).iter().map(text);
                for field in required.chain(["name", "secretName"]) {
                    if let Some(schema) = schema["properties"].get(field) {
                        fields.insert(field.into(), self.value(field, schema));
                    }
                }
                fields.into()
            }
        }
    }

    fn one_field(&mut self, schema: &'a Value) -> Map<String, Value> {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let allowed = properties.filter(|(field, _)| !NEVER.split(' ').any(|no| no == *field));
        let chosen = self.rng.choice(allowed.collect::<Vec<_>>());
        let drawn = chosen.map(|(field, schema)| (field.clone(), self.value(field, schema)));
        drawn.into_iter().collect()
    }

    /// The pod with one more field, or one more mounted volume.
    fn grown(&mut self, mut pod: Value) -> Value {
        let spec = &mut pod["spec"];
        match self.rng.u8(..5) {
            0 => {
                let name = format!("v{}", items(&spec["volumes"]).len());
                let kind = VOLUMES[self.rng.usize(..VOLUMES.len())];
                let source = self.value(kind, &self.of_type("Volume")["properties"][kind]);
                join(spec, json!({"volumes": [{"name": name, kind: source}]}));
                let mount = json!({"name": name, "mountPath": format!("/{name}")});
                join(&mut spec["containers"][0], json!({"volumeMounts": [mount]}));
            }
            1 | 2 => join(spec, self.one_field(self.of_type("PodSpec")).into()),
            _ => {
                let field = self.one_field(self.of_type("Container"));
                join(&mut spec["containers"][self.rng.usize(..2)], field.into());
            }
        }
        pod
    }
}

/// Like a merge patch, but it adds to lists.
fn join(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            for (field, value) in more {
                join(into.entry(field).or_insert(Value::Null), value);
            }
        }
        (Value::Array(into), Value::Array(more)) => into.extend(more),
        (into, more) => *into = more,
    }
}

/// A case for each seed: a pod, and the objects that it may refer to.
pub(super) async fn cases(host: &Api, seeds: Range<u64>) -> Vec<Case> {
    let document = host.get("/openapi/v3/api/v1").await;
    host.ensure_service_account("default", "settings").await;
    let mut cases = Vec::new();
    for seed in seeds {
        let mut draw = Draw {
            schemas: &document["components"]["schemas"],
            rng: Rng::with_seed(seed),
        };
        // In a shared process namespace, tini would warn with its process ID.
        let env = json!([{"name": "TINI_SUBREAPER", "value": "1"}]);
        let sleeps =
            |name| json!({"name": name, "image": "app:1", "args": ["exec sleep inf"], "env": env});
        let start = json!({
            "metadata": {"labels": {"app": "drawn"}, "annotations": {"note": "a\n\"b\""}},
            "spec": {"containers": [sleeps("app"), sleeps("other")]},
        });
        let mut drawn = merged(pod("drawn"), &start);
        for _ in 0..TRIES {
            let grown = draw.grown(drawn.clone());
            let dry_run = "/api/v1/namespaces/default/pods?dryRun=All";
            let stored = host.try_post(dry_run, &grown).await;
            if stored.is_ok_and(|stored| dropped_fields(&grown, &stored).is_empty()) {
                drawn = grown;
            }
        }
        let named = |kind, more| {
            let object =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "settings"}});
            merged(object, &more)
        };
        let data = json!({"a": "one", "b": "two"});
        cases.push(Case {
            name: format!("random pod {seed}"),
            objects: vec![
                named("ServiceAccount", json!({})),
                named("ConfigMap", json!({"data": data})),
                named("Secret", json!({"stringData": data})),
                drawn,
            ],
            story: Story::default(),
            stand_ins: BTreeSet::new(),
        });
    }
    cases
}
