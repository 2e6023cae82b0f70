use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    Options, PodSecurity,
    api::{Key, Resource, json::Json},
    controllers::pod::fixtures::{Story, lifecycle},
    fixtures::{summary, tenant, with},
    object::marks,
    options::ADDRESSED_VOLUMES,
};

fn story(spec: Value) -> Story {
    Story::new(with(tenant(), json!({"spec": spec})))
}

fn host_spec(story: Story) -> Value {
    story.send().host()["spec"].clone()
}

fn volume(source: Value) -> Value {
    json!({"volumes": [with(json!({"name": "v"}), source)]})
}

/// Returns the Services of the API server and of the DNS server.
fn services() -> Vec<(Resource, Value)> {
    let service = |name, ip| json!({"metadata": {"name": name}, "spec": {"clusterIP": ip}});
    vec![
        (Resource::SERVICE, service("vc", "10.0.0.1")),
        (
            Resource::SERVICE,
            service("kube-dns-x-kube-system-x-vc", "10.0.0.2"),
        ),
    ]
}

/// Returns a pod under the default options, on a host that has all that vcluster makes.
fn by_default(spec: Value) -> Story {
    let mut story = story(spec);
    story.planner.options = Options::default();
    story.cluster.host_objects = services();
    story
}

#[test]
fn only_privileged_admits_a_pod_that_could_take_over_its_node() {
    for (standard, expected) in [
        (Options::default().pod_security, "RuleDenied"),
        (None, "RuleDenied"),
        (Some(PodSecurity::Privileged), "Create host"),
    ] {
        let mut story = by_default(volume(json!({"hostPath": {"path": "/"}})));
        story.planner.options.pod_security = standard;
        assert_eq!(summary(&story.plan(lifecycle)), expected, "{standard:?}");
    }
}

#[test]
fn storage_by_address_needs_its_own_type_allowed() {
    for kind in ADDRESSED_VOLUMES {
        let others = ADDRESSED_VOLUMES.into_iter().filter(|other| *other != kind);
        for (allowed, expected) in [
            (vec![], "PodRefused"),
            (others.collect(), "PodRefused"),
            (vec![kind], "Create host"),
            (vec!["*"], "Create host"),
        ] {
            let mut story = story(volume(json!({kind: {}})));
            story.planner.options.allow_volume_type = allowed.iter().map(|&it| it.into()).collect();
            assert_eq!(summary(&story.plan(lifecycle)), expected, "{kind}");
        }
    }
}

#[test]
fn a_pod_waits_for_what_it_would_otherwise_take_from_the_host() {
    type Change = fn(&mut Story);
    let no_account: Change = |story| story.cluster.lacks_account = true;
    let no_api: Change = |story| drop(story.cluster.host_objects.remove(0));
    let no_dns: Change = |story| drop(story.cluster.host_objects.remove(1));
    let headless: Change = |it| it.cluster.host_objects[1].1["spec"]["clusterIP"] = "None".into();
    let hosts_api: Change = |story| story.planner.options.no_wait_for_api = true;
    let hosts_dns: Change = |story| story.planner.options.no_wait_for_dns = true;
    for (policy, changes, awaited) in [
        ("ClusterFirst", &[][..], None),
        ("Default", &[no_account], Some("vc-workload-vc")),
        ("Default", &[no_api, hosts_dns], Some("vc")),
        ("Default", &[no_api, hosts_api], None),
        (
            "ClusterFirst",
            &[no_dns, hosts_api],
            Some("kube-dns-x-kube-system-x-vc"),
        ),
        (
            "ClusterFirst",
            &[headless],
            Some("kube-dns-x-kube-system-x-vc"),
        ),
        ("ClusterFirst", &[no_dns, hosts_dns], None),
        ("Default", &[no_dns], None),
    ] {
        let mut story = by_default(json!({"dnsPolicy": policy}));
        changes.iter().for_each(|change| change(&mut story));

        let plan = story.plan(lifecycle);

        let expected = awaited.map_or("Create host", |_| "PodRefused");
        assert_eq!(summary(&plan), expected, "{policy} {awaited:?}");
        assert_eq!(plan.waits.first().map(|it| it.key.name()), awaited);
    }
}

