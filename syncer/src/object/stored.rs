//! A store keeps an object as compact JSON, beside the few facts that are read at every change.

use std::{borrow::Cow, num::NonZeroU32, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    abridged::{self, Extras},
    cut::{self, Cut},
    definition::Definition,
    memory::{Charge, MemoryBudget},
    packed::MaybePacked,
    raw::{Fields, Raw},
    scan::Scanner,
    strategy::Strategy,
};
use crate::api::{Key, json::Json, parse};

/// An object costs this many bytes besides its text, for its fields and for its entries in the stores, the
/// queue and the indexes.
const OVERHEAD: usize = 640;
/// Abridging an object with no more text than this would save little.
const SMALL: usize = 1024;
/// A deleted object that is abridged keeps a status of up to this many bytes. The smaller limit applies while
/// the budget is spent.
const LAST_STATUS: [usize; 2] = [8 << 10, 256 << 10];

#[derive(Debug)]
pub(crate) struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub resource_version: u64,
    /// This JSON holds everything but the definition.
    json: MaybePacked,
    pub definition: Arc<Definition>,
    /// Names the object that this object was made for or is about, if its watch has a way to tell.
    pub source: Option<Key>,
    pub flags: u8,
    pub has_ended: bool,
    pub is_terminating: bool,
    /// The object was seen to end before anyone requested its deletion.
    pub ended_before_deletion: bool,
    /// Holds the first observed time of a deletion request, in Unix seconds.
    pub deletion_requested_at: Option<NonZeroU32>,
    /// Only [a small part](abridged) of the object is stored.
    pub is_abridged: bool,
    /// The object is abridged, and only the phase is left of its status.
    pub lacks_status: bool,
    /// This is the length of the whole object's JSON, even if the object is abridged.
    text_len: u32,
    charge: Option<Charge>,
}

impl Object {
    /// `old` is an earlier version of the same object, and the two versions share what is unchanged.
    ///
    /// An object that is too large to parse is [cut down](cut).
    pub fn new(key: Key, raw: &Raw, strategy: &'static Strategy, old: Option<&Self>) -> Self {
        cut::within_limits(raw, strategy, |raw| Self::read(key, raw, strategy, old))
    }

    fn read(key: Key, raw: &Raw, strategy: &'static Strategy, old: Option<&Self>) -> Self {
        let deadline = raw.metadata.get::<&str>("deletionTimestamp");
        let deletion_requested_at = deadline.and_then(|deadline| {
            let grace = raw.metadata.get("deletionGracePeriodSeconds")?;
            let second = (deadline.parse::<Timestamp>().ok()?.as_second()).saturating_sub(grace);
            NonZeroU32::new(second.try_into().ok()?)
        });
        let has_ended = (strategy.has_ended)(raw);
        let json = raw.without_definition();
        let spec_len = raw.spec.as_ref().map_or(0, |spec| spec.len());
        let text_len = json.len() + raw.user_metadata.text_len() + spec_len;
        // The maps that hold the old key then share its text with this object.
        let key = old.map_or(key, |old| old.key.clone());
        let definition = Definition::read(raw, strategy, old.map(|old| &old.definition));
        let words = [definition.strategy.vocabulary, key.as_str(), raw.uid()];
        Self {
            json: MaybePacked::new(json, words),
            key,
            uid: raw.uid().into(),
            resource_version: raw.resource_version(),
            definition,
            source: None,
            flags: (strategy.status_flags)(raw),
            has_ended,
            is_terminating: deadline.is_some(),
            ended_before_deletion: (has_ended && deadline.is_none())
                || old.is_some_and(|old| old.ended_before_deletion),
            deletion_requested_at: old
                .and_then(|old| old.deletion_requested_at)
                .or(deletion_requested_at),
            is_abridged: false,
            lacks_status: false,
            text_len: text_len.try_into().unwrap_or(u32::MAX),
            charge: None,
        }
    }

