//! Each controller has a folder. None imports another: what they share is in [`crate::cluster`].

mod claim;
mod disruption_budget;
pub(crate) mod event;
mod links;
mod mount;
mod network_policy;
pub(crate) mod node;
pub(crate) mod pod;
mod pod_names;
mod resource_claim;
pub(crate) mod service;
mod stand_in;
pub(crate) mod summary;
mod token;

use crate::{Planner, cluster::Setup};

/// Registers every controller that these settings call for.
pub(crate) fn all(planner: Planner) -> (Setup, pod::PodPlans) {
    let mut setup = Setup::new(planner);
    node::register(&mut setup);
    mount::register(&mut setup);
    links::register(&mut setup);
    let plans = pod::register(&mut setup);
    token::register(&mut setup);
    pod_names::register(&mut setup);
    event::register(&mut setup);
    stand_in::register(&mut setup);
    network_policy::register(&mut setup);
    disruption_budget::register(&mut setup);
    resource_claim::register(&mut setup);
    service::register(&mut setup);
    claim::register(&mut setup);
    (setup, plans)
}

#[cfg(test)]
mod property_tests;
