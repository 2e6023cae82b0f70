//! Lists every setting of vcluster 0.20 to 0.37, and says what the switch does with it.

use pod_syncer::Version;
use serde_json::{Value, json};

use super::{NODE_LABELS, Settings, Values, devices, kinds, nodes, pods, rules, store};
use crate::{
    report::Finding,
    vcluster::{RESOURCES, chart},
};

enum Class {
    /// A flag or a rule can replace the setting. The function checks whether one does, and offers it if not.
    Carried(fn(&Settings, &str) -> Vec<Finding>),
    /// Another row's function reads the setting, or `migrate` itself does.
    ReadElsewhere,
    /// Nothing can replace the setting, so it must be off. The text says what the syncer does instead.
    Refused(&'static str),
    /// The setting is on by default, and must stay on. The text says what the syncer does.
    RefusedIfOff(&'static str),
    /// Nothing can replace the setting, but that may not matter, so `doctor` only warns.
    Warned(&'static str),
}

use Class::{Carried, ReadElsewhere, Refused, RefusedIfOff, Warned};

pub const STANDARD: &str = "policies.podSecurityStandard";

const PATCHES: &str = "vcluster's patches are not applied; write each as a rule";
const COPIES: &str = "pods mount exact copies of what they name";
const NO_HOST_PODS: &str = "such a cluster has no pods on the host";
const ONE_NAMESPACE: &str = "all pods go to one host namespace, which is vcluster's own";
const DISTRO: &str =
    "the chart gives the syncer the admin.conf that the k8s distro keeps in the Secret NAME-certs";
const HOOKS: &str = "no plugin's hook sees the syncer's pods; write what one does to them as rules";

/// A row also covers every setting below its path that has no row of its own.
#[rustfmt::skip]
const TABLE: &[(&str, Class)] = &[
    (STANDARD, Carried(pods::security)),
    ("sync.fromHost.nodes.enabled", Carried(nodes::mode)),
    ("sync.fromHost.nodes.selector.all", Carried(nodes::all)),
    (NODE_LABELS, Carried(nodes::selector)),
    ("sync.fromHost.nodes.clearImageStatus", Carried(nodes::images)),
    ("sync.fromHost.nodes.syncBackChanges", Carried(nodes::write_back)),
    ("sync.fromHost.csiNodes.enabled", Carried(nodes::csi)),
    ("networking.advanced.proxyKubelets.byHostname", Carried(nodes::kubelet_proxy)),
    ("networking.advanced.proxyKubelets.byIP", Carried(nodes::kubelet_proxy)),
    ("sync.toHost.endpointSlices.enabled", Carried(nodes::pod_names)),
    ("controlPlane.distro.k8s.controllerManager", Carried(nodes::leases)),
    ("rbac.clusterRole", Carried(nodes::cluster_role)),
    ("sync.toHost.pods.enabled", ReadElsewhere),
    ("sync.toHost.pods.translateImage", Carried(rules::images)),
    ("sync.toHost.pods.enforceTolerations", Carried(rules::tolerations)),
    ("sync.toHost.pods.runtimeClassName", Carried(rules::runtime_class)),
    ("sync.toHost.pods.priorityClassName", Carried(rules::priority_class)),
    ("sync.toHost.pods.rewriteHosts.enabled", Carried(pods::hosts_file)),
    ("sync.toHost.pods.rewriteHosts.initContainer.image", Carried(pods::hosts_image)),
    ("sync.toHost.pods.rewriteHosts.initContainer.resources", Carried(rules::hosts_resources)),
    ("controlPlane.advanced.defaultImageRegistry", ReadElsewhere),
    ("controlPlane.distro.k8s.scheduler.enabled", Carried(pods::scheduler)),
    ("controlPlane.advanced.virtualScheduler", ReadElsewhere),
    ("sync.toHost.serviceAccounts.enabled", Carried(pods::service_accounts)),
    ("sync.toHost.priorityClasses.enabled", Carried(pods::priority_classes)),
    ("sync.fromHost.priorityClasses", Carried(pods::host_classes)),
    ("sync.fromHost.runtimeClasses", Carried(pods::host_classes)),
    ("sync.toHost.resourceClaims", Carried(devices::claims)),
    ("sync.toHost.resourceClaimTemplates", Carried(devices::claims)),
    ("sync.fromHost.deviceClasses", Carried(devices::classes)),
    ("networking.advanced.clusterDomain", Carried(pods::cluster_domain)),
    ("controlPlane.advanced.workloadServiceAccount.name", Carried(pods::workload_account)),
    ("controlPlane.advanced.serviceAccount", ReadElsewhere),
    ("controlPlane.hostPathMapper", Carried(pods::host_path_mapper)),
    ("controlPlane.statefulSet.highAvailability.replicas", Carried(pods::replicas)),
    ("controlPlane.backingStore", Carried(store::persistence)),
    ("controlPlane.statefulSet.persistence", ReadElsewhere),
    ("experimental.syncSettings.setOwner", Carried(pods::owner)),
    ("sync.fromHost.events.enabled", Carried(pods::events)),
    ("sync.toHost.podDisruptionBudgets.enabled", Carried(kinds::disruption_budgets)),
    ("sync.toHost.networkPolicies.enabled", Carried(kinds::network_policies)),
    ("sync.toHost.services.enabled", Carried(kinds::services)),
    ("sync.toHost.endpoints.enabled", Carried(kinds::endpoints)),
    ("sync.toHost.persistentVolumeClaims.enabled", Carried(kinds::claims)),

    ("sync.toHost.pods.hybridScheduling.enabled", Refused("--scheduler virtual with --allow-scheduler does the same")),
    ("sync.toHost.pods.patches", Refused(PATCHES)),
    ("sync.fromHost.nodes.patches", Refused(PATCHES)),
    ("sync.fromHost.csiNodes.patches", Refused(PATCHES)),
    ("sync.fromHost.events.patches", Warned("a pod's events are mirrored as they are")),
    ("sync.toHost.configMaps.enabled", RefusedIfOff(COPIES)),
    ("sync.toHost.configMaps.patches", Refused(COPIES)),
    ("sync.toHost.secrets.enabled", RefusedIfOff(COPIES)),
    ("sync.toHost.secrets.patches", Refused(COPIES)),
    ("sync.toHost.namespaces.enabled", Refused(ONE_NAMESPACE)),
    ("privateNodes.enabled", Refused(NO_HOST_PODS)),
    ("controlPlane.standalone.enabled", Refused(NO_HOST_PODS)),
    ("integrations.istio.enabled", Refused("host pods get none of its labels")),
    ("integrations.kubeVirt.enabled", Refused("a virtual machine's host pod is not shown to the tenant")),
    ("controlPlane.statefulSet.command", Warned("it may change settings that cannot be seen here")),
    ("controlPlane.statefulSet.args", Warned("they may change settings that cannot be seen here")),
    ("experimental.virtualClusterKubeConfig", Warned("the chart gives the syncer vcluster's own admin.conf")),
    ("plugins", Warned(HOOKS)),
    ("plugin", Warned(HOOKS)),

    // Only charts before 0.33 have these.
    ("controlPlane.distro.k3s.enabled", Warned(DISTRO)),
    ("controlPlane.distro.k0s.enabled", Warned(DISTRO)),
    ("experimental.multiNamespaceMode.enabled", Refused(ONE_NAMESPACE)),
    ("experimental.syncSettings.targetNamespace", Refused(ONE_NAMESPACE)),
    ("experimental.syncSettings.disableSync", Refused(NO_HOST_PODS)),
    ("experimental.syncSettings.syncLabels", Warned("vcluster chose other labels for host pods then")),
    ("experimental.isolatedControlPlane.enabled", Refused("vcluster's pod and the tenant's must be on one host")),
    ("experimental.genericSync.hooks", Warned(HOOKS)),
];

/// The switch does not affect these settings: vcluster still handles them, or the syncer always behaves
/// that way. Each row has a parent path and the keys below it.
#[rustfmt::skip]
const UNAFFECTED: &[(&str, &str)] = &[
    ("", "deletion deploy exportKubeConfig global logging platform privateNodes pro serviceCIDR sleep snapshots telemetry"),
    ("sync.toHost", "configMaps customResources endpointSlices endpoints gatewayApi ingresses namespaces networkPolicies \
        persistentVolumeClaims persistentVolumes podDisruptionBudgets priorityClasses \
        secrets serviceAccounts services storageClasses volumeSnapshotContents volumeSnapshots"),
    ("sync.toHost.pods", "hybridScheduling useSecretsForSATokens"),
    ("sync.fromHost", "configMaps csiDrivers csiStorageCapacities customResources gatewayClasses gateways \
        ingressClasses secrets storageClasses volumeSnapshotClasses"),
    ("integrations", "argoCD certManager externalSecrets istio kubeVirt metricsServer netris"),
    ("networking", "podCIDR replicateServices resolveDNS serviceCIDR advanced.fallbackHostCluster"),
    ("policies", "centralAdmission limitRange networkPolicy resourceQuota"),
    ("controlPlane", "coredns distro.k8s endpoint ingress proxy service serviceMonitor standalone statefulSet tlsRoute"),
    ("controlPlane.advanced", "cloudControllerManager globalMetadata headlessService konnectivity kubeVip podDisruptionBudget \
        registry workloadServiceAccount"),
    ("rbac", "enableVolumeSnapshotRules role"),
    ("experimental", "denyProxyRequests deploy docker nodeMonitors proxy syncSettings.hostMetricsBindAddress \
        syncSettings.virtualMetricsBindAddress"),

    // Only charts before 0.33 have these.
    ("", "external sleepMode"),
    ("controlPlane.distro", "k0s k3s"),
    ("experimental", "genericSync isolatedControlPlane multiNamespaceMode reuseNamespace sleepMode \
        syncSettings.rewriteKubernetesService"),
];

/// Returns the defaults of vcluster's chart that a check or `migrate` reads, except those that are off or empty.
pub fn defaults() -> Value {
    let resources = json!({"cpu": "30m", "memory": "64Mi"});
    let init_container = json!({
        "image": {"registry": "mirror.gcr.io", "repository": "library/alpine", "tag": "3.20"},
        "resources": {"limits": resources, "requests": resources},
    });
    let claim = |enabled: Value| json!({"persistence": {"volumeClaim": {"enabled": enabled}}});
    let mut own_pod = claim("auto".into());
    own_pod["security"] = json!({"containerSecurityContext": {"runAsUser": 0, "runAsGroup": 0}});
    own_pod["resources"] = json!({
        "requests": {"cpu": "200m", "memory": "256Mi", "ephemeral-storage": "1Gi"},
        "limits": {"memory": "4Gi", "ephemeral-storage": "10Gi"},
    });
    json!({
        "policies": {"limitRange": {
            "default": {"cpu": "1", "memory": "512Mi", "ephemeral-storage": "8Gi"},
            "defaultRequest": {"cpu": "100m", "memory": "128Mi", "ephemeral-storage": "3Gi"},
        }},
        "controlPlane": {
            "statefulSet": own_pod,
            "distro": {"k8s": {"resources": {"requests": {"cpu": "40m", "memory": "64Mi"}}}},
            "backingStore": {"etcd": {"deploy": {"statefulSet": claim(true.into())}}},
        },
        "sync": {"toHost": {
            "pods": {"enabled": true, "rewriteHosts": {"initContainer": init_container}},
            "endpoints": {"enabled": true},
            "endpointSlices": {"enabled": true},
        }},
        "networking": {"advanced": {"proxyKubelets": {"byHostname": true, "byIP": true}}},
    })
}

/// Returns the same defaults for that version of the chart.
pub fn defaults_of(version: Version) -> Value {
    let mut defaults = Values(defaults());
    if version < chart::FIRST_WITH_SIDECARS {
        defaults.remove("sync.toHost.endpointSlices");
        let limits = json!({"memory": "2Gi", "ephemeral-storage": "8Gi"});
        defaults.set(&format!("{RESOURCES}.limits"), limits);
    }
    if version < chart::version(27) {
        let image = "sync.toHost.pods.rewriteHosts.initContainer.image";
        defaults.set(image, "library/alpine:3.20");
    }
    defaults.0
}

pub(super) fn check(settings: &Settings) -> Vec<Finding> {
    let config = settings.config;
    let row = |(path, class): &(&str, Class)| {
        let fix = "Remove it from vcluster's values, or keep vcluster's pod syncer.";
        let refusal = |instead| {
            vec![Finding::fail(
                path,
                format!("not supported: {instead}"),
                fix,
            )]
        };
        match class {
            Carried(check) => check(settings, path),
            Refused(instead) if config.is_set(path) => refusal(instead),
            // After the switch the setting may be off, since only the pods that vcluster made depend on it.
            RefusedIfOff(instead) if config.is_off(path) && !config.is_switched() => {
                refusal(instead)
            }
            Warned(why) if config.is_set(path) => {
                vec![Finding::warn(
                    path,
                    *why,
                    "Make sure that this does not matter.",
                )]
            }
            ReadElsewhere | Refused(_) | RefusedIfOff(_) | Warned(_) => Vec::new(),
        }
    };
    TABLE.iter().flat_map(row).collect()
}

/// Returns the settings in these values that neither table has, such as those of another vcluster version.
pub fn unknown(values: &Values) -> Vec<String> {
    let unaffected = UNAFFECTED
        .iter()
        .flat_map(|(parent, keys)| keys.split_whitespace().map(|key| below(parent, key)));
    let known: Vec<_> = TABLE
        .iter()
        .map(|(path, _)| path.to_string())
        .chain(unaffected)
        .collect();
    let (mut unknown, mut open) = (Vec::new(), vec![(String::new(), &values.0)]);
    while let Some((parent, map)) = open.pop() {
        for (key, value) in map.as_object().into_iter().flatten() {
            let path = below(&parent, key);
            let has_rows = known.iter().any(|row| row.starts_with(&format!("{path}.")));
            match value {
                // Helm does not read `a.b: 1` as `a: {b: 1}`, so a key with a dot is never a known setting.
                _ if key.contains('.') => unknown.push(path),
                _ if value.is_null() || known.contains(&path) => {}
                Value::Object(_) if has_rows => open.push((path, value)),
                _ => unknown.push(path),
            }
        }
    }
    unknown.sort();
    unknown
}

/// Returns the entries that are not strings, in the maps and lists where `migrate` needs strings. A `null` could
/// mean no entry or an empty one, and a wrong guess would leave pods less confined than they were.
pub fn not_text(values: &Values, is_standalone: bool) -> Vec<String> {
    const LIST: &str = "sync.toHost.pods.enforceTolerations";
    let always = [NODE_LABELS, "sync.toHost.pods.translateImage", LIST];
    let own_nodes = is_standalone.then_some("controlPlane.statefulSet.scheduling.nodeSelector");
    let mut found = Vec::new();
    for path in always.into_iter().chain(own_nodes) {
        match values.get(path) {
            Value::Null => {}
            Value::Array(items) if path == LIST && items.iter().all(Value::is_string) => {}
            Value::Object(entries) if path != LIST => {
                let others = entries.iter().filter(|(_, value)| !value.is_string());
                found.extend(others.map(|(key, _)| below(path, key)));
            }
            _ => found.push(path.into()),
        }
    }
    found
}

fn below(parent: &str, key: &str) -> String {
    match parent {
        "" => key.into(),
        _ => format!("{parent}.{key}"),
    }
}
