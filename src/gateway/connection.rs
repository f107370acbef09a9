//! A caller's connection: the Pingora app that reads one request after another from it.

use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::BytesMut;
use http::Version;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use pingora::ErrorType;
use pingora::apps::ServerApp;
use pingora::http::RequestHeader;
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::protocols::http::v1::common::header_value_content_length;
use pingora::server::ShutdownWatch;
use prometheus::IntGauge;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::inbound::{Inbound, Next};
use crate::call::Client;
use crate::limits::ServerLimits;
use crate::wire::Wire;

/// Closing a socket with unread input resets it, which can destroy the reply on its way. So the
/// input is read and dropped first, for this long at most.
const LINGER: Duration = Duration::from_secs(2);

/// How many connections past the cap are told why at one time. Any more are just closed.
const MAX_TURNED_AWAY: usize = 256;

/// Why a request was refused before it could be routed.
#[derive(Debug, thiserror::Error)]
pub(super) enum BadHead {
    #[error("the gateway has as many connections open as it may")]
    TooManyConnections,
    #[error("the request's headers did not arrive within {0:?}")]
    TooSlow(Duration),
    #[error("the request's line and headers are larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the request has more than 256 headers")]
    TooManyHeaders,
    #[error("the request is not valid HTTP: {0}")]
    Malformed(&'static str),
}

/// What answers the requests of a port.
pub(super) trait Handler: Send + Sync + 'static {
    /// Ends by calling [`Inbound::conclude`].
    fn handle(
        &self,
        inbound: &mut Inbound<'_>,
        head: Result<(), BadHead>,
    ) -> impl Future<Output = ()> + Send;
}

/// A listening port.
pub(super) struct Port<H> {
    handler: Arc<H>,
    limits: ServerLimits,
    room: Semaphore,
    room_to_refuse: Semaphore,
    open: Option<IntGauge>,
}

#[async_trait]
impl<H: Handler> ServerApp for Port<H> {
    async fn process_new(
        self: &Arc<Self>,
        stream: Stream,
        shutdown: &ShutdownWatch,
    ) -> Option<Stream> {
        let digest = stream.get_socket_digest();
        let address = digest.and_then(|digest| Some(digest.peer_addr()?.as_inet()?.ip()));
        let client = Client::new(address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()));
        let mut wire = Wire::new(stream);
        if let Ok(_room) = self.room.try_acquire() {
            let _counted = self.open.as_ref().map(Counted::new);
            self.serve(&mut wire, &client, shutdown).await;
        } else if let Ok(_room) = self.room_to_refuse.try_acquire() {
            let refused = Err(BadHead::TooManyConnections);
            Box::pin(self.answer(refused, &wire, &client, shutdown)).await;
            linger(&mut wire).await;
        }
        None
    }
}

impl<H: Handler> Port<H> {
    /// `open` counts its connections.
    pub fn new(handler: Arc<H>, limits: ServerLimits, open: Option<IntGauge>) -> Arc<Self> {
        Arc::new(Self {
            handler,
            limits,
            room: Semaphore::new(limits.connections),
            room_to_refuse: Semaphore::new(MAX_TURNED_AWAY),
            open,
        })
    }

    async fn serve(&self, wire: &mut Wire, client: &Client, shutdown: &ShutdownWatch) {
        let mut watch = shutdown.clone();
        let mut shutting_down = pin!(watch.changed());
        let mut patience = self.limits.header_timeout;
        let mut start = BytesMut::new();
        loop {
            // Until a request's first byte the connection is idle, and may be closed with no word.
            if start.is_empty() {
                start.reserve(4096);
                tokio::select! {
                    biased;
                    read = timeout(patience, wire.read_buf(&mut start)) => {
                        let Ok(Ok(1..)) = read else { return };
                    }
                    _ = &mut shutting_down => return,
                }
            }
            let Some(head) = self.read_head(wire, start).await.transpose() else {
                return;
            };
            start = match self.answer(head, wire, client, shutdown).await {
                Next::Reuse(stream) => stream.into_parts().1.unwrap_or_default(),
                Next::Close => return,
                Next::Linger => return linger(wire).await,
            };
            patience = self.limits.keep_alive;
        }
    }

    async fn answer(
        &self,
        head: Result<ServerSession, BadHead>,
        wire: &Wire,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) -> Next {
        let (session, head) = match head {
            Ok(session) => (Some(session), Ok(())),
            Err(bad) => (None, Err(bad)),
        };
        let mut inbound = Inbound::new(session, wire, client, self.limits.body_idle, shutdown);
        self.handler.handle(&mut inbound, head).await;
        inbound.into_next().await
    }

    /// Reads the head that begins with `start`. `None` means that the caller left.
    async fn read_head(
        &self,
        wire: &Wire,
        start: BytesMut,
    ) -> Result<Option<ServerSession>, BadHead> {
        let ServerLimits {
            request_headers: limit,
            header_timeout,
            ..
        } = self.limits;
        wire.limit_reads(Some((limit as usize).saturating_sub(start.len())));
        let mut session = ServerSession::new_http1(wire.stream());
        // Pingora's timeouts are for each read; ours are for the whole.
        session.set_read_timeout(None);
        session.set_pipelining_enabled(true);
        session.set_pipelined_prefix(start);
        let read = timeout(header_timeout, session.read_request()).await;
        let ran_out = wire.limit_reads(None);

        match read.map_err(|_| BadHead::TooSlow(header_timeout))? {
            Ok(true) if session.to_h1_raw().len() as u64 > limit => Err(BadHead::TooLarge(limit)),
            Ok(true) => check_head(session.req_header()).map(|()| Some(session)),
            Ok(false) => Ok(None),
            Err(error) => match (error.etype(), error.root_cause().downcast_ref()) {
                (ErrorType::ReadError, _) if ran_out => Err(BadHead::TooLarge(limit)),
                (ErrorType::ReadError | ErrorType::ConnectionClosed, _) => Ok(None),
                (_, Some(httparse::Error::TooManyHeaders)) => Err(BadHead::TooManyHeaders),
                _ => Err(BadHead::Malformed(
                    "its request line, a header, its host or its body's length is malformed",
                )),
            },
        }
    }
}

/// What Pingora lets through and we cannot pass on faithfully.
fn check_head(head: &RequestHeader) -> Result<(), BadHead> {
    let target = head.raw_path();
    let length = head.headers.get(CONTENT_LENGTH);
    let mut codings = head.headers.get_all(TRANSFER_ENCODING).iter();
    let coding = codings
        .next()
        .map_or(&b"chunked"[..], |coding| coding.as_bytes());
    let flaw = if !head.raw_path_is_utf8() {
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
    Err(BadHead::Malformed(flaw))
}

async fn linger(wire: &mut Wire) {
    let discard = async {
        wire.close().await?;
        tokio::io::copy(wire, &mut tokio::io::sink()).await
    };
    // However it ends, the connection is dropped next.
    let _ = timeout(LINGER, discard).await;
}

/// Raises a gauge for as long as it lives, so that a panic cannot leave it raised.
struct Counted<'a>(&'a IntGauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