    pub fn abridged(&self, extras: Extras) -> Self {
        let (user_metadata, spec) = self.definition.texts();
        let json = self.json();
        let whole = Raw {
            user_metadata: Fields::of(Some(&user_metadata)),
            spec: spec.map(Into::into),
            ..Raw::parse(json.as_bytes()).unwrap_or_default()
        };
        let strategy = self.definition.strategy;
        abridged::of(whole, strategy, extras, |raw, has_status| Self {
            key: self.key.clone(),
            uid: self.uid.clone(),
            json: MaybePacked::new(raw.without_definition(), self.words()),
            definition: self.definition.abridged(raw),
            source: self.source.clone(),
            is_abridged: true,
            lacks_status: self.lacks_status || !has_status,
            charge: None,
            ..*self
        })
    }

    /// Says whether the spec or the metadata was over a limit, and so was [cut down](cut).
    pub fn is_cut(&self) -> bool {
        let cuts = self.pick::<Vec<Cut>>(&[cut::RECORD]);
        cuts.iter().flatten().any(|cut| !cut.is_of_status())
    }

    pub fn is_worth_abridging(&self) -> bool {
        !self.is_abridged && self.json.size() + self.definition.size() > SMALL
    }

    pub fn may_stay_whole(&self, budget: &MemoryBudget) -> bool {
        !self.is_worth_abridging() || budget.admits_whole(self.size())
    }

    /// Returns what to keep of an object that cannot be read again. `annotations` are always kept.
    pub fn last_state(&self, budget: &MemoryBudget, annotations: &[String]) -> Arc<Self> {
        let kept = match self.may_stay_whole(budget) {
            true => Self {
                key: self.key.clone(),
                uid: self.uid.clone(),
                json: self.json.clone(),
                definition: self.definition.clone(),
                source: self.source.clone(),
                charge: None,
                ..*self
            },
            false => self.abridged(Extras {
                status: LAST_STATUS[usize::from(!budget.is_spent())],
                annotations,
            }),
        };
        kept.charged_to(budget)
    }

    /// Says whether this is the same object as `stored`, at the same resource version or a later one.
    pub fn is_same_or_newer(&self, stored: &Self) -> bool {
        self.uid == stored.uid && self.resource_version >= stored.resource_version
    }

    /// Estimates the memory that the object takes, in bytes.
    pub fn size(&self) -> usize {
        OVERHEAD + self.key.as_str().len() + self.json.size() + self.definition.size()
    }

    pub fn text_len(&self) -> usize {
        self.text_len as usize
    }

    pub fn charged_to(mut self, budget: &MemoryBudget) -> Arc<Self> {
        self.charge = Some(budget.charge(self.size()));
        Arc::new(self)
    }

    fn json(&self) -> Cow<'_, str> {
        self.json.text(self.words())
    }

    fn words(&self) -> [&str; 3] {
        let vocabulary = self.definition.strategy.vocabulary;
        [vocabulary, self.key.as_str(), &self.uid]
    }

    /// Parses one field that is outside the spec, the labels, the annotations and the owners.
    pub fn pick<T: serde::de::DeserializeOwned>(&self, path: &[&str]) -> Option<T> {
        Scanner::pick(self.json().as_bytes(), path)
    }

    /// Says whether any of those fields has this text in it.
    pub fn mentions(&self, text: &str) -> bool {
        self.json().contains(text)
    }

    pub fn value(&self) -> Value {
        let mut value = self.without_spec();
        self.definition.add_spec(&mut value, None);
        value
    }

    /// Parses the object with nothing of its spec but the assigned field, which is much quicker.
    pub fn without_spec(&self) -> Value {
        let mut value = parse::value(&self.json()).unwrap_or_default();
        self.definition.add_user_metadata(&mut value);
        let field = self.definition.strategy.assigned_field;
        if let Some((field, assigned)) = field.zip(self.definition.assigned.as_ref()) {
            value.at("spec").put(field, assigned.as_str());
        }
        value
    }

    /// Parses the object with only these fields of its spec, and the assigned field.
    pub fn with_spec_fields(&self, fields: &[&str]) -> Value {
        let mut value = self.without_spec();
        self.definition.add_spec(&mut value, Some(fields));
        value
    }

    pub fn spec(&self) -> Value {
        let mut value = Value::Null;
        self.definition.add_spec(&mut value, None);
        value.unset("spec")
    }
}
