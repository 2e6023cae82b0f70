//! This module converts requests, replies and watch events to and from HTTP.

use std::{
    cell::RefCell,
    io,
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use futures::{StreamExt, channel::mpsc};
use http::{
    HeaderMap, HeaderValue, Method, Response, Version,
    header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER},
};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use serde_json::Value;
use tower::BoxError;

use crate::server::{Reply, Request, Verb};

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(crate) async fn read(request: http::Request<kube::client::Body>) -> Result<Request, BoxError> {
    let (head, body) = request.into_parts();
    let verb = match head.method {
        Method::GET => Verb::Get,
        Method::POST => Verb::Post,
        Method::PUT => Verb::Put,
        Method::DELETE => Verb::Delete,
        _ if head.headers[CONTENT_TYPE] == "application/merge-patch+json" => Verb::Merge,
        _ => Verb::Strategic,
    };
    let body = body.collect_bytes().await?;
    let body = if body.is_empty() {
        Value::Null
    } else {
        serde_json::from_slice(&body)?
    };
    let path = head.uri.path_and_query().map_or("", |path| path.as_str());
    Ok(Request::new(verb, path, body))
}

pub(crate) fn wants_metadata(headers: &HeaderMap) -> bool {
    let accept = headers.get(ACCEPT).map(HeaderValue::as_bytes);
    accept.is_some_and(|accept| accept.starts_with(b"application/json;as=PartialObjectMetadata"))
}

/// Builds the HTTP response for a reply. `now` is the server's time, in Unix seconds.
pub(crate) fn whole(reply: &Reply, only_metadata: bool, now: i64) -> Response<Body> {
    let mut bytes = Vec::with_capacity(1024);
    match only_metadata && reply.is_success() {
        true => write_metadata(&mut bytes, &reply.body),
        false => write_json(&mut bytes, &reply.body),
    }
    response(
        reply.code,
        now,
        Full::from(bytes)
            .map_err(|never| match never {})
            .boxed_unsync(),
    )
}

/// This is the sending end of a watch. Dropping it ends the watch.
pub(crate) struct Events(mpsc::UnboundedSender<Bytes>);

impl Events {
    pub fn open(now: i64) -> (Self, Response<Body>) {
        let (sender, lines) = mpsc::unbounded();
        let body = StreamBody::new(lines.map(|line| Ok(Frame::data(line))));
        (Self(sender), response(200, now, body.boxed_unsync()))
    }

    /// Sends one event, and returns whether the client still listens.
    pub fn send(&self, kind: &str, object: &Value) -> bool {
        let mut line = Vec::with_capacity(2048);
        for part in [r#"{"type":""#, kind, r#"","object":"#] {
            line.extend(part.as_bytes());
        }
        write_json(&mut line, object);
        line.extend(b"}\n");
        self.0.unbounded_send(line.into()).is_ok()
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

/// Writes an object or a list as its `PartialObjectMetadata`.
fn write_metadata(bytes: &mut Vec<u8>, value: &Value) {
    let Some(metadata) = value.get("metadata") else {
        return write_json(bytes, value);
    };
    bytes.extend(br#"{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata"#);
    if let Some(items) = value["items"].as_array() {
        bytes.extend(br#"List","items":["#);
        for (index, item) in items.iter().enumerate() {
            bytes.extend((index > 0).then_some(b','));
            write_metadata(bytes, item);
        }
        bytes.push(b']');
    } else {
        bytes.push(b'"');
    }
    bytes.extend(br#","metadata":"#);
    write_json(bytes, metadata);
    bytes.push(b'}');
}

fn write_json(bytes: &mut Vec<u8>, value: &Value) {
    serde_json::to_writer(bytes, value).expect("a value can be written to memory");
}

/// Returns the `Date` header. The last one is cached, since most replies come in the same second as
/// the one before.
fn date(now: i64) -> HeaderValue {
    thread_local!(static LAST: RefCell<Option<(i64, HeaderValue)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| {
        last.take_if(|(then, _)| *then != now);
        let (_, date) = last.get_or_insert_with(|| {
            let text =
                httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(now.unsigned_abs()));
            (now, text.try_into().expect("a date is a valid header"))
        });
        date.clone()
    })
}

fn response(code: u16, now: i64, body: Body) -> Response<Body> {
    let mut response = Response::builder()
        .version(Version::HTTP_2)
        .status(code)
        .header(DATE, date(now));
    if code == 429 {
        response = response.header(RETRY_AFTER, 1);
    }
    response
        .body(body)
        .expect("the status and the headers are valid")
}
