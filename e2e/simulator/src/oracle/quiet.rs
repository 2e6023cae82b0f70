//! This module checks "Quiet": the syncer makes no write that changes nothing, and none that it
//! could know would fail.
//!
//! The end of each schedule waits for the syncer to come to rest, and so checks that it does.

use super::{Exchange, Verdict, ensure, knowledge::Knowledge, ledger::source_uid};
use crate::{
    object::Object,
    server::{Change, Resource, Route, Verb},
    world::World,
};

pub(super) fn check_request(
    world: &World,
    sender: &Knowledge,
    exchange: &Exchange,
    changes: &[Change],
) -> Verdict {
    let Exchange {
        side,
        request,
        reply,
        sent,
        ..
    } = *exchange;
    let what = || format!("{:?} of {side} {}", request.verb, request.path);
    // Only the host knows which of its addresses and node ports are free.
    let is_taken = reply.body["message"].text().contains("already allocated");
    ensure!(
        Quiet,
        reply.code != 422 || is_taken,
        "{} is invalid: {}",
        what(),
        reply.body["message"].text()
    );
    let is_update = matches!(request.verb, Verb::Put | Verb::Merge | Verb::Strategic);
    ensure!(
        Quiet,
        !(is_update && reply.is_success() && changes.is_empty()),
        "{} changed nothing",
        what()
    );
    // After a fault, conflicts are allowed for other kinds than pods, since that is how the syncer
    // finds out that a stalled watch is behind.
    // The webhook cannot wait for a watch or for the queue, so it learns of other writes by a conflict.
    if reply.code == 409
        && !exchange.is_for_admission
        && let Some(route) = Route::parse(&request.path)
        && (route.resource == Resource::Pod || !world.had_faults)
    {
        let name = if route.name.is_empty() {
            request.body.name()
        } else {
            route.name
        };
        let known = world
            .get(side, route.resource, route.namespace, name)
            .is_some_and(|stored| match route.subresource {
                "binding" => sender.knew_own_binding(&stored, sent),
                // Two virtual pods may race for one host name.
                _ if request.verb == Verb::Post
                    && source_uid(&stored) != source_uid(&request.body) =>
                {
                    false
                }
                _ if request.verb == Verb::Delete
                    && request.body["preconditions"]["uid"] != stored.uid() =>
                {
                    false
                }
                _ => sender.knew_own_write(&stored, sent) && !sender.may_be_overtaken(&stored),
            });
        ensure!(
            Quiet,
            !known,
            "{} conflicts with the syncer's own last write",
            what()
        );
    }
    Ok(())
}
