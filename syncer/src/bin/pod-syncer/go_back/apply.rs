//! Makes one change of a plan.

use kube::{
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    core::Request,
};
use serde::de::IgnoredAny;

use super::plan::{Action, Change};
use crate::servers::Servers;

/// Each write names the object's UID, so it cannot reach another object that has taken the name.
pub async fn apply(servers: &Servers, Change { action, object }: &Change) -> Result<(), String> {
    let collection = Request::new(object.kind.path(&object.namespace));
    let (verb, request) = match action {
        Action::HandBack { patch } => {
            let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
            ("hand back", collection.patch(&object.name, &params, &patch))
        }
        Action::Remove => {
            let params = DeleteParams::background().preconditions(Preconditions {
                uid: Some(object.uid.clone()),
                resource_version: None,
            });
            ("remove", collection.delete(&object.name, &params))
        }
    };
    let reply = servers.send::<IgnoredAny>(object.side, request).await;
    (reply.map(drop)).map_err(|why| format!("cannot {verb} the {object}: {why}"))
}
