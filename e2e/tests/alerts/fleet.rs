//! Of twenty tenants on one host, three are broken. Each of the operator's views names exactly those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use e2e::object::{self, items, phase, text};
use e2e::{
    ControlPlane, Kubelet, Launch, Permissions, PlaneOptions, Syncer, Version, eventually,
    scratch_dir,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{dashboard, promtool, rendered_alerts};

const TENANTS: usize = 20;

struct Member {
    syncer: Arc<Syncer>,
    plane: ControlPlane,
}

impl Member {
    async fn join(host: &ControlPlane) -> Self {
        let plane = ControlPlane::start(PlaneOptions::bare(Version::tenant()));
        let plane = plane.await.unwrap();
        plane.create_namespace("shop").await;
        let launch = Launch::between(host, &plane, &Permissions::least()).await;
        let syncer = launch
            .rules("rules.yaml", "version: 1\nrules: []")
            .start()
            .await;
        let member = Self { syncer, plane };
        let pod = member.create_pod("web").await;
        let runs = |pod: &Value| phase(pod) == "Running";
        member.plane.until(&object::path(&pod), "runs", runs).await;
        member
    }

    async fn create_pod(&self, name: &str) -> Value {
        // No controller publishes the certificate that a token's volume needs.
        let more = json!({"metadata": {"namespace": "shop"}, "spec": {"automountServiceAccountToken": false}});
        self.plane
            .create(&object::merged(object::pod(name), &more))
            .await
    }

    fn host_namespace(&self) -> &str {
        &self.syncer.launch().host_namespace
    }

    fn name(&self) -> String {
        format!("{}/vc", self.host_namespace())
    }

    /// Returns the checks of `doctor` that fail, and its findings about what waits.
    async fn diagnosis(&self) -> Vec<Value> {
        let launch = self.syncer.launch();
        let mut doctor = tokio::process::Command::from(launch.command("doctor"));
        doctor
            .args(["-o", "json", "--rules"])
            .arg(launch.file("rules.yaml"));
        let report: Value = serde_json::from_slice(&doctor.output().await.unwrap().stdout).unwrap();
        let is_trouble = |it: &&Value| {
            it["status"] == "fail" || it["check"] == "waiting" && it["status"] != "ok"
        };
        items(&report["checks"])
            .iter()
            .filter(is_trouble)
            .cloned()
            .collect()
    }

    /// Returns the metrics as promtool's input, as if nothing but the time changed for an hour.
    async fn series(&self) -> Vec<Value> {
        let scrape = self.syncer.metrics().await.0;
        let samples = scrape
            .lines()
            .filter(|line| !line.starts_with('#') && line.contains("tenant="));
        let series = |sample: &str| {
            let (series, value) = sample.rsplit_once(' ').unwrap();
            let step = if series.contains("_waiting_oldest_seconds") && value != "0" {
                60
            } else {
                0
            };
            json!({"series": series, "values": format!("{value}+{step}x60")})
        };
        samples.map(series).collect()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.syncer.kill();
    }
}

/// Waits until `status` lists every tenant, and all are `Ok` but for these, which come first.
async fn until_status_shows(host: &ControlPlane, troubled: &[(String, &str)]) {
    let mut command = tokio::process::Command::new(e2e::syncer_binary().unwrap());
    command
        .env_clear()
        .args(["status", "-o", "json", "--host-kubeconfig"])
        .arg(host.admin_kubeconfig());
    let command = tokio::sync::Mutex::new(command);
    let what = format!("status shows {troubled:?}");
    let code = eventually(&what, async || {
        let output = command.lock().await.output().await.unwrap();
        let status: Value = serde_json::from_slice(&output.stdout).unwrap();
        let tenants = items(&status["tenants"]);
        let not_ok = tenants.iter().take_while(|it| it["state"] != "Ok");
        let not_ok =
            Vec::from_iter(not_ok.map(|it| (text(&it["tenant"]).to_owned(), text(&it["state"]))));
        let ok = tenants.iter().filter(|it| it["state"] == "Ok").count();
        (not_ok == troubled && ok + troubled.len() == TENANTS).then_some(output.status.code())
    });
    assert_eq!(code.await, Some((!troubled.is_empty()).into()));
}

/// Has promtool evaluate each tenant's alerts, and the query by which the dashboard sorts the tenants.
async fn assert_prometheus_says(members: &[Member], expected: [(&Member, &str, u32); 3]) {
    let (folder, mut files, mut series) = (scratch_dir("alerts").unwrap(), Vec::new(), Vec::new());
    for member in members {
        let file = folder.path().join(member.host_namespace());
        std::fs::write(
            &file,
            rendered_alerts(member.host_namespace()).await.to_string(),
        )
        .unwrap();
        files.push(file);
        series.extend(member.series().await);
    }
    let alerts = expected.map(|(member, alert, _)| {
        json!({"labels": format!("{{alertname={alert:?}, tenant={:?}}}", member.name()), "value": 1})
    });
    let states = expected.map(|(member, _, state)| json!({"labels": format!("{{tenant={:?}}}", member.name()), "value": state}));
    let table = &dashboard()["panels"][0];
    assert_eq!(
        table["options"]["sortBy"][0],
        json!({"displayName": "State", "desc": true})
    );
    let state = text(&table["targets"][0]["expr"]);
    let queries = [
        (
            "group by (alertname, tenant) (ALERTS)".to_owned(),
            json!(alerts),
        ),
        (format!("({state}) > 0"), json!(states)),
        (
            format!("count({state})"),
            json!([{"labels": "{}", "value": TENANTS}]),
        ),
    ];
    let queries = queries
        .map(|(query, samples)| json!({"expr": query, "eval_time": "40m", "exp_samples": samples}));
    let test = json!({"rule_files": files, "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": queries}]});
    let file = folder.path().join("test.json");
    std::fs::write(&file, test.to_string()).unwrap();
    promtool(&["test", "rules", &file.to_string_lossy()]);
}

