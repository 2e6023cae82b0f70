//! Stories of where pods go, which hold beside the harness's virtual cluster and beside vcluster.
//!
//! Each changes the two nodes and puts them back, so they take turns.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::object::{self, condition, host_name, is_terminating, merged, name, phase, text, uid};
use crate::{Api, History, Stage, eventually};

const A: &str = "/api/v1/nodes/node-a";
const B: &str = "/api/v1/nodes/node-b";

/// Two clusters whose syncer mirrors the scripted nodes `node-a` and `node-b`.
pub struct Scheduling<'a> {
    /// The virtual cluster.
    pub tenant: &'a Api,
    /// The host.
    pub host: &'a Api,
    /// Where the syncer puts pods.
    pub host_namespace: &'a str,
}

/// One story's virtual namespace.
struct Place<'a> {
    api: &'a Api,
    namespace: &'static str,
    pods: History,
}

impl Scheduling<'_> {
    /// What the tenant does to its nodes acts on its pods, whichever scheduler places them.
    pub async fn the_tenants_nodes_steer_its_pods(&self) {
        let on_host = [self.host.get(A).await, self.host.get(B).await];
        for node in [A, B] {
            let is_open = |node: &Value| node["spec"]["taints"].is_null();
            self.tenant.until(node, "is mirrored", is_open).await;
        }
        self.a_label_selects_its_node().await;
        self.a_drained_node_stays_empty().await;
        self.a_taint_evicts_each_pod_once().await;
        self.a_daemon_set_follows_a_label().await;
        assert_eq!([self.host.get(A).await, self.host.get(B).await], on_host);
    }

    /// What needs a scheduler in the virtual cluster.
    pub async fn the_tenants_scheduler_decides(&self) {
        self.neighbours_leave_less_room().await;
        self.a_host_port_is_taken_once().await;
        self.a_higher_priority_preempts().await;
    }

    async fn place(&self, namespace: &'static str) -> Place<'_> {
        self.tenant.create_namespace(namespace).await;
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        Place {
            api: self.tenant,
            namespace,
            pods: History::record(self.tenant, &pods).await,
        }
    }

    async fn label(&self, node: &str, labels: Value) {
        let patch = json!({"metadata": {"labels": labels}});
        self.tenant.patch(node, &patch).await;
    }

    /// Returns once the syncer has seen the change: it undoes a later one of the same watch.
    async fn change_spec(&self, node: &str, spec: Value) {
        self.tenant.patch(node, &json!({"spec": spec})).await;
        self.label(node, json!({"kubernetes.io/arch": null})).await;
        let is_undone = |node: &Value| node["metadata"]["labels"]["kubernetes.io/arch"].is_string();
        self.tenant
            .until(node, "has its label again", is_undone)
            .await;
    }

    async fn a_label_selects_its_node(&self) {
        let place = self.place("labels").await;
        let pod = place
            .pod("web", json!({"nodeSelector": {"disk": "ssd"}}))
            .await;
        place.waits(&pod, "affinity/selector").await;

        self.label(B, json!({"disk": "ssd"})).await;

        assert_eq!(place.runs(&pod).await, "node-b");
        let on_host = host_name("web", place.namespace, Stage::NAME);
        let on_host = format!("/api/v1/namespaces/{}/pods/{on_host}", self.host_namespace);
        let on_host = self.host.get(&on_host).await;
        assert_eq!(on_host["spec"]["nodeName"], "node-b");
        assert!(on_host["spec"]["nodeSelector"].is_null(), "{on_host}");
        self.label(B, json!({"disk": null})).await;
        place.clear().await;
    }

    async fn a_drained_node_stays_empty(&self) {
        let place = self.place("drain").await;
        self.change_spec(B, json!({"unschedulable": true})).await;
        place
            .set("ReplicaSet", json!({"replicas": 3}), json!({}))
            .await;
        let first = place.all_run_on("node-a", 3).await;

        self.change_spec(A, json!({"unschedulable": true})).await;
        for pod in &first {
            self.tenant.evict(&object::path(pod)).await;
        }

        let is_new = |pod: &Value| first.iter().all(|old| uid(old) != uid(pod));
        let replacement = place
            .pods
            .shows("a replacement is made", |it| is_new(&it.object));
        place.waits(&replacement.await, "nodes are available").await;
        self.change_spec(B, json!({"unschedulable": null})).await;
        place.all_run_on("node-b", 3).await;
        assert_eq!(place.count(), 6);
        self.change_spec(A, json!({"unschedulable": null})).await;
        place.clear().await;
    }

    async fn a_taint_evicts_each_pod_once(&self) {
        let place = self.place("taints").await;
        self.change_spec(B, json!({"unschedulable": true})).await;
        let tolerates = |seconds: u32| json!({"tolerations": [{"key": "mine", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]});
        let brief = place.pod("brief", tolerates(2)).await;
        let patient = place.pod("patient", tolerates(3600)).await;
        place.set("ReplicaSet", json!({}), json!({})).await;
        place.all_run_on("node-a", 3).await;
        self.change_spec(B, json!({"unschedulable": null})).await;

        let taint = json!({"key": "mine", "effect": "NoExecute"});
        self.change_spec(A, json!({"taints": [taint]})).await;

        self.tenant.until_gone(&object::path(&brief)).await;
        let has_moved =
            |pod: &Value| pod["spec"]["nodeName"] == "node-b" && phase(pod) == "Running";
        place
            .pods
            .shows("the replica has moved", |it| has_moved(&it.object))
            .await;
        self.change_spec(A, json!({"taints": null})).await;
        let cancelled = self.tenant.event(&patient, "TaintManagerEviction").await;
        assert!(
            text(&cancelled["message"]).contains("Cancelling"),
            "{cancelled}"
        );
        assert!(!is_terminating(
            &self.tenant.get(&object::path(&patient)).await
        ));
        assert_eq!(place.count(), 4);
        place.clear().await;
    }

    async fn a_daemon_set_follows_a_label(&self) {
        let place = self.place("daemons").await;
        let blue = json!({"nodeSelector": {"colour": "blue"}});
        place.set("DaemonSet", json!({}), blue).await;

        for (node, name) in [(A, "node-a"), (B, "node-b")] {
            self.label(node, json!({"colour": "blue"})).await;
            let agent = place.all_run_on(name, 1).await;
            self.label(node, json!({"colour": null})).await;
            self.tenant.until_gone(&object::path(&agent[0])).await;
        }
        assert_eq!(place.count(), 2);
        place.clear().await;
    }

    async fn neighbours_leave_less_room(&self) {
        let place = self.place("room").await;
        self.host.create_namespace("next-door").await;
        let has_cpu =
            |left: &'static str| move |node: &Value| node["status"]["allocatable"]["cpu"] == left;
        let neighbour = merged(
            asking(json!({"cpu": "3998500m"})),
            &json!({"nodeName": "node-a"}),
        );
        let neighbour = json!({"metadata": {"namespace": "next-door"}, "spec": neighbour});
        let neighbour = self
            .host
            .create(&merged(object::pod("large"), &neighbour))
            .await;
        self.tenant
            .until(A, "has less room", has_cpu("1500m"))
            .await;

        let one_cpu = merged(asking(json!({"cpu": "1"})), &on_node_a());
        assert_eq!(
            place.runs(&place.pod("fits", one_cpu.clone()).await).await,
            "node-a"
        );
        let second = place.pod("does-not", one_cpu).await;

        place.waits(&second, "Insufficient cpu").await;
        assert!(has_cpu("1500m")(&self.tenant.get(A).await));
        self.host.delete(&object::path(&neighbour)).await;
        assert_eq!(place.runs(&second).await, "node-a");
        self.tenant
            .until(A, "has all its room", has_cpu("4k"))
            .await;
        place.clear().await;
    }

    async fn a_host_port_is_taken_once(&self) {
        let place = self.place("ports").await;
        let at = |address: &str, protocol: &str| {
            let port = json!({"containerPort": 80, "hostPort": 8080, "hostIP": address, "protocol": protocol});
            let app = json!({"name": "app", "image": "app:1", "ports": [port]});
            merged(on_node_a(), &json!({"containers": [app]}))
        };
        for (name, spec) in [
            ("first", at("127.0.0.1", "TCP")),
            ("other-address", at("127.0.0.2", "TCP")),
            ("other-protocol", at("127.0.0.1", "UDP")),
        ] {
            place.runs(&place.pod(name, spec).await).await;
        }

        let any_address = place.pod("any-address", at("0.0.0.0", "TCP")).await;

        place.waits(&any_address, "free ports").await;
        place.clear().await;
    }

    async fn a_higher_priority_preempts(&self) {
        let place = self.place("preemption").await;
        let status = format!("{A}/status");
        let slots = |count: Value| json!({"status": {"capacity": {"example.com/slots": count}}});
        self.tenant.patch(&status, &slots(json!("2"))).await;
        for (name, value) in [("low", 1), ("middle", 2), ("high", 3)] {
            let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
            self.tenant.create(&class).await;
        }
        let of_class = async |class: &str| {
            let slot = json!({"limits": {"example.com/slots": "1"}});
            let app = json!({"name": "app", "image": "app:1", "resources": slot});
            let spec = json!({"priorityClassName": class, "containers": [app]});
            // Admission learns of a class a moment after it is made.
            let pod = merged(
                object::pod(class),
                &json!({"metadata": {"namespace": place.namespace}, "spec": spec}),
            );
            let pod = eventually("the class is known", async || {
                self.tenant.try_create(&pod).await.ok()
            })
            .await;
            place.runs(&pod).await;
            pod
        };
        let victims = [of_class("low").await, of_class("middle").await];

        for (class, victim) in ["high", "system-cluster-critical"].into_iter().zip(victims) {
            let winner = of_class(class).await;

            let is_its_end = |it: &crate::Change| it.deleted && uid(&it.object) == uid(&victim);
            let last = place.pods.shows("the victim has gone", is_its_end).await;
            assert_eq!(phase(&last), "Failed", "{last}");
            assert_eq!(
                condition(&last, "DisruptionTarget")["reason"],
                "PreemptionByScheduler"
            );
            let is_nominated = |pod: &Value| {
                uid(pod) == uid(&winner) && pod["status"]["nominatedNodeName"] == "node-a"
            };
            assert!(!place.pods.states(is_nominated).is_empty());
        }
        place.clear().await;
        self.tenant.patch(&status, &slots(Value::Null)).await;
        let has_none = |node: &Value| !node["status"].to_string().contains("example.com/slots");
        self.tenant.until(A, "has no slots", has_none).await;
    }
}

fn on_node_a() -> Value {
    json!({"nodeSelector": {"kubernetes.io/hostname": "node-a"}})
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "resources": {"requests": requests}}]})
}

