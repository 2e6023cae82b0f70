use clap::Parser;
use serde_json::Value;

use super::*;
use crate::{helm, vcluster::POD_ANNOTATIONS, yaml::parse};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

fn values(text: &str) -> Values {
    Values(parse(text.as_bytes()).unwrap().remove(0))
}

fn run(theirs: Values, ours: Values, flags: &str) -> Result<[Values; 2], Problems> {
    let image = if flags.contains("--image=") {
        ""
    } else {
        "--image=r.test/syncer:1"
    };
    let line = format!("migrate in --name=vc --host-namespace=team --out=out {image} {flags}");
    migrate(
        &Command::parse_from(line.split_whitespace()).args,
        theirs,
        ours,
    )
}

fn first(theirs: &str, flags: &str) -> [Values; 2] {
    run(values(theirs), values("{}"), flags).unwrap()
}

const REAL: &str = "sync: {fromHost: {nodes: {enabled: true}}}";
const RICH: &str = r#"
sync:
  toHost: {pods: {enforceTolerations: ['a:NoSchedule', 'a:NoExecute'], translateImage: {a: b}}}
  fromHost: {nodes: {enabled: true, selector: {labels: {pool: a}}}}
controlPlane:
  statefulSet:
    pods: {annotations: {team: shop}}
    sidecarContainers: [{name: exporter, image: exporter, ports: [{containerPort: 9090}]}]
    persistence: {addVolumes: [{name: mine, emptyDir: {}}]}
experimental: {deploy: {vcluster: {manifests: "---\nkind: A\n---\nkind: B\n"}}}
"#;

#[test]
fn each_setting_that_ends_becomes_a_value_of_the_chart() {
    let nodes = |nodes| format!("sync: {{fromHost: {{nodes: {{enabled: true, {nodes}}}}}}}");
    let scheduler =
        format!("{REAL}\ncontrolPlane: {{advanced: {{virtualScheduler: {{enabled: true}}}}}}");
    let rows: [(&str, &str, Value); _] = [
        ("{}", "nodes.mode", json!("placeholder")),
        (
            "{}",
            "nodes.kubeletProxy",
            json!({"byHostname": true, "byIP": true}),
        ),
        (
            "{}",
            "pods.allow",
            json!({"runtimeClasses": ["*"], "schedulers": ["*"]}),
        ),
        (REAL, "nodes.mode", Value::Null),
        (REAL, "nodes.images", json!(true)),
        (
            &nodes("clearImageStatus: true"),
            "nodes.images",
            Value::Null,
        ),
        (&nodes("selector: {all: true}"), "nodes.mode", json!("all")),
        (
            &nodes("selector: {labels: {a: b, c: d}}"),
            "nodes.selector",
            json!("a=b,c=d"),
        ),
        (&scheduler, "nodes.mode", json!("all")),
        (&scheduler, "pods.scheduler", json!("virtual")),
        (&scheduler, "pods.allow.schedulers", Value::Null),
        (
            "{sync: {toHost: {endpointSlices: {enabled: false}}}, \
              networking: {advanced: {proxyKubelets: {byIP: false, byHostname: false}}}}",
            "nodes.kubeletProxy.byHostname",
            json!(false),
        ),
        (
            "networking: {advanced: {proxyKubelets: {byIP: false}}}",
            "nodes.kubeletProxy.byIP",
            json!(false),
        ),
        (
            "networking: {advanced: {clusterDomain: a.local}}",
            "pods.clusterDomain",
            json!("a.local"),
        ),
        ("{}", "acceptNewCluster", Value::Null),
        (
            "controlPlane: {statefulSet: {persistence: {volumeClaim: {enabled: false}}}}",
            "acceptNewCluster",
            json!(true),
        ),
        (
            "sync: {toHost: {serviceAccounts: {enabled: true}}}",
            "pods.hostServiceAccounts",
            json!("synced"),
        ),
        (
            "sync: {toHost: {priorityClasses: {enabled: true}}}",
            "pods.hostPriorityClasses",
            json!("synced"),
        ),
        (
            "sync: {fromHost: {priorityClasses: {enabled: true}}}",
            "pods.allow.priorityClasses",
            json!(["*"]),
        ),
        (
            "experimental: {syncSettings: {setOwner: false}}",
            "setOwner",
            json!(false),
        ),
        (
            "controlPlane: {advanced: {defaultImageRegistry: r.test}}",
            "pods.hostsImage",
            json!("r.test/library/alpine:3.20"),
        ),
        (
            "controlPlane: {advanced: {serviceAccount: {name: own}}}",
            "sidecar.serviceAccount",
            json!("own"),
        ),
        (
            "controlPlane: {distro: {k8s: {controllerManager: {extraArgs: ['--controllers=*']}}}}",
            "nodes.leaseInterval",
            json!("20s"),
        ),
    ];
    for (theirs, path, expected) in rows {
        assert_eq!(
            *first(theirs, "")[1].get(path),
            expected,
            "{theirs}: {path}"
        );
    }
}

