//! After an edit of vcluster's values, `migrate` writes what it would have written for them at first.

use std::fs;

use e2e::Migration;
use e2e::object::{items, merged, text};
use serde_json::{Value, json};

const IMAGE: &str = "a:1";

/// Each of these is carried over. The second of a pair is another value for the same settings.
const SETTINGS: &[[&str; 2]] = &[
    [
        "sync: {toHost: {pods: {enforceTolerations: ['a:NoSchedule', 'b:NoSchedule']}}}",
        "sync: {toHost: {pods: {enforceTolerations: ['b:NoSchedule']}}}",
    ],
    [
        "sync: {toHost: {pods: {translateImage: {a: b}, runtimeClassName: a, priorityClassName: a}}}",
        "sync: {toHost: {pods: {translateImage: {a: c}, runtimeClassName: b, priorityClassName: b}}}",
    ],
    [
        "sync: {toHost: {pods: {rewriteHosts: {initContainer: {image: {tag: a}, resources: {limits: {cpu: 1}}}}}}}",
        "sync: {toHost: {pods: {rewriteHosts: {initContainer: {image: {tag: b}, resources: {limits: {cpu: 2}}}}}}}",
    ],
    [
        "controlPlane: {advanced: {defaultImageRegistry: a.test, workloadServiceAccount: {name: a},
            serviceAccount: {name: a, imagePullSecrets: [{name: a}]}}}",
        "controlPlane: {advanced: {defaultImageRegistry: b.test, workloadServiceAccount: {name: b},
            serviceAccount: {name: b, imagePullSecrets: [{name: b}]}}}",
    ],
    [
        "{policies: {podSecurityStandard: restricted}, networking: {advanced: {clusterDomain: a.local}}}",
        "{policies: {podSecurityStandard: baseline}, networking: {advanced: {clusterDomain: b.local}}}",
    ],
    [
        "{sync: {toHost: {serviceAccounts: {enabled: true}, pods: {rewriteHosts: {enabled: false}}},
            fromHost: {priorityClasses: {enabled: true}}}, experimental: {syncSettings: {setOwner: false}}}",
        "controlPlane: {hostPathMapper: {enabled: true}, distro: {k8s: {controllerManager: {extraArgs: ['--controllers=*']}}}}",
    ],
    [
        "controlPlane: {statefulSet: {scheduling: {tolerations: [{key: a}], nodeSelector: {a: b}, priorityClassName: a}}}",
        "controlPlane: {statefulSet: {scheduling: {tolerations: [{key: b}], nodeSelector: {b: c}, priorityClassName: b}}}",
    ],
    [
        "controlPlane: {statefulSet: {security: {containerSecurityContext: {runAsUser: 1}}, imagePullPolicy: Always}}",
        "{policies: {limitRange: {enabled: true}}, controlPlane: {statefulSet: {persistence: {volumeClaim: {enabled: false}}}}}",
    ],
];

fn parse(yaml: &str) -> Value {
    serde_saphyr::from_str(&yaml.replace('\n', " ")).unwrap()
}

/// Removes from `values` each leaf that `setting` has, and each map that this leaves empty.
fn remove(values: &mut Value, setting: &Value) {
    for (key, below) in setting.as_object().unwrap() {
        if below.is_object() {
            remove(&mut values[key], below);
        }
        if !below.is_object() || values[key] == json!({}) {
            values.as_object_mut().unwrap().remove(key);
        }
    }
}

fn edit(migration: &Migration, file: &str, change: impl FnOnce(&mut Value)) {
    let mut values = migration.values(file);
    change(&mut values);
    fs::write(migration.file(file), values.to_string()).unwrap();
}

#[test]
fn a_setting_that_is_added_changed_or_removed_leaves_no_trace() {
    // Pairs are set together, except where one would switch off another's effect.
    for (mode, pairs) in [
        ("sidecar", &SETTINGS[..5]),
        ("sidecar", &SETTINGS[5..]),
        ("standalone", &SETTINGS[3..]),
    ] {
        let flags = [&*format!("--mode={mode}")];
        let all = |index: usize| {
            pairs
                .iter()
                .fold(json!({}), |all, pair| merged(all, &parse(pair[index])))
        };
        let steps = [all(0), all(1), json!({}), all(0)];
        let migration = Migration::of(&steps[0], IMAGE, &flags).unwrap();
        for [old, new] in steps.array_windows() {
            edit(&migration, Migration::THEIRS, |values| {
                remove(values, old);
                *values = merged(values.take(), new);
            });

            migration.upgrade(IMAGE, &[]).unwrap();

            let fresh = Migration::of(new, IMAGE, &flags).unwrap();
            for file in [Migration::OURS, Migration::THEIRS] {
                assert_eq!(migration.values(file), fresh.values(file), "{mode}: {new}");
            }
        }
    }
}

