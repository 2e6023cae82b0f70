//! Crash-only: `kill -9` at any moment ends in the same state as no kill.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use e2e::object::{holds, is_terminal, is_terminating, name, path, phase, text, uid};
use e2e::{PATIENCE, Stage, Tenant, eventually, eventually_within};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::wire::Wire;

const KILLS: usize = 50;
const PODS_A_JOB: usize = 4;
/// A Job waits twice as long after each failure in a row, ignored or not.
const MOST_DISRUPTIONS_A_JOB: usize = 2;
/// Fixes the choices. The timing is the machine's, so each run is another.
const SEED: u64 = 7;

#[derive(Clone, Copy, Debug)]
enum Fate {
    Succeeds,
    IsEvicted,
    Vanishes,
    SucceedsAndVanishes,
}

/// Gives each running host pod one fate.
struct Fates {
    tenant: Tenant,
    rng: Rng,
    dealt: HashSet<String>,
    disruptions: HashMap<String, usize>,
}

impl Fates {
    async fn deal(&mut self, disruptive: bool) {
        let (tenant, mut hands) = (self.tenant.clone(), Vec::new());
        // The record may be behind, but a pod's state is ours alone to end.
        for change in tenant.host_history().changes() {
            let pod = &change.object;
            if phase(pod) == "Running" && self.dealt.insert(uid(pod).into()) {
                hands.push((path(pod), self.draw(pod, disruptive)));
            }
        }
        let (host, kubelet) = (tenant.host(), tenant.stage().kubelet());
        join_all(hands.iter().map(async |(path, fate)| {
            if matches!(fate, Fate::Succeeds | Fate::SucceedsAndVanishes) {
                kubelet.exit(path, 0).await;
            }
            match fate {
                Fate::Succeeds => {}
                Fate::IsEvicted => host.evict(path).await,
                _ => drop(host.delete_with_grace(path, 0).await),
            }
        }))
        .await;
    }

    fn draw(&mut self, pod: &Value, disruptive: bool) -> Fate {
        let job = name(pod).split('-').next().unwrap();
        let so_far = self.disruptions.entry(job.into()).or_default();
        let fate = match self.rng.u8(..10) {
            _ if !disruptive || *so_far == MOST_DISRUPTIONS_A_JOB => return Fate::Succeeds,
            0 | 1 => Fate::IsEvicted,
            2 => Fate::Vanishes,
            3 => Fate::SucceedsAndVanishes,
            _ => return Fate::Succeeds,
        };
        *so_far += 1;
        fate
    }
}

/// Rings when the syncer has sent that many more writes, to either side.
fn alarm_after(writes: i32, wire: &Wire) -> Arc<Notify> {
    let (alarm, left) = (Arc::new(Notify::new()), Arc::new(AtomicI32::new(writes)));
    for proxy in wire.both() {
        let (alarm, left) = (alarm.clone(), left.clone());
        proxy.inject(move |call| {
            if call.is_write() && left.fetch_sub(1, Ordering::Relaxed) == 1 {
                alarm.notify_one();
            }
            None
        });
    }
    alarm
}

#[tokio::test]
async fn fifty_kills_while_two_hundred_job_pods_run_finish_and_are_evicted() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let mut rng = Rng::with_seed(SEED);
    let mut fates = Fates {
        tenant: tenant.clone(),
        rng: rng.fork(),
        dealt: HashSet::new(),
        disruptions: HashMap::new(),
    };
    let ignore = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let spec = json!({"spec": {
        "completions": PODS_A_JOB,
        "parallelism": PODS_A_JOB,
        "podFailurePolicy": {"rules": [ignore]},
    }});

    let (mut jobs, mut amid_writes) = (Vec::new(), 0);
    for n in 0..KILLS {
        jobs.push(tenant.job_with(&format!("job{n}"), spec.clone()).await);
        let alarm = alarm_after(rng.i32(1..50), &wire);
        let (idle, late) = (rng.u64(..1500), rng.u64(..10));
        let kill = async {
            tokio::select! {
                () = alarm.notified() => amid_writes += 1,
                // There may be fewer writes to make.
                () = async {
                    syncer.ready().await;
                    tokio::time::sleep(Duration::from_millis(idle)).await;
                } => {}
            }
            tokio::time::sleep(Duration::from_millis(late)).await;
            syncer.kill();
        };
        tokio::join!(kill, fates.deal(true));
        syncer.respawn(&[]);
    }
    wire.heal();
    let disruptions: usize = fates.disruptions.values().sum();
    println!("{amid_writes} of {KILLS} kills came right after a write; {disruptions} disruptions");
    assert!(amid_writes > 0 && disruptions > 0);

    let all_jobs = format!("/apis/batch/v1/namespaces/{}/jobs", tenant.namespace());
    eventually_within(3 * PATIENCE, "every Job has ended", async || {
        fates.deal(false).await;
        let ended = |job: &Value| holds(job, "Complete") || holds(job, "Failed");
        let jobs = tenant.api().list(&all_jobs).await;
        jobs.iter().all(ended).then_some(())
    })
    .await;
    for job in &jobs {
        assert_eq!(job.succeeds().await["status"]["succeeded"], PODS_A_JOB);
    }
    assert_each_had_its_last_word(&tenant);

    tenant.api().delete(&all_jobs).await;
    nothing_is_left(&tenant).await;
    tenant.comes_to_rest().await;
    assert_none_ran_again_once_mirrored(&tenant);
}

fn assert_each_had_its_last_word(tenant: &Tenant) {
    for change in tenant.history().changes() {
        let pod = &change.object;
        assert!(!change.deleted || is_terminal(pod), "no last word: {pod}");
    }
}

/// A pod's mark names the host pod that it was mirrored from, which must be its last.
fn assert_none_ran_again_once_mirrored(tenant: &Tenant) {
    let mut last_host_pods = BTreeMap::new();
    for change in tenant.host_history().changes() {
        let annotations = &change.object["metadata"]["annotations"];
        let source = text(&annotations["vcluster.loft.sh/object-uid"]).to_owned();
        last_host_pods.insert(source, uid(&change.object).to_owned());
    }
    assert!(last_host_pods.len() >= KILLS * PODS_A_JOB);
    let mirrored = |pod: &Value| pod["spec"]["nodeName"].is_string() && !is_terminating(pod);
    for pod in tenant.history().states(mirrored) {
        assert_eq!(
            pod["metadata"]["annotations"]["pod-syncer/mirrored"],
            format!("{}/{}", uid(&pod), last_host_pods[uid(&pod)]),
            "{} ran again",
            name(&pod)
        );
    }
}

async fn nothing_is_left(tenant: &Tenant) {
    let ours = format!("?labelSelector=pod-syncer/owner={}", Stage::NAME);
    let stage = tenant.stage();
    for (plane, path) in [
        (tenant.api(), tenant.path("pods")),
        (tenant.host(), stage.host_path("pods")),
        (tenant.host(), stage.host_path("secrets") + &ours),
        (tenant.host(), stage.host_path("configmaps") + &ours),
    ] {
        eventually(&format!("{path} is empty"), async || {
            plane.list(&path).await.is_empty().then_some(())
        })
        .await;
    }
}
