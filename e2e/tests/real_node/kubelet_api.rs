//! The kubelet's API, as a real `kubectl` uses it on real containers.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::object::{items, name, text};
use e2e::real_node::{RealNode, Shell};
use e2e::{PATIENCE, Tenant, eventually};
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::running;

/// `awaits COMMAND...` waits until the command succeeds, for as long as the harness would.
fn awaits() -> String {
    let tries = 5 * PATIENCE.as_secs();
    format!(
        r#"awaits() {{ for _ in $(seq {tries}); do "$@" && return; sleep 0.2; done; return 1; }}; "#
    )
}

async fn prints(shell: &Shell, script: &str) -> String {
    let printed = shell.run(&(awaits() + script)).await;
    printed.unwrap_or_else(|error| panic!("{script}: {error:#}"))
}

#[tokio::test]
async fn logs_take_every_option() {
    let tenant = RealNode::tenant().await;
    let crashes_once = "if mkdir /state/ran; then echo before; exit 1; fi 2>/dev/null; seq 3; while sleep 0.2; do cat /state/more && rm /state/more; done 2>/dev/null";
    let mut pod = running(
        crashes_once,
        json!({"volumeMounts": [{"name": "state", "mountPath": "/state"}]}),
    );
    pod["spec"]["restartPolicy"] = "Always".into();
    pod["spec"]["volumes"] = json!([{"name": "state", "emptyDir": {}}]);
    pod["spec"]["initContainers"] =
        json!([{"name": "setup", "image": "app:1", "args": ["echo set up"]}]);
    tenant.pod_with("web", pod).await;
    let shell = tenant.shell().await;
    shell.prints("kubectl logs web", "1\n2\n3").await;

    for (options, expected) in [
        ("--tail=1", "3"),
        ("--limit-bytes=3", "1\n2"),
        ("--previous", "before"),
        ("-c setup", "set up"),
        ("--since=24h", "1\n2\n3"),
        ("--since-time=2200-01-01T00:00:00+01:00", ""),
        ("--timestamps | grep -c '^2.*Z [123]$'", "3"),
        ("--all-containers --prefix | grep -c '^.pod/web/'", "4"),
    ] {
        assert_eq!(
            prints(&shell, &format!("kubectl logs web {options}")).await,
            expected,
            "{options}"
        );
    }

    let follow = "kubectl logs -f --tail=1 web > log 2>&1 & trap \"kill $!\" EXIT
        awaits grep -qx 3 log
        kubectl exec web -c app -- sh -c 'echo 4 > /state/next; mv /state/next /state/more'
        awaits grep -qx 4 log; grep -v Defaulted log";
    assert_eq!(prints(&shell, follow).await, "3\n4");
}

#[tokio::test]
async fn exec_attach_cp_port_forward_and_debug_work_over_both_protocols() {
    let tenant = RealNode::tenant().await;
    let server =
        "mkdir /www; httpd -p 8080 -h /www; echo up; while read line; do echo got $line; done";
    tenant
        .pod_with("web", running(server, json!({"stdin": true})))
        .await;
    let shell = tenant.shell().await;
    shell.prints("kubectl logs web", "up").await;
    prints(&shell, "head -c 100000000 /dev/urandom > big").await;
    // Where a server is too old for WebSockets, kubectl falls back to SPDY by itself.
    let has_websockets = [tenant.api(), tenant.host()]
        .iter()
        .all(|it| it.version().minor() >= 31);

    for (websockets, protocol) in [(true, "websocket"), (false, "spdy")] {
        let prints = async |script: &str| {
            let choice = format!(
                "export KUBECTL_REMOTE_COMMAND_WEBSOCKETS={websockets} KUBECTL_PORT_FORWARD_WEBSOCKETS={websockets}"
            );
            prints(&shell, &format!("{choice}; rm -f out; {script}")).await
        };
        if has_websockets {
            let method = prints(
                "kubectl exec -v=6 web -- true 2>&1 | grep /exec | grep -oE 'GET|POST' | sort -u",
            )
            .await;
            assert_eq!(method, if websockets { "GET" } else { "POST" });
        }
        let exec = r#"kubectl exec web -- sh -c 'echo "$0"; echo oops >&2; exit 7' 'a b&tty=1#/../%2F+é' 2>out || echo $?; grep oops out"#;
        assert_eq!(
            prints(exec).await,
            "a b&tty=1#/../%2F+é\n7\noops",
            "{protocol}"
        );

        // A runtime detaches at the end of the input, so that stays open until the answer has come.
        let talk = |command: &str| {
            format!(
                "touch out; (echo {protocol}; awaits grep -q 'got {protocol}' out) | kubectl {command} > out; grep got out"
            )
        };
        // This command outlives its answer, for the same reason as `cat` below.
        let debug = format!(
            "debug web -i -c {protocol} --profile=baseline --image=app:1 -- sh -c 'while read line; do echo got $line; done'"
        );
        for command in ["attach -i web -c app", &debug] {
            assert_eq!(
                prints(&talk(command)).await,
                format!("got {protocol}"),
                "{command}"
            );
        }
        assert_eq!(
            prints(&format!("kubectl logs web -c {protocol}")).await,
            format!("got {protocol}")
        );

        // On an overloaded machine, Kubernetes' own proxies can drop the end of a finished command's output.
        // So `cat` lives until all has arrived, and `cp` may resume.
        for transfer in [
            "touch out; (cat big; awaits cmp -s big out) | kubectl exec -i web -c app -- cat > out",
            "kubectl cp -c app big web:/www/big; kubectl cp -c app --retries=5 web:/www/big out",
            "rm -f ports; kubectl port-forward web :8080 > ports 2>&1 & trap \"kill $!\" EXIT
             awaits grep -qs 127.0.0.1 ports
             busybox wget -q -O out http://$(grep -o '127.0.0.1:[0-9]*' ports)/big",
        ] {
            prints(&format!("{transfer}; cmp big out")).await;
        }
        prints("kubectl exec web -c app -- rm /www/big").await;
    }
    a_websocket_that_the_api_server_does_not_translate_arrives(&tenant).await;
}

