//! One run of one job: gather a snapshot, let the pure code decide, and hand over to the executor.

mod events;
mod mounts;
mod nodes;
mod pods;

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    Engine,
    failure::Failure,
    memory::{Basis, Memory},
    queue::{Job, Ticket},
    state::State,
};
use crate::{
    object::{address::Address, json::Json},
    plan::Plan,
    refused::RefusedField,
};

const READ_RETRY: Duration = Duration::from_secs(1);

/// A plan, and what the executor needs in order to report on it.
#[derive(Default)]
pub(super) struct Work {
    pub plan: Plan,
    /// The virtual objects that its warnings belong on.
    pub subjects: Vec<Address>,
    /// The refused fields that the plan has already left out.
    pub refused: Vec<RefusedField>,
    /// What it was made from, if its one write leaves nothing to do.
    pub concludes: Option<Basis>,
}

/// A request that failed, and the object that it was about.
pub(super) type Failed = (Address, Failure);

impl Engine {
    pub(super) async fn reconcile(&self, job: Job, ticket: Ticket) {
        let work = match &job {
            Job::Life(pod) | Job::Edits(pod) => self.pod_work(&job, pod).await,
            Job::Mount(mount) => self.mount_work(&job, mount).await,
            Job::Tokens(pod) => Ok(self.token_work(&job, pod)),
            Job::Node(name) | Job::CsiNode(name) => Ok(self.node_work(&job, name)),
            Job::HostEvent(name) => Ok(self.state().host_event_work(&job, name)),
            Job::OwnEvent(key) => Ok(self.state().own_event_work(&job, key)),
        };
        match work {
            Ok(Some(work)) => self.execute(&job, ticket, work).await,
            Ok(None) => {}
            Err((address, failure)) => {
                self.report_denial(&address, "get", &failure);
                self.state()
                    .queue
                    .wake_at(&job, Instant::now() + READ_RETRY);
            }
        }
        let mut state = self.state();
        if state.memories.get(&job).is_some_and(Memory::is_empty) {
            state.memories.remove(&job);
        }
        state.queue.finish(&job);
    }

    /// A missing object is believed only of the cluster that we are paired with.
    async fn read_live(&self, address: &Address) -> Result<Option<Value>, Failed> {
        let read = async {
            let mut object = self.server(address.side).get(address).await?;
            self.checks.granted(address, "get");
            match &mut object {
                Some(object) => drop(object.at("metadata").unset("managedFields")),
                None => self.identify(address.side).await?,
            }
            Ok(object)
        };
        read.await.map_err(|failure| (address.clone(), failure))
    }
}

impl State {
    /// Notes what a fresh plan waits for. This happens under the lock that it was made under, so
    /// that no change can slip in between.
    fn settle(&mut self, job: &Job, mut work: Work) -> Work {
        self.wait(job, std::mem::take(&mut work.plan.waits));
        if let Some(at) = work
            .plan
            .again_after
            .and_then(|delay| Instant::now().checked_add(delay))
        {
            self.queue.wake_at(job, at);
        }
        if let Some(memory) = self.memories.get_mut(job) {
            memory.keep_only(&work.plan.actions);
        }
        work
    }
}
