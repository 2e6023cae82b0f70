//! This module writes down what the syncer was sent and what it did, for a person to read.

use std::fmt::{Arguments, Display};

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    object::{Object, entries},
    oracle::Exchange,
    process::{Call, Pid},
    schedule::RequestFault,
    server::{Resource, Route, Verb},
    world::Side,
};

/// A transcript keeps text only if it is wanted, since most schedules pass and nobody reads them.
pub(crate) struct Transcript {
    text: Option<String>,
    shows_pids: bool,
}

impl Transcript {
    pub fn new(wanted: bool, shows_pids: bool) -> Self {
        Self {
            text: wanted.then(String::new),
            shows_pids,
        }
    }

    pub fn into_text(self) -> String {
        self.text.unwrap_or_default()
    }

    pub fn heading(&mut self, heading: impl Display) {
        if let Some(text) = &mut self.text {
            *text += &format!("* {heading}\n");
        }
    }

    pub fn note(&mut self, pid: Pid, note: &str) {
        self.line(pid, format_args!("! {note}"));
    }

    pub fn request_fault(
        &mut self,
        Call {
            pid, side, request, ..
        }: &Call,
        request_fault: RequestFault,
    ) {
        self.line(
            *pid,
            format_args!(
                "! {:?} {side} {} {request_fault}",
                request.verb, request.path
            ),
        );
    }

    pub fn event(&mut self, pid: Pid, side: Side, kind: &str, object: &Value) {
        if self.text.is_some() {
            self.line(
                pid,
                format_args!(
                    "< {kind} {side} {} {}{}",
                    object["kind"].text(),
                    object.name(),
                    state(object)
                ),
            );
        }
    }

    pub fn exchange(&mut self, exchange: &Exchange, began: Instant) {
        let Exchange {
            pid,
            side,
            request,
            reply,
            ..
        } = exchange;
        let Some(route) = self.text.as_ref().and_then(|_| Route::parse(&request.path)) else {
            return;
        };
        let body = &request.body;
        let detail = match request.verb {
            // Each start lists every kind, but only the reads of pods are useful to the reader.
            Verb::Get if route.resource != Resource::Pod => return,
            Verb::Get => reply.body["items"].items().iter().map(state).collect(),
            Verb::Put if route.resource == Resource::Lease => {
                let is_held = body["spec"]["holderIdentity"].is_string();
                if is_held { " held" } else { " given up" }.into()
            }
            Verb::Post => format!(" {}", body.get("reason").unwrap_or(body.meta("name"))),
            Verb::Delete => format!(" grace {}", body["gracePeriodSeconds"]),
            _ => ["metadata", "spec", "status"]
                .iter()
                .flat_map(|part| entries(&body[part]))
                .map(|(field, _)| format!(" {field}"))
                .collect(),
        };
        let target = [route.resource.plural(), route.name, route.subresource].join("/");
        let outcome = if reply.is_success() {
            state(&reply.body)
        } else {
            format!(" {}", reply.body["message"].text())
        };
        self.line(
            *pid,
            format_args!(
                "> {:.3}s {:?} {side} {}{detail}: {}{outcome}",
                began.elapsed().as_secs_f32(),
                request.verb,
                target.trim_end_matches('/'),
                reply.code
            ),
        );
    }

    fn line(&mut self, pid: Pid, line: Arguments) {
        if let Some(text) = &mut self.text {
            let label = if self.shows_pids {
                format!("#{pid}")
            } else {
                String::new()
            };
            *text += &format!("{label:>3} {line}\n");
        }
    }
}

fn state(object: &Value) -> String {
    if object.uid().is_empty() {
        return String::new();
    }
    let version = format!(
        "{} v{}",
        object.uid(),
        object.meta("resourceVersion").text()
    );
    let grace = object.grace().map(|grace| format!("grace {grace}"));
    let parts = [
        Some(version.as_str()),
        object["status"]["phase"].as_str(),
        object.node(),
        object.is_disrupted().then_some("disrupted"),
        grace.as_deref(),
    ];
    format!(
        " ({})",
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )
}
