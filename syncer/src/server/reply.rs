//! Builds the port's replies and refusals.

use std::io;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Body, Frame, Incoming};

use crate::{api::Side, client::RequestError};

pub(super) type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub(super) const JSON: &str = "application/json";
pub(super) const TEXT: &str = "text/plain; charset=utf-8";

/// The message is plain text, as a kubelet's is. An API server shows it to its user.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Refusal {
    pub code: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }

    pub fn unknown_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "pod-syncer does not serve this path")
    }

    /// Reports that a request of the syncer's own has failed, which is not the caller's fault.
    pub fn unavailable(side: Side, error: &RequestError) -> Self {
        let why = format!("pod-syncer's request to the {side} API server failed: {error}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }

    pub fn into_reply(self) -> Reply {
        closing(text(self.code, self.message + "\n"))
    }
}

/// No request of the kubelet's API has a body, so one is refused unread.
pub(super) fn refuse_body(request: &Request<Incoming>) -> Result<(), Refusal> {
    let refusal = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "this path takes no body");
    request
        .body()
        .is_end_stream()
        .then_some(())
        .ok_or_else(refusal)
}

pub(super) fn text(code: StatusCode, text: String) -> Reply {
    let mut reply = whole(TEXT, text.into());
    *reply.status_mut() = code;
    reply
}

pub(super) fn whole(content_type: &'static str, content: Bytes) -> Reply {
    let body = Full::new(content).map_err(|never| match never {});
    typed(content_type, body.boxed_unsync())
}

/// Returns a reply whose parts are made only as the client takes them.
pub(super) fn streamed<T: Into<Bytes>>(
    content_type: &'static str,
    parts: impl Stream<Item = io::Result<T>> + Send + 'static,
) -> Reply {
    let frames = parts.map_ok(|part| Frame::data(part.into())).boxed();
    typed(content_type, StreamBody::new(frames).boxed_unsync())
}

fn typed(content_type: &'static str, body: UnsyncBoxBody<Bytes, io::Error>) -> Reply {
    let mut reply = Response::new(body);
    (reply.headers_mut()).insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// Makes this reply the connection's last.
pub(super) fn closing(mut reply: Reply) -> Reply {
    (reply.headers_mut()).insert(header::CONNECTION, HeaderValue::from_static("close"));
    reply
}
