//! Sends edits of labels and annotations. The host's own keys stay, as do its rewrites of the tenant's.

use super::{Edits, fitting};
use crate::{
    Purpose,
    api::*,
    controllers::pod::{sent::Digests, translate::compact},
    plan::Notice,
};

impl Edits<'_> {
    pub(super) fn metadata(&mut self) {
        let (mut desired, mut sent) = (self.host_pod.clone(), self.sent.clone());
        let (metadata, wanted) = (desired.metadata_mut(), self.wanted.metadata());
        for (map, current, sent) in [
            (ObjectMeta::LABELS, &self.current.labels, &mut sent.labels),
            (
                ObjectMeta::ANNOTATIONS,
                &self.current.annotations,
                &mut sent.annotations,
            ),
        ] {
            merge_keys(metadata.at(map), &wanted[map], current, sent);
        }
        if sent != self.sent {
            compact::make_room(self.virtual_pod, &mut desired, &mut sent);
            let before = (self.host_pod, &self.sent);
            if let Some(why) = fitting::hold_back(before, &mut desired, &mut sent) {
                self.plan.warn(Notice::EDIT_REFUSED, why);
            }
        }
        let enforced = self.enforce(None, &mut desired);
        let metadata = desired.take(Pod::METADATA);
        drop(desired);
        let mut edited = self.host_pod.clone();
        edited.set_metadata(metadata);
        self.patch(Purpose::Metadata, None, edited, &sent, enforced);
    }
}

/// Applies the tenant's changes to a host pod's labels or annotations, and to their record.
fn merge_keys(on_host: &mut Map<Text>, wanted: &Map<Text>, current: &Digests, sent: &mut Digests) {
    sent.retain(|key, _| {
        let kept = current.contains_key(key);
        if !kept {
            on_host.remove(key);
        }
        kept
    });
    for (key, digest) in current {
        let hosts_own = !sent.contains_key(key) && on_host.get(key).is_some();
        if !hosts_own && sent.get(key) != Some(digest) {
            on_host.insert(key, wanted.get(key));
            sent.insert(key.clone(), digest.clone());
        }
    }
}
