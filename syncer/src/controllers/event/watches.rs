//! Watches the events that the syncer has written.

use crate::{
    Planner,
    api::{Event, EventSource, Key, Resource, Side, View},
    object::marks,
    runtime::{Selector, Watch},
};

/// The stored part of an event that the syncer wrote is shorter than this, however its message is escaped.
const LONGEST_SHOWN: usize = 8 << 10;

pub(super) fn shown(planner: &Planner) -> Watch {
    Watch {
        selector: Some(Selector::Label(marks::OWNER, planner.names.cluster.clone())),
        trims: vec![|_, event| {
            let source = event.rest.inside(Event::SOURCE.name());
            let is_own = source.text(EventSource::COMPONENT.name()) == marks::CONTROLLER;
            let kept = [
                Event::COUNT.name(),
                Event::INVOLVED_OBJECT.name(),
                Event::MESSAGE.name(),
            ];
            event.rest.keep(if is_own { &kept } else { &kept[..2] });
            event.keep_identity();
            event.user_metadata.keep(&[]);
            // A longer event must be one that a tenant has made and given the syncer's label.
            event.rest.text_len() <= LONGEST_SHOWN
        }],
        sources: vec![|_, event| {
            let value = event.without_spec();
            let about = Event::of(&value).involved_object();
            (about.kind() == Resource::POD.kind())
                .then(|| Key::new(event.key.namespace(), about.name()))
        }],
        ..Watch::new(Side::Virtual, Resource::EVENT)
    }
}