#[tokio::test]
async fn status_the_alerts_and_doctor_each_name_the_three_broken_tenants() {
    let host = ControlPlane::start(PlaneOptions::host(Version::host()))
        .await
        .unwrap();
    let kubelet = Kubelet::start(&host).await;
    kubelet.add_node("node-a").await;
    let joining = stream::iter(0..TENANTS).map(|_| Member::join(&host));
    let members: Vec<_> = joining.buffered(3).collect().await;
    until_status_shows(&host, &[]).await;
    let [over_quota, with_typo, emptied] = [4, 11, 17].map(|number| &members[number]);

    let metadata = json!({"name": "full", "namespace": over_quota.host_namespace()});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": "1"}}});
    let quota = object::path(&host.create(&quota).await);
    let probe = object::merged(
        object::pod("probe"),
        &json!({"metadata": {"namespace": over_quota.host_namespace()}}),
    );
    let dry_run = format!("{}?dryRun=All", object::collection_path(&probe));
    host.until(&quota, "is used up", |it| {
        it["status"]["used"]["pods"] == "1"
    })
    .await;
    eventually("the host enforces the quota", async || {
        let refusal = host.try_post(&dry_run, &probe).await.err()?;
        refusal.message.contains("exceeded quota").then_some(())
    })
    .await;
    for name in ["a", "b", "c"] {
        over_quota.create_pod(name).await;
    }
    std::fs::write(
        with_typo.syncer.launch().file("rules.yaml"),
        "version: 1\nrule: []",
    )
    .unwrap();
    emptied.plane.lose_etcd().await.unwrap();

    let troubled = [
        (emptied.name(), "Held"),
        (with_typo.name(), "Degraded"),
        (over_quota.name(), "Waiting"),
    ];
    until_status_shows(&host, &troubled).await;
    eventually("all three pods are refused", async || {
        let refused = over_quota
            .syncer
            .metric("pod_syncer_pods_waiting", &[("reason", "HostRefused")]);
        (refused.await == 3.0).then_some(())
    })
    .await;

    let expected = [
        (emptied, "PodSyncerCheckFailing", 3),
        (with_typo, "PodSyncerRulesNotLoaded", 2),
        (over_quota, "PodSyncerPodsWaiting", 1),
    ];
    assert_prometheus_says(&members, expected).await;

    let diagnoses = stream::iter(&members).map(async |it| (it.name(), it.diagnosis().await));
    let mut diagnoses: BTreeMap<_, _> = diagnoses.buffered(4).collect().await;
    diagnoses.retain(|_, findings| !findings.is_empty());
    let named = BTreeSet::from_iter(diagnoses.keys());
    assert_eq!(
        named,
        troubled.iter().map(|it| &it.0).collect(),
        "{diagnoses:#?}"
    );
    assert_eq!(diagnoses[&emptied.name()][0]["check"], "virtual");
    assert_eq!(diagnoses[&with_typo.name()][0]["check"], "rules");
    let [waiting] = &diagnoses[&over_quota.name()][..] else {
        panic!("expected one cause: {diagnoses:#?}");
    };
    let detail = text(&waiting["detail"]);
    assert!(
        detail.contains("shop/a, shop/b, shop/c") && detail.contains("exceeded quota: full"),
        "{detail}"
    );
}
