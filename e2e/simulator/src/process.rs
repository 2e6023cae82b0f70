//! This module runs the real syncer, with clients whose requests go to the simulator.

use std::{
    future::poll_fn,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::Duration,
};

use futures::{StreamExt, task::AtomicWaker};
use http::Response;
use pod_syncer::{Handle, Options, Scheduler, ServiceType, SyncedKind, Syncer};
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, timeout_at},
};
use tower::BoxError;

use crate::{
    actors::{CLASS, DEVICE_CLASS, LISTED_RANGE},
    schedule::{Fate, Setting},
    server::{Request, Review},
    wire::{self, Body},
    world::{CLUSTER, HOST_NAMESPACE, Side},
};

/// The syncer gets this duration for both `--node-linger` and `--test-node-grace`.
pub(crate) const NODE_GRACE: Duration = Duration::from_secs(10);
pub(crate) const LEASE_DURATION: Duration = Duration::from_secs(15);

/// Polls are limited because a syncer that never waits would stop the paused clock, and the
/// schedule would never end.
const MAX_POLLS: u32 = 200_000;

const NOT_READY_RULE: &str = "
version: 1
rules:
  - name: tolerate-not-ready
    kind: Pod
    to: host
    add: {path: spec.tolerations, value: {key: node.kubernetes.io/not-ready, operator: Exists}}
";

/// A server waits this long for a webhook, and then refuses the request.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);

tokio::task_local! {
    /// This is set while the syncer answers the webhook, so that its requests can be told apart.
    static IS_ADMITTING: ();
}

/// Processes are numbered in the order in which they start.
pub(crate) type Pid = usize;

/// A call is a request that waits for its reply. Dropping it breaks the connection.
pub(crate) struct Call {
    pub pid: Pid,
    pub side: Side,
    pub request: Request,
    pub wants_metadata: bool,
    /// The syncer makes the request in order to answer the webhook.
    pub is_for_admission: bool,
    pub reply: oneshot::Sender<Response<Body>>,
}

/// A process sends the simulator one of these messages.
pub(crate) enum Output {
    Call(Call),
    /// The process has given the webhook's answer, which is null if it gave none in time.
    Answer(Pid, Review, Fate, Value),
    /// The process has finished a graceful shutdown.
    Exit(Pid),
}

/// A process is one running syncer. Dropping it acts as `kill -9`.
pub(crate) struct Process {
    pub pid: Pid,
    task: JoinHandle<()>,
    stop: Option<oneshot::Sender<()>>,
    freezer: Arc<Freezer>,
    reviews: futures::channel::mpsc::UnboundedSender<(Review, Fate, Instant)>,
}

#[derive(Default)]
struct Freezer {
    is_frozen: AtomicBool,
    thawed: AtomicWaker,
}

