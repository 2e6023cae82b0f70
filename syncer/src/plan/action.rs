//! Represents a write to an API server as a value.

use std::{fmt, hash::Hash};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::notice::Notice;
use crate::api::{
    Address, Resource, Side,
    json::{Json, fingerprint, patched_fields, removed_fields},
};

/// Says why a write is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// Creates the object's counterpart.
    Create,
    /// Binds the virtual pod to its host pod's node.
    Bind,
    /// Mirrors a status.
    Status,
    /// Fails a virtual pod whose real outcome cannot be known.
    Fail,
    /// Deletes an object whose counterpart or purpose is gone.
    Delete,
    /// Deletes an object that an `expire` rule matches.
    Expire,
    /// Brings a node, a CSINode, a copy or an event up to date.
    Update,
    /// Sends a pod's labels and annotations.
    Metadata,
    /// Sends a pod's images.
    Images,
    /// Sends a pod's `activeDeadlineSeconds`.
    Deadline,
    /// Sends a pod's tolerations.
    Tolerations,
    /// Sends a pod's scheduling gates, and the selectors added while it was gated.
    Scheduling,
    /// Sends a pod's ephemeral containers.
    Debug,
    /// Sends a pod's resources.
    Resize,
    /// Sends the conditions that a pod's readiness gates name.
    Readiness,
    /// Issues or renews a pod's service account tokens.
    Tokens,
    /// Stores one of the syncer's own records.
    Record,
    /// Stores the summary that `pod-syncer status` shows.
    Summary,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Write {
    Create,
    Replace,
    /// Sends a merge patch to the object, or to its `status`.
    Merge(Option<&'static str>),
    /// Sends a strategic merge patch to a subresource.
    Strategic(&'static str),
    Bind,
    Delete,
}

impl Write {
    /// Returns a name that tells apart the writes to one kind that need different permissions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Replace => "update",
            Self::Merge(None) => "patch",
            Self::Merge(Some(subresource)) | Self::Strategic(subresource) => subresource,
            Self::Bind => "binding",
            Self::Delete => "delete",
        }
    }
}

/// Describes a request whose reply goes into an action's body just before the action is sent, so that no plan
/// ever holds a token.
#[derive(Clone)]
pub(crate) struct Input {
    pub target: Address,
    pub subresource: &'static str,
    pub body: Value,
    pub store: StoreInput,
}

/// Takes the action's body, the input's index, the reply's `status` and the replying server's time.
type StoreInput = fn(&mut Value, usize, &Value, Timestamp) -> Result<(), &'static str>;

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        (&self.target, self.subresource, &self.body)
            == (&other.target, other.subresource, &other.body)
    }
}

/// Checks what the server's admission made of a created object. Each check takes the object as it was
/// sent, and as the server returned it.
#[derive(Clone, Copy)]
pub(crate) struct Review {
    /// Changes the object to suit the server's admission, before anything else.
    pub adjust: Option<Adjustment>,
    /// Checks the result of a dry run that comes first. An error says why the object is not created.
    pub before: Option<Validation>,
    pub after: fn(&Value, &Value) -> Option<Notice>,
}

impl Review {
    /// Checks nothing, but has the server reply with the whole object instead of its metadata.
    pub const WHOLE_REPLY: Self = Self {
        adjust: None,
        before: None,
        after: |_, _| None,
    };
}

type Validation = fn(&Value, &Value) -> Result<(), String>;

/// Takes the object to change and the result of its last dry run, and says whether it needs another.
type Adjustment = fn(&mut Value, DryRun) -> bool;

#[derive(Clone, Copy)]
pub(crate) enum DryRun<'a> {
    NotYet,
    Refused,
    /// The server would store this object.
    Admitted(&'a Value),
}

impl PartialEq for Review {
    fn eq(&self, other: &Self) -> bool {
        self.before.is_some() == other.before.is_some()
    }
}

/// Describes one write to one object.
#[derive(Clone, PartialEq)]
pub struct Action {
    pub(crate) purpose: Purpose,
    pub(crate) target: Address,
    pub(crate) verb: Write,
    pub(crate) body: Value,
    /// The target had this resource version when the write was planned. It is 0 if there was no target.
    pub(crate) seen: u64,
    /// This hash is equal for two writes that have the same desired state.
    pub(crate) intent: u64,
    /// This hash is equal for two writes that have the same body, apart from the resource version.
    pub(crate) digest: u64,
    /// The later actions run only if this action succeeds.
    pub(crate) blocks: bool,
    pub(crate) inputs: Vec<Input>,
    pub(crate) review: Option<Review>,
}

