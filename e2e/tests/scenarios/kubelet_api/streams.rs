//! Logs and upgraded connections, from the virtual API server to the host's kubelet.

use e2e::object::text;
use e2e::{KubeletApi, Stage, Tenant, eventually};
use http::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Port, administrator, answer, get, peak_memory, prepare};

/// With `--memory-limit=16Mi`, the syncer allows this many streams.
const LIMIT: usize = 8;

#[tokio::test]
async fn streams_reach_only_their_own_pod_within_their_limits() {
    let stage = Stage::exclusive().await;
    let kubelet = prepare(&stage).await;
    stage
        .launch()
        .kubelet_api()
        .flags(&["--memory-limit=16Mi"])
        .start()
        .await;
    let tenant = stage.tenant().await;
    tenant.running_pod("web").await;

    logs_keep_their_options_and_are_followed_line_by_line(&tenant, &kubelet).await;
    an_upgraded_connection_is_piped_unchanged(&tenant, &kubelet).await;
    no_other_pod_or_container_is_reached(&tenant, &kubelet).await;
    stopped_readers_cost_little_and_delay_no_status(&tenant, &kubelet).await;
}

/// Returns the path of the last request to the host's kubelet, and its sorted parameters.
fn last_request(kubelet: &KubeletApi) -> (String, Vec<String>) {
    let url = reqwest::Url::parse(&format!(
        "https://kubelet{}",
        kubelet.requests().pop().unwrap()
    ))
    .unwrap();
    // A server from 1.32 on may add the default of `stream`.
    let pairs = url.query_pairs().filter(|(name, _)| name != "stream");
    let mut pairs = Vec::from_iter(pairs.map(|(name, value)| format!("{name}={value}")));
    pairs.sort();
    (url.path().into(), pairs)
}

fn on_host(tenant: &Tenant, verb: &str, rest: &str) -> String {
    format!(
        "/{verb}/{}/{}{rest}",
        tenant.stage().host_namespace(),
        tenant.host_name("web")
    )
}

/// The harness's own client of the virtual API server speaks HTTP/2, which has no upgrades.
fn upgrading_client(tenant: &Tenant) -> Port {
    let user = tenant
        .api()
        .certified_user("root", "system:masters", 9 * e2e::PATIENCE);
    Port {
        url: user.server,
        ..Port::new(&tenant.syncer(), &user.authority, &user.user)
    }
}

async fn has_streams(tenant: &Tenant, count: usize) {
    let has = async || {
        (tenant.syncer().metric("pod_syncer_streams", &[]).await == count as f64).then_some(())
    };
    eventually(&format!("{count} streams are open"), has).await;
}

