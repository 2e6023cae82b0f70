//! Clients of `--listen` that never finish a request.
#![cfg(feature = "cli")]

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::Value;

/// It only tells "never" from "slowly".
const PATIENCE: Duration = Duration::from_secs(60);

/// A syncer whose kubeconfigs are missing, which serves its routes all the same.
struct Syncer {
    process: Child,
    address: String,
}

impl Syncer {
    fn start() -> Self {
        let flags = "run --name=a --host-namespace=b --listen=127.0.0.1:0 --log-format=json \
            --host-kubeconfig=/nonexistent --virtual-kubeconfig=/nonexistent";
        let mut process = Command::new(env!("CARGO_BIN_EXE_pod-syncer"))
            .args(flags.split(' '))
            .env_clear()
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let log = BufReader::new(process.stderr.as_mut().unwrap()).lines();
        let mut lines = log.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let address = lines.find_map(|line| Some(line["address"].as_str()?.to_owned()));
        Self {
            address: address.unwrap(),
            process,
        }
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut client = TcpStream::connect(&self.address).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.write_all(text.as_bytes()).unwrap();
        client
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// All that comes until the syncer closes the connection.
fn reply(mut client: TcpStream) -> String {
    let mut reply = Vec::new();
    if let Err(error) = client.read_to_end(&mut reply) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "it stayed open");
    }
    String::from_utf8(reply).unwrap()
}

#[test]
fn a_crowd_is_thinned_and_timed_out_and_a_probe_is_answered() {
    let syncer = Syncer::start();
    let unfinished = "GET /healthz HTTP/1.1\r\nHost: a\r\n";
    let crowd: Vec<_> = (0..500).map(|_| syncer.send(unfinished)).collect();

    let probe = reply(syncer.send(&format!("{unfinished}\r\n")));

    assert!(probe.starts_with("HTTP/1.1 200"), "{probe}");
    let open = crowd.iter().filter(|client| {
        client.set_nonblocking(true).unwrap();
        let peeked = client.peek(&mut [0]);
        client.set_nonblocking(false).unwrap();
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    });
    assert!(open.count() <= 128);
    for client in crowd {
        assert_eq!(reply(client), "");
    }
}

#[test]
fn a_long_header_is_refused() {
    let syncer = Syncer::start();
    let request = |length| format!("GET /healthz HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(length));

    assert!(reply(syncer.send(&request(15_000))).starts_with("HTTP/1.1 200"));
    assert!(reply(syncer.send(&request(40_000))).starts_with("HTTP/1.1 431"));
}