impl Action {
    fn new(purpose: Purpose, target: Address, verb: Write, body: Value, current: &Value) -> Self {
        let digest = fingerprint(&body);
        Self {
            purpose,
            target,
            verb,
            intent: digest,
            digest,
            body,
            seen: current.resource_version().unwrap_or(0),
            blocks: false,
            inputs: Vec::new(),
            review: None,
        }
    }

    pub(crate) fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// Returns a write of the whole object, which the server refuses unless the target is still `current`.
    pub(crate) fn replace(target: Address, current: &Value, desired: Value) -> Self {
        Self::guarded(Purpose::Update, target, Write::Replace, current, desired)
    }

    pub(crate) fn update(target: Address, current: &Value, desired: &Value) -> Option<Self> {
        Self::patch(Purpose::Update, target, None, current, desired)
    }

    pub(crate) fn update_status(target: Address, current: &Value, desired: &Value) -> Option<Self> {
        Self::patch(Purpose::Status, target, Some("status"), current, desired)
    }

    /// Returns a deletion that the server refuses if another object has taken the name.
    pub(crate) fn delete(target: Address, current: &Value) -> Self {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": current.uid()}});
        Self::new(Purpose::Delete, target, Write::Delete, options, current)
    }

    /// Gives a deletion its grace period. With `None`, the object's own applies.
    pub(crate) fn with_grace(mut self, seconds: Option<i64>) -> Self {
        self.body.put("gracePeriodSeconds", seconds);
        self.digest = fingerprint(&self.body);
        self.intent = self.digest;
        self
    }

    pub(crate) fn create(target: Address, object: Value) -> Self {
        Self::new(Purpose::Create, target, Write::Create, object, &Value::Null)
    }

    /// Builds a write that the server refuses unless the target still has the resource version of `current`.
    pub(crate) fn guarded(
        purpose: Purpose,
        target: Address,
        verb: Write,
        current: &Value,
        body: Value,
    ) -> Self {
        let mut action = Self::new(purpose, target, verb, body, current);
        if let Some(version) = current["metadata"].get("resourceVersion") {
            action
                .body
                .at("metadata")
                .put("resourceVersion", version.clone());
        }
        action
    }

    /// Returns the merge patch from `current` to `desired`, if they differ.
    pub(crate) fn patch(
        purpose: Purpose,
        target: Address,
        subresource: Option<&'static str>,
        current: &Value,
        desired: &Value,
    ) -> Option<Self> {
        let patch = patch_rules::merge_patch(current, desired)?;
        let action = Self::guarded(purpose, target, Write::Merge(subresource), current, patch);
        // The rest of the metadata is the server's, and can change with each write.
        let metadata = ["labels", "annotations", "finalizers", "ownerReferences"]
            .map(|name| &desired["metadata"][name]);
        let content = desired.entries().filter(|(name, _)| *name != "metadata");
        Some(action.with_intent(&(metadata, Vec::from_iter(content))))
    }

    /// Hashes the desired state, which stays the same when a server applies only part of a patch.
    pub(crate) fn with_intent(self, state: &impl Hash) -> Self {
        Self {
            intent: fingerprint(state),
            ..self
        }
    }

    /// Makes the server refuse a [deletion](Self::delete) if the target has changed.
    pub(crate) fn only_if_unchanged(mut self) -> Self {
        (self.body.at("preconditions")).put("resourceVersion", Value::from(self.seen.to_string()));
        self
    }

    pub(crate) fn deleted_uid(&self) -> &str {
        self.body["preconditions"]["uid"].text()
    }

    pub(crate) fn blocking(self) -> Self {
        Self {
            blocks: true,
            ..self
        }
    }

    /// Says whether the server refuses this write if the target has changed.
    pub(crate) fn is_guarded(&self) -> bool {
        match self.verb {
            Write::Create => false,
            Write::Delete => !self.body["preconditions"]["resourceVersion"].is_null(),
            _ => true,
        }
    }

    /// Drops the body of a ConfigMap or Secret, so that the action may be shown to an embedder.
    pub(crate) fn without_secret_data(mut self) -> Self {
        if matches!(
            self.target.resource,
            Resource::CONFIG_MAP | Resource::SECRET
        ) {
            self.body = Value::Null;
        }
        self
    }

