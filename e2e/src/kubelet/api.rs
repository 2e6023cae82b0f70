//! Stands in for the API of the scripted nodes' kubelets, behind the host's real API server.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::broadcast;
use tokio_rustls::TlsAcceptor;

use crate::ControlPlane;
use crate::faults::listener::Listener;
use crate::proxy::tls_of;

/// It serves the logs that it is given, and sends back each byte of an upgraded connection. A pod that has no
/// log counts as not started.
pub struct KubeletApi {
    shared: Arc<Shared>,
    _listener: Listener,
}

struct Shared {
    tls: TlsAcceptor,
    /// The key is a host pod's name, and the value a text with the number of its repeats.
    logs: Mutex<HashMap<String, (Bytes, usize)>>,
    new_lines: broadcast::Sender<Bytes>,
    requests: Mutex<Vec<String>>,
}

impl KubeletApi {
    /// Starts it, and makes it the endpoint of these nodes of the host.
    pub async fn start(host: &ControlPlane, nodes: &[&str]) -> Self {
        let shared = Arc::new(Shared {
            tls: tls_of(host).expect("cannot read the host's certificate"),
            logs: Mutex::default(),
            new_lines: broadcast::Sender::new(16),
            requests: Mutex::default(),
        });
        let serving = shared.clone();
        let listener = Listener::start(move |stream| serving.clone().serve(stream)).await;
        let listener = listener.expect("cannot listen for the kubelets");
        let status = json!({"status": {
            "addresses": [{"type": "InternalIP", "address": listener.address.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.address.port()}},
        }});
        for node in nodes {
            host.patch(&format!("/api/v1/nodes/{node}/status"), &status)
                .await;
        }
        Self {
            shared,
            _listener: listener,
        }
    }

    /// Gives each container of the host pod a log of `text`, repeated `times` as it is read.
    pub fn set_log(&self, host_pod: &str, text: impl Into<Bytes>, times: usize) {
        let mut logs = self.shared.logs.lock().unwrap();
        logs.insert(host_pod.into(), (text.into(), times));
    }

    /// Adds a line to every log that is being followed.
    pub fn log_line(&self, line: &str) {
        self.shared.new_lines.send(format!("{line}\n").into()).ok();
    }

    /// Returns the path and query of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.shared.requests.lock().unwrap().clone()
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(self.tls.accept(stream).await?);
        let upgrade = Mutex::new(None);
        let service = service_fn(|mut request| {
            *upgrade.lock().unwrap() = Some(hyper::upgrade::on(&mut request));
            std::future::ready(self.answer(&request))
        });
        http1::Builder::new()
            .serve_connection(stream, service)
            .with_upgrades()
            .await?;
        let upgrade = upgrade.lock().unwrap().take();
        if let Some(upgrade) = upgrade {
            let (mut reader, mut writer) = tokio::io::split(TokioIo::new(upgrade.await?));
            tokio::io::copy(&mut reader, &mut writer).await?;
        }
        Ok(())
    }

    fn answer(
        &self,
        request: &Request<Incoming>,
    ) -> http::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
        let uri = request.uri();
        self.requests.lock().unwrap().push(uri.to_string());
        let whole = |text: String| Full::new(Bytes::from(text)).boxed_unsync();
        let pod = uri.path().split('/').nth(3).unwrap_or_default();
        let Some((text, times)) = self.logs.lock().unwrap().get(pod).cloned() else {
            let why = format!("container in pod {pod:?} is waiting to start");
            return Response::builder().status(400).body(whole(why));
        };
        if let Some(protocol) = request.headers().get(header::UPGRADE) {
            let mut reply = Response::builder().status(101);
            for version in request.headers().get_all("x-stream-protocol-version") {
                reply = reply.header("x-stream-protocol-version", version);
            }
            let reply = reply.header(header::CONNECTION, "Upgrade");
            return reply
                .header(header::UPGRADE, protocol)
                .body(whole(String::new()));
        }
        let is_followed = uri
            .query()
            .is_some_and(|query| query.contains("follow=true"));
        let new_lines = stream::unfold(
            is_followed.then(|| self.new_lines.subscribe()),
            async |mut lines| Some((lines.as_mut()?.recv().await.ok()?, lines)),
        );
        let log = stream::repeat(text).take(times).chain(new_lines);
        Ok(Response::new(
            StreamBody::new(log.map(|part| Ok(Frame::data(part)))).boxed_unsync(),
        ))
    }
}
