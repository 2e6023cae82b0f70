//! Elects one replica to write, through a Lease in the host namespace.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use super::{Owner, health::Health, queue::Operation};
use crate::{
    Action, Permission, Planner, Purpose,
    api::{Address, Resource, Side},
    client::{Backoff, Clients, RequestError, SERVER_WRITE_TIMEOUT, serialized},
    plan::Write,
};

/// A standby reads the Lease this often, which bounds the time of a handover.
const POLL: Duration = Duration::from_millis(500);

/// Names the operation that takes or renews the Lease.
pub(super) const ELECT: &str = "elect";

/// Says who leads, as seen by a replica that cannot write.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leader {
    Another,
    NoOther,
    /// The Lease cannot be read.
    Unknown,
}

/// Distinguishes one period of leadership from the next.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct TermId(u64);

#[derive(Clone, Copy, Default)]
struct Leadership {
    term: TermId,
    until: Option<Instant>,
    /// Until this time, a write of an earlier leader may still be stored.
    late_writes_until: Option<Instant>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    #[serde(skip_serializing_if = "String::is_empty")]
    holder_identity: String,
    lease_duration_seconds: u32,
    acquire_time: Option<String>,
    renew_time: Option<String>,
    lease_transitions: Option<u32>,
}

/// Records when the Lease last changed, so that its expiry is measured on the local clock alone.
struct Observed {
    resource_version: u64,
    at: Instant,
}

pub(super) struct LeaderElection {
    lease: Address,
    duration: Duration,
    /// The identity is unique to this process, so a restart in the same pod gets a new one.
    identity: String,
    leadership: Mutex<Leadership>,
    observed: Mutex<Option<Observed>>,
    clients: Arc<Clients>,
    health: Arc<Health>,
    owner: Arc<Owner>,
}

impl LeaderElection {
    /// Returns `None` if this process needs no Lease.
    pub fn new(
        planner: &Planner,
        clients: Arc<Clients>,
        health: Arc<Health>,
        owner: Arc<Owner>,
    ) -> Option<Self> {
        let options = &planner.options;
        (options.leader_elect && !options.dry_run).then(|| Self {
            lease: Address::on_host(Resource::LEASE, &planner.lease_name()),
            duration: options.lease_duration,
            identity: format!("pod-syncer-{:016x}", fastrand::u64(..)),
            leadership: Mutex::default(),
            observed: Mutex::default(),
            clients,
            health,
            owner,
        })
    }

    pub fn permissions(planner: &Planner) -> Vec<Permission> {
        if !planner.options.leader_elect {
            return Vec::new();
        }
        let on_leases = |verbs| Permission::new(Side::Host, Resource::LEASE, verbs);
        let on_ours = on_leases(&["get", "update"]).for_name(&planner.lease_name());
        vec![on_leases(&["create"]), on_ours]
    }

    /// Returns `None` unless this process is the leader now.
    pub fn term(&self) -> Option<TermId> {
        let Leadership { term, until, .. } = *self.leadership.lock();
        until.filter(|until| Instant::now() < *until).map(|_| term)
    }

    pub fn late_writes_until(&self) -> Option<Instant> {
        self.leadership.lock().late_writes_until
    }

    /// Takes the Lease when it is free and keeps renewing it. Each success notifies `renewed`.
    pub async fn run(&self, renewed: &Notify) -> Infallible {
        let operation = Operation::on(&self.lease, ELECT);
        let mut failures = 0;
        let renewal = self.duration / 5;
        loop {
            // A replica whose writes are held must leave the Lease to a healthy replica.
            self.health.cleared("").await;
            let began = Instant::now();
            let result = timeout(self.duration / 3, self.claim()).await;
            let pause = match result.unwrap_or_else(|_| Err(RequestError::unanswered("timed out")))
            {
                Ok(leads) => {
                    failures = 0;
                    self.health.granted(operation);
                    // The last third of the Lease is left for writes in flight to finish.
                    self.lead_until(leads.then_some(began + self.duration * 2 / 3));
                    if leads {
                        renewed.notify_one();
                    }
                    if leads { renewal } else { POLL.min(renewal) }
                }
                Err(error) => {
                    failures += 1;
                    let leads = self.term().is_some();
                    if !self.health.record_denial(operation, &error) && (leads || failures == 1) {
                        let verb = if leads { "renew" } else { "take" };
                        warn!(why = error.to_string(), "cannot {verb} the Lease");
                    }
                    let pause =
                        Backoff::of_connection(Side::Host).pause(failures, error.retry_after);
                    // A leader has only seconds left, so it retries sooner unless told to wait.
                    let hurries = leads && error.retry_after.is_none();
                    if hurries {
                        pause.min(renewal / 2)
                    } else {
                        pause
                    }
                }
            };
            sleep(pause).await;
        }
    }

