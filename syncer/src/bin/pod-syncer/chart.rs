//! What this project's chart makes of its values, for `migrate`, which has no Helm to ask.
//!
//! A scenario renders the chart itself, and compares.

use clap::{Args, FromArgMatches};
use pod_syncer::Options;
use serde_json::{Value, json};

use crate::{flags::OptionFlags, settings::Config};

pub const CONTAINER: &str = "pod-syncer";
pub const RULES_VOLUME: &str = "pod-syncer-rules";
pub const KUBECONFIG_VOLUME: &str = "pod-syncer-virtual";
pub const HOSTS_IMAGE: &str = "mirror.gcr.io/library/alpine:3.20";

/// Each value that is one of the syncer's options, and its flag. One that begins with `no-` is given
/// when the value is false.
const OPTIONS: [(&str, &str); 35] = [
    ("acceptNewCluster", "accept-new-cluster"),
    ("acceptPairing", "accept-pairing"),
    ("leaderElection.enabled", "leader-elect"),
    ("leaderElection.leaseDuration", "lease-duration"),
    ("nodes.images", "node-images"),
    ("nodes.kubeletProxy.byHostname", "kubelet-proxy-by-hostname"),
    ("nodes.kubeletProxy.byIP", "kubelet-proxy-by-ip"),
    ("nodes.leaseInterval", "node-lease-interval"),
    ("nodes.linger", "node-linger"),
    ("nodes.mode", "node-mode"),
    ("nodes.selector", "node-selector"),
    ("nodes.testNodeGrace", "test-node-grace"),
    ("nodes.writeBack", "node-write-back"),
    ("pods.allow.csiDrivers", "allow-csi-driver"),
    ("pods.allow.priorityClasses", "allow-priority-class"),
    ("pods.allow.runtimeClasses", "allow-runtime-class"),
    ("pods.allow.schedulers", "allow-scheduler"),
    ("pods.allow.volumeTypes", "allow-volume-type"),
    ("pods.apiAddress", "api-address"),
    ("pods.clusterDomain", "cluster-domain"),
    ("pods.dnsAddress", "dns-address"),
    ("pods.hostAnnotations", "host-annotation"),
    ("pods.hostPathMapper", "host-path-mapper"),
    ("pods.hostPriorityClasses", "host-priority-classes"),
    ("pods.hostServiceAccounts", "host-service-accounts"),
    ("pods.hostsImage", "hosts-image"),
    ("pods.rewriteHosts", "no-hosts-rewrite"),
    ("pods.scheduler", "scheduler"),
    ("pods.security", "pod-security"),
    ("pods.waitForApi", "no-wait-for-api"),
    ("pods.waitForDns", "wait-for-dns"),
    ("pods.waitForDns", "no-wait-for-dns"),
    ("pods.workloadServiceAccount", "workload-service-account"),
    ("resources.limits.memory", "memory-limit"),
    ("setOwner", "no-owner"),
];

/// The flag for a value of the chart, and its text unless it is to be left out.
pub fn as_flag(path: &str, value: &Value) -> (String, Option<String>) {
    let flag = OPTIONS
        .iter()
        .find(|(own, _)| *own == path)
        .map_or(path, |(_, flag)| flag);
    (format!("--{flag}"), flag_text(flag, value))
}

fn flag_text(flag: &str, value: &Value) -> Option<String> {
    let text = match value {
        Value::Bool(on) => (*on != flag.starts_with("no-")).then(|| "true".into()),
        Value::Array(items) => {
            Some(Vec::from_iter(items.iter().filter_map(Value::as_str)).join(","))
        }
        Value::String(text) => Some(text.clone()),
        Value::Null => None,
        other => Some(other.to_string()),
    };
    text.filter(|text| !text.is_empty())
}

/// The Lease interval that suits vcluster's own controller manager.
pub fn lease_interval(values: &Config) -> &'static str {
    if values.get("pods.scheduler") == "virtual" {
        "30m"
    } else {
        "0s"
    }
}

/// The values over the chart's defaults for a syncer beside vcluster.
pub fn effective(values: &Config) -> Config {
    let mut all = values.over(json!({
        "image": {"pullPolicy": "IfNotPresent"},
        "nodes": {"mode": "used"},
        "pods": {"hostsImage": HOSTS_IMAGE, "security": "baseline"},
        "leaderElection": {"enabled": true},
        "log": {"format": "json", "level": "info"},
        "port": 9090,
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }));
    all.set("pods.waitForDns", !all.is_off("pods.waitForDns"));
    if !all.is_set("nodes.leaseInterval") {
        all.set("nodes.leaseInterval", lease_interval(values));
    }
    all
}

