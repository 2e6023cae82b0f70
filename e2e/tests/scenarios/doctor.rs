//! `doctor` names what is wrong, and what it says to do mends it.

use e2e::object::{items, text};
use e2e::{Launch, Permissions, Scope, Stage};
use serde_json::{Value, json};

use crate::vcluster_hold::set_config;

pub struct Report(pub Value);

impl Report {
    pub async fn of(launch: &Launch, flags: &[&str]) -> Self {
        let mut doctor = tokio::process::Command::from(launch.command("doctor"));
        let output = doctor
            .args(["-o", "json"])
            .args(flags)
            .output()
            .await
            .unwrap();
        let report: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let failed = items(&report["checks"])
            .iter()
            .any(|check| check["status"] == "fail");
        assert_eq!(
            (output.status.code(), &report["ok"]),
            (Some(failed.into()), &json!(!failed))
        );
        Self(report)
    }

    pub fn findings<'a>(&'a self, check: &str, status: &str) -> impl Iterator<Item = &'a Value> {
        let checks = items(&self.0["checks"]).iter();
        checks.filter(move |each| each["check"] == check && each["status"] == status)
    }

    #[track_caller]
    pub fn finding(&self, check: &str, status: &str) -> &Value {
        let found = self.findings(check, status).next();
        found.unwrap_or_else(|| panic!("no {status} for {check} in {:#}", self.0))
    }

    #[track_caller]
    pub fn assert_ok(&self, check: &str) {
        self.finding(check, "ok");
    }

    pub fn with_status(&self, status: &str) -> Vec<&str> {
        let checks = items(&self.0["checks"]).iter();
        checks
            .filter(|check| check["status"] == status)
            .map(|check| text(&check["check"]))
            .collect()
    }
}

/// `doctor` reads their templates, which `run` has no use for.
pub fn may_list_workloads() -> Permissions {
    let kinds = [
        "daemonsets.apps",
        "deployments.apps",
        "statefulsets.apps",
        "cronjobs.batch",
    ];
    (kinds.into_iter()).fold(Permissions::of_this_run(), |granted, kind| {
        granted.allow(Scope::VirtualCluster, kind, "list")
    })
}

fn launch(stage: &Stage) -> Launch {
    let launch = stage.launch();
    launch.write_kubeconfigs();
    launch
}

async fn enforce(stage: &Stage, level: &str) {
    let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
    stage
        .host()
        .patch(
            &format!("/api/v1/namespaces/{}", stage.host_namespace()),
            &label,
        )
        .await;
}

#[tokio::test]
async fn two_bare_clusters_fail_until_the_host_is_furnished_or_its_own_is_chosen() {
    let stage = Stage::exclusive().await;
    stage.remove_vclusters_objects().await;
    let launch = launch(&stage);

    assert_eq!(
        Report::of(&launch, &[]).await.with_status("fail"),
        ["dns", "api-service", "workload-service-account"]
    );
    let hosts_own = [
        "--workload-service-account=default",
        "--no-wait-for-api",
        "--no-wait-for-dns",
        "--pod-security=privileged",
    ];
    let bare = Report::of(&launch, &hosts_own).await;
    assert!(bare.with_status("fail").is_empty(), "{:#}", bare.0);
    for check in ["dns", "api-service"] {
        bare.finding(check, "warn");
    }
    assert!(text(&bare.finding("host-namespace", "warn")["detail"]).contains("hostPath"));

    bare.finding("workloads", "warn");

    stage.stand_in_for_vcluster(Stage::NAME).await;
    stage.grant(&may_list_workloads()).await;

    let furnished = Report::of(&launch, &["--wait-for-dns"]).await;
    assert!(furnished.with_status("fail").is_empty());
    let mut lacks = furnished.with_status("warn");
    lacks.retain(|check| *check != "versions");
    assert_eq!(
        lacks,
        ["kubelet-api", "services", "network-policies", "claims"]
    );
    assert!(
        stage
            .writes()
            .iter()
            .all(|write| write.resource == "selfsubjectaccessreviews")
    );

    stage.launch().start().await.stop().await;
    let mut stranger = stage.launch();
    stranger.name = "another".into();
    stranger.write_kubeconfigs();
    let report = Report::of(&stranger, &[]).await;
    assert!(text(&report.finding("pairing", "fail")["detail"]).contains("--accept-pairing"));
}

#[tokio::test]
async fn each_missing_permission_is_named_for_the_flags_that_need_it() {
    let stage = Stage::exclusive().await;
    let fewer = Permissions::least().without(Scope::HostCluster);
    let fewer = fewer
        .deny(Scope::HostNamespace, "pods/resize")
        .deny(Scope::VirtualCluster, "pods/binding");
    stage.grant(&fewer).await;
    let (launch, namespace) = (launch(&stage), stage.host_namespace());
    let lacks = async |flags: &[&str], check| {
        let report = Report::of(&launch, flags).await;
        text(&report.finding(check, "fail")["detail"]).to_owned()
    };

    let resize = format!("cannot patch pods/resize in {namespace}");
    assert_eq!(
        lacks(&["--node-mode=placeholder"], "host-permissions").await,
        resize
    );
    let host = lacks(&["--leader-elect"], "host-permissions").await;
    for lack in [
        &resize,
        "cannot list, watch nodes cluster-wide",
        "cannot get, update leases",
    ] {
        assert!(host.contains(lack), "{host}");
    }
    assert_eq!(
        lacks(&[], "virtual-permissions").await,
        "cannot create pods/binding cluster-wide"
    );

    stage
        .grant(&Permissions::least().without(Scope::VirtualNodeLeases))
        .await;
    assert_eq!(
        lacks(&[], "virtual-permissions").await,
        "cannot get, create, patch leases.coordination.k8s.io in kube-node-lease"
    );
}