    fn lead_until(&self, until: Option<Instant>) {
        let begins = until.is_some() && self.term().is_none();
        let mut leadership = self.leadership.lock();
        leadership.until = until;
        if begins {
            leadership.term.0 += 1;
            info!(identity = self.identity, "became the leader");
        }
    }

    /// Says who leads, without writing the Lease.
    pub async fn leader(&self) -> Leader {
        let Ok((resource_version, lease)) = self.read().await else {
            return Leader::Unknown;
        };
        match self.other_holder_expiry(resource_version, &lease) {
            Some(expiry) if Instant::now() < expiry => Leader::Another,
            _ => Leader::NoOther,
        }
    }

    /// Returns when the Lease that was just read expires, or `None` unless another replica holds it.
    fn other_holder_expiry(&self, resource_version: u64, lease: &LeaseSpec) -> Option<Instant> {
        let mut observed = self.observed.lock();
        observed.take_if(|observed| observed.resource_version != resource_version);
        let observed = observed.get_or_insert_with(|| Observed {
            resource_version,
            at: Instant::now(),
        });
        let holder = &lease.holder_identity;
        (!holder.is_empty() && *holder != self.identity)
            .then(|| observed.at + Duration::from_secs(lease.lease_duration_seconds.into()))
    }

    /// Takes or renews the Lease. Returns false if another replica holds it.
    async fn claim(&self) -> Result<bool, RequestError> {
        let (resource_version, current) = self.read().await?;
        let ours = current.holder_identity == self.identity;
        if let Some(expiry) = self.other_holder_expiry(resource_version, &current) {
            if Instant::now() < expiry {
                return Ok(false);
            }
            // The old leader may be frozen or cut off, so its last requests may still be in flight.
            self.leadership.lock().late_writes_until = Some(expiry + SERVER_WRITE_TIMEOUT);
        }
        let now = Some(format!("{:.6}", self.clients.of(Side::Host).clock.now()));
        let transitions = current
            .lease_transitions
            .map(|count| count.saturating_add((!ours).into()));
        let spec = LeaseSpec {
            holder_identity: self.identity.clone(),
            lease_duration_seconds: self.duration.as_secs_f64().ceil() as u32,
            acquire_time: if ours {
                current.acquire_time
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: transitions.or(Some(0)),
        };
        match self.write(resource_version, &spec).await {
            Err(RequestError { code: 409, .. }) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Releases the Lease, so that a standby takes over at once. A released Lease promises that no write is
    /// in flight, so the Lease is left to expire if one might be.
    pub async fn release(&self, has_writes_in_flight: bool) -> Result<(), RequestError> {
        let led = self.leadership.lock().until.take().is_some();
        let inherited = self
            .late_writes_until()
            .is_some_and(|until| Instant::now() < until);
        if !led || has_writes_in_flight || inherited {
            return Ok(());
        }
        let (resource_version, mut spec) = self.read().await?;
        if std::mem::take(&mut spec.holder_identity) != self.identity {
            return Ok(());
        }
        self.write(resource_version, &spec).await
    }

    /// Returns the Lease's resource version and spec. The version is 0 if there is no Lease.
    async fn read(&self) -> Result<(u64, LeaseSpec), RequestError> {
        let Some(lease) = self.clients.get(&self.lease).await? else {
            return Ok(Default::default());
        };
        let spec = LeaseSpec::deserialize(&lease.value()["spec"]).unwrap_or_default();
        Ok((lease.resource_version, spec))
    }

    async fn write(&self, resource_version: u64, spec: &LeaseSpec) -> Result<(), RequestError> {
        let (address, mut lease) = (
            self.lease.clone(),
            Resource::LEASE.named(self.lease.key.name()),
        );
        lease["spec"] = json!(spec);
        self.owner.own(&mut lease);
        let action = if resource_version == 0 {
            Action::create(address, lease).with_purpose(Purpose::Record)
        } else {
            let current: Value =
                json!({"metadata": {"resourceVersion": resource_version.to_string()}});
            Action::guarded(Purpose::Record, address, Write::Replace, &current, lease)
        };
        let write = self
            .clients
            .of(Side::Host)
            .write(&action, serialized(&action.body));
        write.await.map(drop)
    }
}
