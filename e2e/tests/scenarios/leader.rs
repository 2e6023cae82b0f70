//! With `--leader-elect` there is one writer at a time.

use std::sync::Arc;
use std::time::Duration;

use e2e::object::text;
use e2e::{Permissions, Request, Stage, Syncer, eventually};
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::{Value, json};

const LEADER: &str = "pod_syncer_leader";

/// Two replicas. The standby is another user, so that the audit logs tell them apart.
struct Replicas {
    stage: Arc<Stage>,
    leader: Arc<Syncer>,
    standby: Arc<Syncer>,
}

impl Replicas {
    async fn with_lease(duration: &str) -> Self {
        let stage = Stage::exclusive().await;
        stage.grant(&Permissions::least().with_leases()).await;
        let flags = ["--leader-elect", "--lease-duration", duration];
        let leader = stage.launch().flags(&flags).start().await;
        leader.shows(LEADER, true).await;

        let mut launch = stage.launch().flags(&flags);
        [launch.host, launch.tenant] = [stage.host(), stage.virtual_cluster()].map(|plane| {
            plane.certified_user(
                stage.host_namespace(),
                "system:masters",
                Duration::from_secs(3600),
            )
        });
        let standby = launch.start().await;
        Self {
            stage,
            leader,
            standby,
        }
    }

    fn standby_requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let is_wanted =
            |request: &Request| request.user == self.stage.host_namespace() && wanted(request);
        [self.stage.host(), self.stage.virtual_cluster()]
            .map(|plane| plane.audit().requests(is_wanted))
            .concat()
    }

    fn leader_work(&self) -> Vec<Request> {
        self.stage.writes().into_iter().filter(is_work).collect()
    }

    async fn lease(&self) -> Value {
        let namespace = self.stage.host_namespace();
        let path =
            format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/pod-syncer-vc");
        self.stage.host().get(&path).await["spec"].take()
    }
}

fn is_work(request: &Request) -> bool {
    request.is_write() && request.resource != "leases" && !request.writes_summary()
}

#[tokio::test]
async fn a_warm_standby_writes_nothing_until_a_clean_stop_hands_over() {
    // Longer than a test waits for anything, so the hand-over is not the Lease's end.
    let replicas = Replicas::with_lease("5m").await;
    let tenant = replicas.stage.tenant().await;
    let first = tenant.running_pod("first").await;
    tenant.comes_to_rest().await;
    assert!(replicas.standby_requests(Request::is_write).is_empty());
    // A new leader may search the host's history for a pod that came during the hand-over.
    let is_search = |it: &Request| {
        ["fieldSelector=metadata", "resourceVersionMatch=Exact"]
            .iter()
            .any(|part| it.uri.contains(part))
    };
    let is_list = |it: &Request| it.verb == "list" && it.resource == "pods" && !is_search(it);
    let lists = || replicas.standby_requests(is_list).len();
    let lists_as_standby = lists();

    assert_eq!(replicas.leader.stop().await.code(), Some(0));

    replicas.standby.shows(LEADER, true).await;
    tenant.running_pod("second").await;
    first.exit(0).await;
    first.finishes().await;
    assert!(lists_as_standby >= 2);
    assert_eq!(lists(), lists_as_standby);
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_before_its_lease_ends() {
    let replicas = Replicas::with_lease("12s").await;
    let tenant = replicas.stage.tenant().await;
    let pod = tenant.running_pod("web").await;
    let holder = replicas.lease().await["holderIdentity"].take();

    replicas.stage.grant(&Permissions::least()).await;

    // Whoever believes that it leads always has something to write.
    let (mut edits, mut last_renewal) = (0, Value::Null);
    eventually("the standby has taken over", async || {
        for _ in 0..5 {
            edits += 1;
            pod.edit(json!({"metadata": {"labels": {"edit": edits.to_string()}}}))
                .await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let mut lease = replicas.lease().await;
        if lease["holderIdentity"] == holder {
            last_renewal = lease["renewTime"].take();
        }
        replicas.standby_requests(is_work).pop()
    })
    .await;

    let renewed: Timestamp = text(&last_renewal).parse().unwrap();
    let end = renewed + Duration::from_secs(12);
    let last = replicas.leader_work().pop().unwrap();
    assert!(last.at < end, "the Lease ended at {end}: {last}");
    for write in replicas.standby_requests(is_work) {
        assert!(write.at >= end, "the Lease ended at {end}: {write}");
    }
    replicas.leader.shows(LEADER, false).await;
}

#[tokio::test]
async fn a_leader_that_wakes_after_its_lease_ended_writes_nothing() {
    let replicas = Replicas::with_lease("8s").await;
    let tenant = replicas.stage.tenant().await;
    let first = tenant.running_pod("first").await;
    tenant.comes_to_rest().await;
    let work_before = replicas.leader_work().len();

    replicas.leader.process().signal(Signal::STOP);
    first.exit(0).await;
    tenant.running_pod("second").await;
    first.finishes().await;
    replicas.leader.process().signal(Signal::CONT);

    replicas.leader.shows(LEADER, false).await;
    tenant.running_pod("third").await;
    assert_eq!(replicas.leader_work().len(), work_before);
}