#[tokio::test]
async fn a_bad_connection_or_rule_file_hides_no_other_check() {
    let stage = Stage::exclusive().await;
    let mut launch = stage.launch();
    launch.tenant.authority = launch.host.authority.clone();
    launch.write_kubeconfigs();
    let rules = launch.file("rules.yaml");
    std::fs::write(
        &rules,
        "version: 1\nrules:\n  - {name: a, kind: Pdo, to: host, keep: [spec.a]}\n",
    )
    .unwrap();

    let report = Report::of(&launch, &["--rules", &rules.to_string_lossy()]).await;
    assert_eq!(report.with_status("fail"), ["virtual", "rules"]);
    assert!(
        text(&report.finding("virtual", "fail")["detail"]).contains("certificate"),
        "{:#}",
        report.0
    );
    assert!(text(&report.finding("rules", "fail")["detail"]).contains("rules.yaml:3:"));
    report.assert_ok("host-permissions");

    std::fs::remove_file(launch.file("host.kubeconfig")).unwrap();
    let output = launch.command("doctor").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    for part in [
        "FAIL  host: ",
        "host.kubeconfig",
        "fix: Give --host-kubeconfig",
        "2 failed",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
}

#[tokio::test]
async fn no_isolation_of_vclusters_is_lost_silently() {
    let stage = Stage::exclusive().await;
    let launch = launch(&stage);
    let config = "
        sync:
          toHost:
            pods: {enabled: true, runtimeClassName: gvisor, enforceTolerations: ['pool=tenants:NoSchedule']}
          fromHost:
            nodes: {enabled: true, clearImageStatus: true, selector: {labels: {pool: tenants}}}
        policies: {podSecurityStandard: restricted}
        controlPlane: {backingStore: {database: {external: {dataSource: 'mysql://root:hunter2@db'}}}}";
    set_config(&stage, config).await;

    let before = Report::of(&launch, &[]).await;
    let failures = before.with_status("fail");
    assert_eq!(
        failures,
        [
            "policies.podSecurityStandard",
            "sync.fromHost.nodes.selector.labels",
            "sync.toHost.pods.enforceTolerations",
            "sync.toHost.pods.runtimeClassName",
        ]
    );
    before.finding("vcluster", "warn");
    assert!(!before.0.to_string().contains("hunter2"));

    let fixes = failures
        .iter()
        .map(|check| text(&before.finding(check, "fail")["fix"]));
    let rules: Vec<_> = fixes
        .filter_map(|fix| fix.strip_prefix("Add the rule "))
        .collect();
    let file = launch.file("rules.yaml");
    std::fs::write(&file, format!("version: 1\nrules: [{}]", rules.join(", "))).unwrap();
    enforce(&stage, "restricted").await;

    let flags = [
        "--rules",
        &file.to_string_lossy(),
        "--node-selector=pool=tenants",
    ];
    assert!(
        Report::of(&launch, &flags)
            .await
            .with_status("fail")
            .is_empty()
    );

    let may_list_pods = e2e::Permissions::least().with_pod_names();
    stage.grant(&may_list_pods).await;
    let migration = e2e::Migration::of(&config, "a:1", &[]).unwrap();
    let values = migration.flag(e2e::Migration::OURS);
    let failures = Report::of(&launch, &[&values]).await;
    assert_eq!(
        failures.with_status("fail"),
        ["host-permissions"],
        "leader election needs a Lease, and the kubelet proxy Services"
    );
    let lacking = text(&failures.finding("host-permissions", "fail")["detail"]);
    for needed in ["create leases", "create services"] {
        assert!(lacking.contains(needed), "{lacking}");
    }

    // What doctor accepted is what the host gets.
    enforce(&stage, "privileged").await;
    set_config(&stage, "{}").await;
    let class = json!({
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "gvisor"},
        "handler": "runsc",
    });
    stage.host().apply(&class).await;
    stage.launch().flags(&flags).start().await;
    let spec = stage.tenant().await.pod("web").await.on_host().await["spec"].take();
    assert_eq!(
        (&spec["runtimeClassName"], &spec["nodeSelector"]),
        (&json!("gvisor"), &json!({"pool": "tenants"}))
    );
    assert!(
        items(&spec["tolerations"]).contains(
            &json!({"key": "pool", "operator": "Equal", "value": "tenants", "effect": "NoSchedule"})
        ),
        "{spec}"
    );
}
