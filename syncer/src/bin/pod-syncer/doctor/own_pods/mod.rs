//! Checks that the host would admit the pods that the switch starts: vcluster's, and a standalone syncer's.
//!
//! A StatefulSet deletes its pod before it creates the next, so a refusal then leaves the tenant with no API server.

mod dry_run;
mod quota;
mod rollout;

use std::path::Path;

use kube::Client;
use pod_syncer::Version;
use serde_json::Value;

use self::{
    dry_run::Verdict,
    quota::{Budget, Shortage},
    rollout::Rollout,
};
use super::server::with_timeout;
use crate::{
    helm::{Values, quantity},
    migrate::{Record, VCLUSTER_FILE},
    report::Finding,
    vcluster::{RESOURCES, chart, settings::Setup},
};

const VCLUSTER_POD: &str = "vcluster-pod";
const SYNCER_POD: &str = "syncer-pod";
const QUOTA: &str = "quota";
const CHART: &str = "vcluster-chart";

/// `file` is the `pod-syncer.yaml` that holds `ours`.
pub async fn check(client: &Client, setup: &Setup<'_>, file: &Path, ours: &Values) -> Vec<Finding> {
    let host = Host {
        client,
        namespace: setup.host_namespace,
    };
    let theirs = Values::read(&file.with_file_name(VCLUSTER_FILE));
    let checked = try_pods(&host, setup.name, theirs, ours).await;
    checked.unwrap_or_else(|why| {
        let fix = "Run doctor as a user who may read the host namespace, and create pods in it.";
        vec![not_tried(VCLUSTER_POD, &why, fix)]
    })
}

fn not_tried(check: &str, why: &str, fix: &str) -> Finding {
    Finding::warn(check, format!("it was not tried on the host: {why}"), fix)
}

async fn try_pods(
    host: &Host<'_>,
    name: &str,
    theirs: Result<Values, String>,
    ours: &Values,
) -> Result<Vec<Finding>, String> {
    let is_sidecar = ours.get("mode") != "standalone";
    let (mut findings, mut rollouts) = (Vec::new(), Vec::new());
    let mut is_first_switch = false;
    match (host.vcluster(name).await?, theirs) {
        (Some((kind, workload)), Ok(theirs)) => {
            let pods = host.pods(&format!("app=vcluster,release={name}")).await?;
            let rollout = Rollout::of_vcluster(kind, &workload, &theirs, pods);
            is_first_switch = !rollout.was_switched();
            findings.extend(chart_version(&workload, &theirs, ours, is_first_switch));
            rollouts.push((VCLUSTER_POD, rollout));
        }
        (Some(_), Err(why)) => {
            let fix = "Keep both files that `migrate` wrote in one folder.";
            findings.push(not_tried(VCLUSTER_POD, &why, fix));
        }
        (None, _) if is_sidecar => {
            let why = format!("there is no StatefulSet or Deployment {name}");
            let fix = "If this vcluster is not a new one, check --name and --host-namespace.";
            findings.push(not_tried(VCLUSTER_POD, &why, fix));
        }
        (None, _) => {}
    }
    if !is_sidecar && ours.is_set("hostNamespace") {
        let why = "with hostNamespace, the values do not say where the release is";
        let fix = "After you install it, check that its Deployment has a pod.";
        findings.push(not_tried(SYNCER_POD, why, fix));
    } else if !is_sidecar {
        let mut pods = host
            .pods("app.kubernetes.io/name=pod-syncer,release")
            .await?;
        let account = ours.text("fullnameOverride").unwrap_or("pod-syncer");
        pods.retain(|pod| pod["spec"]["serviceAccountName"] == account);
        let accounts = host.list("api/v1", "serviceaccounts").await?;
        // The chart makes the account. Until then `default` stands in, which has no more rights than a new one.
        let exists = accounts.iter().any(|it| it["metadata"]["name"] == account);
        let account = if exists { account } else { "default" };
        let rollout = Rollout::of_syncer(ours, host.namespace, account, pods);
        rollouts.push((SYNCER_POD, rollout));
    }

    let mut budget = Budget::new(
        host.list("api/v1", "resourcequotas").await?,
        host.list("api/v1", "limitranges").await?,
    );
    if is_first_switch {
        budget.add_objects(ours);
    }
    for (check, rollout) in &rollouts {
        let verdict = dry_run::create(host, rollout, &rollout.pod).await?;
        let admitted = match &verdict {
            Verdict::Admitted(pod) => Some(pod),
            Verdict::OverQuota(_) | Verdict::Refused(_) => None,
        };
        budget.add_rollout(rollout, admitted);
        findings.push(match verdict {
            Verdict::Admitted(_) => Finding::ok(check, "the host admits it"),
            // A dry run counts the new pod on top of the old one, so `budget` decides this case.
            Verdict::OverQuota(_) if rollout.frees_first() || !budget.shortages().is_empty() => {
                Finding::ok(check, "the host admits it, if the quota has room")
            }
            Verdict::OverQuota(why) => Finding::fail(check, why, "Raise that quota."),
            Verdict::Refused(why) => refusal(host, check, rollout, &why).await?,
        });
    }
    let shortages = budget.shortages();
    if shortages.is_empty() && !rollouts.is_empty() {
        findings.push(Finding::ok(QUOTA, "each has room for the switch"));
    }
    findings.extend(shortages.iter().map(shortage));
    Ok(findings)
}

