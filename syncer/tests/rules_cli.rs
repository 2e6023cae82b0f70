//! `pod-syncer rules`, as an operator or their CI runs it.
#![cfg(feature = "cli")]

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../patch-rules/examples");

const HIDE: &str = "version: 1
rules:
  - name: hide
    kind: Node
    to: virtual
    remove: [metadata.labels.cost]
";

const VIRTUAL_POD: &str = "apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: \"2026-01-01T00:00:00Z\"
  labels:
    app: web
  name: web
  resourceVersion: \"12\"
spec:
  containers:
  - image: nginx
    name: app
status:
  phase: Pending
  qosClass: BestEffort
";

fn host_pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web-x-default-x-vc", "resourceVersion": "99", "labels": {"app": "db"}},
        "spec": {"containers": [{"name": "app", "image": "nginx"}], "hostname": "web"},
        "status": {"phase": "Running", "qosClass": "Burstable", "observedGeneration": 1},
    })
}

struct Desk(TempDir);

#[derive(Debug)]
struct Outcome {
    code: i32,
    out: String,
    err: String,
}

impl Desk {
    fn with(files: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        for (name, text) in files {
            let path = directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(directory)
    }

    fn link(&self, name: &str, target: &str) {
        symlink(target, self.0.path().join(name)).unwrap();
    }

    /// Runs `pod-syncer rules ...`, which must exit with `code`.
    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pod-syncer"));
        let output = command
            .current_dir(&self.0)
            .arg("rules")
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let outcome = Outcome {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        };
        assert_eq!(outcome.code, code, "{arguments}: {outcome:#?}");
        outcome
    }
}

impl Outcome {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }
}

#[test]
fn the_examples_pass_their_tests_alone_and_together() {
    let desk = Desk::with(&[]);
    desk.link("examples", EXAMPLES);

    desk.run("check --strict examples", 0);
    desk.run("test examples", 0);
    for example in fs::read_dir(EXAMPLES).unwrap() {
        desk.run(
            &format!("test examples/{}", example.unwrap().file_name().display()),
            0,
        );
    }
}

#[test]
fn the_built_in_rules_print_as_a_file_that_passes() {
    let builtin = Desk::with(&[]).run("builtin", 0).out;
    let desk = Desk::with(&[("copy.yaml", &builtin)]);

    desk.run("check --strict copy.yaml", 0);
    desk.run("test copy.yaml", 0)
        .says("a differing class is not patched");
}

#[test]
fn check_shows_the_place_the_line_and_a_suggestion() {
    let desk = Desk::with(&[("a.yaml", &HIDE.replace("remove", "remvoe"))]);

    let expected = "\
a.yaml:6:5: error: unknown key `remvoe`; did you mean `remove`?
    6 |     remvoe: [metadata.labels.cost]
      |     ^
";
    assert_eq!(desk.run("check a.yaml", 1).err, expected);
}

#[test]
fn check_warns_of_what_the_kind_lacks_and_fails_only_if_strict() {
    for (verb, warning) in [
        (
            "remove: [spec.taint]",
            "no field `taint`; did you mean `taints`?",
        ),
        ("remove: [spec.taints.key]", "a list needs [*]"),
        ("remove: ['spec.taints[name=a]']", "no field `name`"),
        (
            "set: {path: spec.unschedulable, value: yes}",
            "is not of type boolean",
        ),
        ("set: {path: spec.providerID, value: 7}", "put 7 in quotes"),
        (
            "set: {path: spec.taints, value: [{kye: a}]}",
            "did you mean `key`?",
        ),
        (
            "rewrite: {path: spec.taints, prefix: {from: a, to: b}}",
            "only text can be rewritten",
        ),
    ] {
        let desk = Desk::with(&[(
            "a.yaml",
            &HIDE.replace("remove: [metadata.labels.cost]", verb),
        )]);

        desk.run("check a.yaml", 0).says("a.yaml:6:").says(warning);
        desk.run("check --strict a.yaml", 1);
    }
}

