//! This part measures what an API server and its etcd spend on each of the syncer's requests, and on
//! other forms of a status write. The benchmark sends the requests itself.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::object::{merged, text};
use e2e::{ControlPlane, PlaneOptions, Version, eventually};
use http::Method;
use serde_json::{Value, json};

use crate::Sizes;
use crate::client::{Collection, JSON, MERGE_PATCH, for_each};
use crate::driver::{NAMESPACE, names};
use crate::figure::Part;
use crate::node::{event, status, token_request};
use crate::pod_watch::PodWatch;
use crate::progress::log;
use crate::testbed::as_deployed;
use crate::usage::Usage;
use crate::workload::Workload::ChartLike;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const POLICY: &str = include_str!("../../../docs/clear-managed-fields.yaml");
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

pub async fn requests(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Requests");
    part.setting = format!("Each request is sent for {} pods.", sizes.pods);
    for number in 1..=sizes.runs {
        log(&format!("requests: run {number} of {}", sizes.runs));
        let mut options = as_deployed(Version::host());
        // From 1.34 a host's flags switch on `MutatingAdmissionPolicy`.
        let policy_flags = PlaneOptions::host(Version::host()).api_server_flags;
        let has_policies = !policy_flags.is_empty();
        options.api_server_flags.extend(policy_flags);
        let plane = ControlPlane::start(options).await?;
        plane.create_namespace(NAMESPACE).await;
        let pid = |program| plane.server(program).map(|server| server.id());
        let servers = Usage {
            pid: pid("kube-apiserver").context("no API server runs")?,
            second_pid: pid("etcd"),
        };
        let mut meter = Meter {
            servers,
            names: names("pod", sizes.pods),
            part: &mut part,
        };
        run(&plane, &mut meter).await?;
        if has_policies {
            untracked(&plane, &mut meter).await?;
        }
    }
    Ok(part)
}

struct Meter<'a> {
    servers: Usage,
    names: Vec<String>,
    part: &'a mut Part,
}

impl Meter<'_> {
    /// Sends a request for each pod, and records the servers' CPU for one.
    async fn measure(&mut self, what: &str, send: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
        let before = self.servers.cpu_ms()?;
        for_each("sending", &self.names, send).await?;
        let each = (self.servers.cpu_ms()? - before) / self.names.len() as f64;
        self.part.add(what, "ms", None, each);
        Ok(())
    }
}

async fn run(plane: &ControlPlane, meter: &mut Meter<'_>) -> Result<()> {
    let [pods, accounts, secrets, events] = ["pods", "serviceaccounts", "secrets", "events"]
        .map(|resource| Collection::namespaced(plane, NAMESPACE, resource));
    // A server prepares much for the first pod, so a dry run takes that cost out of the figures.
    (pods.send(Method::POST, "?dryRun=All", &ChartLike.pod("first"))).await?;

    let create = async |name: &str| {
        (pods.send_as(Method::POST, "", [JSON, JSON], &ChartLike.pod(name))).await
    };
    meter.measure("Create a pod", create).await?;
    let bind = async |name: &str| {
        let binding = json!({"metadata": {"name": name}, "target": {"name": "node"}});
        pods.bind(name, &binding).await
    };
    meter.measure("Bind a pod", bind).await?;
    let token = async |name: &str| {
        accounts
            .request_token("default", &token_request(name))
            .await
    };
    meter.measure("Issue a token", token).await?;
    let data = json!({"token": BASE64_STANDARD.encode([b'a'; 1000])});
    let secret = async |name: &str| {
        let secret = json!({"metadata": {"name": name}, "data": data});
        (secrets.send_as(Method::POST, "", [JSON, METADATA], &secret)).await
    };
    meter.measure("Create a token's Secret", secret).await?;
    let event = async |name: &str| {
        let pod = json!({"namespace": NAMESPACE, "name": name});
        let event = event(&pod, "node", ChartLike.events()[0]);
        (events.send_as(Method::POST, "", [JSON, METADATA], &event)).await
    };
    meter.measure("Create an event", event).await?;

    let delete = async |name: &str| {
        let path = format!("/{name}");
        (pods.send_as(Method::DELETE, &path, [JSON, METADATA], &json!({}))).await
    };
    // No kubelet removes the pods, so they can still take statuses.
    meter.measure("Begin a pod's deletion", delete).await?;
    statuses(&pods, meter).await
}

