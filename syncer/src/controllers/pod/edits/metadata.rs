//! Labels and annotations. The host's own keys, and its rewrites of the tenant's, stand.

use serde_json::Value;

use super::Edits;
use crate::{Purpose, controllers::pod::sent::Digests, object::json::Json};

impl Edits<'_> {
    pub(super) fn metadata(&mut self) {
        let (mut desired, mut sent) = (self.host.clone(), self.sent.clone());
        let metadata = desired.at("metadata");
        for (map, current, sent) in [
            ("labels", &self.current.labels, &mut sent.labels),
            (
                "annotations",
                &self.current.annotations,
                &mut sent.annotations,
            ),
        ] {
            merge_keys(
                metadata.at(map),
                &self.wanted["metadata"][map],
                current,
                sent,
            );
        }
        self.enforce(None, &mut desired);
        let mut edited = self.host.clone();
        edited.put("metadata", desired.unset("metadata"));
        self.patch(Purpose::Metadata, None, edited, &sent);
    }
}

/// Applies the tenant's changes to a host pod's labels or annotations, and to their record.
fn merge_keys(host: &mut Value, wanted: &Value, current: &Digests, sent: &mut Digests) {
    sent.retain(|key, _| {
        let kept = current.contains_key(key);
        if !kept {
            host.unset(key);
        }
        kept
    });
    for (key, digest) in current {
        let hosts_own = !sent.contains_key(key) && !host[key].is_null();
        if !hosts_own && sent.get(key) != Some(digest) {
            host.put(key, wanted[key].clone());
            sent.insert(key.clone(), digest.clone());
        }
    }
}
