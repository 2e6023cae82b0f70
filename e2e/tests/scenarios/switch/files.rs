//! What `migrate` writes, as Helm reads it.

use std::fs;

use e2e::helm::Helm;
use e2e::object::{items, name, text};
use e2e::{Migration, Version, scratch_dir};
use serde_json::{Value, json};

const IMAGE: &str = "registry.example.com/pod-syncer:1";

/// `helm template`, as the release `vc`.
async fn template(chart: &str, flags: &[&str]) -> Vec<Value> {
    let version = format!("--kube-version={}", Version::host().release());
    let command = [&["template", "vc", chart, "-nteam", &version], flags].concat();
    let yaml = Helm::offline()
        .await
        .unwrap()
        .run(&command, &Value::Null)
        .await
        .unwrap();
    serde_saphyr::from_multiple(&yaml).unwrap()
}

#[tokio::test]
async fn the_sidecar_is_the_container_that_the_chart_makes_of_the_same_values() {
    let every_value = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/scenarios/switch/every-value.yaml"
    );
    let modes = "
        sync:
          toHost: {serviceAccounts: {enabled: true}, priorityClasses: {enabled: true}}
          fromHost: {nodes: {enabled: true}}
        controlPlane:
          distro: {k8s: {scheduler: {enabled: true}}}
          statefulSet: {persistence: {volumeClaim: {enabled: false}}}";
    for (values, flags) in [
        ("{}", &[][..]),
        (modes, &["--values", every_value, "--image-pull-secret=a"]),
    ] {
        let migration = Migration::of(&values, IMAGE, flags).unwrap();

        let standalone = "--set=mode=standalone,\
            standalone.kubeconfig.secret=vc-certs,standalone.kubeconfig.key=admin.conf";
        let objects = template(Helm::CHART, &[&migration.flag(Migration::OURS), standalone]).await;

        let deployment = objects.iter().find(|it| it["kind"] == "Deployment");
        let by_chart = &deployment.unwrap()["spec"]["template"]["spec"];
        let (mut container, mut sidecar) = (by_chart["containers"][0].clone(), migration.sidecar());
        if flags.is_empty() {
            // By default a sidecar differs in these two things.
            container.as_object_mut().unwrap().remove("readinessProbe");
            let no_leases = json!({"name": "POD_SYNCER_NODE_LEASE_INTERVAL", "value": "0s"});
            container["env"].as_array_mut().unwrap().push(no_leases);
        }
        for each in [&mut container, &mut sidecar] {
            each["env"]
                .as_array_mut()
                .unwrap()
                .sort_by_key(Value::to_string);
        }
        assert_eq!(sidecar, container);
        let pod = &migration.values(Migration::THEIRS)["controlPlane"]["statefulSet"];
        assert_eq!(pod["persistence"]["addVolumes"], by_chart["volumes"]);
        let rules = objects
            .iter()
            .find(|it| name(it) == "pod-syncer.rules")
            .unwrap();
        let written = &migration.values(Migration::OURS)["ruleFiles"]["migrate"];
        let written = written.as_str().unwrap_or("rules: []");
        assert!(e2e::object::text(&rules["data"]["rules.yaml"]).contains(written));
    }
}

#[tokio::test]
async fn helm_reads_the_users_own_values_as_it_did_before() {
    let values = "\u{feff}# saved on Windows\r\nglobal:\r\n  mode: 0644\r\n  hex: 0x10\r\n  large: 1_000\r\n  tag: 3.20\r\n  \
        words: [yes, No, on, y, 'yes', 'off', 'n', '0644', '1e3', '1_000', '3.20', '12:30', 12:30, '~', ~, '', ' a ', '<<', 2024-01-01]\r\n  \
        base: &base {a: 1}\r\n  merged: {<<: *base, b: 2}\r\n  'on': 1\r\n  empty: {}\r\n  none: []\r\n  \
        texts: [\"a\\n\\n\", \"  a\\nb\", \"a \\n# b\\n\", \"\\ta\\u00e9\\u2028\", '{{ .Release.Name }}']\r\n";

    let [before, after] = read_by_helm(values).await;

    assert_eq!(before["mode"], 420);
    assert_eq!(before, after);
}

