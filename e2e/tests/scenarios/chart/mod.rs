//! The Helm chart: what it renders, and what it lets the syncer do once installed.

mod installed;
mod probes;
mod rbac;
mod rendered;
mod rule_files;
mod whole_cluster;

use e2e::object::merged;
use serde_json::{Value, json};

fn standalone(more: Value) -> Value {
    let values = json!({
        "name": "vc",
        "mode": "standalone",
        "standalone": {"kubeconfig": {"secret": "virtual"}},
    });
    merged(values, &more)
}
