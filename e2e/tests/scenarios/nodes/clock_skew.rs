//! A test node's age is counted by the server's clock, not the syncer's.

use std::time::Duration;

use bytes::Bytes;
use e2e::Stage;
use e2e::object::conformance_objects;
use futures::TryStreamExt;
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::conformance::age_at_deletion;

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
