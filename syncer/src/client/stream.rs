//! Reads a list's items and a watch's events as they arrive.

use std::{io, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use tokio::{io::AsyncBufReadExt, time::timeout};
use tokio_util::io::StreamReader;

use super::{
    ListMeta, READ_TIMEOUT, RequestError, WithListMeta, list::ListSplitter, malformed, parse,
};
use crate::object::{Raw, scan::Scanner};

/// A watch counts as dead when it sends nothing for its whole lifetime plus this long.
const GRACE: Duration = Duration::from_secs(10);
/// The line buffer shrinks back to this size after a large event.
const USUAL_EVENT: usize = 64 * 1024;

/// Returns how long the server should keep a watch open.
///
/// Without pings, only the end of a watch shows that a quiet connection works, since an idle server sends no
/// bookmarks. A proxy can answer pings for a dead server, so an essential watch stays short even with them.
pub(super) fn watch_lifetime(is_pinged: bool, is_essential: bool) -> Duration {
    Duration::from_secs(match (is_pinged, is_essential) {
        (false, _) => 30,
        (true, true) => 50,
        (true, false) => fastrand::u64(1800..3600),
    })
}

type Reader = StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>;

fn reader(body: Body) -> Reader {
    let as_io = |error| io::Error::other(RequestError::from_kube(&error).message);
    StreamReader::new(body.into_data_stream().map_err(as_io).fuse().boxed())
}

async fn unless_silent<T>(
    limit: Duration,
    what: &str,
    read: impl Future<Output = io::Result<T>>,
) -> Result<T, RequestError> {
    let silent = |_| RequestError::unanswered(format_args!("a {what} went silent"));
    let result = timeout(limit, read).await.map_err(silent)?;
    result.map_err(RequestError::unanswered)
}

pub(crate) struct Page {
    reader: Reader,
    splitter: ListSplitter,
}

impl Page {
    pub(super) fn new(body: Body) -> Self {
        Self {
            reader: reader(body),
            splitter: ListSplitter::default(),
        }
    }

    /// Passes the next item to `take`. Returns `None` after the last item.
    pub async fn next<T>(
        &mut self,
        take: impl FnOnce(Raw) -> T,
    ) -> Result<Option<T>, RequestError> {
        loop {
            let mut bytes = unless_silent(READ_TIMEOUT, "list", self.reader.fill_buf()).await?;
            let available = bytes.len();
            if available == 0 {
                return Ok(None);
            }
            let item = self.splitter.next_item(&mut bytes);
            let used = available - bytes.len();
            self.reader.consume(used);
            if let Some(item) = item {
                return Ok(Some(take(Raw::parse(item).ok_or_else(malformed)?)));
            }
        }
    }

    /// Skips the remaining items and returns the list's metadata. Fails if the page was cut short.
    pub async fn finish(mut self) -> Result<ListMeta, RequestError> {
        while self.next(|_| ()).await?.is_some() {}
        Ok(parse::<WithListMeta>(self.splitter.envelope())?.metadata)
    }
}

pub(crate) struct WatchEvent<'a> {
    pub r#type: &'a str,
    pub object: Raw<'a>,
}

impl<'a> WatchEvent<'a> {
    fn scan(scanner: &mut Scanner<'a>) -> Option<Self> {
        let (mut r#type, mut object) = (None, None);
        scanner.fields(|name, value| match name {
            "type" => value.parse().map(|it| r#type = Some(it)),
            "object" => Raw::scan(value).map(|it| object = Some(it)),
            _ => value.skip(),
        })?;
        Some(Self {
            r#type: r#type?,
            object: object?,
        })
    }
}

pub(crate) struct Events {
    reader: Reader,
    line: Vec<u8>,
    silence: Duration,
}

impl Events {
    pub(super) fn new(body: Body, lifetime: Duration) -> Self {
        Self {
            reader: reader(body),
            line: Vec::new(),
            silence: lifetime + GRACE,
        }
    }

    /// Returns the next event, or `None` once the server has ended the watch.
    pub async fn next(&mut self) -> Result<Option<WatchEvent<'_>>, RequestError> {
        self.line.clear();
        self.line.shrink_to(USUAL_EVENT);
        let line = self.reader.read_until(b'\n', &mut self.line);
        match unless_silent(self.silence, "watch", line).await? {
            0 => Ok(None),
            _ => parse_event(&self.line).map(Some),
        }
    }
}

/// Parses one line of a watch. An `ERROR` event becomes an `Err`.
pub(crate) fn parse_event(line: &[u8]) -> Result<WatchEvent<'_>, RequestError> {
    #[derive(Deserialize)]
    struct Failure<'a> {
        r#type: &'a str,
        object: RequestError,
    }
    match Scanner::read(line, WatchEvent::scan) {
        Some(event) if event.r#type != "ERROR" => Ok(event),
        // The `status` of an `ERROR` event's object is a string, so the scan above may have failed.
        _ => match parse::<Failure>(line) {
            Ok(event) if event.r#type == "ERROR" => Err(event.object.received(None)),
            _ => Err(malformed()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_gives_its_objects_resource_version_or_its_errors_code() {
        let deep = format!("{}{}", "[".repeat(9999), "]".repeat(9999));
        let deep = format!(r#"{{"metadata":{{"resourceVersion":"8","managedFields":{deep}}}}}"#);
        for (kind, object, expected) in [
            (
                "ADDED",
                r#"{"metadata":{"resourceVersion":"7"},"status":{}}"#,
                Ok(7),
            ),
            ("ADDED", &deep, Ok(8)),
            (
                "ERROR",
                r#"{"metadata":{},"status":"Failure","code":410}"#,
                Err(410),
            ),
            ("ERROR", r#"{"code":500}"#, Err(500)),
            ("ERROR", r#"{"code":"odd"}"#, Err(0)),
            ("ADDED", r#"{"status":"odd","code":410}"#, Err(0)),
        ] {
            let line = format!(r#"{{"type":"{kind}","object":{object}}}"#);
            let read = parse_event(line.as_bytes()).map(|event| event.object.resource_version());
            assert_eq!(read.map_err(|error| error.code), expected, "{line}");
        }
    }
}
