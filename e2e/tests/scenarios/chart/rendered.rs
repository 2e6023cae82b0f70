//! With no cluster: what the chart refuses, and what it renders.

use e2e::helm::{Helm, render};
use e2e::object::{items, merged, text};
use serde_json::{Value, json};

use super::standalone;

fn monitored() -> Value {
    let on = json!({"enabled": true});
    json!({"name": "vc", "monitoring": {"serviceMonitor": on, "alerts": on, "dashboard": on}})
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or(&Value::Null)
}

#[tokio::test]
async fn it_lints_in_both_modes_and_has_the_binarys_version() {
    let helm = Helm::offline().await.unwrap();
    for values in [monitored(), standalone(monitored())] {
        helm.run(&["lint", "--strict", Helm::CHART], &values)
            .await
            .unwrap();
    }

    let objects = render(&standalone(json!({}))).await.unwrap();
    let image =
        &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, concat!("pod-syncer:", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    let sidecar = |more| merged(json!({"name": "vc"}), &more);
    for (values, complaint) in [
        (json!({}), "set `name`"),
        // Without this value the chart would render nothing, and an upgrade would delete its objects.
        (json!({"name": "vc", "enabled": null}), "enabled"),
        (json!({"name": "My_Cluster"}), "name"),
        (sidecar(json!({"node": {"mode": "all"}})), "node"),
        (sidecar(json!({"nodes": {"mode": "some"}})), "mode"),
        (sidecar(json!({"pods": {"security": "strict"}})), "security"),
        (
            sidecar(json!({"pods": {"securityWarn": "strict"}})),
            "securityWarn",
        ),
        (
            sidecar(json!({"ruleFiles": {"a.yaml": "version: 1"}})),
            "\"a.yaml\" cannot be a name",
        ),
        (
            sidecar(json!({"ruleFiles": {"a\n": "version: 1"}})),
            "cannot be a name",
        ),
        (
            sidecar(json!({"ruleFiles": {"rules": "version: 1"}})),
            "needs another name",
        ),
        (
            sidecar(json!({"ruleFiles": {"fleet": {"version": 1}}})),
            "fleet",
        ),
        (sidecar(json!({"ruleFiles": {"fleet": ""}})), "fleet"),
        (sidecar(json!({"nodes": {"linger": "a while"}})), "linger"),
        (
            sidecar(json!({"nodes": {"mode": "placeholder", "writeBack": ["a/"]}})),
            "writeBack",
        ),
        (
            sidecar(json!({"hostNamespace": "elsewhere"})),
            "hostNamespace",
        ),
        (
            sidecar(json!({"standalone": {"podDisruptionBudget": {"enabled": true}}})),
            "vcluster's pod",
        ),
        (
            sidecar(json!({"mode": "standalone"})),
            "standalone.kubeconfig.secret",
        ),
        (
            standalone(
                json!({"standalone": {"replicas": 2}, "leaderElection": {"enabled": false}}),
            ),
            "leaderElection",
        ),
        (
            json!({"name": "vc", "pods": {"scheduler": "virtual"}}),
            "nodes.mode",
        ),
        (
            sidecar(json!({"kubeletApi": {"enabled": true}})),
            "standalone mode",
        ),
        (
            standalone(json!({"sync": {"services": true}})),
            "kubeletApi.enabled",
        ),
        (
            standalone(json!({"kubeletApi": {"enabled": true, "port": 9090}})),
            "must differ",
        ),
        (
            standalone(
                json!({"sync": {"services": true}, "kubeletApi": {"enabled": true, "certificateSecret": "a"}}),
            ),
            "advertiseAddress",
        ),
    ] {
        let error = render(&values).await.unwrap_err().to_string();
        let (_, said) = error.split_once("Error").unwrap();
        assert!(said.contains(complaint), "{values}: {error}");
    }
}

#[tokio::test]
async fn the_kubelets_api_has_the_pods_ip_and_its_own_certificate_unless_it_is_given_others() {
    let pod_with = async |kubelet_api: Value| {
        let objects = render(&standalone(json!({"kubeletApi": kubelet_api})))
            .await
            .unwrap();
        of_kind(&objects, "Deployment")["spec"]["template"]["spec"].clone()
    };
    let named = |list: &Value, name: &str| {
        Vec::from_iter(items(list).iter().filter(|it| it["name"] == name).cloned())
    };
    let variable = |pod: &Value, name: &str| {
        named(&pod["containers"][0]["env"], &format!("POD_SYNCER_{name}"))
    };

    let pod = pod_with(json!({"enabled": true})).await;
    assert_eq!(variable(&pod, "TLS_LISTEN")[0]["value"], "0.0.0.0:10250");
    assert_eq!(
        variable(&pod, "ADVERTISE_ADDRESS")[0]["valueFrom"]["fieldRef"]["fieldPath"],
        "status.podIP"
    );
    assert!(variable(&pod, "TLS_CERT_FILE").is_empty());

    let pod = pod_with(
        json!({"enabled": true, "advertiseAddress": "10.0.0.9", "certificateSecret": "given"}),
    )
    .await;
    let address = json!({"name": "POD_SYNCER_ADVERTISE_ADDRESS", "value": "10.0.0.9"});
    assert_eq!(variable(&pod, "ADVERTISE_ADDRESS"), [address]);
    assert_eq!(
        named(&pod["volumes"], "pod-syncer-tls")[0]["secret"]["secretName"],
        "given"
    );
    let mount = &named(&pod["containers"][0]["volumeMounts"], "pod-syncer-tls")[0];
    for (name, file) in [
        ("TLS_CERT_FILE", "tls.crt"),
        ("TLS_PRIVATE_KEY_FILE", "tls.key"),
    ] {
        assert_eq!(
            variable(&pod, name)[0]["value"],
            format!("{}/{file}", text(&mount["mountPath"]))
        );
    }
}

#[tokio::test]
async fn monitoring_is_opt_in_and_alerts_for_its_own_tenant() {
    let plain = render(&json!({"name": "vc"})).await.unwrap();
    let objects = render(&monitored()).await.unwrap();

    for kind in ["Service", "ServiceMonitor", "PrometheusRule"] {
        assert!(of_kind(&plain, kind).is_null(), "{kind}");
    }
    let (service, monitor) = (
        of_kind(&objects, "Service"),
        &of_kind(&objects, "ServiceMonitor")["spec"],
    );
    assert_eq!(
        service["spec"]["selector"],
        json!({"app": "vcluster", "release": "vc"})
    );
    assert_eq!(
        monitor["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
    for (key, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][key], *value);
    }
    let dashboard = objects
        .iter()
        .find_map(|object| object["data"]["pod-syncer.json"].as_str());
    serde_json::from_str::<Value>(dashboard.unwrap()).unwrap();

    let alerts = items(&of_kind(&objects, "PrometheusRule")["spec"]["groups"][0]["rules"]);
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(
            text(&alert["expr"]).contains(r#"tenant="team/vc""#),
            "{alert}"
        );
    }
}

#[tokio::test]
async fn every_value_is_a_flag_of_the_binary_and_every_flag_a_value() {
    let values = standalone(json!({
        "nodes": {
            "selector": "a=b,c",
            "images": true,
            "linger": "1m30s",
            "writeBack": ["a/", "b/"],
            "testNodeGrace": "5s",
            "leaseInterval": "25s",
            "kubeletProxy": {"byHostname": true, "byIP": true},
        },
        "pods": {
            "security": "baseline",
            "securityWarn": "restricted",
            "workloadServiceAccount": "a",
            "apiAddress": "10.0.0.1:6443",
            "dnsAddress": "10.0.0.2",
            "waitForApi": false,
            "waitForDns": false,
            "clusterDomain": "a.local",
            "hostsImage": "a",
            "rewriteHosts": false,
            "hostPathMapper": true,
            "hostAnnotations": ["a"],
            "scheduler": "virtual",
            "hostServiceAccounts": "synced",
            "hostPriorityClasses": "synced",
            "allow": {
                "priorityClasses": ["a"],
                "runtimeClasses": ["a"],
                "schedulers": ["a"],
                "csiDrivers": ["a"], "storageClasses": ["fast"],
                "volumeTypes": ["nfs"],
                "queues": ["a"],
                "podGroups": ["a"],
                "deviceClasses": ["a"],
                "deviceConfigs": ["a"],
            },
        },
        "leaderElection": {"leaseDuration": "20s"},
        "sync": {"disruptionBudgets": true},
        "kubeletApi": {"enabled": true, "certificateSecret": "a", "keepNodeIP": true, "statsFromNodeProxy": true},
        "services": {
            "allow": {"types": ["NodePort"], "externalIPs": ["10.0.0.1"], "endpointRanges": ["10.0.0.1"], "annotations": ["a"]},
        },
        "networkPolicies": {"allow": {"ranges": ["10.0.0.1"]}},
        "acceptPairing": "a",
        "acceptNewCluster": true,
        "setOwner": false,
        "standalone": {"kubeconfig": {"server": "https://vc.team"}},
    }));
    let objects = render(&values).await.unwrap();
    let container = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    let help = std::process::Command::new(e2e::syncer_binary().unwrap())
        .args(["run", "--help"])
        .env_clear()
        .output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();

    let mut flags: Vec<_> = help
        .split([' ', '=', ']'])
        .filter(|word| word.starts_with("POD_SYNCER_"))
        .collect();
    flags.sort();
    flags.dedup();
    // The chart has no use for these flags. The last one changes nothing for `run`.
    let others = ["HOST_KUBECONFIG", "DRY_RUN", "WAIT_FOR_DNS"];
    flags.retain(|flag| !others.contains(&&flag["POD_SYNCER_".len()..]));
    let mut variables: Vec<_> = items(&container["env"])
        .iter()
        .map(|variable| text(&variable["name"]))
        .collect();
    variables.sort();
    assert_eq!(variables, flags);
}
