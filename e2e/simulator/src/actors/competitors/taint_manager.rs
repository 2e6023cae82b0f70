//! This module evicts virtual pods as Kubernetes' taint manager does, and replaces them as a
//! workload's controller would.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    actors::{bind, disrupt, tenant},
    object::Object,
    schedule::{HOST_NODES, NAMES, Name},
    taints::{self, FOR_EVER},
    world::{
        Side::{Host, Virtual},
        World,
    },
};

/// An eviction is a pod as it was just before, and the taint that it tolerated for the shortest time.
pub(crate) struct Eviction {
    pub pod: Arc<Value>,
    pub taint: Value,
}

#[derive(Default)]
pub(super) struct TaintManager {
    /// This holds the second since which each pod has been waiting for its eviction, by UID.
    counting: BTreeMap<String, i64>,
    /// Each of these pods was evicted, and is made again once it has gone.
    to_replace: Vec<Name>,
    /// Each of these pods was made again, and is waiting for the host's scheduler.
    to_schedule: Vec<Name>,
}

impl TaintManager {
    pub fn is_counting(&self) -> bool {
        !self.counting.is_empty()
    }

    pub fn act(&mut self, world: &mut World) -> Vec<Eviction> {
        let (counting, now) = (std::mem::take(&mut self.counting), world.tenant.now);
        let mut evictions = Vec::new();
        for name in NAMES {
            let Some(pod) = world.virtual_pod(name).filter(|pod| !pod.is_terminating()) else {
                continue;
            };
            let Some((seconds, taint)) = least_tolerated(world, &pod) else {
                continue;
            };
            let since = counting.get(pod.uid()).copied().unwrap_or(now);
            if now - since < seconds {
                self.counting.insert(pod.uid().into(), since);
            } else {
                disrupt(world, Virtual, &pod, "DeletionByTaintManager");
                self.to_replace.push(name);
                evictions.push(Eviction { pod, taint });
            }
        }
        self.replace(world);
        evictions
    }

    /// A replacement is scheduled without a step, so that a needless eviction repeats for ever.
    fn replace(&mut self, world: &mut World) {
        self.to_replace.retain(|name| {
            let is_gone = world.virtual_pod(*name).is_none();
            if is_gone {
                tenant::create(world, *name, &[]);
                self.to_schedule.push(*name);
            }
            !is_gone
        });
        self.to_schedule.retain(|name| {
            let Some(pod) = world.host_pod(*name).filter(|pod| pod.node().is_none()) else {
                return true;
            };
            let fits = |node: &&str| {
                world.node(Host, node).is_some_and(|node| {
                    node.condition("Ready")["status"] == "True" && taints::admits(&node, &pod)
                })
            };
            let node = HOST_NODES.into_iter().find(fits);
            node.inspect(|node| bind(world, Host, &pod, node)).is_none()
        });
    }
}

/// Returns the taint for which the pod must leave its node first, and after how many seconds.
fn least_tolerated(world: &World, pod: &Value) -> Option<(i64, Value)> {
    let node = world.node(Virtual, pod.node()?)?;
    taints::no_execute(&node)
        .map(|taint| (taints::tolerated_for(pod, taint), taint.clone()))
        .filter(|(seconds, _)| *seconds < FOR_EVER)
        .min_by_key(|(seconds, _)| *seconds)
}