#[test]
fn a_misspelt_disable_suggests_the_built_in_name() {
    let desk = Desk::with(&[("a.yaml", "{version: 1, disable: [qos-class-per-cluster]}")]);

    desk.run("check a.yaml", 1)
        .says("did you mean `qos-class-is-per-cluster`?");
}

#[test]
fn a_mounted_config_map_is_read_once_and_in_name_order() {
    let desk = Desk::with(&[
        ("mount/..2026_01_01/10-hide.yaml", HIDE),
        (
            "mount/..2026_01_01/20-off.yml",
            "{version: 1, disable: [hide]}",
        ),
        ("mount/.#editor.yaml", "not rules"),
        ("mount/README.md", "not rules"),
    ]);
    desk.link("mount/..data", "..2026_01_01");
    desk.link("mount/20-off.yml", "..data/20-off.yml");
    desk.link("mount/10-hide.yaml", "..data/10-hide.yaml");

    let out = desk.run("check mount", 0).out;
    let lines = Vec::from_iter(out.lines().map(|line| &line[..line.len() - 12]));
    assert_eq!(
        lines,
        [
            "mount/10-hide.yaml: ok, digest ",
            "mount/20-off.yml: ok, digest ",
            "digest of all files: "
        ]
    );
}

#[test]
fn files_that_are_joined_into_one_keep_their_names_their_lines_and_their_digests() {
    let off = "{version: 1, disable: [hide]}";
    let joined = format!("--- # rule file: a\n{HIDE}\n--- # rule file: b\n{off}");
    let desk = Desk::with(&[
        ("a", HIDE),
        ("b", off),
        ("joined", &joined),
        (
            "windows",
            &format!("\u{feff}{}", joined.replace('\n', "\r\n")),
        ),
        ("wrong", &joined.replace("disable", "disbale")),
    ]);

    let apart = desk.run("check a b", 0).out;

    assert_eq!(desk.run("check joined", 0).out, apart);
    assert_eq!(desk.run("check windows", 0).out, apart);
    desk.run("check wrong", 1).says("b:1:14: error");
}

