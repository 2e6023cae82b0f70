//! Reads an AdmissionReview within its limits, and hands it to the Services' controller.

use std::sync::Arc;

use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::sync::Semaphore;

use super::{
    connections::Connection,
    reply::{self, Refusal, Reply},
};
use crate::{client::serialized, controllers::service, runtime::Runtime};

/// A review holds a Service twice, each with up to 256 KiB of annotations.
const LARGEST_BODY: usize = 1 << 20;
/// The bodies of all reviews in progress may take this much together. Further ones wait unread.
const ALL_BODIES: usize = 2 * LARGEST_BODY;
/// Each body counts as at least this large, which limits the number of reviews in progress too.
const SMALLEST_BODY: usize = 32 << 10;

pub(super) struct Webhook {
    runtime: Arc<Runtime>,
    bytes: Semaphore,
}

impl Webhook {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self {
            runtime,
            bytes: Semaphore::new(ALL_BODIES),
        }
    }

    pub async fn answer(
        &self,
        token: &str,
        body: Incoming,
        connection: &Connection,
    ) -> Result<Reply, Refusal> {
        let too_large = || {
            let why = format!("the body is larger than {} MiB", LARGEST_BODY >> 20);
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why)
        };
        let size = body.size_hint().exact().unwrap_or(LARGEST_BODY as u64);
        if size > LARGEST_BODY as u64 {
            return Err(too_large());
        }
        if !service::knows_token(&self.runtime, token) {
            return Err(Refusal::unknown_path());
        }
        connection.trust();
        let _room = self
            .bytes
            .acquire_many(size.max(SMALLEST_BODY as u64) as u32)
            .await;
        let body = Limited::new(body, LARGEST_BODY).collect().await;
        let body = body.map_err(|error| match error.is::<LengthLimitError>() {
            true => too_large(),
            false => Refusal::new(StatusCode::BAD_REQUEST, "the body was cut short"),
        })?;
        let review = service::admit(&self.runtime, token, &body.to_bytes()).await;
        let review = review
            .map_err(|code| Refusal::new(code, code.canonical_reason().unwrap_or_default()))?;
        connection.idle();
        Ok(reply::whole(reply::JSON, serialized(&review)))
    }
}
