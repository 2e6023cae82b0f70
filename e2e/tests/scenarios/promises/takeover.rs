//! Today's binary takes over what a release stored: it restarts no pod, and rewrites nothing.
//!
//! `record_release.yaml` has the objects that the release was given.

use e2e::object::{
    condition, exit_code, holds, is_terminating, items, name, path, phase, text, uid,
};
use e2e::{Permissions, PlaneOptions, Pod, Request, Stage, Tenant};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::release::{Release, container};

/// A copy, or the record of the pairing.
fn gets_an_owner(object: &Value) -> bool {
    object["metadata"]["annotations"]["pod-syncer/content"].is_string()
        || object["data"]["virtualUID"].is_string()
}

#[tokio::test]
async fn what_a_release_stored_is_taken_over_with_no_write_and_stays_in_sync() {
    for release in Release::with("objects.json") {
        let upgrade = Upgrade::start(&release).await;

        upgrade.takes_the_lease().await;
        upgrade.writes_nothing().await;

        upgrade.status_flows().await;
        upgrade.edits_flow().await;
        upgrade.mounts_follow().await;
        upgrade.nodes_follow().await;
        upgrade.new_pods_run().await;
        // The first release had neither compact pods nor replaced ones.
        if release.version != "0.1.0" {
            upgrade.a_compact_pods_edits_flow().await;
            upgrade.a_replacement_goes_on().await;
        }
        upgrade.tenant.comes_to_rest().await;
        upgrade.restarted_no_pod();
        upgrade.deletions_flow().await;
    }
}

struct Upgrade {
    tenant: Tenant,
    /// What the release left on the host.
    recorded: Vec<Value>,
}

impl Upgrade {
    /// Starts today's binary on the recording, with the released chart's variables.
    async fn start(release: &Release) -> Self {
        let recording: Value = serde_json::from_str(&release.read("objects.json")).unwrap();
        // Servers of another version store other fields, and controllers would publish a new
        // `kube-root-ca.crt`. Either would call for writes that no upgrade causes.
        let bare = PlaneOptions::bare(text(&recording["kubernetes"]).parse().unwrap());
        let mut host = bare.clone();
        host.scheduler = true;
        let stage = Stage::own(host, bare).await;
        let tenant = stage.tenant_named("shop").await;
        stage.kubelet().remove_node("node-b").await;

        let recording: Value =
            serde_json::from_str(&release.read_for(&stage, "objects.json")).unwrap();
        let mut recorded = items(&recording["host"]).to_vec();
        keep_tokens_fresh(&mut recorded, time(&recording["recordedAt"]));
        stage.remove_vclusters_objects().await;
        stage.host().restore(&recorded).await;
        stage
            .virtual_cluster()
            .restore(items(&recording["virtual"]))
            .await;

        stage.grant(&Permissions::least().with_leases()).await;
        let container = container(&release.rendered("values"));
        stage.launch().env_of(&container).start().await;
        Self { tenant, recorded }
    }

    fn recorded(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.recorded.iter().filter(move |it| it["kind"] == kind)
    }

    /// The host's copy of a ConfigMap or Secret, or a pod's token Secret.
    fn made_for(&self, kind: &str, source: &str) -> String {
        let source = format!("shop/{source}");
        let is_it = |it: &&Value| it["metadata"]["annotations"]["pod-syncer/source"] == source;
        path(self.recorded(kind).find(is_it).unwrap())
    }

    async fn pod(&self, name: &str) -> Pod {
        let path = self.tenant.path(&format!("pods/{name}"));
        self.tenant.pod_of(&self.tenant.api().get(&path).await)
    }

    /// Two releases that used different Leases would both write during a rolling update.
    async fn takes_the_lease(&self) {
        let held = self.recorded("Lease").next().unwrap();
        let holder = |lease: &Value| lease["spec"]["holderIdentity"].clone();
        let is_taken = |lease: &Value| holder(lease) != holder(held);
        let host = self.tenant.host();
        let taken = host.until(&path(held), "is taken over", is_taken).await;
        assert_eq!(uid(&taken), uid(held));
        self.tenant.syncer().shows("pod_syncer_leader", true).await;
    }

    async fn writes_nothing(&self) {
        let says_why = |pod: &Value| condition(pod, "PodScheduled")["reason"] == "PodRefused";
        self.pod("refused").await.until("says why", says_why).await;
        self.tenant.is_quiet().await;
        for write in self.tenant.writes() {
            assert!(self.is_harmless(&write).await, "the upgrade wrote: {write}");
        }
        let (stage, host) = (self.tenant.stage(), self.tenant.host());
        let service = host.get(&stage.host_path("services/vc")).await;
        let is_owned = |it: &Value| it["metadata"]["ownerReferences"][0]["uid"] == uid(&service);
        for before in self.recorded.iter().filter(|it| gets_an_owner(it)) {
            let now = host.until(&path(before), "has an owner", is_owned).await;
            assert_eq!(now["data"], before["data"]);
        }
    }

