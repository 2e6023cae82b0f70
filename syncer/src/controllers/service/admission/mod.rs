//! Answers the virtual API server's admission requests for Services.
//!
//! This is not a controller, since the tenant's request waits for the host's answer.

mod configuration;
pub(super) mod decide;
mod review;

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::time::sleep;

pub(super) use self::configuration::register;
pub(crate) use self::configuration::{knows_token, trusts};
use self::decide::{Decision, Denial, Request, decide};
use super::SERVICES;
use crate::{
    api::*,
    client::{ErrorClass, RequestError},
    copied::Snapshot,
    runtime::Runtime,
};

/// A request is decided afresh this many times at most, with a pause before each time but the first two.
const ATTEMPTS: usize = 8;
const PAUSE: Duration = Duration::from_millis(250);

/// Takes the last part of the URL and an AdmissionReview, and returns the review's answer.
///
/// An API server shows a webhook no identity by default. So the URL holds a token that only the virtual
/// cluster knows, and anyone else gets a 404.
pub(crate) async fn admit(
    runtime: &Runtime,
    token: &str,
    body: &[u8],
) -> Result<Value, StatusCode> {
    if !knows_token(runtime, token) {
        return Err(StatusCode::NOT_FOUND);
    }
    let review = str::from_utf8(body)
        .ok()
        .and_then(|it| parse::value(it).ok());
    let request = review
        .and_then(Request::from_review)
        .ok_or(StatusCode::BAD_REQUEST)?;
    let mut outcome = attempt(runtime, &request, request.is_update()).await;
    for number in 1..ATTEMPTS {
        if !outcome.as_ref().is_err_and(|it| it.may_pass) {
            break;
        }
        sleep(if number > 1 { PAUSE } else { Duration::ZERO }).await;
        outcome = attempt(runtime, &request, true).await;
    }
    Ok(request.answer(outcome))
}

/// Returns the host's copy, if the request must take its addresses. Most Services are new, so the first
/// attempt at a create reads nothing.
async fn attempt(
    runtime: &Runtime,
    request: &Request,
    reads: bool,
) -> Result<Option<Service>, Denial> {
    let key = request.key();
    let address = runtime.inspect(|it| SERVICES.address(&key, it.planner));
    let denial = |error: RequestError| Denial::from_host(&error, address.key.name(), key.name());
    let on_host = match reads {
        true => runtime
            .clients
            .of(Side::Host)
            .find(&address, false, |raw| raw.value())
            .await
            .map_err(denial)?,
        false => None,
    };
    if (on_host.as_ref()).is_some_and(|it| request.may_displace(Service::of(it))) {
        let source = Address::in_virtual(Resource::SERVICE, key.clone());
        let stored = (runtime.get(&source).await).map_err(|it| Denial::unavailable(&it))?;
        request.check_stored(stored.as_ref().map(|it| &*it.uid))?;
    }
    let decision = runtime.inspect(|context| {
        let snapshot = Snapshot {
            planner: context.planner,
            key: &key,
            source: Some(request.service.json()),
            on_host: on_host.as_ref(),
            is_live: reads,
            owner: context.owner.reference(),
        };
        decide(request, &snapshot, context.now())
    });
    let mut written = None;
    let Decision { writes, is_dry_run } = decision?;
    for action in writes {
        let reply = runtime.write_at_once(action.clone(), is_dry_run).await;
        written = Some(reply.map_err(|error| Denial {
            // A deleted Service's port or address is free only once the controller has deleted its copy.
            may_pass: error.class_for(&action) == ErrorClass::Conflict
                || error.message.contains("already allocated"),
            ..denial(error)
        })?);
    }
    // A dry run on the host returns addresses that no Service may have.
    Ok(written.filter(|_| !is_dry_run).map(Service::from_json))
}
