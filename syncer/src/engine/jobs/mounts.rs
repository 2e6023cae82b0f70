//! Tokens, and copies of ConfigMaps and Secrets.

use super::{Failed, Work};
use crate::{
    controllers::{
        mount::{Mount, copies},
        pod::{
            Surroundings, VirtualNode, {self},
        },
        token::secret as tokens,
    },
    engine::{Engine, feed::VIRTUAL_PODS, queue::Job, state::State},
    object::{
        address::{Address, Key, Resource},
        json::Json,
        marks,
    },
};

/// How many of the pods that use a ConfigMap or Secret are told when it cannot be copied.
const MOST_PODS_WARNED: usize = 20;

impl Engine {
    pub(super) fn token_work(&self, job: &Job, key: &Key) -> Option<Work> {
        let mut state = self.state();
        let (tenant, host) = (
            state.get(VIRTUAL_PODS, key.as_str())?.clone(),
            state.host_pod(key)?.clone(),
        );
        let secret = Address::on_host(Resource::SECRET, &self.names.token_secret_name(&tenant.uid));
        if !state.has_caught_up(job, std::slice::from_ref(&secret)) {
            return None;
        }
        let (secret, now) = (
            state.find(&secret).map(|secret| secret.value()),
            self.tenant.now(),
        );
        let mut work = Work {
            subjects: vec![VIRTUAL_PODS.address(key.clone())],
            ..Work::default()
        };
        work.plan.again_after = secret
            .as_ref()
            .and_then(|secret| tokens::fresh_for(secret, &host.uid, now));
        if work.plan.again_after.is_some() {
            return Some(state.settle(job, work));
        }
        let [tenant, host] = [tenant, host].map(|pod| {
            let mut outline = pod.outline();
            pod.shape.add_spec(&mut outline, Some(&tokens::SPEC_FIELDS));
            outline
        });
        let snapshot = pod::Snapshot::new(
            &state.planner,
            &*state,
            key,
            Some(&tenant),
            Some(&host),
            now,
        );
        tokens::plan(&snapshot, secret.as_ref(), &mut work.plan);
        Some(state.settle(job, work))
    }

    pub(super) async fn mount_work(
        &self,
        job: &Job,
        mount: &Mount,
    ) -> Result<Option<Work>, Failed> {
        let (address, mut work) = (mount.copy(&self.names), Work::default());
        let changes = {
            let mut state = self.state();
            if !state.has_caught_up(job, std::slice::from_ref(&address)) {
                return Ok(None);
            }
            let copy = state.find(&address).map(|copy| copy.value());
            let wanted = state.is_wanted(mount);
            match state.mounts.get_mut(mount) {
                Some(used) if wanted => {
                    let held = copy
                        .as_ref()
                        .and_then(|copy| copy.annotation(marks::CONTENT));
                    used.ready = used
                        .content
                        .as_ref()
                        .is_some_and(|content| content.as_deref() == held);
                    if used.ready {
                        state.wake(&address);
                        return Ok(Some(state.settle(job, work)));
                    }
                    used.changes
                }
                unwanted => {
                    unwanted.into_iter().for_each(|used| used.ready = false);
                    copies::plan(&self.names, mount, None, copy.as_ref(), &mut work.plan);
                    return Ok(Some(state.settle(job, work)));
                }
            }
        };
        let source = self.read_live(&mount.source()).await?;

        let mut state = self.state();
        copies::plan(
            &self.names,
            mount,
            source.as_ref(),
            state.find(&address).map(|copy| copy.value()).as_ref(),
            &mut work.plan,
        );
        let Some(used) = state.mounts.get_mut(mount) else {
            return Ok(None);
        };
        work.subjects = used
            .pods
            .iter()
            .take(MOST_PODS_WARNED)
            .map(|pod| VIRTUAL_PODS.address(pod.clone()))
            .collect();
        if used.changes == changes {
            used.content = Some(source.as_ref().map(copies::content));
            if work.plan.actions.is_empty() {
                state.push(job.clone());
            }
        }
        Ok(Some(state.settle(job, work)))
    }
}

impl State {
    /// A pod that never goes to the host must not take its Secrets there.
    fn is_wanted(&self, mount: &Mount) -> bool {
        let pods = self
            .mounts
            .get(mount)
            .into_iter()
            .flat_map(|used| &used.pods);
        pods.filter_map(|pod| self.get(VIRTUAL_PODS, pod.as_str()))
            .any(|pod| {
                let runs_elsewhere = pod.shape.node.as_ref().is_some_and(|node| {
                    self.virtual_node(node.as_str()) == VirtualNode::Tenants
                        || !self.may_use_node(node.as_str())
                });
                self.host_pod(&pod.key).is_some()
                    || (!runs_elsewhere
                        && self
                            .planner
                            .filter
                            .as_ref()
                            .is_none_or(|wanted| wanted(&pod.value())))
            })
    }
}
