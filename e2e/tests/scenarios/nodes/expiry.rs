//! Nodes and CSINodes that an `expire` rule matches.

use std::time::Duration;

use bytes::Bytes;
use e2e::object::{self, conformance_objects, name, text, uid};
use e2e::{Stage, Tenant, eventually};
use futures::TryStreamExt;
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::{csi_node, labelled, mirrored, node, own_node};

/// Waits for the syncer's one write to `object`, a delete, and returns the object's age at that time.
async fn age_at_deletion(stage: &Stage, object: &Value) -> Duration {
    let delete = eventually("the syncer has deleted it", async || {
        let mut writes = stage.writes();
        writes.retain(|write| write.name == name(object));
        assert!(writes.len() <= 1, "{writes:#?}");
        writes.pop()
    })
    .await;
    assert_eq!((delete.verb.as_str(), delete.code), ("delete", 200));
    let born: Timestamp = text(&object["metadata"]["creationTimestamp"])
        .parse()
        .unwrap();
    delete.at.duration_since(born).unsigned_abs()
}

#[tokio::test]
async fn neither_restarts_nor_edits_extend_the_grace() {
    const GRACE: Duration = Duration::from_secs(6);
    let tenant = Tenant::alone(&["--test-node-grace=6s"]).await;
    let (api, syncer) = (tenant.api(), tenant.syncer());
    let [test_node, test_csi_node] = conformance_objects("edited");
    let litter = [
        api.create(&test_node).await,
        api.create(&test_csi_node).await,
    ];

    // Were the grace counted from a start or an edit, it would never end.
    let mut edits = 0;
    eventually("both are gone", async || {
        edits += 1;
        let edit = labelled(json!({"edit": edits.to_string()}));
        let mut left = false;
        for object in &litter {
            left |= api.try_patch(&object::path(object), &edit).await.is_ok();
        }
        if left {
            syncer.restart().await;
            tokio::time::sleep(GRACE / 3).await;
        }
        (!left).then_some(())
    })
    .await;

    for object in &litter {
        assert!(age_at_deletion(tenant.stage(), object).await >= GRACE);
    }
}

#[tokio::test]
async fn one_rule_expires_every_node_that_is_not_mirrored_and_says_so() {
    let stage = Stage::exclusive().await;
    let rules = r#"
version: 1
expire:
  - {name: as-vcluster-does, kind: Node, after: 2s}
  - {name: their-csi-nodes, kind: CSINode, after: 2s}
"#;
    // A real node with all that marks a test node.
    let [lookalike, _] = conformance_objects("real");
    let real = name(&lookalike);
    stage.kubelet().add_node_with(real, &lookalike).await;
    let flags = ["--node-mode=all", "--test-node-grace=1s"];
    let launch = stage.launch().flags(&flags).rules("expire.yaml", rules);
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let shown = mirrored(&tenant, real).await;
    let api = tenant.api();

    let [_, test_csi_node] = conformance_objects("announced");
    let litter = [
        (own_node("left-over"), "as-vcluster-does", 2),
        (test_csi_node, "conformance-csinodes", 1),
    ];
    for (object, rule, seconds) in litter {
        let created = api.create(&object).await;

        let age = age_at_deletion(&stage, &created).await;
        assert!(age >= Duration::from_secs(seconds), "{age:?}");
        let event = api.event(&created, "Expired").await;
        assert_eq!(event["involvedObject"]["uid"], uid(&created));
        assert!(text(&event["message"]).contains(rule), "{event}");
        assert!(syncer.logs(rule).await.contains(name(&created)));
        let series = [("kind", text(&object["kind"])), ("rule", rule)];
        let metrics = syncer.metrics().await;
        assert_eq!(metrics.sum("pod_syncer_expired_total", &series), 1.0);
    }

    tenant.comes_to_rest().await;
    assert_eq!(uid(&api.get(&node(real)).await), uid(&shown));
    api.get(&csi_node(real)).await;
    let mut deletes = tenant.writes();
    deletes.retain(|write| write.verb == "delete");
    assert_eq!(deletes.len(), 2, "{deletes:#?}");
}

async fn client(kubeconfig: &std::path::Path) -> kube::Client {
    let (file, options) = (
        Kubeconfig::read_from(kubeconfig),
        KubeConfigOptions::default(),
    );
    let config = kube::Config::from_custom_kubeconfig(file.unwrap(), &options).await;
    config.unwrap().try_into().unwrap()
}

/// The same server, with its clock 28 years behind ours: the weekdays repeat after that.
fn behind_the_times(server: kube::Client) -> kube::Client {
    let year = Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).year();
    let set_back = move |text: &str, before: &str| {
        [year + 1, year].iter().fold(text.to_owned(), |text, year| {
            text.replace(
                &format!("{before}{year}"),
                &format!("{before}{}", year - 28),
            )
        })
    };
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let server = server.clone();
        async move {
            let has_nodes = request.uri().path().ends_with("/nodes");
            let (mut head, body) = server.send(request).await?.into_parts();
            let date = set_back(head.headers["date"].to_str().unwrap(), " ");
            head.headers.insert("date", date.parse().unwrap());
            let mut pending = Vec::new();
            let frames = http_body_util::BodyStream::new(body).map_ok(move |frame| {
                frame.map_data(|chunk| {
                    if !has_nodes {
                        return chunk;
                    }
                    // A chunk may end within a timestamp.
                    pending.extend_from_slice(&chunk);
                    let end = pending.iter().rposition(|byte| *byte == b'\n');
                    let lines = pending.drain(..end.map_or(0, |end| end + 1)).collect();
                    let lines = String::from_utf8(lines).unwrap();
                    Bytes::from(set_back(&lines, r#""creationTimestamp":""#))
                })
            });
            let body = http_body_util::StreamBody::new(frames);
            Ok::<_, kube::Error>(http::Response::from_parts(head, body))
        }
    });
    kube::Client::new(service, "default")
}

#[tokio::test]
async fn a_clock_that_is_ahead_of_the_servers_does_not_cut_the_grace_short() {
    let stage = Stage::exclusive().await;
    let launch = stage.launch();
    launch.write_kubeconfigs();
    let host = client(&launch.file("host.kubeconfig")).await;
    let tenant = behind_the_times(client(&launch.file("virtual.kubeconfig")).await);
    let mut options = pod_syncer::Options::default();
    options.test_node_grace = Duration::from_secs(4);
    let syncer = pod_syncer::Syncer::builder(host, tenant, Stage::NAME, stage.host_namespace());
    let syncer = syncer.options(options).build().unwrap();
    let handle = syncer.handle();

    let story = async {
        handle.ready().await;
        let [test_node, _] = conformance_objects("skewed");
        let created = stage.virtual_cluster().create(&test_node).await;

        let age = age_at_deletion(&stage, &created).await;
        assert!(age >= Duration::from_secs(4), "{age:?}");
    };
    syncer.run(story).await;
}
