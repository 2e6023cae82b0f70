//! This module gives unit tests one in-memory API server on a paused clock, with no actors and no
//! oracle.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use http::{Response, header::RETRY_AFTER};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tower::BoxError;

use crate::{
    server::{EPOCH, Reply, Request, Route, Server, Watch},
    wire::{self, Body, Events},
    world::Side,
};

/// An interception says what happens to a request instead of being served at once.
#[derive(Clone, Debug)]
pub enum Interception {
    /// The request gets this answer, and the server never sees it.
    Answer {
        /// This is the reply's HTTP status.
        code: u16,
        /// This is the reply's body.
        body: Value,
        /// This is the value of the `Retry-After` header, in seconds.
        retry_after: Option<u32>,
    },
    /// The request is served this much later, even if its client has given up by then.
    Delay(Duration),
}

type Interceptor = Arc<dyn Fn(&Request) -> Option<Interception> + Send + Sync>;

/// A cluster is an API server that follows Tokio's clock. Its clones share one server.
#[derive(Clone)]
pub struct Cluster {
    state: Arc<Mutex<State>>,
    /// This says whether watches are stalled. It is also sent again after each request, to wake the
    /// watches.
    stalled: watch::Sender<bool>,
    began: Instant,
}

struct State {
    server: Server,
    requests: Vec<Request>,
    interceptor: Interceptor,
}

impl Cluster {
    /// Creates a server of Kubernetes 1.`minor` that holds nothing, not even a namespace.
    pub fn new(side: Side, minor: u32) -> Self {
        let state = State {
            server: Server::on(side, minor),
            requests: Vec::new(),
            interceptor: Arc::new(|_| None),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            stalled: watch::Sender::new(false),
            began: Instant::now(),
        }
    }

    /// Returns a client whose requests are answered at once, and whose watches are live.
    pub fn client(&self) -> kube::Client {
        let cluster = self.clone();
        let service = tower::service_fn(move |request| {
            let cluster = cluster.clone();
            async move { cluster.receive(wire::read(request).await?).await }
        });
        kube::Client::new(service, "default")
    }

    /// Answers the test's own request, which is neither intercepted nor recorded.
    pub fn handle(&self, request: &Request) -> Reply {
        let reply = self.state().server.handle(request);
        self.stalled.send_modify(|_| {});
        reply
    }

    /// Returns the requests that clients have sent, in order, including the intercepted ones.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// Passes each later request of a client to `interceptor`, which replaces any earlier
    /// interceptor.
    pub fn intercept(
        &self,
        interceptor: impl Fn(&Request) -> Option<Interception> + Send + Sync + 'static,
    ) {
        self.state().interceptor = Arc::new(interceptor);
    }

    /// Starts or ends a stall. Stalled watches stay open and send nothing, and catch up when the
    /// stall ends.
    pub fn stall_watches(&self, stalled: bool) {
        self.stalled.send_replace(stalled);
    }

    fn now(&self) -> i64 {
        EPOCH + self.began.elapsed().as_secs().cast_signed()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().expect("the server has not panicked");
        state.server.now = self.now();
        state
    }

    async fn receive(self, request: Request) -> Result<Response<Body>, BoxError> {
        self.state().requests.push(request.clone());
        // The lock is released before the interceptor runs, so that it can use the cluster.
        let interceptor = self.state().interceptor.clone();
        match interceptor(&request) {
            None => Ok(self.serve(&request)),
            Some(Interception::Delay(delay)) => Ok(tokio::spawn(async move {
                sleep(delay).await;
                self.serve(&request)
            })
            .await?),
            Some(Interception::Answer {
                code,
                body,
                retry_after,
            }) => {
                let mut response = wire::whole(&Reply::new(code, body), false, self.now());
                match retry_after {
                    Some(seconds) => response.headers_mut().insert(RETRY_AFTER, seconds.into()),
                    None => response.headers_mut().remove(RETRY_AFTER),
                };
                Ok(response)
            }
        }
    }

    fn serve(&self, request: &Request) -> Response<Body> {
        let Some(timeout) = Route::watch_timeout(&request.path) else {
            return wire::whole(&self.handle(request), false, self.now());
        };
        let (events, response) = Events::open(self.now());
        match self.state().server.watch(&request.path) {
            Ok(position) => drop(tokio::spawn(self.clone().follow(
                position,
                events,
                Instant::now() + timeout,
            ))),
            Err(too_old) => drop(events.send("ERROR", &too_old.body)),
        }
        response
    }

    async fn follow(self, mut position: Watch, events: Events, ends: Instant) {
        let mut stalled = self.stalled.subscribe();
        while stalled.wait_for(|stalled| !stalled).await.is_ok() && !events.is_closed() {
            while let Some((kind, object)) = position.next(&self.state().server) {
                events.send(kind, &object);
            }
            if Instant::now() >= ends {
                events.send("BOOKMARK", &position.bookmark());
                return;
            }
            // The loop must run again after a change and after the timeout, so the result does not
            // matter.
            let _ = timeout_at(ends, stalled.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{AsyncBufReadExt, StreamExt};
    use serde_json::json;
    use tokio::time::timeout;

    use super::*;
    use crate::server::Verb;

    const WIDGETS: &str = "/apis/example.com/v1/widgets";
    const MINUTE: Duration = Duration::from_secs(60);

    fn get(path: &str) -> http::Request<Vec<u8>> {
        http::Request::get(path).body(Vec::new()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_shows_writes_unless_it_is_stalled() {
        let cluster = Cluster::new(Side::Host, 34);
        let watch = get(&format!("{WIDGETS}?watch=true&resourceVersion=0"));
        let mut lines = Box::pin(
            cluster
                .client()
                .request_stream(watch)
                .await
                .unwrap()
                .lines(),
        );
        for (name, stalled) in [("first", false), ("second", true)] {
            cluster.stall_watches(stalled);
            cluster.handle(&Request::new(
                Verb::Post,
                WIDGETS,
                json!({"metadata": {"name": name}}),
            ));
            if stalled {
                assert!(timeout(MINUTE, lines.next()).await.is_err());
                cluster.stall_watches(false);
            }
            let line = timeout(MINUTE, lines.next()).await.unwrap();
            assert!(line.unwrap().unwrap().contains(name));
        }
        assert_eq!(cluster.requests().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_are_answered_or_delayed() {
        let cluster = Cluster::new(Side::Host, 34);
        let client = cluster.client();
        cluster.intercept(|_| {
            Some(Interception::Answer {
                code: 503,
                body: json!({}),
                retry_after: Some(7),
            })
        });
        let response = client.send(get(WIDGETS).map(Into::into)).await.unwrap();
        assert_eq!(response.status(), 503);
        assert_eq!(response.headers()[RETRY_AFTER], "7");

        cluster.intercept(|_| Some(Interception::Delay(MINUTE)));
        let began = Instant::now();
        let list: Value = client.request(get(WIDGETS)).await.unwrap();
        assert_eq!(list["kind"], "WidgetList");
        assert!(began.elapsed() >= MINUTE);
    }
}
