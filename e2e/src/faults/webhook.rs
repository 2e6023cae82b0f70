//! An admission webhook on loopback, which a real API server calls and a test scripts.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::listener::Listener;
use crate::object::{collection_path, path};
use crate::proxy::tls_of;
use crate::{Api, ControlPlane, Tenant, eventually};

/// Which requests a [`Webhook`] is asked about.
#[derive(Clone, Debug)]
pub struct Admission {
    /// `CREATE`, `UPDATE` or `DELETE`.
    pub operation: &'static str,
    /// One of the core group, such as `pods` or `pods/status`.
    pub resource: &'static str,
    /// The objects' namespace.
    pub namespace: String,
    /// The labels that the objects have.
    pub labels: Value,
    /// How long the server waits for an answer: at most 30.
    pub timeout_seconds: u32,
    /// Whether a request that gets no answer is allowed.
    pub fails_open: bool,
}

impl Admission {
    /// All such requests in one namespace. It fails closed, after as long as a server can wait.
    pub fn of(operation: &'static str, resource: &'static str, namespace: &str) -> Self {
        Self {
            operation,
            resource,
            namespace: namespace.into(),
            labels: json!({}),
            timeout_seconds: 30,
            fails_open: false,
        }
    }

    /// Likewise for the host pods of one tenant, so that it can be used on the shared stage.
    pub fn of_host_pods(operation: &'static str, tenant: &Tenant) -> Self {
        Self {
            labels: json!({"vcluster.loft.sh/namespace": tenant.namespace()}),
            ..Self::of(operation, "pods", tenant.stage().host_namespace())
        }
    }

    /// Allows a request that has had no answer for this long.
    pub fn failing_open_after(self, timeout_seconds: u32) -> Self {
        Self {
            timeout_seconds,
            fails_open: true,
            ..self
        }
    }
}

/// What a [`Webhook`] does with one request.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// It allows it at once.
    Allow,
    /// It allows it this late.
    Delay(Duration),
    /// It holds it until [`Webhook::heal`], or until the server gives up.
    Hang,
    /// It denies it with this `Status`: a `code`, a `message`, and perhaps `details.causes`.
    Deny(Value),
    /// It closes the connection, as when nothing is behind a webhook's Service.
    Down,
}

/// A mutating webhook that changes nothing. A server asks such webhooks one after another, so their
/// delays add up.
pub struct Webhook {
    api: Api,
    configuration: String,
    shared: Arc<Shared>,
    _listener: Listener,
}

type Script = Box<dyn FnMut() -> Verdict + Send>;

struct Shared {
    tls: TlsAcceptor,
    script: Mutex<Script>,
    healings: watch::Sender<()>,
    last_request: Mutex<Value>,
    probes: AtomicUsize,
    begun: AtomicUsize,
    ended: AtomicUsize,
}

/// Nothing else creates one, so a dry run of it shows when the server has loaded the configuration.
const PROBED: &str = "podtemplates";