/// An API server turns kubectl's WebSockets into SPDY, but passes on those of the Python and Java clients.
async fn a_websocket_that_the_api_server_does_not_translate_arrives(tenant: &Tenant) {
    let user = tenant
        .api()
        .certified_user("root", "system:masters", 9 * PATIENCE);
    let identity = ["client-certificate-data", "client-key-data"]
        .map(|key| BASE64_STANDARD.decode(text(&user.user[key])).unwrap());
    let client = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .tls_certs_only([reqwest::Certificate::from_pem(user.authority.as_bytes()).unwrap()])
        .identity(reqwest::Identity::from_pem(&identity.concat()).unwrap());
    let exec =
        tenant.path("pods/web/exec?container=app&stdout=true&command=echo&command=in+a+frame");
    let mut request = client.build().unwrap().get(user.server + &exec);
    for (header, value) in [
        ("connection", "Upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "MDEyMzQ1Njc4OWFiY2RlZg=="),
        ("sec-websocket-protocol", "v4.channel.k8s.io"),
    ] {
        request = request.header(header, value);
    }

    let reply = request.send().await.unwrap();

    assert_eq!(
        reply.headers()["sec-websocket-protocol"],
        "v4.channel.k8s.io"
    );
    assert!(reply.headers().contains_key("sec-websocket-accept"));
    let mut frames = Vec::new();
    reply
        .upgrade()
        .await
        .unwrap()
        .read_to_end(&mut frames)
        .await
        .ok();
    assert!(
        String::from_utf8_lossy(&frames).contains("\u{1}in a frame\n"),
        "{frames:?}"
    );
}

#[tokio::test]
async fn the_node_proxy_shows_only_the_tenants_pods_under_their_own_names() {
    let tenant = RealNode::tenant().await;
    let pod = tenant.running_pod("web").await;
    let (api, namespace) = (tenant.api(), tenant.namespace());
    let proxy = |path: &str| format!("/api/v1/nodes/{}/proxy/{path}", RealNode::NAME);

    let series = format!(
        r#"container_memory_working_set_bytes{{container="app",namespace="{namespace}",pod="web"}} "#
    );
    let scrape = eventually("the pod has metrics", async || {
        let scrape = api.try_get(&proxy("metrics/resource")).await.ok()?;
        text(&scrape)
            .contains(&series)
            .then(|| text(&scrape).to_owned())
    });
    let scrape = scrape.await;
    let summary = eventually("the pod has stats", async || {
        let summary = api.try_get(&proxy("stats/summary")).await.ok()?;
        items(&summary["pods"])
            .iter()
            .any(|it| it["podRef"]["uid"] == pod.uid())
            .then_some(summary)
    });
    let summary = summary.await;

    // The syncer's own pod is a neighbour on this node.
    for shown in [scrape, summary.to_string()] {
        for foreign in [
            "pod-syncer-",
            "\"pod-syncer\"",
            "-x-vc",
            tenant.stage().host_namespace(),
        ] {
            assert!(!shown.contains(foreign), "{foreign} in {shown}");
        }
    }
    let containers = items(&summary["pods"])
        .iter()
        .flat_map(|pod| items(&pod["containers"]));
    let memory: u64 = containers
        .filter_map(|it| it["memory"]["workingSetBytes"].as_u64())
        .sum();
    assert_eq!(summary["node"]["memory"]["workingSetBytes"], memory);

    let pods = api.list(&proxy("pods")).await;
    assert!(
        pods.iter()
            .any(|it| name(it) == "web" && it["metadata"]["uid"] == pod.uid())
    );
    assert_eq!(api.get(&proxy("healthz")).await, "ok");
    for path in [
        "configz",
        "logs/",
        "metrics",
        "metrics/cadvisor",
        "runningpods/",
    ] {
        assert_eq!(
            api.try_get(&proxy(path)).await.unwrap_err().code,
            404,
            "{path}"
        );
    }
}
