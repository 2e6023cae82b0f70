//! Kubeconfig files.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// One user's way to one server. Change a field to put a proxy between, or to spoil it.
#[derive(Clone)]
pub struct Kubeconfig {
    /// The server's URL.
    pub server: String,
    /// The certificate to trust, in PEM.
    pub authority: String,
    /// The kubeconfig's `user`, such as `{"token": "..."}`.
    pub user: Value,
}

impl Kubeconfig {
    /// What its file holds.
    pub fn text(&self) -> String {
        let authority = BASE64_STANDARD.encode(&self.authority);
        let cluster = json!({"server": self.server, "certificate-authority-data": authority});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": self.user}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
            "current-context": "e2e",
        });
        format!("{config:#}\n")
    }

    /// Writes or replaces the file in one step, so that a reader never sees half of it.
    pub fn write(&self, path: &Path) {
        let next = path.with_extension("next");
        let written = fs::write(&next, self.text()).and_then(|()| fs::rename(next, path));
        written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }
}
