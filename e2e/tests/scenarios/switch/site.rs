//! A host namespace with a vcluster's workload in it, whose pods are made by the real controllers and never run.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use e2e::helm::Helm;
use e2e::object::{self, items, merged, text};
use e2e::{ControlPlane, Migration, Stage, eventually};
use serde_json::{Value, json};

use crate::doctor::Report;

pub const IMAGE: &str = "registry.example.com/pod-syncer:1";

pub struct Site {
    stage: Arc<Stage>,
    namespace: String,
    pub migration: Migration,
}

/// Makes the parts of what vcluster's chart 0.36 renders from these values that admission looks at.
fn workload(namespace: &str, values: &Value) -> Value {
    let defaults = json!({
        "distro": {"k8s": {"resources": {
            "requests": {"cpu": "40m", "memory": "64Mi"},
            "limits": {"cpu": "100m", "memory": "256Mi"},
        }}},
        "statefulSet": {
            "resources": {
                "requests": {"cpu": "200m", "memory": "256Mi", "ephemeral-storage": "1Gi"},
                "limits": {"memory": "4Gi", "ephemeral-storage": "10Gi"},
            },
            "security": {"containerSecurityContext": {"allowPrivilegeEscalation": false, "runAsUser": 0, "runAsGroup": 0}},
            "highAvailability": {"replicas": 1},
        },
    });
    let plane = merged(defaults, &values["controlPlane"]);
    let (k8s, set) = (&plane["distro"]["k8s"], &plane["statefulSet"]);
    let own = json!({
        "name": "syncer",
        "image": "ghcr.io/loft-sh/vcluster-pro:0.36.1",
        "resources": set["resources"],
        "securityContext": set["security"]["containerSecurityContext"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let init = json!({
        "name": "kubernetes",
        "image": "ghcr.io/loft-sh/kubernetes:v1.36.0",
        "resources": k8s["resources"],
        "securityContext": k8s["securityContext"],
    });
    let labels = json!({"app": "vcluster", "release": "vc"});
    let mut volumes = items(&set["persistence"]["addVolumes"]).to_vec();
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}});
    let mut kind = json!({"kind": "StatefulSet", "spec": {
        "serviceName": "vc-headless",
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }});
    if set["persistence"]["volumeClaim"]["enabled"] == false {
        volumes.push(json!({"name": "data", "emptyDir": {}}));
        let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        kind = json!({"kind": "Deployment", "spec": {"strategy": strategy}});
    }
    let template = json!({
        "metadata": {"labels": labels, "annotations": set["pods"]["annotations"]},
        "spec": {
            "nodeSelector": set["scheduling"]["nodeSelector"],
            "securityContext": set["security"]["podSecurityContext"],
            "initContainers": [init],
            "containers": ([&[own], items(&set["sidecarContainers"])].concat()),
            "volumes": volumes,
        },
    });
    let replicas = &set["highAvailability"]["replicas"];
    let common = json!({
        "apiVersion": "apps/v1",
        "metadata": {"name": "vc", "namespace": namespace, "labels": {"chart": "vcluster-0.36.1"}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    });
    merged(kind, &common)
}

impl Site {
    /// Runs vcluster's workload with these values, and runs `migrate` on them.
    pub async fn new(name: &str, values: &str, flags: &[&str]) -> Self {
        let (stage, namespace) = (Stage::shared().await, format!("switch-{name}"));
        let mut values: Value = serde_saphyr::from_str(values).unwrap();
        // No node has this label, so the pods take no room from other scenarios.
        values["controlPlane"]["statefulSet"]["scheduling"] =
            json!({"nodeSelector": {"pool": "none"}});
        stage.host().create_namespace(&namespace).await;
        stage
            .host()
            .ensure_service_account(&namespace, "default")
            .await;
        let site = Self {
            migration: Migration::of(&values, IMAGE, flags).unwrap(),
            stage,
            namespace,
        };
        let workload = site
            .host()
            .create(&workload(&site.namespace, &values))
            .await;
        let has_all = |pods: &Value| workload["spec"]["replicas"] == items(&pods["items"]).len();
        site.host()
            .until(&site.path("pods"), "exist", has_all)
            .await;
        site
    }

    pub fn host(&self) -> &ControlPlane {
        self.stage.host()
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    async fn create(&self, kind: &str, spec: Value) -> Value {
        let metadata = json!({"name": "tenant", "namespace": self.namespace});
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec});
        self.host().create(&object).await
    }

    /// Adds a LimitRange with these items, and has vcluster's pod made anew under it.
    pub async fn limit(&self, limits: &str) {
        let limits: Value = serde_saphyr::from_str(limits).unwrap();
        self.create("LimitRange", json!({"limits": limits})).await;
        self.restart().await;
    }

    /// This shows that the host admits vcluster's pod as it is.
    pub async fn restart(&self) {
        let path = self.path("pods/vc-0");
        let old = self.host().get(&path).await;
        self.host().delete(&path).await;
        let is_new = |pod: &Value| object::uid(pod) != object::uid(&old);
        self.host().until(&path, "is made anew", is_new).await;
    }

    /// Adds a quota that has no room left for any of these resources.
    pub async fn fill_quota(&self, resources: &str) {
        let hard = Value::from_iter(resources.split_whitespace().map(|name| (name, "1P")));
        let path = object::path(&self.create("ResourceQuota", json!({"hard": hard})).await);
        let count = resources.split_whitespace().count();
        let is_counted = |it: &Value| {
            it["status"]["used"]
                .as_object()
                .is_some_and(|used| used.len() == count)
        };
        let quota = self.host().until(&path, "is counted", is_counted).await;
        self.set_quota(&quota["status"]["used"]).await;
    }

    async fn set_quota(&self, hard: &Value) {
        let path = self.path("resourcequotas/tenant");
        let quota = self
            .host()
            .patch(&path, &json!({"spec": {"hard": hard}}))
            .await;
        let holds = |it: &Value| it["status"]["hard"] == quota["spec"]["hard"];
        self.host().until(&path, "is in force", holds).await;
    }

    /// Applies each fix of the form "Raise RESOURCE in the quota tenant to AMOUNT or more."
    pub async fn raise_quota(&self, fixes: &[String]) {
        let hard = fixes.iter().map(|fix| {
            let words = Vec::from_iter(fix.split(' '));
            assert_eq!([words[0], words[5]], ["Raise", "tenant"], "{fix}");
            (words[1], words[7])
        });
        self.set_quota(&Value::from_iter(hard)).await;
    }

    /// Has the host refuse each pod of which a container, `c`, fails this CEL expression. As on OpenShift,
    /// an administrator is exempt.
    pub async fn require(&self, expression: &str) {
        let name = &self.namespace;
        let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
        // This goes by name, because these servers' controllers are in the administrators' group too.
        let is_admin = "request.userInfo.username == 'operator'";
        let policy = json!({
            "matchConstraints": {
                "resourceRules": [pods],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            },
            "validations": [
                {"expression": "object.metadata.name != 'probe'", "message": "in force"},
                {"expression": format!("{is_admin} || object.spec.containers.all(c, {expression})"), "message": "the host's policy"},
            ],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        self.host()
            .create(&object("ValidatingAdmissionPolicy", policy))
            .await;
        self.host()
            .create(&object("ValidatingAdmissionPolicyBinding", binding))
            .await;
        eventually("the policy is in force", async || {
            let (path, pod) = (self.path("pods?dryRun=All"), object::pod("probe"));
            let refusal = self.host().try_post(&path, &pod).await.err()?;
            refusal.to_string().contains("in force").then_some(())
        })
        .await;
    }

    /// Changes `pod-syncer.yaml`, and runs `migrate` again.
    pub fn edit_ours(&self, patch: &Value) {
        let mut ours = self.migration.values(Migration::OURS);
        for (key, value) in patch.as_object().unwrap() {
            ours[key] = merged(ours[key].take(), value);
        }
        fs::write(self.migration.file(Migration::OURS), ours.to_string()).unwrap();
        self.migration.upgrade(IMAGE, &[]).unwrap();
    }

    /// Runs `doctor` as an administrator of the host, and returns what it found about the switch's own pods.
    async fn findings(&self) -> Vec<Value> {
        let mut launch = self.stage.launch();
        launch.host_namespace = self.namespace.clone();
        launch.host =
            (self.host()).certified_user("operator", "system:masters", Duration::from_hours(1));
        launch.write_kubeconfigs();
        // These checks need no virtual cluster, and without one `doctor` leaves out the slow ones.
        fs::write(launch.file("virtual.kubeconfig"), "{}").unwrap();
        let report = Report::of(&launch, &[&self.migration.flag(Migration::OURS)]).await;
        let own = ["vcluster-pod", "syncer-pod", "quota", "vcluster-chart"];
        let checks = items(&report.0["checks"]).iter();
        Vec::from_iter(
            checks
                .filter(|it| own.contains(&text(&it["check"])))
                .cloned(),
        )
    }

    /// Asserts that this check alone fails, and with these words. Returns its fixes.
    pub async fn doctor_fails(&self, check: &str, words: &str) -> Vec<String> {
        let mut findings = self.findings().await;
        findings.retain(|it| it["status"] != "ok");
        let is_expected = |it: &Value| it["check"] == check && it["status"] == "fail";
        assert!(findings.iter().all(is_expected), "{findings:#?}");
        assert!(json!(findings).to_string().contains(words), "{findings:#?}");
        Vec::from_iter(findings.iter().map(|it| text(&it["fix"]).to_owned()))
    }

    pub async fn apply_ours(&self) {
        let helm = Helm::on(self.host()).await.unwrap();
        let ours = self.migration.values(Migration::OURS);
        helm.install(&self.namespace, &ours).await.unwrap();
    }

    /// Asserts that `doctor` passes, and that the host then admits each pod of the switch. Returns the syncer's.
    pub async fn switches(&self) -> Value {
        let findings = self.findings().await;
        assert!(
            findings.iter().all(|it| it["status"] == "ok"),
            "{findings:#?}"
        );

        self.apply_ours().await;
        let workload = workload(&self.namespace, &self.migration.values(Migration::THEIRS));
        let template = &workload["spec"]["template"];
        (self.host().update(&object::path(&workload), |it| {
            it["spec"]["template"] = template.clone()
        }))
        .await;

        let is_switched =
            |pod: &Value| pod["metadata"]["annotations"]["pod-syncer/switched"] == "true";
        let has_syncer = |pod: &&Value| {
            items(&pod["spec"]["containers"])
                .iter()
                .any(|it| it["name"] == "pod-syncer")
        };
        let are_made = |pods: &Value| {
            let pods = items(&pods["items"]);
            pods.iter().any(is_switched) && pods.iter().find(has_syncer).is_some()
        };
        let pods = self
            .host()
            .until(&self.path("pods"), "are switched", are_made)
            .await;
        assert!(
            findings.iter().any(|it| it["check"] == "vcluster-pod"),
            "{findings:#?}"
        );
        items(&pods["items"])
            .iter()
            .find(has_syncer)
            .unwrap()
            .clone()
    }
}
