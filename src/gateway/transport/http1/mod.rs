//! HTTP/1: one request after another from a connection, each read by a session of Pingora's.

mod channel;

use std::pin::pin;

use bytes::BytesMut;
use http::Version;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use pingora::ErrorType;
use pingora::http::RequestHeader;
use pingora::protocols::http::v1::common::header_value_content_length;
use pingora::server::ShutdownWatch;
use tokio::io::AsyncReadExt;

pub use self::channel::Channel;
use super::linger::linger;
use super::{BadHead, Downstream, Handler, Port, Protocol};
use crate::limits::{IdleEnd, ServerLimits};
use crate::net::{BufferedSocket, Client};

impl<H: Handler> Port<H> {
    /// Serves requests until the connection closes, times out or cannot be reused.
    pub(super) async fn serve_http1(
        &self,
        socket: &mut BufferedSocket,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) {
        let mut watch = shutdown.clone();
        // After an upgrade only a reply says "close", since a silent close races the next request.
        let mut shutting_down = pin!(async { drop(watch.wait_for(|is_due| *is_due).await) });
        let mut idle_timeout = self.limits.header_timeout;
        let (mut start, mut follows_request) = (BytesMut::new(), false);
        loop {
            // Until a request's first byte the connection is idle, and may be closed without a reply.
            if start.is_empty() {
                start.reserve(4096);
                tokio::select! {
                    biased;
                    read = socket.read_buf(&mut start) => {
                        let Ok(1..) = read else { return };
                    }
                    _ = self.limiter.idle_for(idle_timeout) => return,
                    _ = &mut shutting_down => return,
                }
            }
            // Some clients send a line break after a body, which starts no request (RFC 9112, 2.2).
            if std::mem::take(&mut follows_request)
                && start.iter().all(|byte| b"\r\n".contains(byte))
            {
                start.clear();
                continue;
            }
            let mut channel = Channel::new(socket);
            let Some(head) = self.read_head(&mut channel, socket, start).await else {
                return;
            };
            let is_whole = self
                .answer(&mut channel, head, socket, client, shutdown)
                .await;
            if is_whole && !client.is_secure && channel.is_last_input() && socket.is_quiet() {
                // This sends what the kernel has held back for the close. With unread input, a drop would discard that.
                let _ = socket.close().await;
                return;
            }
            let next = if is_whole {
                channel.reuse().await
            } else {
                None
            };
            let Some(next) = next else {
                // The caller may still be sending.
                return close_gently(socket).await;
            };
            (start, idle_timeout, follows_request) = (next, self.limits.keep_alive, true);
        }
    }

    /// Answers with a problem before any request is read, and closes.
    pub(super) async fn refuse_http1(
        &self,
        why: BadHead,
        socket: &mut BufferedSocket,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) {
        self.answer(
            &mut Channel::new(socket),
            Err(why),
            socket,
            client,
            shutdown,
        )
        .await;
        close_gently(socket).await;
    }

    /// Runs the handler. Returns false if the exchange broke off, or the request was not read to its end.
    async fn answer(
        &self,
        channel: &mut Channel,
        head: Result<(), BadHead>,
        socket: &BufferedSocket,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) -> bool {
        let protocol = Protocol::Http1(channel, socket);
        let mut downstream = Downstream::new(protocol, client, self.limits.body_idle, shutdown);
        self.handler.handle(&mut downstream, head).await;
        if downstream.is_broken() {
            return false;
        }
        socket.set_unfinished(false);
        downstream.is_body_done()
    }

    /// Reads the head that begins with `start`. `None` means that the caller left, or was evicted as idle.
    async fn read_head(
        &self,
        channel: &mut Channel,
        socket: &BufferedSocket,
        start: BytesMut,
    ) -> Option<Result<(), BadHead>> {
        let ServerLimits {
            request_headers: limit,
            header_timeout,
            ..
        } = self.limits;
        let buffered = start.len();
        let allowance = (limit as usize).saturating_sub(buffered);
        socket.limit_reads(Some(allowance));
        let session = &mut channel.session;
        // Pingora's timeouts are for each read; ours is for the whole head.
        session.set_read_timeout(None);
        session.set_pipelining_enabled(true);
        session.set_pipelined_prefix(start);
        let read = tokio::select! {
            biased;
            read = session.read_request() => read,
            idle_end = self.limiter.idle_for(header_timeout) => {
                socket.limit_reads(None);
                return matches!(idle_end, IdleEnd::TimedOut).then_some(Err(BadHead::TooSlow(header_timeout)));
            }
        };
        let unused = socket.limit_reads(None).unwrap_or_default();

        let checked = match read {
            Ok(Some(length)) if length as u64 > limit => Err(BadHead::TooLarge(limit)),
            Ok(Some(length)) => {
                channel.has_more = buffered + allowance - unused > length;
                check_head(session.req_header())
            }
            Ok(None) => return None,
            Err(error) => Err(match (error.etype(), error.root_cause().downcast_ref()) {
                (ErrorType::ReadError, _) if unused == 0 => BadHead::TooLarge(limit),
                (ErrorType::ReadError | ErrorType::ConnectionClosed, _) => return None,
                (_, Some(httparse::Error::TooManyHeaders)) => BadHead::TooManyHeaders,
                _ => BadHead::Malformed(
                    "its request line, a header, its host or its body's length is malformed",
                ),
            }),
        };
        channel.has_head = checked.is_ok();
        Some(checked)
    }
}

/// Refuses what Pingora lets through and we cannot forward faithfully.
fn check_head(head: &RequestHeader) -> Result<(), BadHead> {
    let target = head.raw_path();
    let length = head.headers.get(CONTENT_LENGTH);
    let mut codings = head.headers.get_all(TRANSFER_ENCODING).iter();
    let coding = codings
        .next()
        .map_or(&b"chunked"[..], |coding| coding.as_bytes());
    let reason = if !head.raw_path_is_utf8() {
        "its target has bytes that are not percent-encoded"
    } else if ![&b"/"[..], b"http://", b"https://"]
        .iter()
        .any(|start| target.starts_with(start))
    {
        "its target is not a path"
    } else if head.version == Version::HTTP_11 && !head.headers.contains_key(HOST) {
        "it has no Host header"
    } else if !coding.eq_ignore_ascii_case(b"chunked") || codings.next().is_some() {
        "its Transfer-Encoding is not just chunked"
    } else if length.is_some() && header_value_content_length(length).is_none() {
        "its Content-Length is not one number"
    } else {
        return Ok(());
    };
    Err(BadHead::Malformed(reason))
}

/// A lingering close. On a [`BufferedSocket`], only `close` shuts the sending side down.
async fn close_gently(socket: &mut BufferedSocket) {
    linger(async {
        socket.close().await?;
        tokio::io::copy(socket, &mut tokio::io::sink()).await
    })
    .await;
}
