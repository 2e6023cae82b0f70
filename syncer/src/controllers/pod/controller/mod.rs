//! Gathers what the pod plans read, and tells the runtime when to run them.
//!
//! A pod's lifecycle and its edits have a controller each, so that an edit which is refused, or
//! slow, delays no status. The key of both is the virtual pod's address.

mod edits;
mod explain;
mod history;
mod impact;
mod lifecycle;
mod rejections;
mod searches;
mod snapshot;
mod surroundings;
mod unlabelled;
mod watches;

use std::sync::Arc;

use patch_rules::Side;

pub(crate) use self::{
    edits::EditController, explain::Explainer, lifecycle::LifecycleController, surroundings::Views,
    unlabelled::UNLABELLED, watches::is_new_owner,
};
use crate::{
    Planner,
    object::{
        address::{Address, Key, Resource},
        marks,
        stored::Object,
    },
    runtime::{
        Context,
        log::{Line, log_line},
    },
};

/// Whichever pod of this cluster has this virtual pod's host name.
pub(crate) fn host_pod<'a>(pod: &Key, context: &Context<'a>) -> Option<&'a Arc<Object>> {
    context.stores.get(
        Side::Host,
        Resource::POD,
        &context.planner.names.host_name(pod),
    )
}

/// Whether a stored host pod stands for this virtual pod, and not for another that has had its name.
pub(crate) fn stands_for(host: &Object, pod: &Object) -> bool {
    host.source.as_ref() == Some(&pod.key)
        && host.definition.annotation(marks::OBJECT_UID).as_deref() == Some(&pod.uid)
}

fn virtual_address(pod: &Key) -> Address {
    Address::in_virtual(Resource::POD, pod.clone())
}

fn namespace_address(pod: &Key) -> Address {
    Address::in_virtual(Resource::NAMESPACE, Key::named(pod.namespace()))
}

fn host_address(pod: &Key, planner: &Planner) -> Address {
    Address::on_host(Resource::POD, &planner.names.host_name(pod))
}

/// Logs a line with the pod's name on both sides.
pub(crate) fn log(pod: &Key, line: &Line, planner: &Planner) {
    log_line!(
        line,
        pod = pod.as_str(),
        host_pod = planner.names.host_name(pod)
    );
}
