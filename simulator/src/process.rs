//! The real syncer, with clients whose requests come to the simulator.

use std::{
    future::{pending, poll_fn},
    io,
    pin::pin,
    time::Duration,
};

use http::Response;
use pod_syncer::{NodeMode, Options, Syncer};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tower::BoxError;

use crate::{
    server::Request,
    wire::{self, Body},
    world::{CLUSTER, HOST_NAMESPACE, Side},
};

/// Both `--node-linger` and `--test-node-grace`.
pub(crate) const NODE_GRACE: Duration = Duration::from_secs(10);

/// A syncer that never waits would stop the paused clock, and the story with it.
const MOST_POLLS: u32 = 200_000;

/// A request that waits for its reply. Dropping it breaks the connection.
pub(crate) struct Call {
    pub side: Side,
    pub request: Request,
    pub reply: oneshot::Sender<Response<Body>>,
}

/// Dropping it is `kill -9`.
pub(crate) struct Process {
    pub calls: mpsc::UnboundedReceiver<Call>,
    task: JoinHandle<()>,
}

impl Process {
    pub fn start(node_mode: NodeMode) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let mut options = Options::default();
        options.node_mode = node_mode;
        options.node_linger = NODE_GRACE;
        options.test_node_grace = NODE_GRACE;
        let [host, tenant] = [Side::Host, Side::Virtual].map(|side| client(side, sender.clone()));
        let syncer = Syncer::builder(host, tenant, CLUSTER, HOST_NAMESPACE)
            .options(options)
            .build();
        let syncer = syncer.expect("the simulator's options are valid");
        let task = tokio::spawn(async move {
            let (mut run, mut polls) = (pin!(syncer.run(pending())), 0);
            poll_fn(|context| {
                polls += 1;
                assert!(polls < MOST_POLLS, "the syncer spins");
                run.as_mut().poll(context)
            })
            .await;
        });
        Self { calls, task }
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

fn client(side: Side, calls: mpsc::UnboundedSender<Call>) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let calls = calls.clone();
        async move {
            let request = wire::read(request).await?;
            let (reply, replied) = oneshot::channel();
            // If nobody listens, the call is dropped and so is its reply.
            let _ = calls.send(Call {
                side,
                request,
                reply,
            });
            replied
                .await
                .map_err(|_| BoxError::from(io::Error::from(io::ErrorKind::ConnectionReset)))
        }
    });
    kube::Client::new(service, "default")
}
