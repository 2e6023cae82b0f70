//! One writer at a time, by a Lease in the host namespace.

use std::{
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{Engine, failure::Failure, locked};
use crate::{
    Action, Purpose,
    object::{
        address::{Address, Resource},
        json::Json,
    },
    plan::Verb,
};

/// How often a standby looks, and so how long a hand-over takes.
const POLL: Duration = Duration::from_millis(500);

/// Another's Lease is timed by our own clock, from when we saw it change, so no two clocks are compared.
struct Observed {
    version: String,
    at: Instant,
}

/// A name that no other process has, not even a restarted one in the same pod.
pub(super) fn new_identity() -> String {
    format!("pod-syncer-{:016x}", RandomState::new().hash_one(0))
}

impl Engine {
    fn lease(&self) -> Address {
        Address::on_host(Resource::LEASE, &self.names.record_name())
    }

    pub(super) fn is_leader(&self) -> bool {
        !self.elects() || locked(&self.leads_until).is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn elects(&self) -> bool {
        self.options.leader_elect && !self.options.dry_run
    }

    pub(super) async fn campaign(&self) -> Infallible {
        let duration = self.options.lease_duration;
        let mut observed = Observed {
            version: String::new(),
            at: Instant::now(),
        };
        loop {
            // A replica that cannot work must leave the Lease to one that can.
            self.checks.cleared("").await;
            let (began, led) = (Instant::now(), self.is_leader());
            let result = tokio::time::timeout(duration / 3, self.claim(&mut observed))
                .await
                .unwrap_or_else(|_| Err(Failure::unanswered("timed out")));
            match &result {
                Ok(leads) => {
                    // The last third is for writes that are on their way.
                    *locked(&self.leads_until) = leads.then_some(began + duration * 2 / 3);
                    self.checks.granted(&self.lease(), "hold");
                    if *leads && !led {
                        self.begin_writing();
                        info!(identity = self.holder, "became the leader");
                    }
                    self.work_arrived.notify_one();
                }
                Err(failure) if !self.report_denial(&self.lease(), "hold", failure) && led => {
                    warn!(why = failure.to_string(), "cannot renew the Lease")
                }
                Err(_) => {}
            }
            self.metrics.set_leader(self.is_leader());
            sleep(if matches!(result, Ok(true)) {
                duration / 5
            } else {
                POLL.min(duration / 5)
            })
            .await;
        }
    }

    /// Takes or renews the Lease. False if it is another's.
    async fn claim(&self, observed: &mut Observed) -> Result<bool, Failure> {
        let current = self.host.get(&self.lease()).await?;
        let held = &current.as_ref().unwrap_or_default()["spec"];
        let version = current.as_ref().unwrap_or_default()["metadata"]["resourceVersion"].text();
        if observed.version != version {
            *observed = Observed {
                version: version.into(),
                at: Instant::now(),
            };
        }
        let ours = held["holderIdentity"] == self.holder;
        let lasts = Duration::from_secs(held["leaseDurationSeconds"].as_u64().unwrap_or(0));
        if !ours && !held["holderIdentity"].text().is_empty() && observed.at.elapsed() < lasts {
            return Ok(false);
        }
        let now = Value::from(format!("{:.6}", self.host.now()));
        let spec = json!({
            "holderIdentity": self.holder,
            "leaseDurationSeconds": self.options.lease_duration.as_secs_f64().ceil() as u32,
            "acquireTime": if ours { &held["acquireTime"] } else { &now },
            "renewTime": now,
            "leaseTransitions": held["leaseTransitions"].as_u64().map_or(0, |count| count + u64::from(!ours)),
        });
        match self.write_lease(current.as_ref(), spec).await {
            Err(Failure { code: 409, .. }) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Lets a standby take over at once.
    pub(super) async fn resign(&self) -> Result<(), Failure> {
        if locked(&self.leads_until).take().is_none() {
            return Ok(());
        }
        let Some(lease) = self
            .host
            .get(&self.lease())
            .await?
            .filter(|lease| lease["spec"]["holderIdentity"] == self.holder)
        else {
            return Ok(());
        };
        let mut spec = lease["spec"].clone();
        spec.unset("holderIdentity");
        self.write_lease(Some(&lease), spec).await
    }

    async fn write_lease(&self, current: Option<&Value>, spec: Value) -> Result<(), Failure> {
        let address = self.lease();
        let mut lease = Resource::LEASE.named(address.key.name());
        lease.put("spec", spec);
        let action = match current {
            Some(current) => {
                Action::guarded(Purpose::Record, address, Verb::Replace, current, lease)
            }
            None => Action::create(Purpose::Record, address, lease),
        };
        self.host.write(&action).await.map(drop)
    }
}
