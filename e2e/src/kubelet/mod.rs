//! A kubelet that runs no containers, but writes what a real one writes, in the same order.

mod api;
mod node;
mod provisioner;
pub mod script;
mod status;
mod step;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

pub use self::api::KubeletApi;
pub use self::provisioner::Provisioner;
use self::status::{Draft, Setting, timestamp};
use self::step::Step;
use crate::object::{is_terminal, items, merged, path, phase, text, uid};
use crate::tasks::background::Task;
use crate::{Api, ControlPlane, Refusal, Version, Watch, eventually};

/// A real kubelet writes a pod's last status 0.2 to 0.9 s before it removes the pod.
const TEARDOWN: Duration = Duration::from_millis(200);
/// A pod's worker looks this often whether the pod's claims are bound.
const CLAIM_POLL: Duration = Duration::from_millis(300);

/// The kubelet of every node that it has added. Dropping it stops it, and leaves the nodes.
///
/// A pod goes from Pending to Running once its claims are bound. It follows new images, ephemeral containers, resizes,
/// readiness gates and `activeDeadlineSeconds`. Once deleted it gets its last status, and is then
/// removed. [`script`] has the annotations that change this.
pub struct Kubelet {
    shared: Arc<Shared>,
    _task: Task,
}

struct Shared {
    api: Api,
    version: Version,
    nodes: Mutex<HashMap<String, Node>>,
    /// Tells each pod's worker that a node was added or resumed.
    woken: watch::Sender<()>,
    in_flight: Semaphore,
}

struct Node {
    ip: String,
    paused: bool,
}

impl Kubelet {
    /// Starts it with no nodes.
    pub async fn start(host: &ControlPlane) -> Self {
        let shared = Arc::new(Shared {
            api: Api::clone(host),
            version: host.version(),
            nodes: Mutex::default(),
            woken: watch::Sender::new(()),
            in_flight: Semaphore::new(16),
        });
        let pods = host
            .watch("/api/v1/pods?fieldSelector=spec.nodeName!=")
            .await;
        Self {
            _task: Task::spawn(shared.clone().dispatch(pods)),
            shared,
        }
    }

    /// Registers a ready node and its CSINode, with room for any number of pods.
    pub async fn add_node(&self, name: &str) -> Value {
        self.add_node_with(name, &json!({})).await
    }

    /// Likewise, with a merge patch applied to the Node first.
    pub async fn add_node_with(&self, name: &str, patch: &Value) -> Value {
        let Shared {
            api,
            version,
            nodes,
            woken,
            ..
        } = &*self.shared;
        let node = {
            let mut nodes = nodes.lock().unwrap();
            let node = merged(node::node(name, nodes.len(), version.release()), patch);
            let ip = text(&node["status"]["addresses"][0]["address"]).into();
            nodes.insert(name.into(), Node { ip, paused: false });
            node
        };
        woken.send_replace(());
        api.apply(&node::csi_node(&api.create(&node).await)).await;
        // Admission adds the not-ready taint, and no controller here takes it off.
        api.patch(
            &path(&node),
            &json!({"spec": {"taints": node["spec"]["taints"]}}),
        )
        .await
    }

    /// Deletes a node and its CSINode. Its pods are left to the pod garbage collector.
    pub async fn remove_node(&self, name: &str) {
        self.pause(name);
        for collection in ["/apis/storage.k8s.io/v1/csinodes", "/api/v1/nodes"] {
            let path = format!("{collection}/{name}");
            self.shared.api.delete(&path).await;
        }
    }

    /// Moves a node's heartbeat times on, by a second at least, and changes nothing else.
    pub async fn heartbeat(&self, name: &str) {
        let beat = |node: &mut Value| {
            let mut conditions = items(&node["status"]["conditions"]).to_vec();
            for condition in &mut conditions {
                let last: Timestamp = text(&condition["lastHeartbeatTime"])
                    .parse()
                    .unwrap_or_default();
                condition["lastHeartbeatTime"] =
                    timestamp(Timestamp::now().max(last + Duration::from_secs(1))).into();
            }
            node["status"]["conditions"] = conditions.into();
        };
        self.shared
            .api
            .update(&format!("/api/v1/nodes/{name}/status"), beat)
            .await;
    }

    /// The node's kubelet is dead: its pods neither start nor stop.
    pub fn pause(&self, node: &str) {
        self.set_paused(node, true);
    }

    /// The node's kubelet is back, and catches up.
    pub fn resume(&self, node: &str) {
        self.set_paused(node, false);
    }

    fn set_paused(&self, node: &str, paused: bool) {
        let mut nodes = self.shared.nodes.lock().unwrap();
        let known = nodes.get_mut(node).map(|node| node.paused = paused);
        drop(nodes);
        assert!(known.is_some(), "the kubelet has not added the node {node}");
        self.shared.woken.send_replace(());
    }

    /// The containers of the host pod at `path` exit, once it runs. Returns the pod as written:
    /// terminal, unless a container is left or will be restarted.
    pub async fn exit(&self, path: &str, code: i32) -> Value {
        let exited = self.change(path, |draft| draft.exit(None, code)).await;
        self.concluded(exited).await
    }

    /// Likewise for one container.
    pub async fn exit_container(&self, path: &str, container: &str, code: i32) -> Value {
        let exit = |draft: &mut Draft| draft.exit(Some(container), code);
        self.concluded(self.change(path, exit).await).await
    }