    /// Whether the write only adds what the release did not have: a node's Lease, a namespace's
    /// ConfigMap of service links, the reason on a pod that has no host pod, or an owner. A question
    /// about permissions is harmless too.
    async fn is_harmless(&self, write: &Request) -> bool {
        let is_its =
            |it: &Value| path(it).ends_with(&format!("/{}/{}", write.resource, write.name));
        if write.verb == "update"
            && self
                .recorded
                .iter()
                .any(|it| gets_an_owner(it) && is_its(it))
        {
            return true;
        }
        if write.resource == "pods/status" && write.name == "refused" {
            return true;
        }
        if write.verb != "create" || write.resource.starts_with("pods") {
            return false;
        }
        if write.namespace == "kube-node-lease" || write.resource.starts_with("selfsubject") {
            return true;
        }
        let stage = self.tenant.stage();
        let created = stage.host_path(&format!("configmaps/{}", write.name));
        (write.resource == "configmaps" && write.namespace == stage.host_namespace())
            && stage.host().get(&created).await["metadata"]["annotations"]["pod-syncer/links"]
                .is_string()
    }

    async fn status_flows(&self) {
        let web = self.pod("web").await;
        web.probe(false).await;
        web.until("is unready", |pod| !holds(pod, "Ready")).await;

        // Only the stored marks tell whose each of these two conditions is.
        let removal = json!({"type": "example.com/attached", "$patch": "delete"});
        let lowered = json!({"type": "example.com/registered", "status": "False"});
        for (plane, path, change) in [
            (self.tenant.host(), web.host_path(), removal),
            (self.tenant.api(), web.path(), lowered),
        ] {
            let patch = json!({"status": {"conditions": [change]}});
            let path = format!("{path}/status");
            plane.strategic_patch(&path, &patch).await;
        }
        web.until("has lost the host's condition", |pod| {
            condition(pod, "example.com/attached").is_null()
        })
        .await;
        web.host_until("has the tenant's condition", |pod| {
            condition(pod, "example.com/registered")["status"] == "False"
        })
        .await;

        let is_about_web =
            |event: &&Value| text(&event["involvedObject"]["name"]).starts_with("web-");
        let event = self.recorded("Event").find(is_about_web).unwrap();
        let shown = web.event("Scheduled").await;
        let series = json!({"count": 2, "lastObservedTime": format!("{:.6}", Timestamp::now())});
        let again = json!({"series": series});
        self.tenant.host().patch(&path(event), &again).await;
        let api = self.tenant.api();
        api.until(&path(&shown), "counts 2", |event| event["count"] == 2)
            .await;
    }

