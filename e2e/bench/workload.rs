//! This module defines the kinds of pod that the benchmark runs.

use anyhow::Result;
use e2e::Api;
use serde_json::{Value, json};

use crate::client::Collection;
use crate::driver::NAMESPACE;

/// A chart-like pod has this many Services in its namespace.
pub const SERVICES: usize = 20;
const VARIABLES: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// A bare pod has one container, the default token, and no events.
    Bare,
    /// A chart-like pod resembles a Helm chart's. It has two containers with variables and probes,
    /// three mounted sources, Services in its namespace, and events on the host.
    ChartLike,
}

impl Workload {
    pub fn containers(self) -> &'static [&'static str] {
        match self {
            Self::Bare => &["app"],
            Self::ChartLike => &["app", "metrics"],
        }
    }

    /// Returns the reason and message of each event that the host records while a pod starts.
    pub fn events(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Bare => &[],
            Self::ChartLike => &[
                ("Scheduled", "Successfully assigned the pod to its node"),
                (
                    "Pulled",
                    "Container image \"app:1\" already present on machine",
                ),
                ("Created", "Created container: app"),
                ("Started", "Started container app"),
            ],
        }
    }

    pub fn pod(self, name: &str) -> Value {
        match self {
            Self::Bare => json!({
                "metadata": {"name": name, "labels": {"app": "bench"}},
                "spec": {"containers": [{"name": "app", "image": "app:1"}]},
            }),
            Self::ChartLike => json!({
                "metadata": {
                    "name": name,
                    "labels": {
                        "app.kubernetes.io/name": "shop",
                        "app.kubernetes.io/instance": "bench",
                        "app.kubernetes.io/version": "1.4.2",
                        "app.kubernetes.io/managed-by": "Helm",
                        "helm.sh/chart": "shop-3.1.0",
                        "pod-template-hash": "7c9d5b6f48",
                    },
                    "annotations": {
                        "checksum/config": format!("{:064x}", u128::MAX / 7),
                        "prometheus.io/scrape": "true",
                        "prometheus.io/port": "8081",
                    },
                },
                "spec": {
                    "securityContext": {"runAsNonRoot": true, "fsGroup": 1001},
                    "containers": [container("app", 8080), container("metrics", 8081)],
                    "volumes": [
                        {"name": "config", "configMap": {"name": "config"}},
                        {"name": "scripts", "configMap": {"name": "scripts"}},
                        {"name": "keys", "secret": {"secretName": "keys"}},
                    ],
                },
            }),
        }
    }

    /// Creates the ConfigMaps, Secrets and Services that this workload's pods need in the
    /// benchmark's namespace.
    pub async fn populate(self, tenant: &Api) -> Result<()> {
        if self == Self::Bare {
            return Ok(());
        }
        create_sources(tenant).await?;
        let services = Collection::namespaced(tenant, NAMESPACE, "services");
        for number in 0..SERVICES {
            services
                .create(&service(&format!("service-{number}")))
                .await?;
        }
        Ok(())
    }
}

/// Creates the ConfigMaps and the Secret that a chart-like pod mounts.
pub async fn create_sources(tenant: &Api) -> Result<()> {
    for (resource, name, field) in [
        ("configmaps", "config", "data"),
        ("configmaps", "scripts", "data"),
        ("secrets", "keys", "stringData"),
    ] {
        let data = json!({"file": "setting = value\n".repeat(64)});
        let source = json!({"metadata": {"name": name}, field: data});
        let collection = Collection::namespaced(tenant, NAMESPACE, resource);
        collection.create(&source).await?;
    }
    Ok(())
}

pub fn service(name: &str) -> Value {
    let spec = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn container(name: &str, port: u16) -> Value {
    let of_pod = [("POD_NAME", "metadata.name"), ("POD_IP", "status.podIP")]
        .map(|(name, path)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}));
    let plain = (of_pod.len()..VARIABLES).map(
        |number| json!({"name": format!("SHOP_SETTING_{number}"), "value": format!("value-{number}")}),
    );
    let probe = |path| json!({"httpGet": {"path": path, "port": port}, "periodSeconds": 10});
    let mounts = ["config", "scripts", "keys"]
        .map(|name| json!({"name": name, "mountPath": format!("/etc/{name}"), "readOnly": true}));
    json!({
        "name": name,
        "image": "app:1",
        "env": Vec::from_iter(of_pod.into_iter().chain(plain)),
        "ports": [{"name": name, "containerPort": port}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": mounts,
    })
}
