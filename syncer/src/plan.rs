//! What a decision returns: writes and warnings, as values.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use jiff::Timestamp;
use patch_rules::{Side, Trace};
use serde_json::{Value, json};

use crate::{
    notice::Notice,
    object::{
        address::{Address, Resource},
        json::{Json, patched_fields, removed_fields},
    },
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
    pub before: Option<Objection>,
    pub after: fn(&Value, &Value) -> Option<Notice>,
}

type Objection = fn(&Value, &Value) -> Result<(), String>;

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
    pub fn verb(&self) -> crate::Verb {
        match self.verb {
            Write::Create | Write::Bind => crate::Verb::Create,
            Write::Replace => crate::Verb::Update,
            Write::Merge(_) => crate::Verb::MergePatch,
            Write::Strategic(_) => crate::Verb::StrategicMergePatch,
            Write::Delete => crate::Verb::Delete,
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

/// For comparing within one process. Never stored.
pub(crate) fn fingerprint(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// All that one look at one object decided.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// In order. The executor stops at a write that an earlier one has made stale.
    pub actions: Vec<Action>,
    pub warnings: Vec<Notice>,
    /// The stores cannot settle this: read both pods from their servers, or after that the pod's node,
    /// and plan again.
    pub confirm: bool,
    /// A host pod may have gone unseen: search the host's history for it, and plan again.
    pub searches_history: bool,
    /// Plan again when one of these changes.
    pub waits: Vec<Address>,
    /// Keys of other controllers. Plan again when all of them are done, or one is in trouble.
    pub needs: Vec<Address>,
    pub again_after: Option<Duration>,
    /// The names of the rules that changed something.
    pub rules: Vec<String>,
}

impl Plan {
    /// Asks for another look after this long, unless one is due earlier.
    pub fn again_within(&mut self, delay: Option<Duration>) {
        self.again_after = self.again_after.into_iter().chain(delay).min();
    }

    /// Whether it is one write for this purpose, and waits for nothing.
    pub fn is_just(&self, purpose: Purpose) -> bool {
        matches!(&self.actions[..], [action] if action.purpose == purpose)
            && self.waits.is_empty()
            && self.needs.is_empty()
            && self.again_after.is_none()
    }

    pub fn warn(&mut self, reason: &'static str, message: String) {
        self.warnings.push(Notice::new(reason, message));
    }

    pub fn note(&mut self, trace: &Trace) {
        for rule in trace.rules() {
            if !self.rules.iter().any(|known| known == rule) {
                self.rules.push(rule.into());
            }
        }
    }
}
