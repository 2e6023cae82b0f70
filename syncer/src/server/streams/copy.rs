//! Copies a stream's bytes, a little at a time. Nothing is read until what came before has been written.

use std::{io, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    future::{Either, select},
    stream,
};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split},
    sync::Semaphore,
    task::yield_now,
    time::timeout,
};

const CHUNK: usize = 32 << 10;
/// After one direction has ended, the other has this long.
const LINGER: Duration = Duration::from_secs(30);

/// Lets only a few streams move a chunk between two runs of the thread's other work. However many streams are
/// busy, a status then waits for no more than that.
#[derive(Clone)]
pub(super) struct Turns(Arc<Semaphore>);

impl Turns {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(4)))
    }

    /// A turn is never held while a stream waits for its peer.
    async fn wait(&self) {
        let _turn = self.0.acquire().await;
        yield_now().await;
    }
}

/// Passes on each part of a log at once, together with the parts that have already arrived behind it. A kubelet
/// sends each line by itself, and a write for each would cost more than all the rest.
pub(super) fn batches(log: Body, turns: Turns) -> impl Stream<Item = io::Result<Bytes>> + Send {
    let parts = Box::pin(log.into_data_stream().map_err(io::Error::other).peekable());
    stream::unfold((parts, turns), |(mut parts, turns)| async move {
        let mut batch = match parts.next().await? {
            Ok(first) => Vec::from(first),
            Err(error) => return Some((Err(error), (parts, turns))),
        };
        loop {
            turns.wait().await;
            let more =
                (batch.len() < CHUNK).then(|| parts.as_mut().next_if(Result::is_ok).now_or_never());
            match more.flatten().flatten() {
                Some(Ok(more)) => batch.extend_from_slice(&more),
                _ => break,
            }
        }
        Some((Ok(batch.into()), (parts, turns)))
    })
}

pub(super) async fn pipe(client: OnUpgrade, host: OnUpgrade, turns: Turns) {
    if let Ok((client, host)) = futures::try_join!(client, host) {
        both_ways(TokioIo::new(client), TokioIo::new(host), &turns).await;
    }
}

/// tokio's `copy_bidirectional` stops at the first error. A host that closes after a command's last byte can
/// fail the client's next ping, and the rest of the output would then be lost.
async fn both_ways(
    client: impl AsyncRead + AsyncWrite,
    host: impl AsyncRead + AsyncWrite,
    turns: &Turns,
) {
    let ((from_client, to_client), (from_host, to_host)) = (split(client), split(host));
    let up = pin!(one_way(from_client, to_host, turns));
    let down = pin!(one_way(from_host, to_client, turns));
    match select(up, down).await {
        Either::Left(((), down)) => drop(timeout(LINGER, down).await),
        Either::Right(((), up)) => drop(timeout(LINGER, up).await),
    }
}

/// Ends when the source does. If the sink fails first, what follows is read and dropped, since closing a socket
/// that has unread bytes also drops those that it has yet to send.
async fn one_way(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, turns: &Turns) {
    let (mut chunk, mut is_open) = (Vec::with_capacity(CHUNK), true);
    while let Ok(1..) = from.read_buf(&mut chunk).await {
        is_open = is_open && to.write_all(&chunk).await.is_ok() && to.flush().await.is_ok();
        chunk.clear();
        turns.wait().await;
    }
    to.shutdown().await.ok();
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_client_gets_all_that_the_host_sent_before_it_closed() {
        let ((mut client, client_end), (mut host, host_end)) = (duplex(16), duplex(1 << 20));
        let output = Vec::from_iter((0..100_000).map(|index| index as u8));
        host.write_all(&output).await.unwrap();
        drop(host);

        let slow_client = async move {
            client.write_all(b"ping").await.unwrap();
            tokio::time::sleep(10 * LINGER).await;
            let mut received = Vec::new();
            client.read_to_end(&mut received).await.unwrap();
            received
        };
        let turns = Turns::new();
        let ((), received) = tokio::join!(both_ways(client_end, host_end, &turns), slow_client);

        assert!(received == output);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pipe_ends_although_one_side_never_closes() {
        let ((client, client_end), (mut host, host_end)) = (duplex(16), duplex(16));
        drop(client);

        both_ways(client_end, host_end, &Turns::new()).await;

        assert_eq!(host.read(&mut [0]).await.unwrap(), 0);
    }
}