    /// Waits for the terminal phase that follows the last container's end.
    async fn concluded(&self, mut pod: Value) -> Value {
        let (path, its_uid) = (path(&pod), uid(&pod).to_owned());
        eventually(&format!("the host pod {path} ends"), async || {
            if !is_terminal(&pod) && status::outcome(&pod).is_some() {
                let latest = self.shared.api.find(&path).await;
                if let Some(latest) = latest.filter(|latest| uid(latest) == its_uid) {
                    pod = latest;
                    return is_terminal(&pod).then_some(());
                }
            }
            Some(())
        })
        .await;
        pod
    }

    /// The pod's readiness probes pass, or fail.
    pub async fn probe(&self, path: &str, ready: bool) -> Value {
        self.change(path, |draft| draft.probe(ready)).await
    }

    /// The kubelet itself ends the pod, as under memory pressure. The pod is not deleted.
    pub async fn evict_under_pressure(&self, path: &str) -> Value {
        self.change(path, |draft| {
            let message = "The node was low on resource: memory.";
            draft.fail("Evicted", message);
            let disruption = draft.set("DisruptionTarget", true, Some("TerminationByKubelet"));
            disruption["message"] = message.into();
        })
        .await
    }

    async fn change(&self, path: &str, change: impl Fn(&mut Draft)) -> Value {
        eventually(&format!("the host pod {path} runs"), async || {
            let pod = self.shared.api.find(path).await;
            let pod = pod.filter(|pod| phase(pod) == "Running")?;
            let setting = self.shared.setting(&pod)?;
            let mut draft = Draft::of(&pod, &setting);
            change(&mut draft);
            match self.shared.report(&pod, draft.finish()).await {
                Err(refusal) if refusal.code == 409 => None,
                reply => Some(reply.expect("the kubelet's write failed")),
            }
        })
        .await
    }
}

impl Shared {
    /// Gives each pod a worker, which sees only its latest state.
    async fn dispatch(self: Arc<Self>, mut pods: Watch) {
        let mut workers = HashMap::<String, (watch::Sender<Value>, Task)>::new();
        loop {
            let change = pods.next().await;
            let uid = uid(&change.object).to_owned();
            if change.deleted {
                workers.remove(&uid);
            } else if let Some((latest, _)) = workers.get(&uid) {
                latest.send_replace(change.object);
            } else {
                let (latest, pod) = watch::channel(change.object);
                workers.insert(uid, (latest, Task::spawn(self.clone().work(pod))));
            }
        }
    }

    async fn work(self: Arc<Self>, mut latest: watch::Receiver<Value>) {
        let mut woken = self.woken.subscribe();
        loop {
            let pod = latest.borrow_and_update().clone();
            let again = match self.step(&pod).await {
                Ok(again) => again,
                // The watch brings the newer state, or the deletion.
                Err(refusal) if matches!(refusal.code, 404 | 409) => None,
                Err(refusal) => {
                    if refusal.code != 0 {
                        eprintln!("the scripted kubelet was refused: {refusal}");
                    }
                    Some(Duration::from_secs(1))
                }
            };
            tokio::select! {
                changed = latest.changed() => if changed.is_err() { return },
                _ = woken.changed() => {}
                () = tokio::time::sleep(again.unwrap_or_default()), if again.is_some() => {}
            }
        }
    }

    /// Returns how soon to look again even if the pod does not change.
    async fn step(&self, pod: &Value) -> Result<Option<Duration>, Refusal> {
        let Some(setting) = self.setting(pod) else {
            return Ok(None);
        };
        let waits_for_claim = self.waits_for_claim(pod).await?;
        match step::next(pod, &setting, waits_for_claim) {
            Step::Rest(_) if waits_for_claim => return Ok(Some(CLAIM_POLL)),
            Step::Rest(until) => {
                return Ok(until.map(|until| until.duration_since(setting.now).unsigned_abs()));
            }
            Step::Report(status) => self.report(pod, status).await?,
            Step::Remove => {
                tokio::time::sleep(TEARDOWN).await;
                let _turn = self.in_flight.acquire().await;
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}});
                self.api.try_delete(&path(pod), &options).await?
            }
        };
        Ok(None)
    }

    /// A real kubelet also waits for a claim that is missing, which most tests do not bother to create.
    async fn waits_for_claim(&self, pod: &Value) -> Result<bool, Refusal> {
        let namespace = text(&pod["metadata"]["namespace"]);
        let volumes = items(&pod["spec"]["volumes"]).iter();
        let claims = volumes.filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
        for name in Vec::from_iter(claims.filter(|_| phase(pod) == "Pending")) {
            let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
            match self.api.try_get(&path).await {
                Ok(claim) if phase(&claim) != "Bound" => return Ok(true),
                Err(refusal) if refusal.code != 404 => return Err(refusal),
                _ => {}
            }
        }
        Ok(false)
    }

    /// `None` if the pod's node is not ours, or is paused.
    fn setting(&self, pod: &Value) -> Option<Setting> {
        let nodes = self.nodes.lock().unwrap();
        let node = nodes
            .get(text(&pod["spec"]["nodeName"]))
            .filter(|node| !node.paused)?;
        Some(Setting {
            minor: self.version.minor(),
            host_ip: node.ip.clone(),
            now: Timestamp::now(),
        })
    }

    async fn report(&self, pod: &Value, status: Value) -> Result<Value, Refusal> {
        let version = &pod["metadata"]["resourceVersion"];
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "replace", "path": "/status", "value": status},
        ]);
        let _turn = self.in_flight.acquire().await;
        let path = format!("{}/status", path(pod));
        self.api
            .send(Method::PATCH, &path, "application/json-patch+json", &patch)
            .await
    }
}
