//! One write to an API server, as a value.

use std::{fmt, hash::Hash};

use jiff::Timestamp;
use patch_rules::Side;
use serde_json::{Value, json};

use super::notice::Notice;
use crate::api::{
    address::{Address, Resource},
    json::{Json, fingerprint, patched_fields, removed_fields},
};

/// Why a write is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// Make the object's counterpart.
    Create,
    /// Bind the virtual pod to its host pod's node.
    Bind,
    /// Mirror a status.
    Status,
    /// Fail a virtual pod whose real outcome cannot be known.
    Fail,
    /// Delete an object whose counterpart or purpose is gone.
    Delete,
    /// Delete an object that an `expire` rule matches.
    Expire,
    /// Bring a node, a CSINode, a copy or an event up to date.
    Update,
    /// Send a pod's labels and annotations.
    Metadata,
    /// Send a pod's images.
    Images,
    /// Send a pod's `activeDeadlineSeconds`.
    Deadline,
    /// Send a pod's tolerations.
    Tolerations,
    /// Send a pod's scheduling gates, and the selectors added while it was gated.
    Scheduling,
    /// Send a pod's ephemeral containers.
    Debug,
    /// Send a pod's resources.
    Resize,
    /// Send the conditions that a pod's readiness gates name.
    Readiness,
    /// Issue or renew a pod's service account tokens.
    Tokens,
    /// Store one of the syncer's own records.
    Record,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Write {
    Create,
    Replace,
    /// A merge patch of the object, or of its `status`.
    Merge(Option<&'static str>),
    /// A strategic merge patch of a subresource.
    Strategic(&'static str),
    Bind,
    Delete,
}

impl Write {
    /// Tells apart the writes to one kind that need different permissions.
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

/// A request whose reply goes into an action's body just before that is sent, so that no plan ever
/// holds a token.
#[derive(Clone)]
pub(crate) struct Input {
    pub target: Address,
    pub subresource: &'static str,
    pub body: Value,
    pub store: StoreInput,
}

/// Gets the action's body, the input's place in the list, the reply's `status` and its server's time.
type StoreInput = fn(&mut Value, usize, &Value, Timestamp) -> Result<(), &'static str>;

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        (&self.target, self.subresource, &self.body)
            == (&other.target, other.subresource, &other.body)
    }
}

/// How a create is judged by what the server made of it. Each function gets the object as it was
/// sent, and as the server has it.
#[derive(Clone, Copy)]
pub(crate) struct Review {
    /// For a dry run that comes first. An error is why the object is not created.
    pub before: Option<Validation>,
    pub after: fn(&Value, &Value) -> Option<Notice>,
}

type Validation = fn(&Value, &Value) -> Result<(), String>;

impl PartialEq for Review {
    fn eq(&self, other: &Self) -> bool {
        self.before.is_some() == other.before.is_some()
    }
}

/// One write to one object.
#[derive(Clone, PartialEq)]
pub struct Action {
    pub(crate) purpose: Purpose,
    pub(crate) target: Address,
    pub(crate) verb: Write,
    pub(crate) body: Value,
    /// The target's resource version when this was planned; 0 if it did not exist.
    pub(crate) seen: u64,
    /// Equal for two writes that aim at the same state.
    pub(crate) intent: u64,
    /// The actions after this one run only if it succeeds.
    pub(crate) blocks: bool,
    pub(crate) inputs: Vec<Input>,
    pub(crate) review: Option<Review>,
}

impl Action {
    fn new(purpose: Purpose, target: Address, verb: Write, body: Value, current: &Value) -> Self {
        Self {
            purpose,
            target,
            verb,
            intent: fingerprint(&body),
            body,
            seen: current.resource_version().unwrap_or(0),
            blocks: false,
            inputs: Vec::new(),
            review: None,
        }
    }

    pub(crate) fn create(purpose: Purpose, target: Address, object: Value) -> Self {
        Self::new(purpose, target, Write::Create, object, &Value::Null)
    }

    /// A write that the server refuses unless the target is still `current`.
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

    /// The merge patch from `current` to `desired`, if they differ.
    pub(crate) fn patch(
        purpose: Purpose,
        target: Address,
        subresource: Option<&'static str>,
        current: &Value,
        desired: &Value,
    ) -> Option<Self> {
        let patch = patch_rules::merge_patch(current, desired)?;
        let action = Self::guarded(purpose, target, Write::Merge(subresource), current, patch);
        let metadata = &desired["metadata"];
        Some(action.aiming_at(&[
            &metadata["labels"],
            &metadata["annotations"],
            &desired["spec"],
            &desired["status"],
        ]))
    }

    /// A server that drops or rewrites a field leaves a smaller patch behind, with the same aim.
    pub(crate) fn aiming_at(self, state: &impl Hash) -> Self {
        Self {
            intent: fingerprint(state),
            ..self
        }
    }

    /// `grace` is in seconds; `None` leaves it to the object.
    pub(crate) fn delete(
        purpose: Purpose,
        target: Address,
        current: &Value,
        grace: Option<i64>,
    ) -> Self {
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": current.uid()}});
        options.put("gracePeriodSeconds", grace);
        Self::new(purpose, target, Write::Delete, options, current)
    }

    /// For a [deletion](Self::delete) that the server refuses once the target has changed.
    pub(crate) fn only_if_unchanged(mut self) -> Self {
        (self.body.at("preconditions")).put("resourceVersion", Value::from(self.seen.to_string()));
        self
    }

    /// The UID that a [deletion](Self::delete) is for.
    pub(crate) fn deleted_uid(&self) -> &str {
        self.body["preconditions"]["uid"].text()
    }

    pub(crate) fn blocking(self) -> Self {
        Self {
            blocks: true,
            ..self
        }
    }

    /// Whether the server refuses it once its target has changed.
    pub(crate) fn is_guarded(&self) -> bool {
        match self.verb {
            Write::Create => false,
            Write::Delete => !self.body["preconditions"]["resourceVersion"].is_null(),
            _ => true,
        }
    }

    /// As it may be shown to an embedder.
    pub(crate) fn without_secret_data(mut self) -> Self {
        if matches!(
            self.target.resource,
            Resource::CONFIG_MAP | Resource::SECRET
        ) {
            self.body = Value::Null;
        }
        self
    }

    /// How its body is sent.
    pub fn verb(&self) -> Verb {
        match self.verb {
            Write::Create | Write::Bind => Verb::Create,
            Write::Replace => Verb::Update,
            Write::Merge(_) => Verb::MergePatch,
            Write::Strategic(_) => Verb::StrategicMergePatch,
            Write::Delete => Verb::Delete,
        }
    }

    /// The subresource that it goes to, such as `status` or `binding`.
    pub fn subresource(&self) -> Option<&'static str> {
        match self.verb {
            Write::Create | Write::Replace | Write::Delete => None,
            Write::Merge(subresource) => subresource,
            Write::Strategic(subresource) => Some(subresource),
            Write::Bind => Some("binding"),
        }
    }

    /// Why it is made.
    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// The server that it goes to.
    pub fn side(&self) -> Side {
        self.target.side
    }

    /// The target's kind, such as `Pod`.
    pub fn kind(&self) -> &str {
        self.target.resource.kind()
    }

    /// The target's name, as `namespace/name` for a namespaced virtual object.
    pub fn name(&self) -> &str {
        self.target.key.as_str()
    }

    /// The request's body: an object, a patch, a Binding or delete options.
    /// It is null for a ConfigMap or Secret that a running syncer reports.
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

/// How an [`Action`]'s body is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// A `POST`, to the collection or else to the object's subresource.
    Create,
    /// A `PUT` of the whole object.
    Update,
    /// A `PATCH` of type `application/merge-patch+json`.
    MergePatch,
    /// A `PATCH` of type `application/strategic-merge-patch+json`.
    StrategicMergePatch,
    /// A `DELETE`, whose body is its options.
    Delete,
}

impl Verb {
    /// Its name in an RBAC rule, such as `patch`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::MergePatch | Self::StrategicMergePatch => "patch",
            Self::Delete => "delete",
        }
    }
}
