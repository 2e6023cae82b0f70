//! What a case's author cannot know: its namespace, and a certificate for the Services there.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Both twins have the same. Steps get them in their environment, and objects wherever they have `$NAME`.
pub(super) struct Variables(pub [(&'static str, String); 3]);

impl Variables {
    pub fn new(namespace: &str) -> Result<Self> {
        // It is its own authority.
        let identity = rcgen::generate_simple_self_signed([format!("*.{namespace}.svc")])?;
        let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        Ok(Self([
            ("TWIN_NAMESPACE", namespace.into()),
            ("TWIN_CERTIFICATE", BASE64_STANDARD.encode(certificate)),
            ("TWIN_KEY", BASE64_STANDARD.encode(key)),
        ]))
    }

    pub fn fill_in(&self, object: &Value) -> Result<Value> {
        let mut text = object.to_string();
        for (name, value) in &self.0 {
            text = text.replace(&format!("${name}"), value);
        }
        Ok(serde_json::from_str(&text)?)
    }
}
