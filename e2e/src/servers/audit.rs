//! The API server's own record of what clients asked of it.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::object::text;

/// Everyone's requests are logged but those of the harness and of the control plane itself.
pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}],
    })
}

/// One request. What does not apply to it is empty.
#[derive(Clone, Debug)]
pub struct Request {
    /// Who sent it.
    pub user: String,
    /// Their user agent.
    pub user_agent: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The path and query.
    pub uri: String,
    /// Such as `pods` or `pods/status`.
    pub resource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The reply's HTTP status.
    pub code: u64,
    /// Why it was refused.
    pub message: String,
    /// When the server received it.
    pub at: jiff::Timestamp,
}

impl Request {
    /// Whether it asked for a change, granted or not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// A write other than of a node's Lease, which is renewed even in a cluster at rest, and other than the
    /// dry run that asks a server for its Service range. The summary follows a change by up to 20 s, so it
    /// has [a check](Self::writes_summary) of its own.
    pub fn breaks_quiet(&self) -> bool {
        let asks_for_range = self.name == "kubernetes" && self.uri.contains("dryRun=All");
        self.is_write()
            && self.namespace != "kube-node-lease"
            && !asks_for_range
            && !self.writes_summary()
    }

    /// A write of the summary that `pod-syncer status` shows.
    pub fn writes_summary(&self) -> bool {
        self.uri.ends_with("?fieldManager=pod-syncer-summary")
    }

    /// The creation of an event that says why writes are held, which is all that a held syncer may write.
    pub fn tells_of_a_hold(&self) -> bool {
        self.verb == "create" && self.resource == "events" && self.name.contains(".held-")
    }

    fn parse(event: &Value) -> Option<Self> {
        // A watch is logged when it starts and again when it ends.
        if event["verb"] == "watch" && event["stage"] != "ResponseStarted" {
            return None;
        }
        let object = &event["objectRef"];
        let resource = text(&object["resource"]);
        Some(Self {
            user: text(&event["user"]["username"]).into(),
            user_agent: text(&event["userAgent"]).into(),
            verb: text(&event["verb"]).into(),
            uri: text(&event["requestURI"]).into(),
            resource: match object["subresource"].as_str() {
                Some(subresource) => format!("{resource}/{subresource}"),
                None => resource.into(),
            },
            namespace: text(&object["namespace"]).into(),
            name: text(&object["name"]).into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            message: text(&event["responseStatus"]["message"]).into(),
            at: text(&event["requestReceivedTimestamp"])
                .parse()
                .expect("an audit event has a time"),
        })
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            at,
            verb,
            resource,
            namespace,
            name,
            code,
            message,
            ..
        } = self;
        write!(
            f,
            "{at} {verb} {resource} {namespace}/{name}: {code} {message}"
        )
    }
}

/// An API server's audit log.
pub struct AuditLog {
    path: PathBuf,
    /// How many bytes have been read, and what they said.
    read: Mutex<(u64, Vec<Request>)>,
}

impl AuditLog {
    /// The log at `path`, which an API server writes at the level `Metadata`.
    pub fn at(path: PathBuf) -> Self {
        Self {
            path,
            read: Mutex::default(),
        }
    }

    /// Passes over the requests so far, without the cost of reading them.
    pub fn forget(&self) {
        let file = self.path.metadata().expect("cannot find the audit log");
        *self.read.lock().unwrap() = (file.len(), Vec::new());
    }

    /// The requests so far that are `wanted`, in the order of their replies.
    pub fn requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let (offset, requests) = &mut *self.read.lock().unwrap();
        let mut file = BufReader::new(File::open(&self.path).expect("cannot open the audit log"));
        file.seek(SeekFrom::Start(*offset))
            .expect("cannot read the audit log");
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            // A killed server may leave half a line.
            requests.extend(
                serde_json::from_slice(&line)
                    .ok()
                    .as_ref()
                    .and_then(Request::parse),
            );
            line.clear();
        }
        requests
            .iter()
            .filter(|request| wanted(request))
            .cloned()
            .collect()
    }
}
