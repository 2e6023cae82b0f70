//! Turns the host's names for a pod, and for what it refers to, into the tenant's.

use std::{cell::OnceCell, collections::BTreeMap};

use serde_json::Value;

use super::{mirrored_from, references};
use crate::{Planner, api::*, cluster::resource_claims, object::Names, plan::Notice};

pub(crate) struct VirtualNames<'a> {
    names: &'a Names,
    pod: &'a Pod,
    /// This map is built lazily, since it takes a copy of the spec and few messages name a reference.
    by_host_name: OnceCell<BTreeMap<String, Key>>,
}

impl<'a> VirtualNames<'a> {
    pub fn of(names: &'a Names, virtual_pod: &'a Pod) -> Self {
        Self {
            names,
            pod: virtual_pod,
            by_host_name: OnceCell::new(),
        }
    }

    /// Returns the virtual object that the pod refers to and that is called `word` on the host.
    fn reference(&self, word: &str) -> Option<&Key> {
        let names = self.names;
        if !names.may_be_copy_name(word) && !names.may_be_host_name(word) {
            return None;
        }
        let all = self.by_host_name.get_or_init(|| {
            let named = |(resource, key)| (references::host_name_of(names, resource, &key), key);
            let devices = resource_claims::of_pod(self.pod).filter_map(|(_, key)| key);
            references::references(self.pod)
                .into_iter()
                .map(named)
                .chain(devices.map(|key| (names.host_name(&key), key)))
                .collect()
        });
        all.get(word)
    }

    pub fn translate(&self, message: &str) -> String {
        let key = self.pod.key();
        let (host_name, host_namespace) = (self.names.host_name(&key), &self.names.host_namespace);
        let message = (self.with_references(message))
            .replace(&format!("{host_namespace}/{host_name}"), key.as_str())
            .replace(
                &format!("{host_name}_{host_namespace}"),
                &format!("{}_{}", key.name(), key.namespace()),
            )
            .replace(&host_name, key.name());
        match mirrored_from(self.pod) {
            Some(host_uid) => {
                message.replace(&format!("({host_uid})"), &format!("({})", self.pod.uid()))
            }
            None => message,
        }
    }

    /// Replaces the references' host names in one pass, since a refusal can quote thousands of them.
    fn with_references(&self, message: &str) -> String {
        let ends_name = |letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter);
        let qualifier = format!("{}/", self.names.host_namespace);
        let mut translated = String::new();
        for piece in message.split_inclusive(ends_name) {
            let word = piece.trim_end_matches(ends_name).trim_end_matches('.');
            match (self.reference(word), translated.strip_suffix(&qualifier)) {
                (Some(key), Some(before)) => {
                    translated.truncate(before.len());
                    translated.push_str(key.as_str());
                }
                (Some(key), None) => translated.push_str(key.name()),
                (None, _) => translated.push_str(word),
            }
            translated.push_str(piece.strip_prefix(word).unwrap_or_default());
        }
        translated
    }
}

/// Returns the notice's text, with the virtual names of the pod and its references in place of the host's.
pub(crate) fn message_for_tenant(planner: &Planner, notice: &Notice, pod: &Value) -> String {
    match notice.reason {
        // This message is meant to name the host pod that is in the way.
        Notice::HOST_NAME_TAKEN => notice.message.clone(),
        _ => VirtualNames::of(&planner.names, Pod::of(pod)).translate(&notice.message),
    }
}
