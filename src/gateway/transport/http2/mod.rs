//! HTTP/2: a connection that carries many requests at once, each in a task of its own.
//!
//! This uses `h2` directly. Pingora's session over it cannot send `100 Continue`, tell how much of
//! a reply has left, or answer a bad head with a problem.

mod backlog;
mod channel;
mod deadline;
mod head;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::Request;
use pingora::server::ShutdownWatch;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

pub use backlog::Backlog;
pub use channel::Channel;

use super::linger::close_gently;
use super::{BadHead, Downstream, Handler, Port, Protocol};
use crate::limits::{ConnectionPermit, IdleEnd, ServerLimits, without_waiting};
use crate::net::{Client, Transport};
use backlog::TrackedChunk;
use deadline::HeadDeadline;

type Connection<'a, T> = h2::server::Connection<HeadDeadline<&'a mut T>, TrackedChunk>;

const MAX_STREAMS: usize = 100;

/// A stream that is reset frees its place at once, while its request may still be at work.
const MAX_AT_WORK: usize = 2 * MAX_STREAMS;

/// By how many a connection's abandoned streams may outnumber its answered ones.
const MAX_ABANDONED: usize = 500;

/// How much of a body may arrive before it is read.
const STREAM_WINDOW: u32 = 256 * 1024;

/// How long an idle connection is kept after GOAWAY, for requests that crossed it on their way.
const FAREWELL: Duration = Duration::from_secs(1);

/// How a connection ends.
enum End {
    Broken,
    GoAway(Reason),
    /// A newcomer is waiting for its place.
    Displaced,
}

impl<H: Handler> Port<H> {
    /// A connection that has no room is served only so that it can be told so.
    pub async fn serve_http2(
        self: &Arc<Self>,
        mut stream: impl Transport,
        client: Client,
        has_room: bool,
        shutdown: &ShutdownWatch,
    ) {
        let ServerLimits { header_timeout, .. } = self.limits;
        let mut requests = JoinSet::new();
        let handshake =
            options(&self.limits).handshake(HeadDeadline::new(&mut stream, header_timeout));
        match self
            .room_of(has_room)
            .wait_for(header_timeout, handshake)
            .await
        {
            Ok(Ok(mut connection)) => {
                let accepting =
                    self.accept(&mut connection, &mut requests, client, has_room, shutdown);
                match accepting.await {
                    End::Broken => {}
                    End::GoAway(reason) => {
                        drop(timeout(FAREWELL, go_away(&mut connection, reason)).await)
                    }
                    End::Displaced => {
                        without_waiting(go_away(&mut connection, Reason::NO_ERROR));
                        return;
                    }
                }
            }
            Err(IdleEnd::Displaced) => return,
            Ok(Err(_)) | Err(IdleEnd::TimedOut) => {}
        }
        close_gently(&mut stream).await;
        drop(stream);
        // As on HTTP/1, a request whose caller has left ends in its own time, and is logged.
        while requests.join_next().await.is_some() {}
    }

    /// Runs the connection until it ends, or until there is a reason to end it.
    async fn accept<T: Transport>(
        self: &Arc<Self>,
        connection: &mut Connection<'_, T>,
        requests: &mut JoinSet<bool>,
        client: Client,
        has_room: bool,
        shutdown: &ShutdownWatch,
    ) -> End {
        let (client, mut watch) = (Arc::new(client), shutdown.clone());
        // One request has the connection's own place, and each further one counts as a connection.
        let own_room = Arc::new(Semaphore::new(has_room.into()));
        let keep_alive = if has_room {
            self.limits.keep_alive
        } else {
            FAREWELL
        };
        let mut idle_until = Instant::now() + self.limits.header_timeout;
        let (mut abandoned, mut is_closing) = (0_usize, false);
        while abandoned <= MAX_ABANDONED {
            let mut must_close = false;
            let stall_timeout = idle_until.saturating_duration_since(Instant::now());
            tokio::select! {
                biased;
                _ = watch.changed(), if !is_closing => must_close = true,
                Some(ended) = requests.join_next() => {
                    abandoned = match ended {
                        Ok(true) => abandoned.saturating_sub(1),
                        _ => abandoned + 1,
                    };
                    idle_until = Instant::now() + if is_closing { FAREWELL } else { keep_alive };
                }
                accepted = connection.accept() => {
                    let Some(Ok((request, mut respond))) = accepted else {
                        return End::Broken;
                    };
                    if requests.len() >= MAX_AT_WORK || channel::is_reset(&mut respond) {
                        respond.send_reset(Reason::REFUSED_STREAM);
                        abandoned += 1;
                        continue;
                    }
                    let place = own_room.clone().try_acquire_owned().ok();
                    let (port, client, shutdown) = (self.clone(), client.clone(), shutdown.clone());
                    requests.spawn(async move {
                        port.answer_stream(request, respond, place, &client, &shutdown).await
                    });
                }
                ousted = self.room_of(has_room).idle_for(stall_timeout), if requests.is_empty() => match ousted {
                    IdleEnd::Displaced => return End::Displaced,
                    IdleEnd::TimedOut if is_closing => return End::GoAway(Reason::NO_ERROR),
                    IdleEnd::TimedOut => must_close = true,
                },
            }
            if must_close {
                connection.graceful_shutdown();
                (is_closing, idle_until) = (true, Instant::now() + FAREWELL);
            }
        }
        End::GoAway(Reason::ENHANCE_YOUR_CALM)
    }

    /// Returns whether the caller waited for its answer.
    async fn answer_stream(
        &self,
        request: Request<RecvStream>,
        respond: SendResponse<TrackedChunk>,
        mut place: Option<ConnectionPermit>,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) -> bool {
        if place.is_none() {
            place = self.room.enter().await;
        }
        let (mut parts, body) = request.into_parts();
        let head = match place {
            Some(_) => head::as_http1(&mut parts, self.limits.request_headers),
            None => Err(BadHead::TooManyConnections),
        };
        let backlog = Arc::new(Backlog::default());
        let mut channel = Channel::new(parts.into(), body, respond, backlog.clone());
        let protocol = Protocol::Http2(&mut channel, &backlog);
        let mut downstream = Downstream::new(protocol, client, self.limits.body_idle, shutdown);
        self.handler.handle(&mut downstream, head).await;
        channel.close().await
    }
}

/// GOAWAY names the last stream that was taken up, so a caller may send any later one again.
async fn go_away<T: Transport>(connection: &mut Connection<'_, T>, reason: Reason) {
    connection.abrupt_shutdown(reason);
    let _ = poll_fn(|cx| connection.poll_closed(cx)).await;
}

fn options(limits: &ServerLimits) -> h2::server::Builder {
    // Past this `h2` answers by itself, with no problem document. It counts 32 bytes more for each header.
    let header_list = limits
        .request_headers
        .saturating_mul(2)
        .saturating_add(64 * head::MAX_HEADERS as u64);
    let mut options = h2::server::Builder::new();
    options
        .max_header_list_size(header_list.try_into().unwrap_or(u32::MAX))
        .max_concurrent_streams(MAX_STREAMS as u32)
        .max_pending_accept_reset_streams(MAX_STREAMS)
        .initial_window_size(STREAM_WINDOW)
        // Uploads that wait for a backend must leave room for the one that they are waiting behind.
        .initial_connection_window_size(STREAM_WINDOW * MAX_AT_WORK as u32);
    options
}