impl Process {
    pub fn start(pid: Pid, setting: Setting, output: mpsc::UnboundedSender<Output>) -> Self {
        let mut options = Options::default();
        options.node_mode = setting.node_mode;
        options.node_linger = NODE_GRACE;
        options.test_node_grace = NODE_GRACE;
        // Node Leases are switched off, since no simulated controller reads them.
        options.node_lease_interval = Duration::ZERO;
        if setting.virtual_scheduler {
            options.scheduler = Scheduler::Virtual;
        }
        options.leader_elect = setting.leader_elect;
        options.lease_duration = LEASE_DURATION;
        options.no_wait_for_dns = !setting.wait_for_dns;
        options.no_wait_for_api = !setting.wait_for_dns;
        // Pod Security is switched off because the simulator is built without `cel`. None of its
        // pods would break a standard.
        options.pod_security = Some(pod_syncer::PodSecurity::Privileged);
        let listed = vec![LISTED_RANGE.parse().expect("it is a range")];
        if setting.syncs_policies {
            (options.sync).extend([SyncedKind::NetworkPolicies, SyncedKind::DisruptionBudgets]);
            options.allow_network_range.clone_from(&listed);
        }
        if setting.syncs_resource_claims {
            options.sync.push(SyncedKind::ResourceClaims);
            options.allow_device_class = vec![DEVICE_CLASS.into()];
        }
        if setting.syncs_services {
            options.sync.push(SyncedKind::Services);
            options.tls_listen = Some(([203, 0, 113, 1], 10250).into());
            options.allow_service_type = vec![ServiceType::NodePort, ServiceType::LoadBalancer];
            options.allow_endpoint_range = listed;
        }
        if setting.syncs_claims {
            options.sync.push(SyncedKind::Claims);
            options.allow_storage_class = vec![CLASS.into()];
        }
        let [host, tenant] =
            [Side::Host, Side::Virtual].map(|side| client(pid, side, output.clone()));
        let mut builder = Syncer::builder(host.clone(), tenant, CLUSTER, HOST_NAMESPACE);
        if setting.pinged {
            builder = builder.pinging_host_client(host);
        }
        if setting.has(|it| it.not_ready_rule) {
            let rules = pod_syncer::builtin_rules().with("not-ready.yaml", NOT_READY_RULE);
            builder = builder.rules(rules.expect("the simulator's rule is valid"));
        }
        let syncer = builder
            .options(options)
            .build_without_port()
            .expect("the simulator's options are valid");
        let (stop, stopped) = oneshot::channel();
        let freezer = Arc::new(Freezer::default());
        let own = freezer.clone();
        let (reviews, arriving) = futures::channel::mpsc::unbounded();
        let task = tokio::spawn(async move {
            let handle = syncer.handle();
            let webhook = arriving.for_each_concurrent(None, async |(review, fate, deadline)| {
                let answer = answer(&handle, &review, deadline).await;
                let _ = output.send(Output::Answer(pid, review, fate, answer));
            });
            let run = async {
                tokio::select! {
                    biased;
                    () = syncer.run(async { drop(stopped.await) }) => {}
                    () = webhook => {}
                }
            };
            let (mut run, mut polls) = (pin!(run), 0);
            poll_fn(|context| {
                if own.is_frozen.load(Ordering::Relaxed) {
                    own.thawed.register(context.waker());
                    return Poll::Pending;
                }
                polls += 1;
                assert!(polls < MAX_POLLS, "the syncer spins");
                run.as_mut().poll(context)
            })
            .await;
            // The send fails if the schedule is already over, which does not matter.
            let _ = output.send(Output::Exit(pid));
        });
        Self {
            pid,
            task,
            stop: Some(stop),
            freezer,
            reviews,
        }
    }

    /// Calls the process's webhook. If the process ends first, the request is refused.
    pub fn review(&self, review: Review, fate: Fate) {
        let _ = (self.reviews).unbounded_send((review, fate, Instant::now() + WEBHOOK_TIMEOUT));
    }

    /// Asks the process to shut down, as `SIGTERM` does.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_none()
    }

    /// Freezes or resumes the process, as `SIGSTOP` and `SIGCONT` do. Its clock keeps running.
    pub fn freeze(&self, frozen: bool) {
        self.freezer.is_frozen.store(frozen, Ordering::Relaxed);
        self.freezer.thawed.wake();
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(handle: &Handle, review: &Review, deadline: Instant) -> Value {
    let token = review.url.rsplit('/').next().unwrap_or_default();
    let body = review.body.to_string();
    let admit = IS_ADMITTING.scope((), handle.admit(token, body.as_bytes()));
    let answer = timeout_at(deadline, admit).await.ok().flatten();
    // A frozen process finds the answer ready when it wakes, long after the server has hung up.
    answer
        .filter(|_| Instant::now() <= deadline)
        .unwrap_or_default()
}

fn client(pid: Pid, side: Side, output: mpsc::UnboundedSender<Output>) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let output = output.clone();
        async move {
            let wants_metadata = wire::wants_metadata(request.headers());
            let request = wire::read(request).await?;
            let (reply, replied) = oneshot::channel();
            // If the simulator no longer listens, the call is dropped, and the client sees a broken
            // connection.
            let _ = output.send(Output::Call(Call {
                pid,
                side,
                request,
                wants_metadata,
                is_for_admission: IS_ADMITTING.try_with(|()| ()).is_ok(),
                reply,
            }));
            replied
                .await
                .map_err(|_| BoxError::from(io::Error::from(io::ErrorKind::ConnectionReset)))
        }
    });
    kube::Client::new(service, "default")
}