async fn refusal(
    host: &Host<'_>,
    check: &str,
    rollout: &Rollout,
    why: &str,
) -> Result<Finding, String> {
    if let Some(unchanged) = &rollout.unchanged
        && let Verdict::Refused(why) = dry_run::create(host, rollout, unchanged).await?
    {
        let detail = format!(
            "the host would refuse it even as it is now, so any restart takes the tenant's API server down: {why}"
        );
        let fix = format!(
            "Change vcluster's values, such as {RESOURCES}, until the host admits its pod. Apply them by themselves, and then run `migrate` on them."
        );
        return Ok(Finding::fail(check, detail, fix));
    }
    let outcome = match check {
        VCLUSTER_POD => "the tenant's API server could be left with no pod",
        _ => "no syncer would run",
    };
    let fix = "In pod-syncer.yaml, set what the host asks for: `resources`, `securityContext`, `sidecar.readinessProbe` \
        or `standalone.podLabels`. For a registry, copy the image to one that it allows, and give that as --image. \
        Then run `migrate` on vcluster.yaml.";
    Ok(Finding::fail(
        check,
        format!("the host would refuse it, so {outcome}: {why}"),
        fix,
    ))
}

fn shortage(shortage: &Shortage) -> Finding {
    let Shortage {
        quota, resource, ..
    } = shortage;
    let [needed, hard] = [shortage.needed, shortage.hard].map(quantity::text);
    Finding::fail(
        QUOTA,
        format!(
            "the switch needs {needed} of {resource} in all, and the quota {quota} allows {hard}"
        ),
        format!("Raise {resource} in the quota {quota} to {needed} or more."),
    )
}

/// Compares the chart that runs with the one for which `migrate` wrote the files.
fn chart_version(
    workload: &Value,
    theirs: &Values,
    ours: &Values,
    is_first_switch: bool,
) -> Vec<Finding> {
    // A label cannot hold the `+` of a version, so the chart writes `_`.
    let label = workload["metadata"]["labels"]["chart"]
        .as_str()
        .unwrap_or_default();
    let name = label.trim_start_matches("vcluster-").replace('_', "+");
    // A chart that was installed from its source has the version 0.0.1.
    let Some(running) = name
        .parse::<Version>()
        .ok()
        .filter(|it| *it >= chart::version(1))
    else {
        return Vec::new();
    };
    let obstacles = chart::obstacles(running, theirs, ours.get("mode") != "standalone").into_iter();
    let mut findings = Vec::from_iter(obstacles.map(|[why, fix]| Finding::fail(CHART, why, fix)));
    let given = Record::of(ours).ok().flatten().and_then(|it| it.version());
    let fix = format!("Give `migrate` the flag --chart-version {name}, and Helm --version {name}.");
    match given {
        Some(given) if given != running && is_first_switch => {
            let detail = format!(
                "{name} runs and the files are for {given}, so the switch would also change vcluster's version"
            );
            findings.push(Finding::fail(CHART, detail, fix));
        }
        None if running < chart::FIRST_WITH_SIDECARS => {
            let detail = format!("{name} runs, and the files assume the defaults of a later chart");
            findings.push(Finding::warn(CHART, detail, fix));
        }
        _ if findings.is_empty() => {
            findings.push(Finding::ok(
                CHART,
                format!("{name} runs, so give Helm --version {name}"),
            ));
        }
        _ => {}
    }
    findings
}

/// This reads the host namespace.
struct Host<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl Host<'_> {
    async fn list(&self, api: &str, rest: &str) -> Result<Vec<Value>, String> {
        let request = http::Request::get(format!("/{api}/namespaces/{}/{rest}", self.namespace));
        let request = request.body(Vec::new()).map_err(|why| why.to_string())?;
        let list = Values(with_timeout(self.client.request(request)).await?);
        Ok(list.items("items").to_vec())
    }

    /// Lists the pods that have not ended, since only those count against a quota.
    async fn pods(&self, labels: &str) -> Result<Vec<Value>, String> {
        let fields = "status.phase!=Succeeded,status.phase!=Failed";
        let query = format!("pods?labelSelector={labels}&fieldSelector={fields}");
        self.list("api/v1", &query).await
    }

    /// Returns the kind and the object that runs vcluster's pods.
    async fn vcluster(&self, name: &str) -> Result<Option<(&'static str, Value)>, String> {
        for kind in ["StatefulSet", "Deployment"] {
            let query = format!(
                "{}s?fieldSelector=metadata.name={name}",
                kind.to_lowercase()
            );
            if let Some(workload) = self.list("apis/apps/v1", &query).await?.pop() {
                return Ok(Some((kind, workload)));
            }
        }
        Ok(None)
    }
}
