//! Kubeconfigs work as they do for kubectl, and a bad one gets a message.

mod forward_proxy;
mod plugins;
mod proxies;
mod token_file;
mod unusable;

use std::fs;
use std::path::Path;

use e2e::object::merged;
use e2e::{Kubeconfig, Stage, eventually};
use serde_json::{Value, json};

/// Replaces a file in one step, as a kubelet does.
fn replace(path: &Path, content: impl AsRef<[u8]>) {
    let next = path.with_extension("next");
    fs::write(&next, content).unwrap();
    fs::rename(next, path).unwrap();
}

/// The kubeconfig's text, with a merge patch applied to its cluster.
fn with_cluster(kubeconfig: &Kubeconfig, patch: &Value) -> String {
    let mut file: Value = serde_json::from_str(&kubeconfig.text()).unwrap();
    let cluster = &mut file["clusters"][0]["cluster"];
    *cluster = merged(cluster.take(), patch);
    file.to_string()
}

/// Gives the syncer work on the host until it does some as `user`.
async fn writes_to_the_host_as(pod: &e2e::Pod, stage: &Stage, user: &str) {
    let what = format!("the host sees a write by {user}");
    eventually(&what, async || {
        let label = fastrand::u32(..).to_string();
        pod.edit(json!({"metadata": {"labels": {"edit": label}}}))
            .await;
        let audit = stage.host().audit();
        let mut writes = audit.requests(|request| request.user == user && request.is_write());
        writes.pop().map(drop)
    })
    .await;
}
