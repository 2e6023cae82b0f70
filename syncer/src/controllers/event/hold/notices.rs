//! Chooses the text of the events about a hold, and the objects that get them.

use jiff::{SignedDuration, Timestamp};

use crate::{
    Action, FailingCheck, Planner,
    api::{
        json::{digest, fingerprint},
        *,
    },
    cluster::pods::{Phase, StoredPod, is_ours, own_host_pod},
    controllers::event::mirror::{event_address, new_own_event},
    object::{
        marks::{self, truncate},
        stored,
    },
    plan::Notice,
    runtime::Context,
};

/// A working syncer handles a pod within this time.
const USUAL_WAIT: SignedDuration = SignedDuration::from_secs(5);
/// The binary gives this name to its check that vcluster's own pod syncer is off.
const VCLUSTER: &str = "vcluster";
const TOKEN_FLAG: &str = "--accept-pairing";

pub(super) struct HoldEvent {
    pub subject: Address,
    pub uid: Option<Box<str>>,
    pub message: String,
}

impl HoldEvent {
    /// Returns a hash that is equal for two events with the same message about the same object.
    pub fn identity(&self) -> u64 {
        fingerprint(&(&self.subject, &self.uid, &self.message))
    }

    /// The event gets no label with the cluster's name, since a wrong kubeconfig may send it elsewhere.
    pub fn create(&self, planner: &Planner, period: i64, now: Timestamp) -> Action {
        let uid = self.uid.as_deref();
        let suffix = digest(&format!("{uid:?} {period} {}", self.message), 16);
        let address = event_address(&self.subject, &format!("held-{suffix}"));
        let mut event = new_own_event(planner, &address, &self.subject, uid, now);
        event.set_type("Warning");
        event.set_reason(Notice::WRITES_HELD);
        event.set_message(truncate(&self.message, 1024));
        event.set_count(1);
        event.set_last_timestamp(now);
        Action::create(address, event.into_json())
    }
}

/// Returns one event for each check. The events are about the pairing record, because vcluster would show the
/// tenant any event about its Service.
pub(super) fn for_operator(
    holds: &[FailingCheck],
    planner: &Planner,
) -> impl Iterator<Item = HoldEvent> {
    holds.iter().map(|hold| HoldEvent {
        subject: Address::on_host(Resource::CONFIG_MAP, &planner.names.record_name()),
        uid: None,
        message: operators_message(hold.name(), hold.reason()),
    })
}

pub(super) fn operators_message(check: &str, reason: &str) -> String {
    // The host's kubeconfig may be the wrong one, so neither the token nor the recorded names are sent.
    let reason = match reason.contains(TOKEN_FLAG) {
        true => {
            "this namespace and the virtual cluster were not paired with each other, as after a lost \
             store or with a wrong kubeconfig. `pod-syncer doctor` says how to go on"
        }
        false => reason,
    };
    let reason = reason.replace(char::is_control, " ");
    format!("pod-syncer holds all writes, since its check {check} fails: {reason}")
}

/// Uses only fixed texts, since a check's reason, and an embedder's name for a check, are for the operator.
pub(super) fn tenants_message(check: &str) -> String {
    let cause = match check {
        "host" => "it cannot reach the host cluster, or lacks a permission there",
        "virtual" => "it cannot watch this cluster",
        "pairing" => "it cannot confirm that this is the cluster which it was set up for",
        "rules" => "its rules do not load",
        "owner" => "this cluster's Service on the host has been deleted",
        VCLUSTER => "vcluster's own pod syncer may still be on",
        _ => "it has been paused",
    };
    format!(
        "pod-syncer starts, updates and removes no pod for now, because {cause}. Ask this cluster's operator."
    )
}

#[derive(Clone, Copy)]
pub(super) struct Hold<'a> {
    pub check: &'a str,
    /// The Lease cannot be read, so another replica may be syncing.
    pub is_leader_unknown: bool,
    /// If this is false, the stored pods may be from a different cluster than the one that now answers.
    pub are_pods_current: bool,
}

/// Returns one event for the whole cluster, and one for each waiting pod.
pub(super) fn for_tenant<'a>(
    hold: Hold<'a>,
    context: &'a Context<'a>,
) -> impl Iterator<Item = HoldEvent> {
    let others_may_sync = hold.is_leader_unknown || hold.check == VCLUSTER;
    let pods = (context.stores.all(Side::Virtual, Resource::POD))
        .filter(move |pod| hold.are_pods_current && is_waiting(pod, others_may_sync, context));
    let mut pods = pods.peekable();
    // Another syncer may be running, and then only a waiting pod shows that nothing is being synced.
    let cluster = (!others_may_sync || pods.peek().is_some()).then(|| {
        let default = Address::in_virtual(Resource::NAMESPACE, Key::named("default"));
        (default, None)
    });
    let pods = pods.map(|pod| {
        let address = Address::in_virtual(Resource::POD, pod.key.clone());
        (address, Some(pod.uid.clone()))
    });
    let message = tenants_message(hold.check);
    (cluster.into_iter().chain(pods)).map(move |(subject, uid)| HoldEvent {
        subject,
        uid,
        message: message.clone(),
    })
}

fn is_waiting(pod: &stored::Object, others_may_sync: bool, context: &Context) -> bool {
    let is_handled = || own_host_pod(pod, context).is_some();
    (pod.phase() == Phase::Pending || pod.is_terminating)
        && !(others_may_sync && is_handled())
        && is_overdue(Pod::of(&pod.without_spec()), others_may_sync, context.now())
        && is_ours(pod, context)
}

/// Says whether a Pending or terminating pod has waited for a syncer for longer than usual. If another syncer
/// may be running, a pod that shows signs of having been handled does not count.
pub(super) fn is_overdue(pod: &Pod, others_may_sync: bool, now: Timestamp) -> bool {
    let metadata = pod.metadata();
    let due = (metadata.deletion_timestamp()).or(metadata.creation_timestamp());
    let scheduled = (pod.status().conditions()).find(PodCondition::TYPE, "PodScheduled");
    let is_handled = pod.annotation(marks::MIRRORED).is_some()
        || scheduled.is_some_and(|condition| condition.status() == "False");
    due.is_some_and(|due| now.duration_since(due) >= USUAL_WAIT) && !(others_may_sync && is_handled)
}
