//! Accepts connections, and limits their number and their time until a caller has shown its right.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    io,
    net::IpAddr,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::yield_now,
    time::{Instant, sleep, sleep_until},
};
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use super::{
    CHECK, Server,
    certificate::Certificate,
    streams::{Pipe, Slot},
    tls,
};

/// This many connections may be open besides the streams.
const MOST_CONNECTIONS: usize = 256;
/// A request's head must fit in this. It also limits what waits in memory for a slow reader.
const BUFFER: usize = 64 << 10;
/// A stranger has this long for the handshake and the head of its request.
const STRANGER_TIME: Duration = Duration::from_secs(10);
/// A request that is not a stream has this long for its reply. An API server gives a webhook 30 s at most.
const REQUEST_TIME: Duration = Duration::from_secs(40);
/// An API server closes its idle connections after 90 s. If we did so first, it could lose a request.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// A connection is not closed to make room before this age, so that a burst does not close its own handshakes.
const LEAST_AGE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);
/// The first byte of a TLS connection is this.
const HANDSHAKE: u8 = 0x16;

#[derive(Clone, Copy)]
struct State {
    /// A stream has no deadline.
    deadline: Option<Instant>,
    /// Since then the connection has not served a known caller, so it may be closed to make room.
    spare_since: Option<Instant>,
}

pub(super) struct Connection {
    client: IpAddr,
    chain: OnceLock<Vec<CertificateDer<'static>>>,
    state: watch::Sender<State>,
    slot: OnceLock<Slot>,
    pipe: Mutex<Option<Pipe>>,
}

impl Connection {
    fn new(client: IpAddr) -> Self {
        let now = Instant::now();
        let state = State {
            deadline: Some(now + STRANGER_TIME),
            spare_since: Some(now),
        };
        Self {
            client,
            chain: OnceLock::new(),
            state: watch::Sender::new(state),
            slot: OnceLock::new(),
            pipe: Mutex::default(),
        }
    }

    /// Returns the client's certificates, which are not yet verified.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        self.chain.get().map_or(&[], Vec::as_slice)
    }

    /// Gives a request time for the check of its caller, which is ours to wait for.
    fn begin_request(&self) {
        self.set(Some(REQUEST_TIME), Some(Instant::now()));
    }

    /// Keeps the connection from being closed to make room, since its caller has the right to a reply.
    pub fn trust(&self) {
        self.set(Some(REQUEST_TIME), None);
    }

    /// Keeps the connection for the caller's next request.
    pub fn idle(&self) {
        self.set(Some(IDLE_TIME), Some(Instant::now()));
    }

    /// Keeps the slot for as long as the connection lasts. The pipe runs once the reply has been sent.
    pub fn become_stream(&self, slot: Slot, pipe: Option<Pipe>) {
        self.set(None, None);
        self.slot.get_or_init(|| slot);
        *self.pipe.lock() = pipe;
    }

    fn set(&self, time: Option<Duration>, spare_since: Option<Instant>) {
        let deadline = time.map(|time| Instant::now() + time);
        self.state.send_replace(State {
            deadline,
            spare_since,
        });
    }

    async fn expired(&self) {
        let mut state = self.state.subscribe();
        loop {
            let deadline = state.borrow_and_update().deadline;
            tokio::select! {
                biased;
                _ = state.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
            }
        }
    }
}

pub(super) async fn serve(
    listener: std::net::TcpListener,
    certificate: Arc<Certificate>,
    server: &Server,
) -> Infallible {
    let config = tls::config(certificate).map_err(io::Error::other);
    let (listener, tls) = match config
        .and_then(|config| Ok((TcpListener::from_std(listener)?, config)))
    {
        Ok((listener, config)) => (listener, TlsAcceptor::from(Arc::new(config))),
        Err(error) => {
            (server.runtime.health).fail(CHECK, "port", format!("cannot serve: {error}"), false);
            return pending().await;
        }
    };
    let mut running = FuturesUnordered::new();
    let mut open: Vec<Weak<Connection>> = Vec::new();
    loop {
        let is_full = running.len() >= MOST_CONNECTIONS + server.streams.count();
        if is_full {
            make_room(&open);
        }
        tokio::select! {
            biased;
            Some(()) = running.next() => {}
            () = sleep(PAUSE), if is_full => {}
            (stream, client) = accept(&listener), if !is_full => {
                let connection = Arc::new(Connection::new(client));
                open.retain(|it| it.strong_count() > 0);
                open.push(Arc::downgrade(&connection));
                running.push(run(stream, connection, &tls, server));
            }
        }
    }
}

