//! `explain` answers "why is my pod stuck?".

use std::process::Output;

use e2e::object::{items, text};
use e2e::{Launch, Stage, Tenant};
use serde_json::{Value, json};

async fn explain(launch: &Launch, pod: &str, flags: &[&str]) -> Output {
    let mut command = tokio::process::Command::from(launch.command("explain"));
    command.arg(pod).args(flags).output().await.unwrap()
}

pub async fn answer(tenant: &Tenant, pod: &str, flags: &[&str]) -> Value {
    let (pod, flags) = (
        format!("{}/{pod}", tenant.namespace()),
        [flags, &["-o", "json"]].concat(),
    );
    let output = explain(tenant.syncer().launch(), &pod, &flags).await;
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[tokio::test]
async fn a_pod_that_the_host_refuses_shows_the_refusal_the_rules_and_the_next_try() {
    let stage = Stage::exclusive().await;
    let rule = "{name: sandbox, kind: Pod, to: host, set: {path: spec.runtimeClassName, value: no-such-class}}";
    let syncer = stage
        .launch()
        .rules("rules.yaml", &format!("version: 1\nrules: [{rule}]"))
        .start()
        .await;
    let tenant = stage.tenant().await;
    tenant.pod("web").await.event("HostRefused").await;

    let rules = syncer.launch().file("rules.yaml");
    let answer = answer(&tenant, "web", &["--rules", &rules.to_string_lossy()]).await;

    assert_eq!(
        (&answer["virtual"]["phase"], &answer["host"]["exists"]),
        (&json!("Pending"), &json!(false))
    );
    assert!(
        items(&answer["rules"]).contains(&json!("sandbox")),
        "{answer:#}"
    );
    assert!(
        text(&answer["nextActions"][0]).contains("create"),
        "{answer:#}"
    );
    assert!(
        text(&answer["lastRefusal"]).contains("no-such-class"),
        "{answer:#}"
    );
}

#[tokio::test]
async fn with_the_syncer_down_it_shows_what_differs_and_whose_it_is_and_writes_nothing() {
    let tenant = Tenant::alone(&[]).await;
    let pod = tenant.running_pod("web").await;
    tenant.comes_to_rest().await;
    assert_eq!(answer(&tenant, "web", &[]).await["nextActions"], json!([]));
    tenant.syncer().stop().await;
    let writes = tenant.writes().len();
    pod.edit(json!({"metadata": {"labels": {"tier": "front"}}}))
        .await;
    pod.exit(1).await;

    let answer = answer(&tenant, "web", &[]).await;

    let difference = |field: &str| {
        items(&answer["differences"])
            .iter()
            .find(|row| row["field"] == field)
            .cloned()
    };
    let phase =
        json!({"field": "status.phase", "owner": "host", "virtual": "Running", "host": "Failed"});
    assert_eq!(difference("status.phase"), Some(phase));
    assert_eq!(
        difference(r#"metadata.labels["tier"]"#).unwrap()["owner"],
        "virtual"
    );
    assert!(
        text(&answer["nextActions"][0]).contains("status"),
        "{answer:#}"
    );

    let output = explain(
        tenant.syncer().launch(),
        &format!("{}/web", tenant.namespace()),
        &[],
    )
    .await;
    let printed = String::from_utf8(output.stdout).unwrap();
    let row = |words: &[&str]| {
        printed
            .lines()
            .any(|line| line.split_whitespace().eq(words.iter().copied()))
    };
    assert!(row(&["phase", "Running", "Failed"]), "{printed}");
    assert!(printed.contains(&tenant.host_name("web")), "{printed}");
    assert_eq!(tenant.writes().len(), writes);
}

#[tokio::test]
async fn a_host_name_finds_the_pod_even_if_it_is_shortened_or_was_never_created() {
    let tenant = Tenant::alone(&[]).await;
    let long = "long".repeat(15);
    tenant.running_pod(&long).await;
    let refused = json!({"spec": {"schedulerName": "another"}});
    tenant
        .pod_with("refused", refused)
        .await
        .event("PodRefused")
        .await;
    tenant.comes_to_rest().await;

    for pod in [&long, "refused"] {
        let (expected, on_host) = (answer(&tenant, pod, &[]).await, tenant.host_name(pod));
        for name in [
            format!("{}/{on_host}", tenant.stage().host_namespace()),
            on_host,
        ] {
            let output = explain(tenant.syncer().launch(), &name, &["-o", "json"]).await;
            let found: Option<Value> = serde_json::from_slice(&output.stdout).ok();
            assert_eq!(found.as_ref(), Some(&expected), "{output:?}");
        }
    }
}

#[tokio::test]
async fn a_wrong_name_is_an_error_that_says_so() {
    let syncer = Stage::shared().await.syncer();
    for (pod, code, complaint) in [
        (
            "default/nothing",
            1,
            "neither cluster has the pod default/nothing",
        ),
        ("nothing", 1, "NAMESPACE/POD"),
    ] {
        let output = explain(syncer.launch(), pod, &[]).await;
        assert_eq!(output.status.code(), Some(code));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(complaint),
            "{output:?}"
        );
    }
}