#[test]
fn only_ours_forged_marks_gain_nothing() {
    let names = crate::fixtures::planner().names;
    let forged = json!({"metadata": {
        "labels": {"release": "vc", marks::MANAGED_BY: "other", marks::NAMESPACE: "kube-system", names.namespace_label("team"): "admins", marks::OWNER: "vc"},
        "annotations": {marks::OBJECT_UID: "other", marks::OBJECT_NAME: "other", marks::SENT: "{}"},
    }});
    let story = Story::sent(with(tenant(), forged));
    let host = story.host();
    assert_eq!(
        ["release", marks::OWNER, &names.namespace_label("team")].map(|key| host.label(key)),
        [None; 3]
    );
    assert_eq!(
        [
            marks::MANAGED_BY,
            marks::NAMESPACE,
            names.host_label("release")
        ]
        .map(|key| host.label(key)),
        [Some("vc"), Some("shop"), Some("vc")]
    );
    assert_eq!(
        names.source(host).map(|source| (source.pod, source.uid)),
        Some((Key::new("shop", "web"), "v1".into()))
    );
}

#[test]
fn only_ours_what_cannot_be_renamed_is_refused() {
    let windows = json!({"windowsOptions": {"gmsaCredentialSpecName": "x"}});
    for spec in [
        json!({"runtimeClassName": "kata"}),
        json!({"schedulerName": "batch"}),
        json!({"resourceClaims": [{"name": "gpu"}]}),
        json!({"schedulingGroup": {"podGroupName": "gang"}}),
        json!({"workloadRef": {"name": "gang"}}),
        json!({"securityContext": windows}),
        json!({"containers": [{"name": "app", "securityContext": windows}]}),
        json!({"containers": [{"name": "app", "env": [{"name": "A", "valueFrom": {"futureRef": {}}}]}]}),
        volume(json!({"futureKind": {}})),
        volume(json!({"glusterfs": {"endpoints": "x"}})),
        volume(json!({"csi": {"driver": "secrets-store"}})),
        volume(json!({"projected": {"sources": [{"clusterTrustBundle": {}}]}})),
        volume(json!({"persistentVolumeClaim": {"claimName": "absent"}})),
    ] {
        assert_eq!(
            summary(&story(spec.clone()).plan(lifecycle)),
            "PodRefused",
            "{spec}"
        );
    }
}

#[test]
fn only_ours_a_claim_must_be_the_pods_own() {
    for (namespace, name, expected) in [
        ("shop", "a-x-b", "Create host"),
        ("b-x-shop", "a", "PodRefused"),
    ] {
        let mut story = story(volume(
            json!({"persistentVolumeClaim": {"claimName": "a-x-b"}}),
        ));
        let marks = json!({"name": "a-x-b-x-shop-x-vc", "labels": {marks::MANAGED_BY: "vc"}, "annotations": {marks::OBJECT_NAME: name, marks::OBJECT_NAMESPACE: namespace}});
        story
            .cluster
            .host_objects
            .push((Resource::CLAIM, json!({"metadata": marks})));
        assert_eq!(summary(&story.plan(lifecycle)), expected);
    }
}

#[test]
fn a_pod_waits_for_its_copies() {
    let mut story = story(volume(json!({"secret": {"secretName": "db"}})));
    story.cluster.mounts_are_late = true;
    let plan = story.plan(lifecycle);
    assert_eq!((summary(&plan).as_str(), plan.needs.len()), ("", 1));
}