    /// Returns how the body is sent.
    pub fn verb(&self) -> Verb {
        match self.verb {
            Write::Create | Write::Bind => Verb::Create,
            Write::Replace => Verb::Update,
            Write::Merge(_) => Verb::MergePatch,
            Write::Strategic(_) => Verb::StrategicMergePatch,
            Write::Delete => Verb::Delete,
        }
    }

    /// Returns the subresource that is written, such as `status` or `binding`.
    pub fn subresource(&self) -> Option<&'static str> {
        match self.verb {
            Write::Create | Write::Replace | Write::Delete => None,
            Write::Merge(subresource) => subresource,
            Write::Strategic(subresource) => Some(subresource),
            Write::Bind => Some("binding"),
        }
    }

    /// Returns why the write is made.
    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Returns the server that gets the write.
    pub fn side(&self) -> Side {
        self.target.side
    }

    /// Returns the target's kind, such as `Pod`.
    pub fn kind(&self) -> &str {
        self.target.resource.kind()
    }

    /// Returns the target's name, as `namespace/name` for a namespaced virtual object.
    pub fn name(&self) -> &str {
        self.target.key.as_str()
    }

    /// Returns the request's body: an object, a patch, a Binding or delete options. The body is null for a
    /// ConfigMap or Secret that a running syncer reports.
    pub fn body(&self) -> &Value {
        &self.body
    }
}

/// Names fields, and never their values, which may be secret.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = &self.target;
        match (&self.verb, self.body["gracePeriodSeconds"].as_i64()) {
            (Write::Create, _) => write!(f, "create {target}"),
            (Write::Replace, _) => write!(f, "replace {target}"),
            (Write::Bind, _) => {
                write!(f, "bind {target} to {}", self.body["target"]["name"].text())
            }
            (Write::Delete, Some(grace)) => write!(f, "delete {target} with a grace of {grace} s"),
            (Write::Delete, None) => write!(f, "delete {target}"),
            (Write::Merge(_) | Write::Strategic(_), _) => {
                let mut fields = patched_fields(&self.body);
                fields.retain(|field| field != "metadata.resourceVersion");
                let removed = removed_fields(&self.body);
                let fields = fields
                    .into_iter()
                    .map(|field| match removed.contains(&field) {
                        true => format!("remove {field}"),
                        false => field,
                    });
                write!(f, "patch {target}: {}", Vec::from_iter(fields).join(", "))
            }
        }
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.purpose)
    }
}

/// Says how an [`Action`]'s body is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Sends a `POST` to the collection, or to the object's subresource.
    Create,
    /// Sends a `PUT` of the whole object.
    Update,
    /// Sends a `PATCH` of type `application/merge-patch+json`.
    MergePatch,
    /// Sends a `PATCH` of type `application/strategic-merge-patch+json`.
    StrategicMergePatch,
    /// Sends a `DELETE`, whose body is the delete options.
    Delete,
}

impl Verb {
    /// Returns the verb's name in an RBAC rule, such as `patch`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::MergePatch | Self::StrategicMergePatch => "patch",
            Self::Delete => "delete",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::with;

    /// A patch with the intent of the last one counts as done, and is never sent.
    #[test]
    fn two_patches_have_one_intent_only_if_they_want_the_same() {
        let intent = |edit: Value| {
            let desired = with(json!({"metadata": {"labels": {"a": "b"}}}), edit);
            let address = Address::on_host(Resource::ENDPOINT_SLICE, "web");
            Action::update(address, &json!({}), &desired)
                .unwrap()
                .intent
        };
        for (edit, is_same) in [
            (
                json!({"metadata": {"resourceVersion": "2", "generation": 2}}),
                true,
            ),
            (json!({"metadata": {"labels": {"a": "c"}}}), false),
            (json!({"metadata": {"annotations": {"a": "b"}}}), false),
            (json!({"metadata": {"finalizers": ["a"]}}), false),
            (
                json!({"metadata": {"ownerReferences": [{"uid": "a"}]}}),
                false,
            ),
            (json!({"spec": {"a": 1}}), false),
            (json!({"status": {"a": 1}}), false),
            (json!({"endpoints": [{"addresses": ["192.0.2.9"]}]}), false),
        ] {
            assert_eq!(intent(edit.clone()) == intent(json!({})), is_same, "{edit}");
        }
    }
}
