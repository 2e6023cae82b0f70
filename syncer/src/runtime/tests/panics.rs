//! Tests that an object is still synced after a panic on its way from a watch to the controllers.

use std::{
    cell::Cell,
    panic::{panic_any, resume_unwind},
};

use tokio::time::sleep;

use super::{
    SECOND,
    rig::{Clusters, until},
    widgets::{self, Widgets},
};
use crate::{
    api::Address,
    runtime::{Change, Context, Controller, Effects, Lane, Request, Step, Watch},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    /// The panic happens while the object is parsed.
    Trim,
    Controller,
    /// The panic happens in the runtime itself, after the object is stored.
    Runtime,
}

thread_local! {
    static NEXT_PANIC: Cell<Option<Place>> = const { Cell::new(None) };
}

fn is_due(place: Place) -> bool {
    NEXT_PANIC.get() == Some(place) && NEXT_PANIC.take().is_some()
}

/// As a panic's payload, this causes a second panic in the code that caught the first.
struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        resume_unwind(Box::new("a bug"));
    }
}

#[derive(Default)]
struct Panicking(Widgets);

fn watches() -> Vec<Watch> {
    let mut watches = widgets::watches();
    watches[1].trims = vec![|_, _| !is_due(Place::Trim) || panic!("a bug")];
    watches
}

impl Controller for Panicking {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        assert!(!is_due(Place::Controller), "a bug");
        if is_due(Place::Runtime) {
            panic_any(PanicsWhenDropped);
        }
        self.0.on_change(change, context, effects);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        self.0.lane(key, context)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        self.0.targets(key, context)
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        self.0.reconcile(request, context, effects)
    }
}

async fn is_synced_after_a_panic(place: Place, in_a_list: bool) {
    let clusters = Clusters::new();
    clusters.create("a", "w", "old");
    NEXT_PANIC.set(in_a_list.then_some(place));
    let process = clusters
        .start_pinged(Panicking::default(), watches(), false)
        .await;
    until(|| !process.runtime.is_applying_list()).await;
    until(|| clusters.on_host("a.w") == "old").await;
    sleep(SECOND).await;

    NEXT_PANIC.set((!in_a_list).then_some(place));
    clusters.edit("a", "w", "new");

    until(|| clusters.on_host("a.w") == "new").await;
    assert_eq!(NEXT_PANIC.get(), None);
    assert_eq!(clusters.writes().len(), 2, "it was taken for deleted");
}

macro_rules! cases {
    ($($name:ident: $place:ident, $in_a_list:literal;)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $name() {
            is_synced_after_a_panic(Place::$place, $in_a_list).await;
        }
    )*};
}

cases! {
    while_an_event_is_read: Trim, false;
    while_a_list_is_read: Trim, true;
    while_a_controller_hears_of_an_event: Controller, false;
    while_a_controller_hears_of_a_list: Controller, true;
    while_an_event_is_stored: Runtime, false;
    while_a_list_is_stored: Runtime, true;
}