#[test]
fn the_operators_own_rules_and_values_stay_when_a_setting_goes() {
    let own = "  # This one is ours.\n  - {name: ours, kind: Pod, to: host, set: {path: metadata.labels.a, value: 1.30}}\n";
    let settings = [0, 4, 6].map(|index| parse(SETTINGS[index][0]));
    let settings = settings.iter().fold(json!({}), merged);
    let migration = Migration::of(&settings, IMAGE, &["--mode=standalone"]).unwrap();
    edit(&migration, Migration::OURS, |ours| {
        let rules = text(&ours["ruleFiles"]["migrate"]);
        let indent = rules.lines().find_map(|line| line.find("- ")).unwrap();
        let own = String::from_iter(
            own.lines()
                .map(|line| format!("{:indent$}{}\n", "", line.trim())),
        );
        // The rule for `b` is edited, and so becomes the operator's.
        ours["ruleFiles"]["migrate"] = format!("{}{own}", rules.replace("key: b", "key: c")).into();
        ours["pods"]["clusterDomain"] = "own.local".into();
        ours["standalone"]["tolerations"] = json!([{"key": "a"}, {"key": "own"}]);
    });
    edit(&migration, Migration::THEIRS, |values| {
        remove(values, &settings)
    });

    migration
        .upgrade(IMAGE, &["--pod-security=restricted"])
        .unwrap();
    migration.upgrade(IMAGE, &[]).unwrap();

    let ours = migration.values(Migration::OURS);
    let rules = text(&ours["ruleFiles"]["migrate"]);
    assert!(
        own.lines().all(|line| rules.contains(line.trim())),
        "{rules}"
    );
    assert!(
        rules.contains("key: c") && !rules.contains("key: a"),
        "{rules}"
    );
    assert_eq!(
        [&ours["pods"]["clusterDomain"], &ours["pods"]["security"]],
        ["own.local", "restricted"]
    );
    assert_eq!(ours["standalone"]["tolerations"], json!([{"key": "own"}]));
}

#[test]
fn files_that_d17b6d1_wrote_keep_their_pod_and_follow_edits() {
    let migration = Migration::of(&"{}", IMAGE, &[]).unwrap();
    for (file, released) in [
        (Migration::OURS, include_str!("d17b6d1/pod-syncer.yaml")),
        (Migration::THEIRS, include_str!("d17b6d1/vcluster.yaml")),
    ] {
        fs::write(migration.file(file), released).unwrap();
    }
    let before = migration.sidecar();
    edit(&migration, Migration::THEIRS, |values| {
        values["sync"]["toHost"]["pods"]["enforceTolerations"] = json!(["b:NoSchedule"]);
    });

    migration.upgrade(IMAGE, &[]).unwrap();

    let ours = migration.values(Migration::OURS);
    let rules = text(&ours["ruleFiles"]["migrate"]);
    assert!(
        rules.matches("key: b").count() == 1 && !rules.contains("key: a"),
        "{rules}"
    );
    assert_eq!(ours["rules"], "version: 1\nrules: []\n");
    // A sidecar that has not restarted yet must find the rules that have moved.
    let [new, old] = [migration.sidecar(), before.clone()].map(|sidecar| {
        let mut variables = items(&sidecar["env"]).iter();
        variables
            .find(|it| it["name"] == "POD_SYNCER_RULES")
            .unwrap()
            .clone()
    });
    assert_eq!(new, old);
    assert_eq!(ours["pods"]["hostsImage"], "r.test/library/alpine:3.20");
    assert_eq!(ours["pods"]["allow"]["csiDrivers"], json!(["*"]));
    for key in ["resources", "securityContext"] {
        assert_eq!(migration.sidecar()[key], before[key]);
    }
    edit(&migration, Migration::THEIRS, |values| {
        assert_eq!(
            values["controlPlane"]["statefulSet"]["resources"],
            Value::Null
        );
        values["networking"].take();
    });
    migration.upgrade(IMAGE, &[]).unwrap();
    assert_eq!(
        migration.values(Migration::OURS)["pods"]["clusterDomain"],
        Value::Null
    );
}

#[test]
fn the_hosts_image_is_the_one_that_vcluster_pulls() {
    for (mirror, image, expected) in [
        (
            "r.test",
            json!({"repository": "alpine"}),
            "r.test/library/alpine:3.20",
        ),
        (
            "r.test",
            json!({"repository": "a/sed"}),
            "r.test/a/sed:3.20",
        ),
        (
            "",
            json!({"registry": "", "repository": "busybox"}),
            "docker.io/library/busybox:3.20",
        ),
        ("r.test/", json!("alpine:3"), "r.test/alpine:3"),
    ] {
        let values = json!({
            "controlPlane": {"advanced": {"defaultImageRegistry": mirror}},
            "sync": {"toHost": {"pods": {"rewriteHosts": {"initContainer": {"image": image}}}}},
        });

        let ours = Migration::of(&values, IMAGE, &[])
            .unwrap()
            .values(Migration::OURS);

        assert_eq!(ours["pods"]["hostsImage"], expected);
    }
}
