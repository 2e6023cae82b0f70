//! A pod's life and its edits.

use std::{ops::ControlFlow, sync::Arc};

use patch_rules::Side;
use serde_json::Value;

use super::{Failed, Work};
use crate::{
    Purpose,
    controllers::pod::{
        reads, {self},
    },
    engine::{
        Engine,
        feed::{Feed, HOST_PODS, VIRTUAL_PODS},
        memory::Basis,
        object::Object,
        queue::Job,
        state::State,
    },
    object::{
        address::{Address, Key, Resource},
        json::Json,
    },
};

/// A virtual pod, and whatever has its host name.
type Pods = [Option<Value>; 2];

impl Engine {
    pub(super) async fn pod_work(&self, job: &Job, key: &Key) -> Result<Option<Work>, Failed> {
        let addresses = [
            VIRTUAL_PODS.address(key.clone()),
            Address::on_host(Resource::POD, &self.names.host_name(key)),
        ];
        match self.plan_from_caches(job, key, &addresses) {
            ControlFlow::Break(work) => Ok(work),
            // Boxed, since it is large and rare.
            ControlFlow::Continue(()) => {
                Box::pin(self.plan_from_servers(job, key, &addresses)).await
            }
        }
    }

    /// `Continue` if the caches cannot settle it.
    fn plan_from_caches(
        &self,
        job: &Job,
        key: &Key,
        addresses: &[Address; 2],
    ) -> ControlFlow<Option<Work>> {
        let mut state = self.state();
        let in_doubt = |state: &State| state.memories.get(job).is_some_and(|it| it.in_doubt);
        if !in_doubt(&state) && !state.has_caught_up(job, addresses) {
            return ControlFlow::Break(None);
        }
        if in_doubt(&state) {
            return ControlFlow::Continue(());
        }
        let settled = state.memories.get_mut(job).and_then(|it| it.settled.take());
        let [tenant, host] = addresses.each_ref().map(|address| state.find(address));
        let basis = tenant.zip(host).map(|(tenant, host)| Basis {
            tenant: tenant.version,
            host: host.version,
            settings: state.settings,
        });
        if settled.is_some() && settled == basis {
            state.wait(job, Vec::new());
            return ControlFlow::Break(None);
        }
        let edits = matches!(job, Job::Edits(_));
        let tenant = tenant.map(|pod| {
            let mut tenant = pod.outline();
            let whole = edits || reads::whole_virtual_spec(&state.planner, &tenant);
            pod.shape
                .add_spec(&mut tenant, (!whole).then_some(&reads::VIRTUAL_SPEC));
            tenant
        });
        let host = host.map(|pod| host_pod(pod, job, tenant.as_ref()));
        let mut work = self.plan_pod(&state, job, key, &[tenant, host], false);
        if work.plan.confirm {
            return ControlFlow::Continue(());
        }
        work.concludes = basis.filter(|_| work.plan.is_just(Purpose::Status));
        ControlFlow::Break(Some(state.settle_pod(job, key, work)))
    }

    async fn plan_from_servers(
        &self,
        job: &Job,
        key: &Key,
        addresses: &[Address; 2],
    ) -> Result<Option<Work>, Failed> {
        // The host first: a host pod that is read after its virtual pod could be its successor's.
        let host = self.read_live(&addresses[1]).await?;
        if let Some(host) = &host {
            self.state().keep_read_state(host);
        }
        let pods = [self.read_live(&addresses[0]).await?, host];

        let mut state = self.state();
        // The name may have passed to another pod while the second read was under way.
        let overtaken = pods[1].as_ref().zip(state.find(&addresses[1]));
        if overtaken.is_some_and(|(read, cached)| {
            *cached.uid != *read.uid() && Some(cached.version) > read.resource_version()
        }) {
            state.push(job.clone());
            return Ok(None);
        }
        let is_foreign = pods[1]
            .as_ref()
            .is_some_and(|host| self.names.source(host).is_none());
        for (address, pod) in addresses
            .iter()
            .zip(&pods)
            .filter(|(address, _)| address.side == Side::Virtual || !is_foreign)
        {
            if let Some(version) = pod.as_ref().and_then(Json::resource_version) {
                state.cache(Feed::of(address)).expect(&address.key, version);
            }
        }
        if pods[0].is_some() && pods[1].is_none() && state.await_deletion(job, &addresses[1]) {
            return Ok(None);
        }
        let mut work = self.plan_pod(&state, job, key, &pods, true);
        // A relist may skip the whole life of a pod that only this read has shown.
        let unseen = addresses
            .iter()
            .zip(&pods)
            .filter(|(address, pod)| pod.is_some() && state.find(address).is_none());
        work.plan
            .waits
            .extend(unseen.map(|(address, _)| address.clone()));
        // No cache will ever show someone else's pod.
        state.memory(job).in_doubt = is_foreign && work.plan.again_after.is_some();
        Ok(Some(state.settle_pod(job, key, work)))
    }