impl Place<'_> {
    async fn pod(&self, name: &str, spec: Value) -> Value {
        let pod = json!({"metadata": {"namespace": self.namespace}, "spec": spec});
        self.api.create(&merged(object::pod(name), &pod)).await
    }

    async fn set(&self, kind: &str, more: Value, pod_spec: Value) {
        let labels = json!({"app": "set"});
        let template =
            json!({"metadata": {"labels": labels}, "spec": merged(asking(json!({})), &pod_spec)});
        let spec = merged(
            json!({"selector": {"matchLabels": labels}, "template": template}),
            &more,
        );
        let metadata = json!({"name": "set", "namespace": self.namespace});
        let set =
            json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec});
        self.api.create(&set).await;
    }

    /// Waits until the pod runs, and returns its node.
    async fn runs(&self, pod: &Value) -> String {
        let (path, runs) = (self.path_of(pod), |pod: &Value| phase(pod) == "Running");
        text(&self.api.until(&path, "runs", runs).await["spec"]["nodeName"]).into()
    }

    async fn waits(&self, pod: &Value, why: &str) {
        let says_why = |pod: &Value| {
            let scheduled = condition(pod, "PodScheduled");
            scheduled["reason"] == "Unschedulable" && text(&scheduled["message"]).contains(why)
        };
        self.api
            .until(&self.path_of(pod), &format!("says {why:?}"), says_why)
            .await;
    }

    fn path_of(&self, pod: &Value) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.namespace, name(pod))
    }

    /// Waits until the namespace has just that many pods, all running on that node.
    async fn all_run_on(&self, node: &str, count: usize) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{}/pods", self.namespace);
        let is_there = |pod: &Value| phase(pod) == "Running" && pod["spec"]["nodeName"] == node;
        eventually(&format!("{count} pods run on {node}"), async || {
            let pods = self.api.list(&path).await;
            (pods.len() == count && pods.iter().all(is_there)).then_some(pods)
        })
        .await
    }

    /// How many pods there have ever been.
    fn count(&self) -> usize {
        let states = self.pods.states(|_| true);
        BTreeSet::from_iter(states.iter().map(uid)).len()
    }

    async fn clear(&self) {
        let namespace = self.namespace;
        for sets in ["replicasets", "daemonsets"] {
            self.api
                .delete(&format!("/apis/apps/v1/namespaces/{namespace}/{sets}"))
                .await;
        }
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        eventually("the story's pods are gone", async || {
            self.api.delete(&pods).await;
            self.api.list(&pods).await.is_empty().then_some(())
        })
        .await;
    }
}
