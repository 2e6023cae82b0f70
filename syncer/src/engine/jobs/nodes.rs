//! Nodes and CSINodes.

use patch_rules::Side;

use super::Work;
use crate::{
    controllers::node,
    engine::{Engine, queue::Job},
    object::address::{Address, Key, Resource},
};

impl Engine {
    pub(super) fn node_work(&self, job: &Job, name: &Key) -> Option<Work> {
        let resource = if matches!(job, Job::Node(_)) {
            Resource::NODE
        } else {
            Resource::CSI_NODE
        };
        let mut state = self.state();
        let subject = Address::in_virtual(resource, name.clone());
        if !state.has_caught_up(
            job,
            &[subject.clone(), Address::on_host(resource, name.as_str())],
        ) {
            return None;
        }
        let both = |resource| {
            [Side::Host, Side::Virtual].map(|side| state.value(side, resource, name.as_str()))
        };
        let ([host, tenant], usage) = (both(Resource::NODE), state.usage(name.as_str()));
        let mut work = Work {
            refused: state.refused_fields(job, resource),
            subjects: vec![subject],
            ..Work::default()
        };
        let snapshot = node::Snapshot {
            planner: &state.planner,
            name: name.as_str(),
            host: host.as_ref(),
            tenant: tenant.as_ref(),
            usage,
            refused: &work.refused,
            now: self.tenant.now(),
        };
        if resource == Resource::NODE {
            node::mirror::plan(&snapshot, &mut work.plan);
        } else {
            let [host, tenant] = both(resource);
            node::csi::plan(&snapshot, host.as_ref(), tenant.as_ref(), &mut work.plan);
        }
        if !usage.hosts_pods && !usage.has_bound_pods {
            state.nodes.remove(name);
        }
        if tenant.is_none() {
            state.memory(job).refused.clear();
            // The pods that wait for this node must not wait for one that will never come.
            if work.plan.actions.is_empty() {
                state.wake(&work.subjects[0]);
            }
        }
        Some(state.settle(job, work))
    }
}
