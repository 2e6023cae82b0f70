//! Converts an object from a server into the form that its store keeps.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::{dispatcher::Dispatcher, watch::Watch};
use crate::{
    Planner,
    object::{Object, Raw, abridged::Extras},
};

/// Reports that converting an object panicked. The panic has already been counted.
pub(super) struct Panicked;

/// Returns the object as its store would keep it, or `None` if the watch's `trim` rejects it.
pub(super) fn ingest(
    dispatcher: &mut Dispatcher,
    watch: &Watch,
    raw: Raw,
    is_gone: bool,
) -> Result<Option<Arc<Object>>, Panicked> {
    let Dispatcher {
        planner, stores, ..
    } = dispatcher;
    let address = watch.address(raw.key(watch.side, watch.resource));
    let old = stores.kept(&address).filter(|old| *old.uid == *raw.uid());
    if let Some(unchanged) = old.filter(|old| old.resource_version == raw.resource_version()) {
        return Ok(Some(unchanged.clone()));
    }
    let read = catch_unwind(AssertUnwindSafe(|| {
        let object = whole(planner, watch, raw, old.map(Arc::as_ref))?;
        let budget = &stores.budget;
        Some(match watch.may_abridge {
            true if is_gone => object.last_state(budget, &planner.options.host_annotation),
            true if !object.may_stay_whole(budget) => {
                object.abridged(Extras::default()).charged_to(budget)
            }
            _ => object.charged_to(budget),
        })
    }));
    read.map_err(|_| {
        dispatcher.panicked("runtime", Some(&address));
        Panicked
    })
}

/// Returns the object trimmed but not abridged. `old` is an earlier state of the object.
pub(super) fn whole(
    planner: &Planner,
    watch: &Watch,
    raw: Raw,
    old: Option<&Object>,
) -> Option<Object> {
    let key = raw.key(watch.side, watch.resource);
    watch.trim(planner, raw).map(|raw| {
        let mut object = Object::new(key, &raw, watch.strategy(), old);
        object.source = match old {
            Some(old) if old.definition.digest == object.definition.digest => old.source.clone(),
            _ => watch
                .sources
                .iter()
                .find_map(|source| source(planner, &object)),
        };
        object
    })
}