/// Running pods hold these names, so they can never change.
#[test]
fn stored_names_stay_as_they_are() {
    let sources = json!([{"secret": {"name": "db"}}, {"serviceAccountToken": {"path": "token"}}]);
    let spec = host_spec(story(volume(json!({"projected": {"sources": sources}}))));
    let names: Vec<&str> = spec["volumes"][0]["projected"]["sources"]
        .items()
        .iter()
        .map(|source| source["secret"]["name"].text())
        .collect();
    assert_eq!(
        names,
        [
            "db-ba368540a13357c48630c193",
            "token-37bf8157fee3a31f0ea0a279"
        ]
    );
}

#[test]
fn admissions_fields_are_dropped_and_unknown_ones_pass() {
    let spec = host_spec(story(
        json!({"priority": 5, "priorityClassName": "high", "serviceAccountName": "admin", "futureField": 1}),
    ));
    assert_eq!(
        [
            "priority",
            "priorityClassName",
            "serviceAccountName",
            "futureField"
        ]
        .map(|field| spec.get(field)),
        [None, None, Some(&json!("vc-workload-vc")), Some(&json!(1))]
    );
}

#[test]
fn the_downward_api_reads_virtual_values() {
    for (path, expected) in [
        ("metadata.name", "web"),
        ("metadata.namespace", "shop"),
        ("metadata.uid", "v1"),
        ("metadata.labels", r#"release="a""#),
        ("metadata.annotations", r#"note="b""#),
    ] {
        let metadata =
            json!({"metadata": {"labels": {"release": "a"}, "annotations": {"note": "b"}}});
        let story = story(volume(
            json!({"downwardAPI": {"items": [{"fieldRef": {"fieldPath": path}}]}}),
        ))
        .on_virtual(metadata)
        .send();
        let redirected = story.host()["spec"]["volumes"][0]["downwardAPI"]["items"][0]["fieldRef"]
            ["fieldPath"]
            .text();
        assert_eq!(
            story
                .host()
                .annotation(redirected.split('\'').nth(1).unwrap()),
            Some(expected)
        );
    }
}

#[test]
fn a_pod_finds_its_api_server_and_its_dns() {
    let mut story = story(json!({"dnsConfig": {"options": [{"name": "ndots", "value": "1"}]}}));
    story.cluster.host_objects = services();
    let spec = host_spec(story);
    let variable = |name| {
        spec["containers"][0]["env"]
            .item("name", name)
            .map(|variable| variable["value"].text())
    };
    assert_eq!(variable("KUBERNETES_SERVICE_HOST"), Some("10.0.0.1"));
    let searches = [
        "shop.svc.cluster.local",
        "svc.cluster.local",
        "cluster.local",
    ];
    assert_eq!(
        spec["dnsConfig"],
        json!({"nameservers": ["10.0.0.2"], "searches": searches, "options": [{"name": "ndots", "value": "1"}]})
    );
}

#[test]
fn the_dns_policy_decides_who_gets_the_virtual_clusters_dns() {
    for (policy, host_network, expected) in [
        ("ClusterFirst", false, "None"),
        ("ClusterFirst", true, "ClusterFirst"),
        ("ClusterFirstWithHostNet", true, "None"),
        ("ClusterFirstWithHostNet", false, "None"),
        ("Default", false, "Default"),
    ] {
        let mut story = story(json!({"dnsPolicy": policy, "hostNetwork": host_network}));
        story.planner.options.dns_address = "10.0.0.2".parse().ok();
        let spec = host_spec(story);
        assert_eq!(spec["dnsPolicy"], expected, "{policy}");
        assert_eq!(
            spec["dnsConfig"]["nameservers"][0] == "10.0.0.2",
            expected == "None"
        );
    }
}

#[test]
fn label_keys_become_requirements_once() {
    let requirement = |key: &str, operator: &str, value: &str| json!({"key": key, "operator": operator, "values": [value]});
    let same = requirement("team", "In", "a");
    let other = requirement("team", "NotIn", "a");
    for (term, expected) in [
        (json!({"matchLabelKeys": ["team", "absent"]}), &same),
        (json!({"mismatchLabelKeys": ["team", "team"]}), &other),
        (
            json!({"mismatchLabelKeys": ["team"], "labelSelector": {"matchExpressions": [other]}}),
            &other,
        ),
    ] {
        let term = with(json!({"labelSelector": {}}), term);
        let preferred =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term}]});
        let spec = host_spec(
            story(json!({"affinity": {"podAffinity": preferred}}))
                .on_virtual(json!({"metadata": {"labels": {"team": "a"}}})),
        );
        let expected = [
            expected,
            &requirement(marks::NAMESPACE, "In", "shop"),
            &requirement(marks::MANAGED_BY, "In", "vc"),
        ];
        assert_eq!(
            spec["affinity"]["podAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0]["podAffinityTerm"],
            json!({"labelSelector": {"matchExpressions": expected}}),
            "{term}"
        );
    }
}

