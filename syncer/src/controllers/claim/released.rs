//! Deletes a volume of the syncer's once its claim has gone, as any provisioner does. That touches nothing on
//! the host. A key is the volume's address.

use std::sync::Arc;

use super::{VOLUME, volume};
use crate::{
    Action,
    api::*,
    cluster::Setup,
    object::{Object as Stored, marks},
    plan::Plan,
    runtime::*,
};

pub(super) fn register(setup: &mut Setup) {
    setup.allow(Side::Virtual, VOLUME, &["delete"]);
    setup.add(
        ControllerOptions::new("released-volume"),
        ReleasedController,
    );
}

pub(super) fn is_due(volume: &PersistentVolume) -> bool {
    volume.label(marks::OWNER).is_some()
        && volume.status().phase() == "Released"
        && !volume::retains(volume)
        && !volume.is_terminating()
}

struct ReleasedController;

impl Controller for ReleasedController {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        let is_released = |it: &Arc<Stored>| it.mentions("Released");
        if change.kind() == (Side::Virtual, VOLUME)
            && change.new.into_iter().chain(change.old).any(is_released)
        {
            effects.enqueue(change.address.clone());
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        context
            .find(key)
            .map(|_| Lane::on(Priority::Background, key, "delete"))
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        vec![key.clone()]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        if let Some(step) = Step::borrow(context, [request.key.clone()]) {
            return step;
        }
        let volume = context.find(request.key).map(|it| it.value());
        let due = volume.filter(|it| is_due(PersistentVolume::of(it)));
        let delete = due.map(|it| Action::delete(request.key.clone(), &it).only_if_unchanged());
        Step::Apply(Plan {
            actions: Vec::from_iter(delete),
            ..Plan::default()
        })
    }
}
