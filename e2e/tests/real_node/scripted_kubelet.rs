//! The scripted kubelet, held to the real one: each story is told to both.

use e2e::object::{self, is_terminal, is_terminating, items, merged, phase, text};
use e2e::real_node::{Container, RealNode};
use e2e::{Change, History, Stage, script};
use serde_json::{Value, json};

use crate::app;

/// A host pod, under either kubelet.
struct Subject {
    stage: &'static Stage,
    history: History,
    created: Value,
    path: String,
}

impl Subject {
    async fn create(name: &str, node: &str, patch: &Value) -> Self {
        let stage = RealNode::shared().await.stage();
        let name = format!("{name}-on-{node}");
        let pods = format!("/api/v1/namespaces/default/pods?fieldSelector=metadata.name={name}");
        let history = History::record(stage.host(), &pods).await;
        let place = json!({"metadata": {"namespace": "default"}, "spec": {"nodeName": node}});
        let pod = merged(merged(object::pod(&name), patch), &place);
        Self {
            created: stage.host().create(&pod).await,
            path: object::path(&pod),
            stage,
            history,
        }
    }

    async fn has_been(&self, what: &str, is_so: impl Fn(&Value) -> bool) {
        let what = format!("{} has been {what}", self.path);
        let shows = |change: &Change| is_so(&change.object);
        self.history.shows(&what, shows).await;
    }

    async fn runs(&self) {
        self.has_been("Running", |pod| phase(pod) == "Running")
            .await;
    }

    async fn goes(&self) {
        let what = format!("{} is gone", self.path);
        self.history.shows(&what, |change| change.deleted).await;
    }

    async fn exit(&self, code: i32) {
        self.runs().await;
        if self.created["spec"]["nodeName"] == RealNode::NAME {
            let app = Container::of(self.stage.host(), &self.created, "app");
            app.exit(code).await;
        } else {
            self.stage.kubelet().exit(&self.path, code).await;
        }
    }

    fn record(&self) -> Vec<String> {
        let changes = self.history.changes();
        let mut record: Vec<_> = changes.iter().map(|change| outline(change)).collect();
        record.dedup();
        record
    }
}

/// A pod's state, less its times, addresses and ids.
fn outline(change: &Change) -> String {
    let (pod, status) = (&change.object, &change.object["status"]);
    let state = |state: &Value| {
        let (kind, detail) = state.as_object()?.iter().next()?;
        Some(json!([kind, detail["reason"], detail["exitCode"]]))
    };
    let conditions = items(&status["conditions"]).iter().map(|each| {
        let words = ["type", "status", "reason", "message"].map(|key| text(&each[key]));
        words.join(" ").trim_end().to_owned()
    });
    let mut conditions: Vec<_> = conditions.collect();
    conditions.sort();
    let app = app(pod);
    let outline = json!({
        "phase": [status["phase"], status["reason"], status["message"]],
        "deletion": [is_terminating(pod), pod["metadata"]["deletionGracePeriodSeconds"], change.deleted],
        "observed": status["observedGeneration"],
        // An older kubelet drops an ended pod's address, and may put it back a moment later.
        "addressed": (!is_terminal(pod)).then(|| status["podIP"].is_string()),
        "conditions": conditions,
        "app": [state(&app["state"]), state(&app["lastState"]), app["ready"], app["started"], app["restartCount"]],
    });
    outline.to_string()
}

/// A busy kubelet folds one status into the next. So the real one may skip a state of the script,
/// but has none of its own, keeps the order, and ends the same.
async fn both_tell(name: &str, patch: Value, story: impl AsyncFn(&Subject)) {
    let kubelet = RealNode::shared().await.stage().kubelet();
    let scripted_node = format!("scripted-{name}");
    // No other scenario's pod may be scheduled to it.
    let closed = json!({"spec": {"unschedulable": true}});
    kubelet.add_node_with(&scripted_node, &closed).await;
    let tell = async |node| {
        let subject = Subject::create(name, node, &patch).await;
        story(&subject).await;
        subject.record()
    };

    let (real, scripted) = tokio::join!(tell(RealNode::NAME), tell(&scripted_node));

    let mut script = scripted.iter();
    let follows = real.iter().all(|state| script.any(|each| each == state));
    assert!(
        follows && script.next().is_none(),
        "the real kubelet wrote\n{}\nbut the scripted one\n{}",
        real.join("\n"),
        scripted.join("\n")
    );
}

#[tokio::test]
async fn start_and_success() {
    both_tell("success", json!({}), async |pod| {
        pod.exit(0).await;
        pod.has_been("terminal", is_terminal).await;
    })
    .await;
}

#[tokio::test]
async fn start_and_failure() {
    both_tell("failure", json!({}), async |pod| {
        pod.exit(42).await;
        pod.has_been("terminal", is_terminal).await;
    })
    .await;
}

#[tokio::test]
async fn exit_and_restart() {
    let always = json!({"spec": {"restartPolicy": "Always"}});
    both_tell("restart", always, async |pod| {
        pod.exit(1).await;
        let runs_again = |pod: &Value| app(pod)["restartCount"] == 1 && app(pod)["ready"] == true;
        pod.has_been("restarted", runs_again).await;
    })
    .await;
}

#[tokio::test]
async fn graceful_deletion() {
    both_tell("deletion", json!({}), async |pod| {
        pod.runs().await;
        pod.stage.host().delete(&pod.path).await;
        pod.goes().await;
    })
    .await;
}

#[tokio::test]
async fn deletion_before_the_start() {
    let stuck = json!({
        "metadata": {"annotations": {script::WAITING: "ContainerCreating"}},
        "spec": {
            "volumes": [{"name": "absent", "secret": {"secretName": "absent"}}],
            "containers": [{
                "name": "app",
                "image": "app:1",
                "volumeMounts": [{"name": "absent", "mountPath": "/absent"}],
            }],
        },
    });
    both_tell("unstarted", stuck, async |pod| {
        pod.has_been("waiting", |pod| !app(pod).is_null()).await;
        pod.stage.host().delete(&pod.path).await;
        pod.goes().await;
    })
    .await;
}

#[tokio::test]
async fn eviction() {
    both_tell("eviction", json!({}), async |pod| {
        pod.runs().await;
        pod.stage.host().evict(&pod.path).await;
        pod.goes().await;
    })
    .await;
}

#[tokio::test]
async fn a_deadline() {
    both_tell("deadline", json!({}), async |pod| {
        pod.runs().await;
        let deadline = json!({"spec": {"activeDeadlineSeconds": 1}});
        pod.stage.host().patch(&pod.path, &deadline).await;
        pod.has_been("terminal", is_terminal).await;
    })
    .await;
}