#[test]
fn a_spread_constraint_counts_only_the_pods_of_its_namespace() {
    let constraint = json!({"maxSkew": 1, "labelSelector": {}, "matchLabelKeys": ["team"]});
    let spec = host_spec(
        story(json!({"topologySpreadConstraints": [constraint, {"maxSkew": 2}]}))
            .on_virtual(json!({"metadata": {"labels": {"team": "a"}}})),
    );
    let expected = [
        ("team", "a"),
        (marks::NAMESPACE, "shop"),
        (marks::MANAGED_BY, "vc"),
    ]
    .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    assert_eq!(
        spec["topologySpreadConstraints"],
        json!([{"maxSkew": 1, "labelSelector": {"matchExpressions": expected}}, {"maxSkew": 2}])
    );
}

#[test]
fn a_pod_with_data_on_its_nodes_disk_is_not_safe_to_evict() {
    const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let on_disk = || json!({"emptyDir": {}});
    let dispensable = |names| json!({format!("{SAFE}-local-volumes"): names});
    for (kind, source, annotations, expected) in [
        ("ReplicaSet", on_disk(), json!({}), "false"),
        (
            "Job",
            json!({"hostPath": {"path": "/a"}}),
            json!({}),
            "false",
        ),
        (
            "Job",
            json!({"emptyDir": {"medium": "Memory"}}),
            json!({}),
            "true",
        ),
        ("Job", on_disk(), dispensable("a,v"), "true"),
        ("Job", on_disk(), dispensable("a"), "false"),
        ("Job", on_disk(), json!({SAFE: "true"}), "true"),
        ("DaemonSet", on_disk(), json!({}), "true"),
    ] {
        let owners = json!([{"kind": kind, "controller": true}]);
        let metadata = json!({"metadata": {"ownerReferences": owners, "annotations": annotations}});
        let story = story(volume(source.clone())).on_virtual(metadata).send();
        let safe = story.host().annotation(SAFE);
        assert_eq!(safe, Some(expected), "{kind} {source} {annotations}");
    }
}

#[test]
fn the_host_pod_tells_the_autoscaler_what_owns_the_virtual_one() {
    for (kind, set, daemon) in [
        ("DaemonSet", Some("DaemonSet"), Some("true")),
        ("ReplicaSet", Some("ReplicaSet"), None),
        ("StatefulSet", Some("StatefulSet"), None),
        ("Other", None, None),
    ] {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "controller": true});
        let story = story(json!({}))
            .on_virtual(json!({"metadata": {"ownerReferences": [owner]}}))
            .send();
        assert_eq!(
            [
                "vcluster.loft.sh/owner-set-kind",
                "cluster-autoscaler.kubernetes.io/daemonset-pod",
                "cluster-autoscaler.kubernetes.io/safe-to-evict"
            ]
            .map(|key| story.host().annotation(key)),
            [set, daemon, Some("true")]
        );
    }
}

