//! Marks the syncer's own ConfigMaps and Secrets on the host, and reverts other writers' edits to them.
//!
//! The watch shows only metadata, so an object is read in full at each version that the syncer did not write.

use serde_json::Value;

use crate::{
    Action,
    api::*,
    object::{Names, Object as Stored, keep_foreign_metadata, marks},
    plan::Plan,
    runtime::{Outcome, lacks_owner},
};

/// A Secret has `data` too, so everything but its type is read through the ConfigMap view.
pub(crate) const CONTENT_FIELDS: [Field<ConfigMap, Map<Text>>; 2] =
    [ConfigMap::DATA, ConfigMap::BINARY_DATA];

/// Holds the last resource version at which an object was known to have the content that the syncer wrote.
#[derive(Default)]
pub(crate) struct Verified(u64);

impl Verified {
    pub fn covers(&self, stored: &Stored) -> bool {
        stored.resource_version <= self.0
    }

    pub fn note_write(&mut self, outcome: Outcome) {
        if let Outcome::Written {
            resource_version: Some(resource_version),
        } = outcome
        {
            self.0 = resource_version;
        }
    }

    /// Plans the writes that turn `read` into `desired`. If none is needed, marks `read` as verified.
    pub fn check(&mut self, address: Address, read: &Stored, desired: Value, plan: &mut Plan) {
        let repairs = repairs(address, &read.value(), desired);
        if repairs.is_empty() {
            self.0 = read.resource_version;
        }
        plan.actions.extend(repairs);
    }
}

/// Returns the type of a Secret, unless that is the default one.
pub(crate) fn secret_type(object: &Value) -> Option<&str> {
    Some(Secret::of(object).r#type()).filter(|kind| !["", "Opaque"].contains(kind))
}

/// Repairs the content, its digest, the type, immutability and a missing owner. Others' changes to labels
/// and annotations cause no write, so the syncer never fights a controller for them.
fn repairs(address: Address, current: &Value, mut desired: Value) -> Vec<Action> {
    let (now, wanted) = (ConfigMap::of(current), ConfigMap::of(&desired));
    // No update can change a Secret's type, or an immutable object's data.
    let must_recreate =
        now.immutable() == Some(true) || secret_type(current) != secret_type(&desired);
    let is_edited = (CONTENT_FIELDS.iter()).any(|field| now[*field] != wanted[*field])
        || now.annotation(marks::CONTENT) != wanted.annotation(marks::CONTENT)
        || lacks_owner(current, &desired);
    keep_foreign_metadata(&mut desired, current);
    if must_recreate {
        return vec![
            Action::delete(address.clone(), current).blocking(),
            Action::create(address, desired),
        ];
    }
    let replace = || Action::replace(address, current, desired);
    Vec::from_iter(is_edited.then(replace))
}

/// Returns a new host object that has only its name, the owner label and the annotation that names `source`.
pub(crate) fn marked(names: &Names, address: &Address, source: &Key) -> Value {
    let mut object = AnyObject::from_json(address.resource.named(address.key.name()));
    (object.metadata_mut().labels_mut()).insert(marks::OWNER, names.cluster.as_str());
    object.annotate(marks::SOURCE, source.as_str());
    object.into_json()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Purpose, api::Resource};

    #[test]
    fn only_an_edit_of_the_content_is_undone() {
        let data = json!({"a": "1"});
        for (current, expected) in [
            (
                json!({"data": data, "metadata": {"labels": {"backup": "yes"}}}),
                &[][..],
            ),
            (json!({"data": {"a": "2"}}), &[Purpose::Update]),
            (json!({}), &[Purpose::Update]),
            (json!({"data": data, "type": "Opaque"}), &[]),
            (
                json!({"data": data, "metadata": {"annotations": {marks::CONTENT: "older"}}}),
                &[Purpose::Update],
            ),
            (
                json!({"data": data, "type": "kubernetes.io/dockercfg"}),
                &[Purpose::Delete, Purpose::Create],
            ),
            (
                json!({"data": data, "binaryData": {"b": "YQ=="}}),
                &[Purpose::Update],
            ),
            (
                json!({"data": data, "immutable": true}),
                &[Purpose::Delete, Purpose::Create],
            ),
        ] {
            let address = Address::on_host(Resource::CONFIG_MAP, "copy");
            let actions = repairs(address, &current, json!({"data": data}));
            assert_eq!(
                Vec::from_iter(actions.iter().map(Action::purpose)),
                expected,
                "{current}"
            );
        }
    }
}
