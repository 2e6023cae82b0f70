//! Lets the project's simulator stand in for the TLS port, since it has a paused clock and no sockets.
//!
//! Nothing here is promised to other programs.

use serde_json::Value;

use super::{Builder, Handle, Syncer};
use crate::{Error, controllers::service};

impl Builder {
    #[doc(hidden)]
    pub fn build_without_port(self) -> Result<Syncer, Error> {
        let syncer = self.assemble()?;
        (syncer.handle.runtime).set_serving_authority("simulated");
        Ok(syncer)
    }
}

impl Handle {
    /// Answers an AdmissionReview, unless the port would refuse the request.
    #[doc(hidden)]
    pub async fn admit(&self, token: &str, review: &[u8]) -> Option<Value> {
        service::admit(&self.runtime, token, review).await.ok()
    }
}