fn flags(all: &Config) -> impl Iterator<Item = (String, String)> {
    (OPTIONS.iter())
        .filter_map(|(path, flag)| Some((format!("--{flag}"), flag_text(flag, all.get(path))?)))
}

/// What the container would make of its variables.
pub fn options(values: &Config) -> Result<Options, String> {
    let command = OptionFlags::augment_args(clap::Command::new("")).no_binary_name(true);
    let command = command.mut_args(|flag| flag.env(None));
    let is_switch = |flag: &str| {
        let mut all = command.get_arguments();
        all.any(|it| it.get_long() == flag.strip_prefix("--") && !it.get_action().takes_values())
    };
    let arguments = Vec::from_iter(flags(&effective(values)).map(|(flag, text)| {
        match is_switch(&flag) && text == "true" {
            true => flag,
            false => format!("{flag}={text}"),
        }
    }));
    let parsed = command
        .try_get_matches_from(arguments)
        .and_then(|found| OptionFlags::from_arg_matches(&found));
    parsed.map(|flags| flags.options()).map_err(|error| {
        let text = error.to_string();
        text.lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .into()
    })
}

/// The container for vcluster's pod.
pub fn sidecar(values: &Config, host_namespace: &str) -> Value {
    let all = effective(values);
    let text = |path| all.text(path).unwrap_or_default().to_owned();
    let others = [
        ("--name", text("name")),
        ("--host-namespace", host_namespace.into()),
        (
            "--virtual-kubeconfig",
            "/etc/pod-syncer/virtual/kubeconfig".into(),
        ),
        ("--rules", "/etc/pod-syncer/rules/rules.yaml".into()),
        ("--listen", format!("0.0.0.0:{}", all.get("port"))),
        ("--log-format", text("log.format")),
        ("--log-level", text("log.level")),
    ];
    let variable = |(flag, text): (String, String)| {
        (
            format!("POD_SYNCER{}", flag[1..].to_uppercase().replace('-', "_")),
            text,
        )
    };
    let mut env = Vec::from_iter(
        flags(&all)
            .chain(others.map(|(flag, text)| (flag.into(), text)))
            .map(variable),
    );
    env.sort();
    let env = env
        .into_iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let digest = all.text("image.digest").map(|digest| format!("@{digest}"));
    let probe = |path| json!({"path": path, "port": CONTAINER});
    let mut container = json!({
        "name": CONTAINER,
        "image": format!("{}:{}{}", text("image.repository"), text("image.tag"), digest.unwrap_or_default()),
        "imagePullPolicy": all.get("image.pullPolicy"),
        "args": ["run"],
        "env": Value::from_iter(env.chain(all.items("extraEnv").iter().cloned())),
        "ports": [{"name": CONTAINER, "containerPort": all.get("port")}],
        "livenessProbe": {"httpGet": probe("/healthz"), "timeoutSeconds": 5, "failureThreshold": 6},
        "resources": all.get("resources"),
        "securityContext": all.get("securityContext"),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": KUBECONFIG_VOLUME, "mountPath": "/etc/pod-syncer/virtual", "readOnly": true},
            {"name": RULES_VOLUME, "mountPath": "/etc/pod-syncer/rules", "readOnly": true},
        ],
    });
    if all.is_set("sidecar.readinessProbe") {
        container["readinessProbe"] =
            json!({"httpGet": probe("/readyz"), "periodSeconds": 5, "timeoutSeconds": 5});
    }
    container
}

/// Its volumes.
pub fn volumes(values: &Config) -> [Value; 2] {
    let text = |path| values.text(path).unwrap_or_default();
    let kubeconfig = json!({
        "secretName": format!("{}-certs", text("name")),
        "optional": true,
        "items": [{"key": "admin.conf", "path": "kubeconfig"}],
    });
    let rules = json!({"name": format!("{}.rules", text("fullnameOverride")), "optional": true});
    [
        json!({"name": KUBECONFIG_VOLUME, "secret": kubeconfig}),
        json!({"name": RULES_VOLUME, "configMap": rules}),
    ]
}
