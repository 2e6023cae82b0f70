use pod_syncer::Planner;
use serde_json::{Value, json};

use super::{super::report::Status, *};

/// vcluster's values after the switch, with one setting changed.
fn config(path: &str, value: Value) -> Config {
    let mut config = json!({"sync": {
        "toHost": {"pods": {"enabled": false, "translateImage": {}, "runtimeClassName": "", "rewriteHosts": {
            "enabled": true,
            "initContainer": {
                "image": {
                    "registry": "mirror.gcr.io",
                    "repository": "library/alpine",
                    "tag": "3.20",
                },
            },
        }}},
        "fromHost": {
            "csiNodes": {"enabled": "auto"},
            "nodes": {"enabled": true, "selector": {"labels": {"pod-syncer": "never"}}},
        },
    }});
    let change = path
        .rsplit('.')
        .fold(value, |value, key| json!({key: value}));
    json_patch::merge(&mut config, &change);
    Config(config)
}

/// What is not ok.
fn trouble(config: &Config, options: &Options, rules: &str, enforced: Level) -> Vec<Finding> {
    let rules =
        pod_syncer::builtin_rules().with("rules.yaml", &format!("version: 1\nrules: [{rules}]"));
    let planner = Planner::new("vc", "team", options.clone())
        .unwrap()
        .rules(rules.unwrap());
    let setup = &Setup {
        name: "vc",
        host_namespace: "team",
        options,
        planner,
    };
    let mut findings = Settings {
        config,
        setup,
        enforced,
    }
    .check();
    findings.retain(|finding| finding.status != Status::Ok);
    findings
}

fn only(mut findings: Vec<Finding>, status: Status) -> Finding {
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_eq!(findings[0].status, status, "{findings:?}");
    findings.remove(0)
}

fn by_default(config: &Config) -> Vec<Finding> {
    trouble(config, &Options::default(), "", Level::Privileged)
}

#[test]
fn a_setting_fails_until_the_rule_that_doctor_offers_is_added() {
    for (setting, value) in [
        (
            "translateImage",
            json!({"docker.io/nginx:1.27": "mirror.example.com/nginx:1.27"}),
        ),
        (
            "enforceTolerations",
            json!(["example.com/pool=tenants:NoSchedule"]),
        ),
        ("enforceTolerations", json!(["gpu:NoExecute"])),
        ("enforceTolerations", json!(["gpu"])),
        ("enforceTolerations", json!(["*"])),
        ("runtimeClassName", json!("gvisor")),
        ("priorityClassName", json!("tenants")),
    ] {
        let path = format!("sync.toHost.pods.{setting}");
        let config = config(&path, value);
        let failure = only(by_default(&config), Status::Fail);
        assert_eq!(failure.check, path);

        let fix = failure.fix.unwrap();
        let rule = fix.strip_prefix("Add the rule ").unwrap();
        let left = trouble(&config, &Options::default(), rule, Level::Privileged);
        assert!(left.is_empty(), "{rule}: {left:?}");
    }
}

#[test]
fn a_rule_that_some_pod_escapes_replaces_nothing() {
    let mut options = Options::default();
    options.allow_runtime_class = vec!["runc".into()];
    let gvisor = "set: {path: spec.runtimeClassName, value: gvisor}";
    for (setting, value, rule) in [
        (
            "runtimeClassName",
            json!("gvisor"),
            format!("when: [{{path: spec.runtimeClassName, exists: false}}], {gvisor}"),
        ),
        (
            "runtimeClassName",
            json!("gvisor"),
            format!("when: [{{path: metadata.labels.team, equals: ml}}], {gvisor}"),
        ),
        ("runtimeClassName", json!("kata"), gvisor.into()),
        (
            "translateImage",
            json!({"a": "b"}),
            "rewrite: {path: 'spec.containers[*].image', prefix: {from: a, to: b}}".into(),
        ),
        (
            "enforceTolerations",
            json!(["gpu:NoExecute"]),
            "set: {path: 'spec.tolerations[key=gpu]', value: {key: gpu, value: a}}".into(),
        ),
    ] {
        let config = config(&format!("sync.toHost.pods.{setting}"), value);
        let rule = format!("{{name: partial, kind: Pod, to: host, {rule}}}");
        only(
            trouble(&config, &options, &rule, Level::Privileged),
            Status::Fail,
        );
    }
}

