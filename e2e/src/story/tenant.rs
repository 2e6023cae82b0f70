//! One scenario's virtual namespace.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::object::{self, host_name, merged, name};
use crate::{ControlPlane, History, Pod, Stage, Syncer};

/// A virtual namespace, with a record of its pods in both clusters.
///
/// If the scenario fails, it prints both sides of the pod last waited for, and the syncer's log.
#[derive(Clone)]
pub struct Tenant(Arc<Inner>);

struct Inner {
    namespace: String,
    history: History,
    host_history: History,
    last_waited_for: Mutex<Option<String>>,
    stage: Arc<Stage>,
}

impl Tenant {
    /// A namespace on the [shared stage](Stage::shared).
    pub async fn new() -> Self {
        Stage::shared().await.tenant().await
    }

    /// A namespace on an [exclusive stage](Stage::exclusive), whose syncer runs with `flags`.
    pub async fn alone(flags: &[&str]) -> Self {
        let stage = Stage::exclusive().await;
        stage.launch().flags(flags).start().await;
        stage.tenant().await
    }

    pub(super) async fn create(stage: Arc<Stage>, namespace: &str) -> Self {
        stage.virtual_cluster().create_namespace(namespace).await;
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let host_pods = stage.host_path(&format!(
            "pods?labelSelector=vcluster.loft.sh/namespace={namespace}"
        ));
        Self(Arc::new(Inner {
            namespace: namespace.into(),
            history: History::record(stage.virtual_cluster(), &pods).await,
            host_history: History::record(stage.host(), &host_pods).await,
            last_waited_for: Mutex::default(),
            stage,
        }))
    }

    /// The namespace's name.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// The stage that it is on.
    pub fn stage(&self) -> &Arc<Stage> {
        &self.0.stage
    }

    /// The virtual cluster.
    pub fn api(&self) -> &ControlPlane {
        self.stage().virtual_cluster()
    }

    /// The host cluster.
    pub fn host(&self) -> &ControlPlane {
        self.stage().host()
    }

    /// The stage's syncer.
    pub fn syncer(&self) -> Arc<Syncer> {
        self.stage().syncer()
    }

    /// Every state of the namespace's pods.
    pub fn history(&self) -> &History {
        &self.0.history
    }

    /// Every state of their host pods.
    pub fn host_history(&self) -> &History {
        &self.0.host_history
    }

    /// The path of something in the namespace, such as `pods` or `secrets/NAME`.
    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace())
    }

    /// What vcluster would call that object of this namespace on the host.
    pub fn host_name(&self, name: &str) -> String {
        host_name(name, self.namespace(), Stage::NAME)
    }

    /// Creates any object in the namespace.
    pub async fn create_object(&self, object: Value) -> Value {
        self.api()
            .create(&merged(
                object,
                &json!({"metadata": {"namespace": self.namespace()}}),
            ))
            .await
    }

    /// Creates [a plain pod](object::pod).
    pub async fn pod(&self, name: &str) -> Pod {
        self.pod_with(name, json!({})).await
    }

    /// Creates a plain pod with a merge patch applied.
    pub async fn pod_with(&self, name: &str, patch: Value) -> Pod {
        self.pod_of(&self.create_object(merged(object::pod(name), &patch)).await)
    }

    /// Creates a plain pod with one of the kubelet's [`script`](crate::script) annotations.
    pub async fn scripted_pod(&self, name: &str, key: &str, value: &str) -> Pod {
        let script = json!({"metadata": {"annotations": {key: value}}});
        self.pod_with(name, script).await
    }

    /// Creates a plain pod, and waits until the tenant sees it run.
    pub async fn running_pod(&self, name: &str) -> Pod {
        let pod = self.pod(name).await;
        pod.runs().await;
        pod
    }

    /// The pods that are in the namespace now.
    pub async fn pods(&self) -> Vec<Pod> {
        self.api()
            .list(&self.path("pods"))
            .await
            .iter()
            .map(|pod| self.pod_of(pod))
            .collect()
    }

    /// A handle on a virtual pod that exists.
    pub fn pod_of(&self, pod: &Value) -> Pod {
        Pod::new(self.clone(), pod)
    }

    pub(super) fn waits_for(&self, pod: &str) {
        *self.0.last_waited_for.lock().unwrap() = Some(pod.into());
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let last_changed = || Some(name(&self.history.changes().last()?.object).to_owned());
        if let Some(pod) = self
            .last_waited_for
            .lock()
            .unwrap()
            .take()
            .or_else(last_changed)
        {
            print_last("virtual", &self.history, &pod);
            print_last(
                "host",
                &self.host_history,
                &host_name(&pod, &self.namespace, Stage::NAME),
            );
        }
        // Any other stage prints them when it is dropped.
        if self.stage.is_shared {
            self.stage.print_logs();
        }
    }
}

fn print_last(side: &str, history: &History, pod: &str) {
    match history
        .changes()
        .iter()
        .rfind(|change| name(&change.object) == pod)
    {
        Some(last) if last.deleted => {
            eprintln!("--- the {side} pod {pod} is gone, and was\n{}", last.object)
        }
        Some(last) => eprintln!("--- the {side} pod {pod} is\n{}", last.object),
        None => eprintln!("--- there has been no {side} pod {pod}"),
    }
}