#[tokio::test]
async fn helm_reads_any_text_as_it_did_before() {
    let parts = [
        "", "a", "\t", " ", "\n", "\r", "#", ": ", "-", "---", "'", "\"", "\\", "0", "0b1", "0o7",
        "_", ".", "+", "e1", "=", "<<", "|", "\0", "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}",
        "\u{feff}", "\u{ffff}", "é", "😀",
    ];
    let pairs = parts.map(|a| parts.map(|b| format!("{a}{b}"))).concat();
    let long = ["k".repeat(2000), "k k\n".repeat(500)];
    let texts = (pairs.iter())
        .flat_map(|pair| [pair.clone(), format!("{pair}a\nb"), format!("a\n{pair}")])
        .chain(long);
    // Escapes mean the same to every parser.
    let escaped =
        |text: String| String::from_iter(text.chars().map(|it| format!("\\U{:08x}", it as u32)));
    let cases = texts
        .map(escaped)
        .map(|text| format!("  - ? \"{text}\"\n    : \"{text}\"\n"));
    let values = format!("global:\n  texts:\n{}", String::from_iter(cases));

    let [before, after] = read_by_helm(&values).await;

    let [before, after] = [&before, &after].map(|values| items(&values["texts"]));
    assert_eq!([before.len(), after.len()], [3 * pairs.len() + 2; 2]);
    for (before, after) in before.iter().zip(after) {
        assert_eq!(before, after);
    }
}

/// What Helm finds under `global` in these values, and in those that `migrate` makes of them.
async fn read_by_helm(values: &str) -> [Value; 2] {
    let chart = scratch_dir("chart").unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(
        chart.path().join("Chart.yaml"),
        "{apiVersion: v2, name: echo, version: 1.0.0}",
    )
    .unwrap();
    let echo = "{kind: ConfigMap, data: {values: {{ .Values.global | toJson | b64enc }} }}";
    fs::write(chart.path().join("templates/echo.yaml"), echo).unwrap();
    let migration = Migration::of(&values, IMAGE, &[]).unwrap();

    let mut read = Vec::new();
    for file in ["values.yaml", Migration::THEIRS] {
        let echoed = template(&chart.path().to_string_lossy(), &[&migration.flag(file)]).await;
        let json = base64::Engine::decode(
            &base64::prelude::BASE64_STANDARD,
            text(&echoed[0]["data"]["values"]),
        );
        read.push(serde_json::from_slice(&json.unwrap()).unwrap());
    }
    read.try_into().unwrap()
}

#[test]
fn a_run_on_its_own_output_changes_no_byte_and_a_bad_one_writes_nothing() {
    let values = json!({"sync": {"toHost": {"pods": {"enforceTolerations": ["a:NoSchedule"]}}}});
    let migration = Migration::of(&values, IMAGE, &["--image-pull-secret=a"]).unwrap();
    let files = || {
        [Migration::THEIRS, Migration::OURS]
            .map(|name| fs::read_to_string(migration.file(name)).ok())
    };
    let before = files();

    migration.upgrade(IMAGE, &[]).unwrap();
    assert_eq!(files(), before);

    fs::remove_file(migration.file(Migration::OURS)).unwrap();
    let why = migration.upgrade("other:2", &[]).unwrap_err().to_string();
    assert!(
        why.contains("pod-syncer.yaml") && why.contains("switched already"),
        "{why}"
    );
    assert_eq!(files(), [before[0].clone(), None]);
    for (values, cause) in [
        (
            "sync: {toHost: {namespaces: {enabled: true}}}",
            "error: sync.toHost.namespaces.enabled",
        ),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ("password: [hunter2", "is not valid YAML"),
        ("- a", "not a map"),
    ] {
        let why = Migration::of(&values, IMAGE, &[]).unwrap_err().to_string();
        assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
    }
}

#[tokio::test]
async fn the_chart_works_as_a_subchart_and_can_be_left_out() {
    let parent = scratch_dir("chart").unwrap();
    let dependency = json!({"name": "pod-syncer", "version": env!("CARGO_PKG_VERSION")});
    let chart = json!({"apiVersion": "v2", "name": "tenant", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    fs::create_dir(parent.path().join("charts")).unwrap();
    std::os::unix::fs::symlink(Helm::CHART, parent.path().join("charts/pod-syncer")).unwrap();
    let ours = Migration::of(&"null", IMAGE, &["--mode=standalone"])
        .unwrap()
        .values(Migration::OURS);
    fs::write(
        parent.path().join("values.yaml"),
        json!({"global": {"team": "shop"}, "pod-syncer": ours}).to_string(),
    )
    .unwrap();
    let parent = parent.path().to_string_lossy();

    let objects = template(&parent, &[]).await;

    let deployment = objects
        .iter()
        .find(|it| it["kind"] == "Deployment")
        .unwrap();
    assert!(
        deployment
            .to_string()
            .contains(r#""POD_SYNCER_VIRTUAL_SERVER","value":"https://vc.team""#)
    );
    assert_eq!(
        template(&parent, &["--set=pod-syncer.enabled=false"]).await,
        [] as [Value; 0]
    );
}