async fn logs_keep_their_options_and_are_followed_line_by_line(
    tenant: &Tenant,
    kubelet: &KubeletApi,
) {
    let log = tenant.path("pods/web/log");
    let (code, why) = get(tenant.api(), &log).await;
    assert!(
        code == 400 && why.contains(r#"pod \"web\" is waiting to start"#),
        "{code} {why}"
    );

    let exec = upgrading_client(tenant).request(
        Method::POST,
        &tenant.path("pods/web/exec?command=id&stdout=true"),
    );
    let (code, why) = answer(
        exec.header("connection", "Upgrade")
            .header("upgrade", "SPDY/3.1"),
    )
    .await;
    assert_eq!(
        (code, why.trim()),
        (400, r#"container in pod "web" is waiting to start"#)
    );

    kubelet.set_log(&tenant.host_name("web"), "first\n", 1);
    for options in [
        "limitBytes=9&previous=true&sinceSeconds=5&tailLines=0&timestamps=true",
        "sinceTime=2020-01-02T03:04:05Z",
    ] {
        assert_eq!(
            get(tenant.api(), &format!("{log}?{options}")).await,
            (200, "first\n".into())
        );
        let expected = Vec::from_iter(options.split('&').map(String::from));
        assert_eq!(
            last_request(kubelet),
            (on_host(tenant, "containerLogs", "/app"), expected)
        );
    }

    let follow = tenant
        .api()
        .request(Method::GET, &format!("{log}?follow=true"));
    let mut followed = follow.timeout(e2e::PATIENCE).send().await.unwrap();
    assert_eq!(followed.chunk().await.unwrap().unwrap(), "first\n");
    for line in ["second", "third"] {
        kubelet.log_line(line);
        assert_eq!(
            followed.chunk().await.unwrap().unwrap(),
            format!("{line}\n")
        );
    }
    // The log is quiet, so only the client's going can end the stream.
    drop(followed);
    has_streams(tenant, 0).await;
}

async fn an_upgraded_connection_is_piped_unchanged(tenant: &Tenant, kubelet: &KubeletApi) {
    let api = upgrading_client(tenant);
    let odd = "a b&container=x#?/../%2F+\n";
    let escaped = "a+b%26container%3Dx%23%3F%2F..%2F%252F%2B%0A";
    for (subresource, verb, rest, expected) in [
        (
            format!("exec?command={escaped}&stdin=true&stdout=true"),
            "exec",
            "/app",
            vec![&*format!("command={odd}"), "input=1", "output=1"],
        ),
        (
            "attach?stdout=true&tty=true".into(),
            "attach",
            "/app",
            vec!["output=1", "tty=1"],
        ),
        (
            "portforward?ports=80,443".into(),
            "portForward",
            "",
            vec!["port=80,443"],
        ),
    ] {
        let request = api.request(
            Method::POST,
            &tenant.path(&format!("pods/web/{subresource}")),
        );
        let request = request
            .header("connection", "Upgrade")
            .header("upgrade", "SPDY/3.1");
        let reply = request
            .header("x-stream-protocol-version", "v4.channel.k8s.io")
            .send()
            .await
            .unwrap();
        assert_eq!(
            reply.status(),
            101,
            "{subresource}: {}",
            reply.text().await.unwrap()
        );
        assert_eq!(
            reply.headers()["x-stream-protocol-version"],
            "v4.channel.k8s.io"
        );
        let (path, parameters) = last_request(kubelet);
        assert_eq!(path, on_host(tenant, verb, rest));
        assert_eq!(parameters, expected);

        // These bytes are no frames of any protocol.
        let sent = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(300_000));
        let (mut reader, mut writer) = tokio::io::split(reply.upgrade().await.unwrap());
        let mut echo = vec![0; sent.len()];
        let write = async { writer.write_all(&sent).await.and(writer.flush().await) };
        tokio::try_join!(write, reader.read_exact(&mut echo)).unwrap();
        assert!(echo == sent);
    }
    has_streams(tenant, 0).await;
}

async fn no_other_pod_or_container_is_reached(tenant: &Tenant, kubelet: &KubeletApi) {
    let (stage, namespace) = (tenant.stage(), tenant.namespace());
    let port = Port::of(stage, &administrator(stage)).await;

    // A stranger on the host has the name that the tenant's pod would get.
    let mut stranger = e2e::object::pod(&tenant.host_name("taken"));
    stranger["metadata"]["namespace"] = stage.host_namespace().into();
    stranger["spec"]["nodeName"] = Stage::NODES[0].into();
    tenant.host().create(&stranger).await;
    tenant.pod("taken").await;
    // The host's operator adds a container of its own to the tenant's pod.
    let debugger =
        json!({"spec": {"ephemeralContainers": [{"name": "operator", "image": "app:1"}]}});
    let host_pod = stage.host_path(&format!("pods/{}", tenant.host_name("web")));
    tenant
        .host()
        .strategic_patch(&format!("{host_pod}/ephemeralcontainers"), &debugger)
        .await;

    let reached = kubelet.requests().len();
    let host_uid = tenant.host().get(&host_pod).await["metadata"]["uid"].take();
    for path in [
        format!("/containerLogs/{namespace}/taken/app"),
        format!("/containerLogs/{namespace}/web/operator"),
        format!("/exec/{namespace}/web/operator?command=id&output=1"),
        format!(
            "/exec/{namespace}/web/{}/app?command=id&output=1",
            text(&host_uid)
        ),
        format!("/portForward/{namespace}/taken"),
        on_host(tenant, "containerLogs", "/app"),
    ] {
        let request = port
            .request(Method::GET, &path)
            .header("connection", "Upgrade");
        assert_eq!(
            answer(request.header("upgrade", "SPDY/3.1")).await.0,
            404,
            "{path}"
        );
    }
    assert_eq!(kubelet.requests().len(), reached);

    // The syncer may impersonate nobody, so the host would refuse this header if it were passed on.
    let path = format!("/containerLogs/{namespace}/web/app?container=operator");
    let request = port
        .request(Method::GET, &path)
        .header("impersonate-user", "admin");
    assert_eq!(answer(request).await, (200, "first\n".into()));
    assert_eq!(
        last_request(kubelet),
        (on_host(tenant, "containerLogs", "/app"), vec![])
    );
}

async fn stopped_readers_cost_little_and_delay_no_status(tenant: &Tenant, kubelet: &KubeletApi) {
    const MIB: usize = 32;
    let (stage, syncer) = (tenant.stage(), tenant.syncer());
    let port = Port::of(stage, &administrator(stage)).await;
    let path = format!("/containerLogs/{}/web/app", tenant.namespace());
    kubelet.set_log(&tenant.host_name("web"), "x".repeat(1 << 20), MIB);
    has_streams(tenant, 0).await;
    let before = peak_memory(&syncer);

    let mut unread = Vec::new();
    for _ in 0..LIMIT {
        let request = port.request(Method::GET, &path).timeout(10 * e2e::PATIENCE);
        unread.push(request.send().await.unwrap().error_for_status().unwrap());
    }
    let (code, why) = port.get(&path).await;
    assert!(code == 429 && why.contains("8 streams"), "{code} {why}");
    let job = tenant.running_pod("job").await;
    job.exit(0).await;
    job.finishes().await;

    // While one log is read whole, the others would have had the time to arrive whole too.
    assert_eq!(
        unread.pop().unwrap().bytes().await.unwrap().len(),
        MIB << 20
    );
    let grown = peak_memory(&syncer) - before;
    assert!(grown < MIB as u64, "{grown} MiB");
    has_streams(tenant, LIMIT - 1).await;
    drop(unread);
    has_streams(tenant, 0).await;
}