    async fn edits_flow(&self) {
        let web = self.pod("web").await;
        let metadata =
            json!({"labels": {"tier": null}, "annotations": {"example.com/note": "second"}});
        web.edit(json!({"metadata": metadata})).await;
        let host_pod = web.host_until("has the edit", |pod| {
            let for_downward_api = text(&pod["metadata"]["annotations"]["pod-syncer/annotations"]);
            pod["metadata"]["labels"]["tier"].is_null()
                && for_downward_api.contains(r#"example.com/note="second""#)
        });
        let labels = &host_pod.await["metadata"]["labels"];
        assert_eq!(labels["host.example.com/injected"], "yes");
    }

    async fn mounts_follow(&self) {
        for (kind, plural, source, value) in [
            ("ConfigMap", "configmaps", "settings", "blue"),
            ("Secret", "secrets", "password", "Ymx1ZQ=="),
        ] {
            let path = self.tenant.path(&format!("{plural}/{source}"));
            let change = json!({"data": {"colour": value}});
            self.tenant.api().patch(&path, &change).await;
            let has_it = |copy: &Value| copy["data"]["colour"] == value;
            let copy = self.made_for(kind, source);
            self.tenant.host().until(&copy, "follows", has_it).await;
        }

        // Running pods mount this Secret, so a renewal must go to the same name and keys.
        let (host, tokens) = (self.tenant.host(), self.made_for("Secret", "web"));
        let due = json!({"metadata": {"annotations": {RENEW_AT: "2000-01-01T00:00:00Z"}}});
        let old = host.patch(&tokens, &due).await;
        host.until(&tokens, "is renewed", |new| {
            let mut keys = old["data"].as_object().unwrap().iter();
            keys.all(|(key, token)| new["data"].get(key).is_some_and(|new| new != token))
        })
        .await;
    }

    async fn nodes_follow(&self) {
        let (host, api) = (self.tenant.host(), self.tenant.api());
        let node = "/api/v1/nodes/node-a";
        let removal = json!({
            "metadata": {"labels": {"host.example.com/pool": null}},
            "spec": {"taints": null},
        });
        host.patch(node, &removal).await;
        let node = api.until(node, "has lost the host's label and taint", |node| {
            node["metadata"]["labels"]["host.example.com/pool"].is_null()
                && node["spec"]["taints"].is_null()
        });
        let csi_node = "/apis/storage.k8s.io/v1/csinodes/node-a";
        host.patch(csi_node, &json!({"spec": {"drivers": []}}))
            .await;
        let csi_node = api.until(csi_node, "has lost its driver", |csi_node| {
            items(&csi_node["spec"]["drivers"]).is_empty()
        });
        for mirrored in [node.await, csi_node.await] {
            let labels = &mirrored["metadata"]["labels"];
            assert_eq!(labels["tenant.example.com/rack"], "7", "{mirrored}");
        }
    }

    async fn new_pods_run(&self) {
        self.tenant.running_pod("new").await;
        let gated = self.pod("gated").await;
        gated.edit(json!({"spec": {"schedulingGates": null}})).await;
        gated.runs().await;
    }

    /// Only the packed record tells that the label was the tenant's, and so may be removed.
    async fn a_compact_pods_edits_flow(&self) {
        let pod = self.pod("compact").await;
        let sent = pod.on_host().await["metadata"]["annotations"]["pod-syncer/sent"].take();
        assert!(text(&sent).contains("packed"), "{sent}");
        pod.edit(json!({"metadata": {"labels": {"tier": null}}}))
            .await;
        let is_edited = |it: &Value| it["metadata"]["labels"]["tier"].is_null();
        pod.host_until("has the edit", is_edited).await;
    }

    /// Only its mark tells that the end of its host pod is not the end of this pod.
    async fn a_replacement_goes_on(&self) {
        let pod = self.pod("replaced").await;
        let mark = &pod.get().await["metadata"]["annotations"]["pod-syncer/replacing"];
        assert_eq!(mark, uid(&pod.on_host().await));
        let release = json!({"metadata": {"finalizers": null}});
        self.tenant.host().patch(&pod.host_path(), &release).await;
        pod.edit(json!({"spec": {"schedulingGates": null}})).await;
        pod.runs().await;
    }

    fn restarted_no_pod(&self) {
        let history = self.tenant.host_history().changes();
        for old in self.recorded("Pod").filter(|pod| !is_terminating(pod)) {
            let was_gated = !old["spec"]["schedulingGates"].is_null();
            for change in history.iter().filter(|it| name(&it.object) == name(old)) {
                let new = &change.object;
                assert!(!change.deleted && uid(new) == uid(old), "replaced: {new}");
                assert!(was_gated || new["spec"] == old["spec"], "changed: {new}");
            }
        }
    }

    async fn deletions_flow(&self) {
        let web = self.pod("web").await;
        web.edit(json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}))
            .await;
        web.host_until("has the image that the tenant chose", |pod| {
            pod["spec"]["containers"][0]["image"] == "app:2"
        })
        .await;
        web.delete().await;
        web.goes().await;
        web.goes_from_host().await;
        let copy = self.made_for("ConfigMap", "settings");
        self.tenant.host().until_gone(&copy).await;

        // Only its mark keeps a pod that ran from getting a second host pod, and leads to its outcome.
        let db = self.pod(DB).await;
        self.tenant.syncer().stop().await;
        db.evict_on_host().await;
        db.goes_from_host().await;
        self.tenant.syncer().restart().await;
        let last = db.goes().await;
        assert_eq!((phase(&last), exit_code(&last)), ("Failed", Some(143)));
        assert_eq!(db.host_pod_count(), 1);
    }
}

const DB: &str = "db-with-a-name-so-long-that-its-host-name-is-shortened-0";
const RENEW_AT: &str = "pod-syncer/renew-at";

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// Gives each token Secret as long until its renewal as it had when it was recorded.
fn keep_tokens_fresh(objects: &mut [Value], recorded_at: Timestamp) {
    let age = Timestamp::now().duration_since(recorded_at);
    for object in objects {
        let annotations = object.pointer_mut("/metadata/annotations");
        if let Some(renew_at) = annotations.and_then(|all| all.get_mut(RENEW_AT)) {
            *renew_at = format!("{:.0}", time(renew_at) + age).into();
        }
    }
}
