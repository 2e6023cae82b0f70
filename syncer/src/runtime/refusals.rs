//! Remembers the fields that the virtual server's validation has refused, so that later patches omit them.

use std::collections::BTreeSet;

use super::{
    controller::ControllerOptions, queue::Item, refused_fields::RefusedField, retry::RetryState,
};
use crate::{
    Action,
    api::{Resource, Side},
    client::RequestError,
    metrics::Metrics,
    object::Object,
    plan::Write,
};

/// Each new field costs an immediate retry and a metric series. Real servers have refused only one or two.
const MOST_FIELDS: usize = 16;

pub(super) struct Refusals {
    /// The virtual server called these fields immutable, so they are omitted for every object of the kind.
    immutable: Vec<(Resource, RefusedField)>,
    /// These fields have a metric series, and the log has already suggested a rule for them.
    reported: BTreeSet<(Resource, String)>,
    metrics: Metrics,
}

#[derive(Default)]
pub(super) struct RefusedFields {
    /// The patch should be sent again at once, without the refused fields.
    pub retry: bool,
    /// These log lines suggest rules to the operator.
    pub advice: Vec<String>,
}

impl Refusals {
    pub fn new(metrics: Metrics) -> Self {
        Self {
            immutable: Vec::new(),
            reported: BTreeSet::new(),
            metrics,
        }
    }

    /// Forgets the immutable fields, since a server of another version may allow them.
    pub fn forget_immutable(&mut self) {
        self.immutable.clear();
    }

    /// Returns the fields that this item's plans must omit.
    pub fn of(
        &self,
        item: &Item,
        retry: Option<&RetryState>,
        options: ControllerOptions,
    ) -> Vec<RefusedField> {
        if !options.leaves_out_refused_fields {
            return Vec::new();
        }
        let of_kind = self
            .immutable
            .iter()
            .filter(|(kind, _)| *kind == item.key.resource);
        let own = retry.into_iter().flat_map(|retry| &retry.refused_fields);
        of_kind
            .map(|(_, field)| field)
            .chain(own)
            .cloned()
            .collect()
    }

    /// Records the fields that a refusal names.
    pub fn learn(
        &mut self,
        (action, target): (&Action, &Object),
        error: &RequestError,
        retry: &mut RetryState,
    ) -> RefusedFields {
        let (resource, mut refused) = (action.target.resource, RefusedFields::default());
        let causes = error.validation_causes(resource.kind(), target.key.name());
        if action.side() != Side::Virtual
            || !matches!(action.verb, Write::Merge(_))
            || causes.is_empty()
        {
            return refused;
        }
        let mut desired = target.value();
        json_patch::merge(&mut desired, &action.body);
        let fields = causes
            .iter()
            .filter_map(|cause| RefusedField::from_cause(cause, &desired));
        for field in fields.take(MOST_FIELDS) {
            refused.advice.extend(self.report(action, &field));
            if field.values.is_none() {
                keep(&mut self.immutable, (resource, field.clone()));
            }
            // The value may change on every retry, so only a field that is new to this object causes a retry.
            let own = &mut retry.refused_fields;
            let is_new = own.extract_if(.., |known| known.path == field.path).count() == 0;
            refused.retry |= keep(own, field) && is_new;
        }
        refused
    }

    /// Counts the field, and returns the advice for it the first time.
    fn report(&mut self, action: &Action, field: &RefusedField) -> Option<String> {
        let (kind, path) = (action.kind(), field.in_any_item());
        let series = (action.target.resource, path.clone());
        if !self.reported.contains(&series) && self.reported.len() >= 2 * MOST_FIELDS {
            self.metrics.count_refused_field(kind, "other");
            return None;
        }
        self.metrics.count_refused_field(kind, &path);
        let subresource = action
            .subresource()
            .map(|name| format!(", subresource: {name}"));
        let subresource = subresource.unwrap_or_default();
        let rule = format!(
            "{{name: refused-field, kind: {kind}, to: virtual{subresource}, keep: ['{path}']}}"
        );
        self.reported.insert(series).then(|| {
            format!("the virtual server refuses {path}, so it is left out. This rule would settle it: {rule}")
        })
    }
}

/// Adds the entry unless it is present. Returns false if there was no room for it.
fn keep<T: PartialEq>(list: &mut Vec<T>, entry: T) -> bool {
    let is_known = list.contains(&entry);
    let has_room = list.len() < MOST_FIELDS;
    if !is_known && has_room {
        list.push(entry);
    }
    is_known || has_room
}