impl Webhook {
    /// Returns once the server calls it. `script` gives the verdict on each request.
    pub async fn start(
        plane: &ControlPlane,
        admission: Admission,
        script: impl FnMut() -> Verdict + Send + 'static,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            tls: tls_of(plane)?,
            script: Mutex::new(Box::new(script)),
            healings: watch::Sender::default(),
            last_request: Mutex::default(),
            probes: AtomicUsize::default(),
            begun: AtomicUsize::default(),
            ended: AtomicUsize::default(),
        });
        let serving = shared.clone();
        let listener = Listener::start(move |stream| serving.clone().serve(stream)).await?;
        let client_config = json!({
            "url": format!("https://{}", listener.address),
            "caBundle": BASE64_STANDARD.encode(fs::read(plane.dir().join("ca.crt"))?),
        });
        let configuration = configuration(&admission, client_config);
        let webhook = Self {
            api: Api::clone(plane),
            configuration: path(&plane.try_create(&configuration).await?),
            shared,
            _listener: listener,
        };
        webhook.until_called(&admission).await;
        Ok(webhook)
    }

    async fn until_called(&self, admission: &Admission) {
        let metadata =
            json!({"name": "probe", "namespace": admission.namespace, "labels": admission.labels});
        let probe = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata});
        let path = format!("{}?dryRun=All", collection_path(&probe));
        eventually("the server calls the webhook", async || {
            // It is invalid, which the server finds only after it has asked.
            self.api.try_post(&path, &probe).await.ok();
            (self.shared.probes.load(Ordering::SeqCst) > 0).then_some(())
        })
        .await;
    }

    /// How many requests it has been asked about.
    pub fn begun(&self) -> usize {
        self.shared.begun.load(Ordering::SeqCst)
    }

    /// Returns the `request` of the last AdmissionReview that it got.
    pub fn last_request(&self) -> Value {
        self.shared.last_request.lock().unwrap().clone()
    }

    /// How many requests it has answered, or the server has given up.
    pub fn ended(&self) -> usize {
        self.shared.ended.load(Ordering::SeqCst)
    }

    /// Waits until it holds a request.
    pub async fn holds_one(&self) {
        let holds = async || (self.begun() > self.ended()).then_some(());
        eventually("the webhook holds a request", holds).await;
    }

    /// Allows the requests that it holds, and all from now on.
    pub fn heal(&self) {
        *self.shared.script.lock().unwrap() = Box::new(|| Verdict::Allow);
        self.shared.healings.send_replace(());
    }

    /// Deletes its configuration.
    pub async fn remove(&self) {
        self.api.delete(&self.configuration).await;
    }
}

fn configuration(admission: &Admission, client_config: Value) -> Value {
    let rule = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"generateName": "scripted-"},
        "webhooks": [{
            "name": "scripted.example.com",
            "clientConfig": client_config,
            "rules": [rule(admission.operation, admission.resource), rule("CREATE", PROBED)],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": admission.namespace}},
            "objectSelector": {"matchLabels": admission.labels},
            "failurePolicy": if admission.fails_open { "Ignore" } else { "Fail" },
            "timeoutSeconds": admission.timeout_seconds,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }],
    })
}

/// Counts the end of a request, also when the server's hanging up drops its future.
struct Open<'a>(&'a Shared);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Ordering::SeqCst);
    }
}

impl Shared {
    /// An error is the server's giving up, or [`Verdict::Down`] at work.
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(self.tls.accept(stream).await?);
        let service = service_fn(|request| self.answer(request));
        Ok(http1::Builder::new()
            .serve_connection(stream, service)
            .await?)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<String>> {
        let review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
        let denial = if review["request"]["resource"]["resource"] == PROBED {
            self.probes.fetch_add(1, Ordering::SeqCst);
            None
        } else {
            *self.last_request.lock().unwrap() = review["request"].clone();
            self.decide().await?
        };
        let review = json!({
            "apiVersion": review["apiVersion"],
            "kind": review["kind"],
            "response": {"uid": review["request"]["uid"], "allowed": denial.is_none(), "status": denial},
        });
        let reply = Response::builder().header(header::CONTENT_TYPE, "application/json");
        Ok(reply.body(review.to_string())?)
    }

    /// The `Status` of a denial.
    async fn decide(&self) -> Result<Option<Value>> {
        let mut healings = self.healings.subscribe();
        let verdict = self.script.lock().unwrap()();
        self.begun.fetch_add(1, Ordering::SeqCst);
        let _open = Open(self);
        match verdict {
            Verdict::Allow => {}
            Verdict::Delay(delay) => tokio::time::sleep(delay).await,
            Verdict::Hang => healings.changed().await?,
            Verdict::Deny(status) => return Ok(Some(status)),
            Verdict::Down => bail!("closed on purpose"),
        }
        Ok(None)
    }
}