#[test]
fn the_sidecar_keeps_node_leases_and_the_kubelet_proxy_as_vcluster_needs_them() {
    let scheduler =
        format!("{REAL}\ncontrolPlane: {{advanced: {{virtualScheduler: {{enabled: true}}}}}}");
    let by_name_only = "networking: {advanced: {proxyKubelets: {byIP: false}}}";
    for (theirs, flag, expected) in [
        ("{}", "NODE_LEASE_INTERVAL", Some("0s")),
        (&scheduler, "NODE_LEASE_INTERVAL", Some("30m")),
        ("{}", "KUBELET_PROXY_BY_IP", Some("true")),
        (by_name_only, "KUBELET_PROXY_BY_HOSTNAME", Some("true")),
        (by_name_only, "KUBELET_PROXY_BY_IP", None),
    ] {
        let [switched, _] = first(theirs, "");
        let sidecar = Values(switched.items(vcluster_values::SIDECARS)[0].clone());
        let name = format!("POD_SYNCER_{flag}");
        let variable = sidecar.items("env").iter().find(|it| it["name"] == name);
        assert_eq!(
            variable.and_then(|it| it["value"].as_str()),
            expected,
            "{theirs}: {flag}"
        );
    }
}

#[test]
fn what_cannot_be_carried_over_is_named_until_it_is_ignored() {
    for (theirs, setting) in [
        (
            "sync: {toHost: {pods: {patches: [{path: a}]}}}",
            "sync.toHost.pods.patches",
        ),
        (
            "sync: {toHost: {pods: {translateImage: {a: b, b: a}}}}",
            "sync.toHost.pods.translateImage",
        ),
        (
            "sync: {toHost: {pods: {newSetting: 1}}}",
            "sync.toHost.pods.newSetting",
        ),
        (
            "sync: {toHost: {secrets: {enabled: false}}}",
            "sync.toHost.secrets.enabled",
        ),
        ("sync: {toHost: []}", "sync.toHost"),
        ("sync.toHost: {pods: {enabled: true}}", "sync.toHost"),
        (
            "sync: {fromHost: {nodes: {enabled: true, syncBackChanges: true}}}",
            "sync.fromHost.nodes.syncBackChanges",
        ),
        (
            "sync: {fromHost: {runtimeClasses: {enabled: true, selector: {matchLabels: {a: b}}}}}",
            "sync.fromHost.runtimeClasses.selector",
        ),
        ("rbac: {clusterRole: {enabled: false}}", "rbac.clusterRole"),
        (
            "sync: {toHost: {endpointSlices: {enabled: false}}}",
            "sync.toHost.endpointSlices.enabled",
        ),
        ("plugins: {a: {image: a}}", "plugins"),
        (
            "sync: {fromHost: {nodes: {selector: {labels: {pool: null}}}}}",
            "sync.fromHost.nodes.selector.labels.pool",
        ),
        (
            "sync: {fromHost: {nodes: {selector: {labels: {a: b, gpu: true}}}}}",
            "sync.fromHost.nodes.selector.labels.gpu",
        ),
        (
            "sync: {fromHost: {nodes: {selector: {labels: pool=a}}}}",
            "sync.fromHost.nodes.selector.labels",
        ),
        (
            "sync: {toHost: {pods: {enforceTolerations: [{key: a}]}}}",
            "sync.toHost.pods.enforceTolerations",
        ),
    ] {
        let problems = run(values(theirs), values("{}"), "")
            .err()
            .unwrap_or_default();
        assert!(
            matches!(&problems[..], [only] if only.starts_with(&format!("{setting}: "))),
            "{theirs}: {problems:?}"
        );
        first(theirs, &format!("--ignore={setting}"));
    }
}

#[test]
fn the_standard_is_at_least_baseline_unless_the_operator_chooses() {
    let policies = |standard| values(&format!("policies: {{podSecurityStandard: '{standard}'}}"));
    // Each row has vcluster's standard, the one in our values, the flag, and the result.
    for (theirs, ours, flag, expected) in [
        ("", "", "", Some("baseline")),
        ("privileged", "", "", Some("baseline")),
        ("restricted", "", "", Some("restricted")),
        ("", "restricted", "", Some("restricted")),
        ("", "privileged", "", Some("privileged")),
        ("", "baseline", "privileged", Some("privileged")),
        ("baseline", "", "restricted", Some("restricted")),
        ("restricted", "", "baseline", None),
        ("strict", "", "", None),
    ] {
        let flags = Some(flag).filter(|flag| !flag.is_empty());
        let flags = flags.map_or(String::new(), |flag| format!("--pod-security={flag}"));
        let ours = values(&format!("pods: {{security: '{ours}'}}"));

        let written = run(policies(theirs), ours, &flags).ok();

        let standard = (written.as_ref()).and_then(|[_, ours]| ours.text("pods.security"));
        assert_eq!(standard, expected, "{theirs} {flag}");
    }
}