    pub(in crate::engine) fn plan_pod(
        &self,
        state: &State,
        job: &Job,
        key: &Key,
        [tenant, host]: &Pods,
        confirmed: bool,
    ) -> Work {
        let deleted = state.deleted_hosts.get(key);
        let deleted_host = deleted.map(|host| host_pod(host, job, tenant.as_ref()));
        let is_last_state = |read: &&Value| match deleted {
            Some(deleted) => {
                *deleted.uid == *read.uid() && read.resource_version() > Some(deleted.version)
            }
            None => confirmed && host.as_ref().is_none_or(|host| host.uid() != read.uid()),
        };
        let deleted_host = state
            .read_hosts
            .get(key)
            .filter(is_last_state)
            .cloned()
            .or(deleted_host);
        // Another pod may have the host name by now.
        let is_own = |host: &&Arc<Object>| host.source.as_ref() == Some(key);
        let last_seen = state.host_pod(key).filter(is_own).or(deleted);
        let mut work = Work {
            refused: state.refused_fields(job, Resource::POD),
            subjects: vec![VIRTUAL_PODS.address(key.clone())],
            ..Work::default()
        };
        let snapshot = pod::Snapshot {
            deleted_host: deleted_host.as_ref(),
            finished_undisturbed: last_seen.is_some_and(|host| host.facts.finished_undisturbed),
            deletion_asked: last_seen.and_then(|host| host.facts.deletion_asked),
            confirmed,
            writing_since: state.writing_since.0,
            refused: &work.refused,
            ..pod::Snapshot::new(
                &state.planner,
                state,
                key,
                tenant.as_ref(),
                host.as_ref(),
                self.tenant.now(),
            )
        };
        match job {
            Job::Edits(_) => pod::edits::plan(&snapshot, &mut work.plan),
            _ => pod::lifecycle::plan(&snapshot, &mut work.plan),
        }
        work
    }
}

/// As much of it as this job reads.
fn host_pod(host: &Object, job: &Job, tenant: Option<&Value>) -> Value {
    if matches!(job, Job::Edits(_)) || reads::whole_host_spec(tenant) {
        host.value()
    } else {
        host.outline()
    }
}

impl State {
    /// Exit codes that a read has shown must not be lost if the watch never shows them.
    fn keep_read_state(&mut self, host: &Value) {
        let mut containers = ["initContainerStatuses", "containerStatuses"]
            .iter()
            .flat_map(|list| host["status"][list].items());
        if (pod::is_terminal(host)
            || containers.any(|container| !container["state"]["terminated"].is_null()))
            && let Some(source) = self.planner.names.source(host)
            && self.get(VIRTUAL_PODS, source.pod.as_str()).is_some()
            && self
                .read_hosts
                .get(&source.pod)
                .and_then(Json::resource_version)
                < host.resource_version()
        {
            self.read_hosts.insert(source.pod, host.clone());
        }
    }

    /// Waits, for a while, for the DELETED event of a host pod that the cache still shows: it has the exit codes.
    fn await_deletion(&mut self, job: &Job, host: &Address) -> bool {
        let Some(version) = self.find(host).map(|host| host.version) else {
            return false;
        };
        if self.memory(job).awaited_deletion.replace(version) == Some(version) {
            return false;
        }
        self.cache(HOST_PODS).expect_change(&host.key, version);
        self.memory(job).in_doubt = false;
        !self.has_caught_up(job, std::slice::from_ref(host))
    }

    /// Also asks for the copies that the pod waits for, which may not have been wanted until now.
    fn settle_pod(&mut self, job: &Job, key: &Key, work: Work) -> Work {
        let waits = &work.plan.waits;
        for mount in self
            .get(VIRTUAL_PODS, key.as_str())
            .filter(|_| !waits.is_empty())
            .map(|pod| pod.facts.mounts.clone())
            .unwrap_or_default()
        {
            if waits.contains(&mount.copy(&self.planner.names)) {
                self.push(Job::Mount(mount));
            }
        }
        self.settle(job, work)
    }
}
