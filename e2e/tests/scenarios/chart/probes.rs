//! The kubelet probes a pod's first IP, which may be of either family.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use e2e::helm::render;
use e2e::object::{items, text};
use e2e::{Migration, Process, eventually, scratch_dir, syncer_binary};
use serde_json::{Value, json};

use super::standalone;

const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const V6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

/// Preloaded, this fails each IPv6 socket as a kernel that has IPv6 switched off does.
const NO_IPV6: &str = "
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int socket(int family, int type, int protocol) {
    if (family == AF_INET6) { errno = EAFNOSUPPORT; return -1; }
    return syscall(SYS_socket, family, type, protocol);
}";

/// Returns each default of `--listen`: the binary's, the chart's and that of `migrate`.
async fn defaults() -> [String; 3] {
    let listen = |container: &Value| {
        let mut variables = items(&container["env"]).iter();
        text(
            &variables
                .find(|it| it["name"] == "POD_SYNCER_LISTEN")
                .unwrap()["value"],
        )
        .to_owned()
    };
    let mut help = Command::new(syncer_binary().unwrap());
    let help = String::from_utf8(help.args(["run", "-h"]).output().unwrap().stdout).unwrap();
    let (_, rest) = help.split_once("--listen").unwrap();
    let (_, rest) = rest.split_once("[default: ").unwrap();
    let objects = render(&standalone(json!({}))).await.unwrap();
    let deployment = objects
        .iter()
        .find(|it| it["kind"] == "Deployment")
        .unwrap();
    [
        rest.lines()
            .next()
            .unwrap()
            .trim_end_matches(']')
            .to_owned(),
        listen(&deployment["spec"]["template"]["spec"]["containers"][0]),
        listen(&Migration::of(&"{}", "a:1", &[]).unwrap().sidecar()),
    ]
}

/// Runs a syncer that has no kubeconfigs on a free port of that address, and returns the IPs at which it is live.
async fn live_at(listen: &str, preload: Option<&Path>) -> Vec<IpAddr> {
    let (folder, mut address) = (
        scratch_dir("probes").unwrap(),
        listen.parse::<SocketAddr>().unwrap(),
    );
    address.set_port(0);
    let mut command = Command::new(syncer_binary().unwrap());
    command
        .env_clear()
        .current_dir(&folder)
        .envs(preload.map(|file| ("LD_PRELOAD", file)));
    command.args("run --name=vc --host-namespace=team --log-format=json".split(' '));
    command.args(["--host-kubeconfig=missing", "--virtual-kubeconfig=missing"]);
    command.arg(format!("--listen={address}"));
    let syncer = Process::spawn(command, &folder.path().join("log")).unwrap();
    let bound: SocketAddr = eventually("the syncer listens", async || {
        syncer.check_alive().unwrap();
        let log = syncer.log();
        let line: Value =
            serde_json::from_str(log.lines().find(|it| it.contains("listening"))?).ok()?;
        text(&line["address"]).parse().ok()
    })
    .await;
    assert!(
        preload.is_none() || bound.is_ipv4(),
        "the library was not loaded"
    );

    let mut live = Vec::new();
    for ip in [V4, V6]
        .into_iter()
        .filter(|ip| ip.is_ipv4() || bound.is_ipv6())
    {
        let mut reply = String::new();
        if let Ok(mut stream) = TcpStream::connect((ip, bound.port())) {
            stream
                .write_all(b"GET /healthz HTTP/1.1\r\nHost: pod\r\n\r\n")
                .unwrap();
            stream.read_to_string(&mut reply).unwrap();
        }
        live.extend(reply.starts_with("HTTP/1.1 200").then_some(ip));
    }
    live
}

#[tokio::test]
async fn each_default_answers_on_both_families() {
    for listen in defaults().await {
        assert_eq!(live_at(&listen, None).await, [V4, V6], "{listen}");
    }
}

#[tokio::test]
async fn a_kernel_without_ipv6_gets_ipv4() {
    let folder = scratch_dir("preload").unwrap();
    std::fs::write(folder.path().join("a.c"), NO_IPV6).unwrap();
    let mut compiler = Command::new("cc");
    compiler
        .current_dir(&folder)
        .args(["-shared", "-fPIC", "-o", "a.so", "a.c"]);
    assert!(compiler.status().unwrap().success());

    for listen in defaults().await.into_iter().chain(["[::]:9090".into()]) {
        let live = live_at(&listen, Some(&folder.path().join("a.so"))).await;
        assert_eq!(live, [V4], "{listen}");
    }
}
