use clap::Parser;
use serde_json::Value;

use super::rule_file::OWN_FILE;
use super::*;
use crate::{
    helm,
    vcluster::{POD_ANNOTATIONS, RESOURCES, SIDECARS, VOLUMES},
    yaml::parse,
};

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
        let sidecar = Values(switched.items(SIDECARS)[0].clone());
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
    assert_eq!(names(&theirs, SIDECARS), json!(["exporter", "pod-syncer"]));
    assert_eq!(
        names(&theirs, VOLUMES),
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
    for path in [SIDECARS, VOLUMES] {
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
        let env = theirs.items(SIDECARS)[0]["env"].to_string();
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
    let rules = ours.text(OWN_FILE).unwrap().to_owned();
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
    let env = theirs.items(SIDECARS)[1]["env"].to_string();
    assert!(
        env.contains(r#"RUNTIME_CLASS","value":"gvisor""#)
            && env.contains("ACCOUNTS")
            && !env.contains("NODE_IMAGES"),
        "{env}"
    );
    assert!(
        ours.text(OWN_FILE)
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
        ("resources: {limits: {cpu: 10m}}", "above its limit of 10m"),
        ("migrated: {values: []}", "`migrated`"),
        ("rules: 'version: 9'", "rules:1"),
        ("ruleFiles: {fleet: 'version: 9'}", "fleet:1"),
        ("ruleFiles: {fleet: {version: 1}}", "write `fleet: |`"),
        (
            "ruleFiles: {a.yaml: 'version: 1'}",
            "\"a.yaml\" cannot be a name",
        ),
        ("ruleFiles: {rules: 'version: 1'}", "needs another name"),
        ("ruleFiles: [a]", "must be a map"),
    ] {
        let problems = run(values("{}"), values(ours), "")
            .err()
            .unwrap_or_default()
            .concat();
        assert!(problems.contains(cause), "{ours}: {problems}");
    }
    assert!(helm::options(&values("setOwner: false")).unwrap().no_owner);
}

#[test]
fn the_sidecar_takes_its_share_of_what_vcluster_can_spare() {
    let show = |resources: &Value, name: &str| {
        let bounds = ["requests", "limits"].map(|bound| resources[bound][name].as_str());
        bounds.map(|it| it.unwrap_or("-")).join("/")
    };
    // Each row has vcluster's request and limit, the sidecar's, and what vcluster's values then say.
    for (name, before, sidecar, after) in [
        ("cpu", "200m/null", "100m/-", "100m/-"),
        ("cpu", "4/null", "100m/-", "3900m/-"),
        ("cpu", "200m/2", "50m/500m", "150m/1500m"),
        ("cpu", "100m/1", "40m/400m", "60m/600m"),
        ("cpu", "8/8", "1/1", "7/7"),
        ("cpu", "200m/200m", "100m/100m", "200m/200m"),
        ("cpu", "null/null", "40m/-", "-/-"),
        ("memory", "256Mi/4Gi", "64Mi/256Mi", "192Mi/3840Mi"),
        ("memory", "null/2Gi", "256Mi/256Mi", "1792Mi/1792Mi"),
        ("memory", "1Gi/1536Mi", "171Mi/256Mi", "853Mi/1279Mi"),
        ("memory", "512Mi/4Gi", "64Mi/256Mi", "448Mi/3584Mi"),
        ("memory", "256Mi/512Mi", "128Mi/256Mi", "256Mi/512Mi"),
        ("memory", "1Gi/null", "128Mi/256Mi", "896Mi/-"),
        ("ephemeral-storage", "1Gi/10Gi", "512Mi/5Gi", "512Mi/5Gi"),
        ("ephemeral-storage", "null/null", "-/-", "-/-"),
    ] {
        let (request, limit) = before.split_once('/').unwrap();
        let resources = format!("{{requests: {{{name}: {request}}}, limits: {{{name}: {limit}}}}}");
        let original = format!("controlPlane: {{statefulSet: {{resources: {resources}}}}}");

        let [theirs, ours] = first(&original, "");

        let container = &theirs.items(SIDECARS)[0];
        assert_eq!(show(&container["resources"], name), sidecar, "{before}");
        assert_eq!(show(theirs.get(RESOURCES), name), after, "{before}");
        let [theirs, _] = run(theirs, ours, "--mode=standalone").unwrap();
        assert_eq!(theirs.get(RESOURCES), values(&original).get(RESOURCES));
    }
}

#[test]
fn what_a_version_of_vclusters_chart_cannot_do_is_refused() {
    let no_proxy = "networking: {advanced: {proxyKubelets: {byIP: false, byHostname: false}}}";
    let pinned = format!("{no_proxy}\ncontrolPlane: {{distro: {{k8s: {{version: v1.31.4}}}}}}");
    let new = "{logging: {file: {enabled: true}}, deploy: {csi: {kubeVirt: {enabled: false}}}}";
    for (theirs, flags, cause) in [
        (new, "0.37.0-rc.1", ""),
        ("{}", "v0.30.0", ""),
        (no_proxy, "0.29.3", "--mode standalone"),
        (no_proxy, "0.29.3 --mode=standalone", ""),
        ("{}", "0.29.3 --mode=standalone", "lacks it before 0.30"),
        (no_proxy, "0.24.2 --mode=standalone", "k8s.version"),
        (&pinned, "0.24.2 --mode=standalone", ""),
        (no_proxy, "0.19.7 --mode=standalone", "another form"),
    ] {
        let outcome = run(
            values(theirs),
            values("{}"),
            &format!("--chart-version={flags}"),
        );

        let problems = outcome.err().unwrap_or_default();
        assert_eq!(
            problems.len(),
            usize::from(!cause.is_empty()),
            "{flags}: {problems:?}"
        );
        assert!(problems.concat().contains(cause), "{flags}: {problems:?}");
    }
    let [theirs, ours] = first(no_proxy, "--chart-version=0.26.0 --mode=standalone");
    assert_eq!(ours.get("pods.hostsImage"), "library/alpine:3.20");
    assert!(
        run(theirs, ours, "--mode=sidecar").is_err(),
        "it remembers the version"
    );
}

#[test]
fn an_optional_rule_that_the_operator_deleted_stays_deleted() {
    let chosen =
        "sync: {toHost: {pods: {rewriteHosts: {initContainer: {resources: {limits: {cpu: 1}}}}}}}";
    let [theirs, mut ours] = first(chosen, "");
    assert!(ours.text(OWN_FILE).unwrap().contains("initContainers"));
    let own = "# Ours.\nversion: 1\nrules: []\n";
    ours.set(OWN_FILE, own);

    let [_, ours] = run(theirs, ours, "").unwrap();

    assert_eq!(ours.get(OWN_FILE), own);
}

#[test]
fn rules_that_an_earlier_release_wrote_move_out_of_the_operators_file() {
    let own = "version: 1\nrules:\n# Ours.\n- {name: a, kind: Pod, to: host, remove: metadata.labels.a}\n";
    let fleet = "version: 1\r\n";
    let [theirs, ours] = first(RICH, "");
    let written = ours.text(OWN_FILE).unwrap();
    for (before, is_reordered) in [
        (format!("{own}---\n{written}"), true),
        (format!("{written}---\n{own}"), false),
    ] {
        let mut ours = ours.clone();
        ours.set("ruleFiles", json!({"fleet": fleet, "gone": null}));
        ours.set("rules", &*before);

        let [theirs, once] = run(theirs.clone(), ours, "").unwrap();
        let [_, twice] = run(theirs, once.clone(), "").unwrap();

        let expected = json!({"fleet": fleet, "gone": null, "migrate": written});
        assert_eq!(
            [once.get("ruleFiles"), once.get("rules")],
            [&expected, &json!(own)]
        );
        assert_eq!(once.0, twice.0);
        assert_eq!(
            RuleFile::read(Some(&before)).has_earlier_rule(),
            is_reordered
        );
    }
}

#[test]
fn a_rule_file_stays_valid_when_the_last_rule_of_a_document_goes() {
    let own = "version: 1\nrules: []\n";
    let disable = "disable: [operator-chooses-networks]\n";
    let [mut theirs, ours] = first("sync: {toHost: {pods: {runtimeClassName: a}}}", "");
    theirs.remove("sync.toHost.pods.runtimeClassName");
    let written = ours.text(OWN_FILE).unwrap();
    for (before, after) in [
        (written.into(), own.into()),
        (
            format!("{own}{disable}---\n{written}"),
            format!("{own}{disable}"),
        ),
        (format!("{written}{disable}"), format!("{own}{disable}")),
        (format!("{written}---\n{own}"), own.to_owned()),
    ] {
        let mut ours = ours.clone();
        ours.set("rules", before);

        let [_, ours] = run(theirs.clone(), ours, "").unwrap();

        assert_eq!(*ours.get("rules"), after);
    }
}

#[test]
fn resource_claims_and_device_classes_pass_from_vcluster_to_the_syncer() {
    const CLAIMS: &str =
        "toHost: {resourceClaims: {enabled: true}, resourceClaimTemplates: {enabled: true}}";
    let classes = |more| format!("fromHost: {{deviceClasses: {{enabled: true, {more}}}}}");
    let narrowed = format!(
        "sync: {{{CLAIMS}, {}}}",
        classes("selector: {matchLabels: {a: b}}")
    );
    let listed = "pods: {allow: {deviceClasses: [gpu]}}";
    for (theirs, ours, allowed) in [
        (format!("sync: {{{CLAIMS}}}"), "{}", "*"),
        (format!("sync: {{{CLAIMS}, {}}}", classes("")), "{}", "*"),
        (narrowed.clone(), listed, "gpu"),
    ] {
        let [theirs, ours] = run(values(&theirs), values(ours), "").unwrap();
        assert_eq!(*ours.get("sync.resourceClaims"), true);
        assert_eq!(*ours.get("pods.allow.deviceClasses"), json!([allowed]));
        assert_eq!(settings::devices::rivals(&theirs), [""; 0]);

        let again = run(theirs.clone(), ours.clone(), "").unwrap();
        assert_eq!(again.map(|it| it.0), [theirs.0, ours.0]);
    }

    // vcluster goes on showing the classes if nothing syncs claims.
    let [theirs, ours] = first(&format!("sync: {{{}}}", classes("")), "");
    assert!(theirs.is_set("sync.fromHost.deviceClasses.enabled"));
    assert!(!ours.is_set("sync.resourceClaims"));

    let patched = "sync: {toHost: {resourceClaims: {enabled: true, patches: [{path: spec}]}}}";
    for (theirs, setting) in [(&*narrowed, "deviceClasses.selector"), (patched, "patches")] {
        let problems = run(values(theirs), values("{}"), "").err().unwrap();
        assert!(
            problems.len() == 1 && problems[0].contains(setting),
            "{problems:?}"
        );
    }
}
