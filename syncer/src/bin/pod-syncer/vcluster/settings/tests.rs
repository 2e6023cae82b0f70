use super::*;
use crate::report::Status;

/// Returns vcluster's values after the switch, with one setting changed.
fn config(path: &str, value: Value) -> Values {
    let nodes = json!({"enabled": true, "selector": {"labels": {"pod-syncer": "never"}}});
    let mut config = Values(json!({
        "sync": {"toHost": {"pods": {"enabled": false}}, "fromHost": {"csiNodes": {"enabled": "auto"}, "nodes": nodes}},
        "networking": null,
    }))
    .over(defaults())
    .0;
    let change = path
        .rsplit('.')
        .fold(value, |value, key| json!({key: value}));
    json_patch::merge(&mut config, &change);
    Values(config)
}

/// Returns the findings that warn or fail.
fn problems(
    config: &Values,
    options: &Options,
    rules: &str,
    enforced: PodSecurity,
) -> Vec<Finding> {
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

fn by_default(config: &Values) -> Vec<Finding> {
    problems(config, &Options::default(), "", PodSecurity::Privileged)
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
        let left = problems(&config, &Options::default(), rule, PodSecurity::Privileged);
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
            problems(&config, &options, &rule, PodSecurity::Privileged),
            Status::Fail,
        );
    }
}

#[test]
fn a_setting_is_named_until_its_flag_is_given() {
    type Flag = fn(&mut Options);
    let cases: [(&str, Value, Status, Flag); 11] = [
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
            "experimental.syncSettings.setOwner",
            json!(false),
            Status::Warn,
            |o| o.no_owner = true,
        ),
        (
            "sync.toHost.pods.rewriteHosts.enabled",
            json!(false),
            Status::Warn,
            |o| o.no_hosts_rewrite = true,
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
        let left = problems(&config, &options, "", PodSecurity::Privileged);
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
            problems(&config, &options, "", PodSecurity::Privileged),
            Status::Fail,
        );
    }
}