/// Writes a new status to each pod in each form. Only the first form is the syncer's.
async fn statuses(pods: &Collection, meter: &mut Meter<'_>) -> Result<()> {
    let write = async |name: &str, rest: &str, method, content_type, body: &Value| {
        let path = format!("/{name}{rest}");
        (pods.send_as(method, &path, [content_type, METADATA], body)).await
    };
    let patch = async |name: &str, rest, content_type, restarts| {
        write(
            name,
            rest,
            Method::PATCH,
            content_type,
            &restarted(restarts),
        )
        .await
    };
    // A pod's first status makes the pod larger, so it would not compare with the later ones.
    let first = async |name: &str| patch(name, "/status", MERGE_PATCH, 0).await;
    for_each("sending", &meter.names, first).await?;

    let forms = [
        (
            "Write a status by merge patch, as the syncer does",
            "/status",
            MERGE_PATCH,
        ),
        (
            "Write a status with `fieldValidation=Ignore`",
            "/status?fieldValidation=Ignore",
            MERGE_PATCH,
        ),
        (
            "Write a status by strategic merge patch",
            "/status",
            STRATEGIC_PATCH,
        ),
    ];
    for ((what, rest, content_type), restarts) in forms.into_iter().zip(1..) {
        let send = async |name: &str| patch(name, rest, content_type, restarts).await;
        meter.measure(what, send).await?;
    }
    let stored = (pods
        .api
        .try_get(&format!("{}/{}", pods.path, meter.names[0])))
    .await?;
    let own = json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}});
    let any_pod = merged(merged(stored, &own), &restarted(4));
    let put = async |name: &str| {
        let pod = merged(any_pod.clone(), &json!({"metadata": {"name": name}}));
        write(name, "/status", Method::PUT, JSON, &pod).await
    };
    meter.measure("Write a status by `PUT`", put).await?;

    let watch = PodWatch::start(pods.clone(), |_, _| ()).await?;
    let watched = async |name: &str| patch(name, "/status", MERGE_PATCH, 5).await;
    (meter.measure(
        "Write a status by merge patch, and send it to a watch",
        watched,
    ))
    .await?;
    drop(watch);
    Ok(())
}

/// Applies the manual's policy, and measures pods that the server then stores without
/// `managedFields`.
async fn untracked(plane: &ControlPlane, meter: &mut Meter<'_>) -> Result<()> {
    for object in serde_saphyr::from_multiple::<Value>(POLICY)? {
        let plural = match text(&object["kind"]) {
            "MutatingAdmissionPolicy" => "mutatingadmissionpolicies",
            _ => "mutatingadmissionpolicybindings",
        };
        let path = format!("/apis/{}/{plural}", text(&object["apiVersion"]));
        plane.try_post(&path, &object).await?;
    }
    let pods = Collection::namespaced(plane, NAMESPACE, "pods");
    let label = json!({"metadata": {"labels": {"vcluster.loft.sh/managed-by": "vc"}}});
    let pod = |name: &str| merged(ChartLike.pod(name), &label);
    let dry_run = format!("{}?dryRun=All", pods.path);
    eventually("the policy clears managedFields", async || {
        let stored = plane.try_post(&dry_run, &pod("first")).await.ok()?;
        stored["metadata"]["managedFields"].is_null().then_some(())
    })
    .await;

    meter.names = names("untracked", meter.names.len());
    let create =
        async |name: &str| (pods.send_as(Method::POST, "", [JSON, JSON], &pod(name))).await;
    meter
        .measure("With no `managedFields`: create a pod", create)
        .await?;
    let patch = async |name: &str, restarts| {
        let (path, types) = (format!("/{name}/status"), [MERGE_PATCH, METADATA]);
        (pods.send_as(Method::PATCH, &path, types, &restarted(restarts))).await
    };
    for_each("sending", &meter.names, async |name| patch(name, 0).await).await?;
    let what = "With no `managedFields`: write a status by merge patch";
    meter.measure(what, async |name| patch(name, 1).await).await
}

fn restarted(restarts: u32) -> Value {
    json!({"status": status(ChartLike, "Running", restarts)})
}
