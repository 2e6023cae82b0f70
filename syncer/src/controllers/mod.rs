//! One controller for each kind of work.
//!
//! A controller's indexes are its own. What others need of them, they read through its view.

pub(crate) mod event;
pub(crate) mod links;
pub(crate) mod mount;
pub(crate) mod node;
pub(crate) mod pod;
pub(crate) mod pod_names;
pub(crate) mod strangers;
pub(crate) mod token;

use crate::{Permission, Planner, runtime, runtime::Controller};

/// Every controller, and what explains a pod from their state.
pub(crate) fn all() -> (Vec<Box<dyn Controller>>, pod::Explainer) {
    let nodes = node::NodeController::default();
    let mounts = mount::MountController::new(nodes.view());
    let links = links::LinksController::default();
    let views = pod::Views {
        links: links.view(),
        nodes: nodes.view(),
        mounts: mounts.view(),
    };
    let tokens = token::TokenController::new(nodes.view());
    let lifecycle = pod::LifecycleController::new(views.clone());
    let edits = pod::EditController::new(views, &lifecycle);
    let explainer = lifecycle.explainer();
    let controllers: Vec<Box<dyn Controller>> = vec![
        Box::new(nodes),
        Box::new(node::LeaseController::default()),
        Box::new(mounts),
        Box::new(links),
        Box::new(lifecycle),
        Box::new(edits),
        Box::new(tokens),
        Box::new(pod_names::PodNamesController::default()),
        Box::new(event::HostEventController::default()),
        Box::new(event::OwnEventController::default()),
    ];
    (controllers, explainer)
}

impl Planner {
    /// All that a syncer with these options must be allowed to do, on both servers.
    pub fn permissions(&self) -> Vec<Permission> {
        runtime::permissions(self, &all().0)
    }
}

#[cfg(test)]
mod property_tests;