#[test]
fn the_users_own_values_are_kept_and_can_be_had_back() {
    let [theirs, ours] = first(RICH, "");
    let names = |values: &Values, path| {
        Value::from_iter(values.items(path).iter().map(|it| it["name"].clone()))
    };
    assert_eq!(
        names(&theirs, vcluster_values::SIDECARS),
        json!(["exporter", "pod-syncer"])
    );
    assert_eq!(
        names(&theirs, vcluster_values::VOLUMES),
        json!(["mine", "pod-syncer-virtual", "pod-syncer-rules"])
    );
    assert_eq!(theirs.get(POD_ANNOTATIONS)["team"], "shop");
    assert!(
        theirs
            .text("experimental.deploy.vcluster.manifests")
            .unwrap()
            .ends_with("\n---\nkind: A\n---\nkind: B\n")
    );
    assert_eq!(ours.get("port"), 9091);

    let [theirs, ours] = run(theirs, ours, "--mode=standalone").unwrap();
    for path in [vcluster_values::SIDECARS, vcluster_values::VOLUMES] {
        assert_eq!(theirs.get(path), values(RICH).get(path));
    }
    assert_eq!(ours.get("standalone.kubeconfig.server"), "https://vc.team");
}

#[test]
fn a_sidecars_pull_secret_goes_to_a_service_account_that_our_template_makes() {
    let [theirs, _] = first("{}", "--image-pull-secret=private");

    assert!(theirs.is_off("controlPlane.advanced.serviceAccount.enabled"));
    let template = theirs
        .text("experimental.deploy.host.manifestsTemplate")
        .unwrap();
    assert!(
        template.contains(r#"fromJsonArray "[{\"name\":\"private\"}]""#),
        "{template}"
    );
}

#[test]
fn disruption_budgets_stay_with_whoever_syncs_them_and_two_syncers_are_refused() {
    const SETTING: &str = "sync.toHost.podDisruptionBudgets.enabled";
    let with = |by_vcluster: bool, by_syncer: bool| {
        let mut theirs = values("{}");
        theirs.set(SETTING, by_vcluster);
        run(
            theirs,
            values(&format!("sync: {{disruptionBudgets: {by_syncer}}}")),
            "",
        )
    };

    for (by_vcluster, by_syncer) in [(false, false), (true, false), (false, true)] {
        let [theirs, _] = with(by_vcluster, by_syncer).unwrap();
        let env = theirs.items(vcluster_values::SIDECARS)[0]["env"].to_string();
        assert_eq!(theirs.get(SETTING), by_vcluster);
        assert_eq!(
            env.contains(r#"POD_SYNCER_SYNC","value":"disruption-budgets""#),
            by_syncer
        );
    }
    let problems = with(true, true).err().unwrap_or_default();
    assert!(
        matches!(&problems[..], [only] if only.starts_with(SETTING)),
        "{problems:?}"
    );
}

#[test]
fn on_its_own_output_it_changes_only_the_image() {
    for (theirs, flags) in [
        ("{}", ""),
        (RICH, "--image-pull-secret=a"),
        (RICH, "--mode=standalone --image-pull-secret=a"),
    ] {
        let once = first(theirs, flags);
        let [theirs, ours] = once.clone();

        let twice = run(theirs, ours, "--image=r.test/syncer:2").unwrap();

        let [once, twice] =
            [once, twice].map(|both| both.map(|values| values.0.to_string()).join("\n"));
        assert_eq!(
            once.replace("syncer:1", "syncer:2")
                .replace(r#""tag":"1""#, r#""tag":"2""#),
            twice
        );
    }
}

#[test]
fn an_upgrade_follows_edits_of_either_file() {
    let [mut theirs, mut ours] = first(RICH, "");
    let rules = ours.text("rules").unwrap().to_owned();
    ours.set("pods.allow.runtimeClasses", json!(["gvisor"]));
    ours.set("nodes.images", false);
    theirs.set("sync.toHost.serviceAccounts.enabled", true);
    theirs.set("sync.toHost.pods.runtimeClassName", "gvisor");
    let manifests = "experimental.deploy.vcluster.manifests";
    let edited = theirs
        .text(manifests)
        .unwrap()
        .replace("---\n---\n", "--- # mine\n");
    theirs.set(manifests, edited);

    let [theirs, ours] = run(theirs, ours, "").unwrap();

    assert!(theirs.text(manifests).unwrap().contains("\n---\nkind: A\n"));
    let env = theirs.items(vcluster_values::SIDECARS)[1]["env"].to_string();
    assert!(
        env.contains(r#"RUNTIME_CLASS","value":"gvisor""#)
            && env.contains("ACCOUNTS")
            && !env.contains("NODE_IMAGES"),
        "{env}"
    );
    assert!(
        ours.text("rules")
            .unwrap()
            .strip_prefix(&rules)
            .unwrap()
            .contains("gvisor")
    );
}

#[test]
fn values_of_ours_that_cannot_work_are_named() {
    for (ours, cause) in [
        ("name: other", "virtual cluster other"),
        ("nodes: {mode: some}", "--node-mode"),
        ("pods: {clusterDomain: A}", "cluster-domain"),
        ("rules: 'version: 9'", "rules:1"),
    ] {
        let problems = run(values("{}"), values(ours), "")
            .err()
            .unwrap_or_default()
            .concat();
        assert!(problems.contains(cause), "{ours}: {problems}");
    }
    assert!(helm::options(&values("setOwner: false")).unwrap().no_owner);
}