#[test]
fn a_setting_is_named_until_its_flag_is_given() {
    type Flag = fn(&mut Options);
    let cases: [(&str, Value, Status, Flag); 10] = [
        (
            "controlPlane.hostPathMapper.enabled",
            json!(true),
            Status::Warn,
            |o| o.host_path_mapper = true,
        ),
        (NODE_LABELS, json!({"pool": "a"}), Status::Fail, |o| {
            o.node_selector = "!spot,pool=a".parse().ok()
        }),
        (
            "networking.advanced.clusterDomain",
            json!("a.local"),
            Status::Fail,
            |o| o.cluster_domain = "a.local".into(),
        ),
        (
            "controlPlane.advanced.workloadServiceAccount.name",
            json!("a"),
            Status::Fail,
            |o| o.workload_service_account = Some("a".into()),
        ),
        (
            "controlPlane.advanced.defaultImageRegistry",
            json!("a.test"),
            Status::Fail,
            |o| o.hosts_image = "a.test/busybox".into(),
        ),
        (
            "controlPlane.statefulSet.highAvailability.replicas",
            json!(3),
            Status::Fail,
            |o| o.leader_elect = true,
        ),
        (
            "sync.toHost.pods.rewriteHosts.initContainer.image.registry",
            json!("a.test"),
            Status::Fail,
            |o| o.hosts_image = "a.test/alpine".into(),
        ),
        (
            "sync.fromHost.nodes.syncBackChanges",
            json!(true),
            Status::Warn,
            |o| o.node_write_back = vec!["a/".into()],
        ),
        (
            "sync.fromHost.priorityClasses.enabled",
            json!(true),
            Status::Warn,
            |o| o.allow_priority_class = vec!["a".into()],
        ),
        (
            "sync.fromHost.runtimeClasses.enabled",
            json!(true),
            Status::Warn,
            |o| o.allow_runtime_class = vec!["a".into()],
        ),
    ];
    for (path, value, status, flag) in cases {
        let (config, mut options) = (config(path, value), Options::default());
        only(by_default(&config), status);

        flag(&mut options);
        let left = trouble(&config, &options, "", Level::Privileged);
        assert!(left.is_empty(), "{path}: {left:?}");
    }
}

#[test]
fn a_wider_node_selector_does_not_confine() {
    let config = config(NODE_LABELS, json!({"pool": "a", "zone": "x"}));
    for selector in [
        "pool=a",
        "pool in (a,b),zone=x",
        "pool,zone=x",
        "pool=b,zone=x",
    ] {
        let mut options = Options::default();
        options.node_selector = Some(selector.parse().unwrap());
        only(
            trouble(&config, &options, "", Level::Privileged),
            Status::Fail,
        );
    }
}

#[test]
fn the_host_namespace_must_be_as_strict_as_vcluster_was() {
    for (standard, enforced, passes) in [
        ("privileged", Level::Privileged, true),
        ("baseline", Level::Privileged, false),
        ("baseline", Level::Restricted, true),
        ("restricted", Level::Baseline, false),
        ("restricted", Level::Restricted, true),
    ] {
        let config = config("policies.podSecurityStandard", json!(standard));
        let left = trouble(&config, &Options::default(), "", enforced);
        assert_eq!(left.is_empty(), passes, "{standard} on {enforced:?}");
    }
}

#[test]
fn the_flag_replaces_vclusters_standard_and_hides_no_other_replacement() {
    for (standard, flag, passes) in [
        ("baseline", "baseline", true),
        ("baseline", "restricted", true),
        ("restricted", "baseline", false),
        ("restricted", "restricted", true),
    ] {
        let mut options = Options::default();
        options.pod_security = flag.parse().ok();
        let mut config = config("policies.podSecurityStandard", json!(standard));
        config.0["sync"]["toHost"]["pods"]["runtimeClassName"] = "gvisor".into();
        let rule =
            "{name: r, kind: Pod, to: host, set: {path: spec.runtimeClassName, value: gvisor}}";

        let left = trouble(&config, &options, rule, Level::Privileged);

        assert_eq!(left.len(), usize::from(!passes), "{standard} with {flag}");
    }
}

#[test]
fn what_is_not_supported_is_named() {
    for (path, value) in [
        (
            "controlPlane.advanced.virtualScheduler.enabled",
            json!(true),
        ),
        ("sync.toHost.namespaces.enabled", json!(true)),
        ("sync.toHost.serviceAccounts.enabled", json!(true)),
        (
            "sync.toHost.pods.patches",
            json!([{"path": "spec.hostname", "expression": "value"}]),
        ),
    ] {
        assert_eq!(
            only(by_default(&config(path, value)), Status::Fail).check,
            path
        );
    }
}

#[test]
fn vcluster_must_leave_nodes_alone_once_it_leaves_pods() {
    only(
        by_default(&config("sync.toHost.pods.enabled", json!(true))),
        Status::Warn,
    );
    for (path, value) in [
        ("sync.fromHost.nodes.enabled", json!(false)),
        ("sync.fromHost.nodes.selector.all", json!(true)),
        ("sync.fromHost.csiNodes.enabled", json!(true)),
        (NODE_LABELS, Value::Null),
    ] {
        let findings = by_default(&config(path, value));
        assert_eq!(
            (findings[0].check.as_str(), findings[0].status),
            ("vcluster", Status::Fail),
            "{path}"
        );
    }
}