#[test]
fn an_affinity_term_selects_within_the_right_namespaces() {
    let names = crate::fixtures::planner().names;
    let by_label = json!({"matchLabels": {"team": "a"}});
    for (scope, expected) in [
        (
            json!({}),
            Some((marks::NAMESPACE.to_owned(), json!(["shop"]))),
        ),
        (
            json!({"namespaces": ["x"]}),
            Some((marks::NAMESPACE.to_owned(), json!(["x"]))),
        ),
        (json!({"namespaceSelector": {}}), None),
        (
            json!({"namespaceSelector": by_label}),
            Some((names.namespace_label("team"), json!(["a"]))),
        ),
        (
            json!({"namespaces": ["x"], "namespaceSelector": by_label}),
            Some((marks::NAMESPACE.to_owned(), json!(["x", "y"]))),
        ),
    ] {
        let term = with(
            json!({"labelSelector": {"matchLabels": {"release": "r"}}}),
            scope,
        );
        let mut story = story(
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        );
        story.cluster.namespaces = vec![
            json!({"metadata": {"name": "y", "labels": {"team": "a"}}}),
            json!({"metadata": {"name": "z"}}),
        ];
        let wanted = [
            Some((names.host_label("release").to_owned(), json!(["r"]))),
            expected,
            Some((marks::MANAGED_BY.to_owned(), json!(["vc"]))),
        ];
        let wanted: Vec<Value> = wanted
            .into_iter()
            .flatten()
            .map(|(key, values)| json!({"key": key, "operator": "In", "values": values}))
            .collect();
        let terms = &host_spec(story)["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!(
            terms[0],
            json!({"labelSelector": {"matchExpressions": wanted}})
        );
    }
}

#[test]
fn a_node_selector_confines_every_alternative() {
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]});
    let mut story = story(
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term, term]}}}}),
    );
    story.planner.options.node_selector = Some("pool=a,!spot".parse().unwrap());
    let spec = host_spec(story);
    assert_eq!(spec["nodeSelector"], json!({"pool": "a"}));
    let confined = with(
        term,
        json!({"matchExpressions": [{"key": "spot", "operator": "DoesNotExist"}]}),
    );
    assert_eq!(
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
        json!([confined, confined])
    );
}

#[test]
fn a_hook_can_edit_or_refuse_but_not_rename() {
    let mut edited = story(json!({}));
    edited.planner.hook = Some(Arc::new(|_, host| {
        *host = with(
            host.take(),
            json!({"metadata": {"name": "other", "labels": {"hooked": "yes"}}}),
        );
        Ok(())
    }));
    let edited = edited.send();
    assert_eq!(
        (edited.host().name(), edited.host().label("hooked")),
        ("web-x-shop-x-vc", Some("yes"))
    );

    let mut refused = story(json!({}));
    refused.planner.hook = Some(Arc::new(|_, _| Err("no".into())));
    assert_eq!(summary(&refused.plan(lifecycle)), "PodRefused");
}

#[test]
fn service_links_come_before_a_containers_own_sources_and_are_waited_for() {
    let own = json!([{"name": "app", "image": "app", "envFrom": [{"secretRef": {"name": "own"}}]}]);
    for (enabled, has_links) in [(None, true), (Some(true), true), (Some(false), false)] {
        let pod = || story(json!({"containers": own, "enableServiceLinks": enabled}));
        let name = pod().planner.names.links_name("shop");
        let first = host_spec(pod())["containers"][0]["envFrom"][0].take();
        let links = json!({"configMapRef": {"name": name, "optional": true}});
        assert_eq!(first == links, has_links, "{first}");

        let mut early = pod();
        early.cluster.links_are_late = true;
        let plan = early.plan(crate::controllers::pod::lifecycle::plan);
        assert_eq!(
            (plan.needs.len(), plan.actions.len()),
            if has_links { (1, 0) } else { (0, 1) }
        );
    }
}
