//! Checks the settings of vcluster's node syncer.

use std::time::Duration;

use pod_syncer::NodeMode;
use serde_json::json;

use super::{Change, NO_NODE, NODE_LABELS, Settings, pods};
use crate::report::Finding;

const REAL_NODES: &str = "sync.fromHost.nodes.enabled";

pub fn mode(settings: &Settings, path: &str) -> Vec<Finding> {
    let is_needed =
        !settings.config.is_set(path) && settings.options().node_mode != NodeMode::Placeholder;
    let detail = "tenants see made-up nodes now, and would see the real ones' labels, addresses and capacity";
    Change::value("nodes.mode", "placeholder").recommended(path, is_needed, detail)
}

/// If its scheduler is on and it has no node labels, vcluster shows every node whatever `selector.all` says.
pub fn all(settings: &Settings, path: &str) -> Vec<Finding> {
    let config = settings.config;
    let shows_all =
        config.is_set(path) || pods::has_scheduler(config) && !config.is_set(NODE_LABELS);
    let is_needed =
        shows_all && config.is_set(REAL_NODES) && settings.options().node_mode != NodeMode::All;
    Change::value("nodes.mode", "all").recommended(
        path,
        is_needed,
        "tenants would no longer see every node",
    )
}

pub fn selector(settings: &Settings, path: &str) -> Vec<Finding> {
    let labels = || {
        settings
            .config
            .entries(path)
            .filter(|label| *label != NO_NODE)
    };
    let spec = settings.on_host(&json!({}));
    let confines = labels().all(|(key, value)| spec["nodeSelector"][key] == value);
    let wanted = Vec::from_iter(labels().map(|(key, value)| format!("{key}={value}"))).join(",");
    let change = Change::value("nodes.selector", &*wanted);
    Vec::from_iter((!wanted.is_empty()).then(|| change.required(path, &wanted, confines)))
}

pub fn images(settings: &Settings, path: &str) -> Vec<Finding> {
    let config = settings.config;
    let shows_them = config.is_set(REAL_NODES) && !config.is_switched() && !config.is_set(path);
    let detail = "nodes would no longer show their images, which include other tenants'";
    Change::value("nodes.images", true).recommended(
        path,
        shows_them && !settings.options().node_images,
        detail,
    )
}

pub fn write_back(settings: &Settings, path: &str) -> Vec<Finding> {
    let config = settings.config;
    if !config.is_set(path) || !config.is_set(REAL_NODES) {
        return Vec::new();
    }
    if config.is_switched() {
        let detail = "vcluster's proxy would copy the syncer's marks to the host's nodes";
        return vec![Finding::fail(
            path,
            detail,
            "Switch it off in vcluster's values.",
        )];
    }
    let detail = "tenants' node labels and taints would no longer reach the host";
    let fix = "Give --node-write-back, which is nodes.writeBack, for each prefix that should.";
    Vec::from_iter(
        settings
            .options()
            .node_write_back
            .is_empty()
            .then(|| Finding::warn(path, detail, fix)),
    )
}

pub fn csi(settings: &Settings, path: &str) -> Vec<Finding> {
    let is_lost =
        settings.config.is_set(path) && settings.options().node_mode == NodeMode::Placeholder;
    let fix = "If tenants need them, give --node-mode used, which shows the real nodes.";
    Vec::from_iter(is_lost.then(|| Finding::warn(path, "placeholder nodes have no CSINodes", fix)))
}

pub fn kubelet_proxy(settings: &Settings, path: &str) -> Vec<Finding> {
    let (options, is_on) = (settings.options(), settings.config.is_set(path));
    if options.tls_listen.is_some() {
        return super::kinds::kubelet_api(settings, path);
    }
    let (value, syncer_has_it) = match path.ends_with("byIP") {
        true => ("nodes.kubeletProxy.byIP", options.kubelet_proxy_by_ip),
        false => (
            "nodes.kubeletProxy.byHostname",
            options.kubelet_proxy_by_hostname,
        ),
    };
    let detail = match (is_on, syncer_has_it) {
        (true, true) => return vec![Finding::ok(path, "it carries over")],
        (true, false) => "a tenant's metrics-server and scrapes of nodes would stop",
        (false, _) => "it is off, and the syncer counts on it",
    };
    Change::value(value, is_on).recommended(path, is_on != syncer_has_it, detail)
}

/// vcluster's kubelet proxy passes on a pod's metrics only if it has synced an EndpointSlice that names the pod.
pub fn pod_names(settings: &Settings, path: &str) -> Vec<Finding> {
    if settings
        .options()
        .sync
        .contains(&pod_syncer::SyncedKind::Services)
    {
        return super::kinds::endpoints(settings, path);
    }
    let config = settings.config;
    let has_proxy = ["byHostname", "byIP"]
        .iter()
        .any(|way| config.is_set(&format!("networking.advanced.proxyKubelets.{way}")));
    // The config of a chart before 0.30 has the setting for Endpoints, and lacks this one.
    let cannot = config.find("sync.toHost.endpoints").is_some() && config.find(path).is_none();
    let (cause, fix) = match cannot {
        true => ("vcluster lacks it before 0.30", "Upgrade vcluster first"),
        false => ("it is off", "Switch it on in vcluster's values"),
    };
    let detail =
        format!("{cause}, so the kubelet proxy would leave new pods out of a node's metrics");
    let fix = format!("{fix}, or switch off networking.advanced.proxyKubelets.");
    let is_lost = has_proxy && (cannot || config.is_off(path));
    Vec::from_iter(is_lost.then(|| Finding::warn(path, detail, fix)))
}

/// By default, vcluster's controller manager has no node controller, or one with a grace period of an hour.
/// If the user's arguments may have changed that, nodes need current Leases.
pub fn leases(settings: &Settings, path: &str) -> Vec<Finding> {
    let manager = settings.config.get(path);
    let arguments = manager["extraArgs"].to_string();
    let may_watch_nodes = settings.config.is_set(&format!("{path}.command"))
        || ["--controllers", "--node-monitor-"]
            .iter()
            .any(|flag| arguments.contains(flag));
    let interval = settings.options().node_lease_interval;
    let is_slow = interval.is_zero() || interval >= Duration::from_mins(30);
    let detail = "with these arguments, nodes that have no current Lease may go Unknown";
    Change::value("nodes.leaseInterval", "20s").recommended(
        path,
        may_watch_nodes && is_slow,
        detail,
    )
}

/// After the switch vcluster's node syncer is on with a selector that matches nothing, so it must be
/// allowed to read the host's nodes.
pub fn cluster_role(settings: &Settings, path: &str) -> Vec<Finding> {
    let config = settings.config;
    let is_by_hand = config.is_off(&format!("{path}.enabled"))
        || config.is_set(&format!("{path}.overwriteRules"));
    let detail = "after the switch vcluster needs to read the host's pods and nodes, which its chart would not grant";
    let fix = "Grant its service account get, list and watch on both, cluster-wide.";
    Vec::from_iter(
        (is_by_hand && !config.is_set(REAL_NODES)).then(|| Finding::warn(path, detail, fix)),
    )
}
