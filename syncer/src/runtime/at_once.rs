//! Makes a write that cannot wait in the queue, because an admission request waits for its reply.

use serde_json::Value;
use tracing::debug;

use super::Runtime;
use crate::{
    Action,
    api::json::Json,
    client::{RequestError, serialized},
    plan::Review,
};

impl Runtime {
    /// Returns the object as the server has stored it, or would. A replica that is not the leader may call
    /// this too, so the write must be safe beside the leader's.
    pub async fn write_at_once(
        &self,
        mut action: Action,
        is_dry_run: bool,
    ) -> Result<Value, RequestError> {
        if self.dry_run || self.health.holds_writes() {
            return Err(RequestError::with_code(
                503,
                "the syncer's writes are held".into(),
            ));
        }
        action.review = Some(Review::WHOLE_REPLY);
        let (client, body) = (self.clients.of(action.side()), serialized(&action.body));
        if is_dry_run {
            return Ok(client.dry_run(&action, body).await?.object());
        }
        let written = client.write(&action, body).await?.object();
        // The object's controller must not plan from a store that lacks this write.
        (self.dispatcher().stores).expect_write(&action, written.resource_version());
        debug!("for an admission request: {action}");
        self.publish(action);
        Ok(written)
    }
}
