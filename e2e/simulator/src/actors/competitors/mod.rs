//! Competitors are controllers that write to the same objects as the syncer. Unlike the other
//! actors they need no step: they react to every change, so they can make the syncer loop.

pub(super) mod node_lifecycle;
mod taint_manager;
mod undo;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

pub(crate) use self::taint_manager::Eviction;
use self::{node_lifecycle::NodeLifecycle, taint_manager::TaintManager};
use super::{TENANT_KEY, node_or_mount::set_node_condition};
use crate::{
    object::Object,
    server::Resource,
    world::{Side::Virtual, World},
};

#[derive(Default)]
pub(crate) struct Competitors {
    node_lifecycle: NodeLifecycle,
    taint_manager: TaintManager,
    /// The last pass left the world at this revision.
    seen: usize,
    next_pass: Option<Instant>,
}

impl Competitors {
    /// Returns when the competitors act next, if they have anything to look at.
    pub fn next_pass(&self) -> Option<Instant> {
        self.next_pass
    }

    /// Makes the competitors look at the world again, even if it has not changed.
    pub fn wake(&mut self) {
        self.seen = 0;
    }

    /// Lets each competitor act if it is time, and returns the taint manager's evictions.
    pub fn react(&mut self, world: &mut World) -> Vec<Eviction> {
        let Some(competition) = world.setting.competition else {
            return Vec::new();
        };
        let now = Instant::now();
        if world.revision() != self.seen {
            let noticed = now + Duration::from_secs(competition.lag.into());
            self.next_pass = Some(self.next_pass.map_or(noticed, |it| it.min(noticed)));
        }
        let mut evictions = Vec::new();
        if self.next_pass.is_none_or(|due| due > now) {
            return evictions;
        }
        loop {
            self.seen = world.revision();
            undo::act(world);
            if competition.problem_detector {
                detect_problems(world);
            }
            if competition.node_controllers {
                self.node_lifecycle.act(world);
                evictions.extend(self.taint_manager.act(world));
            }
            if world.revision() == self.seen {
                break;
            }
        }
        self.next_pass = (self.taint_manager.is_counting()).then(|| now + Duration::from_secs(1));
        evictions
    }
}

/// Keeps a condition of the tenant's on each mirrored node, as node-problem-detector does.
fn detect_problems(world: &mut World) {
    for node in world.all(Virtual, Resource::Node).to_vec() {
        if is_mirrored(&node) {
            let condition = json!({"type": TENANT_KEY, "status": "False"});
            set_node_condition(world, Virtual, &node, condition);
        }
    }
}

pub(super) fn is_mirrored(node: &Value) -> bool {
    !node.meta("annotations")["pod-syncer/sent"].is_null()
}
