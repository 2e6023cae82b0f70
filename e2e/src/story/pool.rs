//! Pairs of control planes that scenarios take turns on, since starting one costs more than most
//! scenarios do.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::object::collection_path;
use crate::{ControlPlane, PATIENCE, Pair, PlaneOptions, eventually_within};

static IDLE: Mutex<Vec<Arc<Pair>>> = Mutex::new(Vec::new());
static POOLED: Semaphore = Semaphore::const_new(2);
static OWN: Semaphore = Semaphore::const_new(2);

/// The use of a pair. The number of loans is bounded, for the machine's sake.
pub(super) struct Loan {
    pub pair: Arc<Pair>,
    reusable: bool,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Loan {
    /// A pair of this run's versions, cleared of an earlier scenario's pods and nodes.
    pub async fn pooled() -> Result<Self> {
        let _turn = Some(POOLED.acquire().await?);
        let idle = IDLE.lock().unwrap().pop();
        let pair = match idle {
            Some(pair) => {
                tokio::try_join!(clear(&pair.host), clear(&pair.tenant))?;
                pair
            }
            None => Arc::new(Pair::of_this_run().await?),
        };
        Ok(Self {
            pair,
            reusable: true,
            _turn,
        })
    }

    /// A new pair, which ends with the loan.
    pub async fn own(host: PlaneOptions, tenant: PlaneOptions) -> Result<Self> {
        let _turn = Some(OWN.acquire().await?);
        Ok(Self {
            pair: Arc::new(Pair::start(host, tenant).await?),
            reusable: false,
            _turn,
        })
    }

    /// A pair that was started elsewhere.
    pub fn of(pair: Arc<Pair>) -> Self {
        Self {
            pair,
            reusable: false,
            _turn: None,
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A failed scenario may have left anything behind.
        if self.reusable && !std::thread::panicking() {
            IDLE.lock().unwrap().push(self.pair.clone());
        }
    }
}

/// Owners come before what they own.
const CLEARED: &[&str] = &[
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
    "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicybindings",
    "/apis/batch/v1/jobs",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/daemonsets",
    "/apis/apps/v1/statefulsets",
    "/api/v1/pods",
    "/apis/storage.k8s.io/v1/csinodes",
    "/api/v1/nodes",
];

async fn clear(plane: &ControlPlane) -> Result<()> {
    plane.start_api_server().await?;
    plane
        .delete("/api/v1/namespaces/kube-system/configmaps/pod-syncer")
        .await;
    let what = "an earlier scenario's objects are gone (has one a finalizer?)";
    eventually_within(3 * PATIENCE, what, async || {
        let mut clean = true;
        for path in CLEARED {
            // An older server lacks some of them.
            if plane.find(&format!("{path}?limit=1")).await.is_none() {
                continue;
            }
            let objects = plane.list(path).await;
            let collections: BTreeSet<_> = objects.iter().map(collection_path).collect();
            for collection in collections {
                clean = false;
                let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
                // A server gives up on thousands of pods after a minute. The next round takes the rest.
                if let Err(refusal) = plane.try_delete(&collection, &options).await {
                    assert!([404, 504].contains(&refusal.code), "{refusal}");
                }
            }
        }
        clean.then_some(())
    })
    .await;
    Ok(())
}