#[test]
fn explain_prints_what_would_be_denied_and_succeeds() {
    let rule = "{version: 1, rules: [{name: soon, kind: Pod, to: host, deny: Not for long., warnOnly: true}]}";
    let desk = Desk::with(&[("a.yaml", rule), ("pod.json", &host_pod().to_string())]);

    for object in ["--pod pod.json", "--desired pod.json --to host"] {
        desk.run(
            &format!("explain {object} --rules a.yaml --pod-security-warn restricted"),
            0,
        )
        .says("warning: The rule soon would deny this: Not for long.")
        .says("warning: The rule pod-security-run-as-non-root would deny this");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_not_a_pass() {
    let desk = Desk::with(&[
        ("empty/README.md", ""),
        ("large.yaml", &"#".repeat(5 << 20)),
    ]);
    fs::write(desk.0.path().join("wide.yaml"), b"\xff\xfev\0").unwrap();

    desk.run("check missing.yaml", 2)
        .says("cannot read missing.yaml");
    desk.run("check empty", 2).says("found no *.yaml");
    desk.run("check wide.yaml", 2)
        .says("wide.yaml is not UTF-8");
    desk.run("check large.yaml", 2).says("larger than 4 MiB");
}

#[test]
fn a_failing_test_shows_a_diff_and_the_rules_that_acted() {
    let tests = "tests:
  - name: cost shows
    kind: Node
    to: virtual
    current: {}
    desired: {metadata: {labels: {cost: high, zone: a}}}
    patch: {metadata: {labels: {cost: high, zone: a}}}
";
    let desk = Desk::with(&[
        ("a.yaml", &format!("{HIDE}{tests}")),
        ("untested.yaml", HIDE),
    ]);

    desk.run("test a.yaml", 1)
        .says("FAIL a.yaml:8: cost shows")
        .says("\n-      \"cost\": \"high\",\n")
        .says("rule hide: remove metadata.labels.cost")
        .says("1 of 1 tests failed");
    desk.run("test untested.yaml", 1).says("no `tests`");
}

#[test]
fn explain_gives_the_patch_and_the_trace_for_saved_manifests() {
    let desk = Desk::with(&[
        ("virtual.yaml", VIRTUAL_POD),
        ("host.json", &host_pod().to_string()),
        (
            "off.yaml",
            "{version: 1, disable: [qos-class-is-per-cluster]}",
        ),
    ]);
    let explain = |more: &str| {
        let files = "--current virtual.yaml --desired host.json";
        let target = "--to virtual --subresource status";
        desk.run(&format!("explain {files} {target} {more}"), 0)
    };

    let old = explain("--server v1.33.4");
    assert_eq!(old.json(), json!({"status": {"phase": "Running"}}));
    old.says("rule qos-class-is-per-cluster: keep status.qosClass")
        .says("Each API server derives it");

    assert_eq!(
        explain("--server 1.34").json()["status"]["observedGeneration"],
        1
    );
    assert_eq!(
        explain("--rules off.yaml").says("without --server").json()["status"]["qosClass"],
        "Burstable"
    );
    assert_eq!(
        explain("--server 1.33 --json-patch").json(),
        json!([{"op": "replace", "path": "/status/phase", "value": "Running"}])
    );
}

#[test]
fn explain_patches_neither_identity_nor_status_on_the_object_itself() {
    let list = json!({"kind": "List", "items": [host_pod()]});
    let desk = Desk::with(&[
        ("virtual.yaml", VIRTUAL_POD),
        ("host.json", &list.to_string()),
    ]);

    let edit = desk.run(
        "explain --current host.json --desired virtual.yaml --to host",
        0,
    );

    assert_eq!(
        edit.says("keep spec.hostname").json(),
        json!({"metadata": {"labels": {"app": "web"}}})
    );
}

#[test]
fn explain_shows_a_create_whole() {
    let desk = Desk::with(&[("virtual.yaml", VIRTUAL_POD)]);
    desk.link("examples", EXAMPLES);

    let pod = desk
        .run(
            "explain --desired virtual.yaml --to host --rules examples",
            0,
        )
        .json();

    assert_eq!(
        pod["spec"]["containers"][0]["image"],
        "mirror.example.com/library/nginx"
    );
    assert_eq!(pod["spec"]["runtimeClassName"], "gvisor");
}

#[test]
fn explain_says_why_manifests_will_not_do() {
    let desk = Desk::with(&[
        ("pod", VIRTUAL_POD),
        ("node", "kind: Node"),
        ("job", "kind: Job"),
        ("bare", "spec: {}"),
        ("list", "{kind: List, items: [{}, {}]}"),
        ("two", "kind: Pod\n---\nkind: Pod"),
    ]);
    for (desired, code, why) in [
        ("node", 2, "--current is a Pod, and --desired a Node"),
        ("job", 2, "job: unknown kind `Job`"),
        ("bare", 2, "bare has no `kind`"),
        ("list", 2, "a list of 2 objects"),
        ("two", 1, "two:3:1: error: a second document"),
        (
            "pod --subresource scale",
            2,
            "unknown Pod subresource `scale`",
        ),
    ] {
        desk.run(
            &format!("explain --to host --current pod --desired {desired}"),
            code,
        )
        .says(why);
    }
}

#[test]
fn schema_prints_a_json_schema() {
    assert_eq!(
        Desk::with(&[]).run("schema", 0).json()["properties"]["version"],
        json!({"const": 1})
    );
}

const SHOP: &str = "kind: Service
metadata: {name: web}
---
kind: Namespace
metadata: {name: ml, labels: {team: vision}}
---
kind: CronJob
metadata: {name: train, namespace: ml}
spec:
  jobTemplate:
    spec:
      template:
        metadata: {labels: {app: train}}
        spec:
          containers: [{name: app, image: 'nginx:1.29'}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
";

#[test]
fn explain_translates_a_tenants_workload_and_shows_each_rule_that_fired() {
    let desk = Desk::with(&[
        ("shop.yaml", SHOP),
        (
            "other.yaml",
            "{kind: Namespace, metadata: {labels: {team: other}}}",
        ),
    ]);
    desk.link("examples", EXAMPLES);
    let explain = |more: &str| {
        desk.run(
            &format!("explain --pod shop.yaml --rules examples{more}"),
            0,
        )
    };

    let outcome = explain(" --name shop --node-selector zone=a");

    let pod = outcome.json();
    assert_eq!(pod["metadata"]["name"], "train-00000000-xxxxx-x-ml-x-shop");
    assert_eq!(pod["metadata"]["annotations"]["example.com/team"], "vision");
    assert_eq!(pod["spec"]["nodeSelector"]["zone"], "a");
    assert_eq!(
        pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"],
        "data-x-ml-x-shop"
    );
    outcome
        .says("rule bill-ml-as-research: set")
        .says("rule registry-mirror-official-images: rewrite");
    let pod = explain(" --namespace-object other.yaml").json();
    assert_eq!(pod["metadata"]["annotations"]["example.com/team"], "other");
}

#[test]
fn explain_says_why_a_pod_is_refused_or_is_no_pod() {
    let desk = Desk::with(&[
        ("shop", SHOP),
        ("latest", &SHOP.replace("1.29", "latest")),
        (
            "class",
            &SHOP.replace("volumes:", "runtimeClassName: kata\n          volumes:"),
        ),
        ("two", &format!("{SHOP}---\n{VIRTUAL_POD}")),
        ("service", "kind: Service"),
        ("hollow", "{kind: Job, spec: {template: 7}}"),
    ]);
    desk.link("examples", EXAMPLES);
    for (arguments, code, why) in [
        (
            "latest --rules examples",
            1,
            "The rule pinned-images denies this: Pin the image",
        ),
        (
            "shop --pod-security baseline",
            0,
            "train-00000000-xxxxx-x-ml-x-vc",
        ),
        (
            "shop --pod-security restricted",
            1,
            "The rule pod-security-privilege-escalation denies",
        ),
        (
            "shop --pod-security strict",
            2,
            "unknown Pod Security Standard",
        ),
        ("class", 1, "--allow-runtime-class"),
        ("class --allow-runtime-class kata", 0, "kata"),
        ("two", 2, "2 objects make pods"),
        ("service", 2, "is one of Pod, PodTemplate"),
        (
            "hollow",
            2,
            "the Job has no list at spec.template.spec.containers",
        ),
        (
            "shop --namespace-object service",
            2,
            "service is not a Namespace",
        ),
        ("shop --to host", 2, "cannot be used with"),
    ] {
        desk.run(&format!("explain --pod {arguments}"), code)
            .says(why);
    }
}

#[test]
fn explain_gives_rules_the_source_that_they_read() {
    let rule = "{version: 1, rules: [{name: r, kind: Pod, to: host, \
        set: {path: spec.hostname, expression: source.metadata.labels.app}}]}";
    let desk = Desk::with(&[
        ("rule", rule),
        ("pod", VIRTUAL_POD),
        ("host", &host_pod().to_string()),
    ]);
    let explain = "explain --rules rule --to host --desired pod";

    assert_eq!(desk.run(explain, 0).json()["spec"]["hostname"], "web");
    assert_eq!(
        desk.run(&format!("{explain} --source host"), 0).json()["spec"]["hostname"],
        "db"
    );
}

#[test]
fn check_warns_of_a_condition_that_never_fires_and_of_a_placeholder() {
    let rule = "version: 1
rules:
  - name: bill
    kind: Pod
    to: host
    when: {path: metadata.namespace, equals: ml}
    set: {path: metadata.annotations.team, value: '${metadata.labels.team}'}
";
    Desk::with(&[("a.yaml", rule)])
        .run("check --strict a.yaml", 1)
        .says("a.yaml:6:18: warning: `metadata.namespace` is the host's here")
        .says("a.yaml:7:17: warning: `${...}` is plain text here");
}

#[test]
fn explain_and_test_enforce_what_run_does_by_default() {
    let pod = "{kind: Pod, spec: {hostPID: true, containers: [{name: a, image: a}]}}";
    let tests = format!(
        "version: 1
tests:
  - {{name: by default, pod: {pod}, denied: pod-security-host-namespaces}}
  - {{name: by choice, pod: {pod}, podSecurity: privileged, denied: false}}"
    );
    let desk = Desk::with(&[("pod", pod), ("tests", &tests)]);
    for (arguments, code) in [
        ("test tests", 0),
        ("explain --pod pod", 1),
        ("explain --desired pod --to host", 1),
        ("explain --pod pod --pod-security privileged", 0),
        ("explain --pod pod --allow-volume-type NFS", 2),
    ] {
        desk.run(arguments, code);
    }
}

#[test]
fn explain_shows_a_copy_without_its_data() {
    let secret = json!({
        "kind": "Secret",
        "metadata": {"labels": {"secrets-store.csi.k8s.io/used": "true", "team": "shop"}},
        "stringData": {"password": "sesame"},
    });
    let desk = Desk::with(&[("secret.json", &secret.to_string())]);

    let outcome = desk.run("explain --copy secret.json", 0);

    let labels = json!({"secrets-store.csi.k8s.io/used": "true"});
    assert_eq!(
        outcome.json(),
        json!({"metadata": {"labels": labels}, "type": "Opaque"})
    );
    outcome.says("rule secrets-store-driver-finds-its-secret: pass");
    desk.run("explain --desired secret.json --to host", 2)
        .says("--copy");
}

#[test]
fn from_1_35_pod_security_spares_a_pod_whose_host_pod_has_a_user_namespace() {
    let pod = |context: Value| {
        let mut app = json!({"name": "app", "image": "app:1", "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
            "runAsNonRoot": true,
        }});
        json_patch::merge(&mut app["securityContext"], &context);
        json!({"kind": "Pod", "spec": {"hostUsers": false, "containers": [app]}}).to_string()
    };
    let remove = "{version: 1, rules: [{name: a, kind: Pod, to: host, remove: spec.hostUsers}]}";
    for (check, context, spared_under) in [
        (
            "run-as-non-root",
            json!({"runAsNonRoot": null}),
            "restricted",
        ),
        ("run-as-user", json!({"runAsUser": 0}), "restricted"),
        ("proc-mount", json!({"procMount": "Unmasked"}), "baseline"),
    ] {
        let rule = format!("pod-security-{check}");
        let desk = Desk::with(&[
            ("pod.json", &pod(context)),
            ("remove.yaml", remove),
            (
                "disable.yaml",
                &format!("{{version: 1, disable: [{rule}]}}"),
            ),
        ]);
        let explain = |standard: &str, more: &str, code| {
            desk.run(
                &format!("explain --pod pod.json --pod-security {standard} {more}"),
                code,
            )
        };

        explain(spared_under, "--server 1.35", 0);
        explain(spared_under, "--server 1.34", 1).says(&rule);
        explain(spared_under, "--server 1.35 --rules remove.yaml", 1).says(&rule);
        explain(
            "restricted",
            "--server 1.36",
            i32::from(spared_under == "baseline"),
        );
        for version in ["1.34", "1.35"] {
            explain(
                "restricted",
                &format!("--server {version} --rules disable.yaml"),
                0,
            );
        }
    }
}