#[test]
fn the_host_namespace_must_be_as_strict_as_vcluster_was() {
    for (standard, enforced, passes) in [
        ("privileged", PodSecurity::Privileged, true),
        ("baseline", PodSecurity::Privileged, false),
        ("baseline", PodSecurity::Restricted, true),
        ("restricted", PodSecurity::Baseline, false),
        ("restricted", PodSecurity::Restricted, true),
    ] {
        let config = config("policies.podSecurityStandard", json!(standard));
        let mut options = Options::default();
        options.pod_security = Some(PodSecurity::Privileged);
        let left = problems(&config, &options, "", enforced);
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

        let left = problems(&config, &options, rule, PodSecurity::Privileged);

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
        ("sync.fromHost.nodes.syncBackChanges", json!(true)),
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

/// Returns a pod's spec on the host, under every rule that `doctor` offers for these settings of vcluster's pods.
fn with_offered_rules(pods: Value, spec: Value) -> Value {
    let (config, mut options) = (config("sync.toHost.pods", pods), Options::default());
    options.allow_priority_class = vec!["*".into()];
    let fixes = problems(&config, &options, "", PodSecurity::Privileged)
        .into_iter()
        .filter_map(|it| it.fix);
    let rules = Vec::from_iter(fixes.map(|fix| fix.replace("Add the rule ", ""))).join(",");
    let left = problems(&config, &options, &rules, PodSecurity::Privileged);
    assert!(left.is_empty(), "{rules}: {left:?}");
    let rules = pod_syncer::builtin_rules().with("a", &format!("version: 1\nrules: [{rules}]"));
    let planner = Planner::new("vc", "team", options)
        .unwrap()
        .rules(rules.unwrap());
    let mut pod = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
    json_patch::merge(&mut pod["spec"], &spec);
    planner.preview(&pod, None).unwrap().host_pod["spec"].take()
}

#[test]
fn an_offered_rule_takes_nothing_from_the_tenant() {
    let own = json!({"key": "pool", "value": "gpu"});
    let enforced = json!({"enforceTolerations": ["pool=a:NoSchedule", "pool=a:NoExecute", "*"]});
    let pool = |effect| json!({"key": "pool", "operator": "Equal", "value": "a", "effect": effect});
    assert_eq!(
        with_offered_rules(enforced, json!({"tolerations": [own]}))["tolerations"],
        json!([own, pool("NoSchedule"), pool("NoExecute"), {"operator": "Exists"}])
    );
    for (own, expected) in [(Value::Null, "low"), (json!("high"), "high")] {
        let spec = with_offered_rules(
            json!({"priorityClassName": "low"}),
            json!({"priorityClassName": own}),
        );
        assert_eq!(spec["priorityClassName"], expected);
    }
}

#[test]
fn an_image_is_translated_once_and_only_by_its_whole_name() {
    let images =
        json!({"translateImage": {"a": "b", "b": "c", "c": "d", "x.y+z": "$1", "x-y+z": "e"}});
    for (image, expected) in [
        ("a", "b"),
        ("b", "c"),
        ("c", "d"),
        ("x.y+z", "$1"),
        ("x_yz", "x_yz"),
        ("aa", "aa"),
    ] {
        let spec = with_offered_rules(
            images.clone(),
            json!({"containers": [{"name": "a", "image": image}]}),
        );
        assert_eq!(spec["containers"][0]["image"], expected);
    }
}

#[test]
fn the_hosts_init_container_keeps_resources_that_were_chosen_for_it() {
    let chosen = json!({"rewriteHosts": {"initContainer": {"resources": {"limits": {"cpu": 1}}}}});
    let spec = with_offered_rules(chosen, json!({"hostname": "a", "subdomain": "b"}));
    assert_eq!(
        spec["initContainers"][0]["resources"]["limits"],
        json!({"cpu": "1", "memory": "64Mi"})
    );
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

#[test]
fn a_mode_must_be_on_both_sides_or_on_neither() {
    type Flag = fn(&mut Options);
    let scheduler: Flag = |o| {
        o.scheduler = pod_syncer::Scheduler::Virtual;
        o.node_mode = pod_syncer::NodeMode::All;
    };
    let cases: [(&str, Status, Flag); 6] = [
        (
            "controlPlane.advanced.virtualScheduler.enabled",
            Status::Fail,
            scheduler,
        ),
        (
            "controlPlane.distro.k8s.scheduler.enabled",
            Status::Fail,
            scheduler,
        ),
        ("sync.toHost.serviceAccounts.enabled", Status::Fail, |o| {
            o.host_service_accounts = pod_syncer::HostServiceAccounts::Synced
        }),
        ("sync.toHost.priorityClasses.enabled", Status::Fail, |o| {
            o.host_priority_classes = pod_syncer::HostPriorityClasses::Synced
        }),
        (
            "networking.advanced.proxyKubelets.byHostname",
            Status::Warn,
            |o| o.kubelet_proxy_by_hostname = true,
        ),
        (
            "networking.advanced.proxyKubelets.byIP",
            Status::Warn,
            |o| o.kubelet_proxy_by_ip = true,
        ),
    ];
    for (path, status, flag) in cases {
        let mut options = Options::default();
        flag(&mut options);
        let with_flag = |on| {
            problems(
                &config(path, json!(on)),
                &options,
                "",
                PodSecurity::Privileged,
            )
        };
        assert_eq!(
            only(by_default(&config(path, json!(true))), status).check,
            path
        );
        only(with_flag(false), status);
        assert!(with_flag(true).is_empty(), "{path}");
    }
}

#[test]
fn disruption_budgets_must_not_be_synced_by_both() {
    let path = "sync.toHost.podDisruptionBudgets.enabled";
    let mut options = Options::default();
    options.sync = vec![pod_syncer::SyncedKind::DisruptionBudgets];
    let with_flag = |on| {
        problems(
            &config(path, json!(on)),
            &options,
            "",
            PodSecurity::Privileged,
        )
    };

    assert_eq!(only(with_flag(true), Status::Fail).check, path);
    assert!(with_flag(false).is_empty());
    assert!(by_default(&config(path, json!(true))).is_empty());
}