async fn accept(listener: &TcpListener) -> (TcpStream, IpAddr) {
    // A flood of connections must leave time for everything else.
    yield_now().await;
    loop {
        match listener.accept().await {
            Ok((stream, client)) => return (stream, client.ip()),
            // An error such as "too many open files" passes.
            Err(_) => sleep(PAUSE).await,
        }
    }
}

fn make_room(open: &[Weak<Connection>]) {
    let open = Vec::from_iter(open.iter().filter_map(Weak::upgrade));
    let spare = open
        .iter()
        .map(|it| Some((it.client, it.state.borrow().spare_since?.elapsed())));
    if let Some(index) = first_to_close(&Vec::from_iter(spare)) {
        open[index].set(Some(Duration::ZERO), None);
    }
}

/// Chooses the oldest spare connection of the address that has the most, unless it is too young.
fn first_to_close(spare: &[Option<(IpAddr, Duration)>]) -> Option<usize> {
    let mut counts = HashMap::<_, usize>::new();
    for (client, _) in spare.iter().flatten() {
        *counts.entry(client).or_default() += 1;
    }
    let ranks = spare.iter().enumerate().filter_map(|(index, it)| {
        it.as_ref()
            .map(|(client, age)| (counts[client], *age, index))
    });
    let (_, age, index) = ranks.max()?;
    (age >= LEAST_AGE).then_some(index)
}

async fn run(stream: TcpStream, connection: Arc<Connection>, tls: &TlsAcceptor, server: &Server) {
    let metrics = server.runtime.metrics();
    tokio::select! {
        biased;
        // The box keeps the large state of a connection out of the futures around it.
        outcome = AssertUnwindSafe(Box::pin(converse(stream, &connection, tls, server))).catch_unwind() => match outcome {
            Ok(Ok(())) => {}
            Ok(Err(reason)) => metrics.count_port_refusal(reason),
            Err(_) => metrics.count_panic("server"),
        },
        () = connection.expired() => metrics.count_port_refusal("timeout"),
    }
}

/// An error is the reason for the metric.
async fn converse(
    mut stream: TcpStream,
    connection: &Connection,
    tls: &TlsAcceptor,
    server: &Server,
) -> Result<(), &'static str> {
    // Neither setting is needed for a right answer. The probes free the slot of a client that has vanished.
    stream.set_nodelay(true).ok();
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30));
    SockRef::from(&stream).set_tcp_keepalive(&probes).ok();

    let mut first = [0];
    match stream.peek(&mut first).await {
        // A TCP probe sends nothing.
        Ok(0) | Err(_) => return Ok(()),
        Ok(_) if first == [HANDSHAKE] => {}
        Ok(_) => {
            // A socket that is closed with unread bytes is reset, and its client may then miss the reply.
            stream.read_buf(&mut Vec::with_capacity(4096)).await.ok();
            let reply =
                b"HTTP/1.0 400 Bad Request\r\n\r\nThis port of pod-syncer takes only HTTPS.\n";
            stream.write_all(reply).await.ok();
            return Err("tls");
        }
    }
    let stream = tls.accept(stream).await.map_err(|_| "tls")?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    connection.chain.get_or_init(|| chain.into());

    let answer = service_fn(|request| {
        connection.begin_request();
        server.answer(request, connection).map(|outcome| {
            Ok::<_, Infallible>(outcome.unwrap_or_else(|refusal| {
                let (client, code) = (connection.client, refusal.code);
                debug!(%client, %code, why = refusal.message, "refused a request");
                server.runtime.metrics().count_port_refusal(code.as_str());
                refusal.into_reply()
            }))
        })
    });
    let mut http = http1::Builder::new();
    let served = http
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(stream), answer);
    match served.with_upgrades().await {
        Err(error) if error.is_parse() => return Err("http"),
        Err(_) => return Ok(()),
        Ok(()) => {}
    }
    let pipe = connection.pipe.lock().take();
    if let Some(pipe) = pipe {
        pipe.await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_pushes_out_only_its_own_and_never_a_known_caller() {
        let spare = |client: u8, seconds| {
            Some((
                IpAddr::from([10, 0, 0, client]),
                Duration::from_secs(seconds),
            ))
        };
        for (open, closed) in [
            (vec![spare(1, 9), spare(2, 3), spare(2, 5)], Some(2)),
            (vec![None, spare(1, 3), spare(2, 4)], Some(2)),
            (vec![spare(1, 9), spare(2, 1), spare(2, 0)], None),
            (vec![None, None], None),
        ] {
            assert_eq!(first_to_close(&open), closed, "{open:?}");
        }
    }
}
