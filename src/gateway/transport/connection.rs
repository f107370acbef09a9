//! A caller's connection: its place among the open ones, its TLS, and the protocol that it speaks.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use pingora::server::ShutdownWatch;
use pingora::tls::ServerTlsStream;
use prometheus::IntGauge;
use tokio::net::TcpStream;

use super::linger::close_gently;
use super::{BadHead, Certificates, Downstream};
use crate::limits::{ConnectionLimiter, PortCapacity, ServerLimits, without_waiting};
use crate::net::{BufferedSocket, Client, ClientCertificate, Tls};
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

/// The first byte of a TLS handshake.
const HANDSHAKE_RECORD: u8 = 22;

/// What answers the requests of a port.
pub trait Handler: Send + Sync + 'static {
    /// Ends by calling [`Inbound::conclude`].
    fn handle(
        &self,
        downstream: &mut Downstream<'_>,
        head: Result<(), BadHead>,
    ) -> impl Future<Output = ()> + Send;
}

/// A listening port.
pub struct Port<H> {
    pub handler: Arc<H>,
    pub limits: ServerLimits,
    pub capacity: PortCapacity,
    pub room: ConnectionLimiter,
    room_to_refuse: ConnectionLimiter,
    certificates: Option<Arc<Certificates>>,
    open: Option<IntGauge>,
}

/// How a connection to a TLS port began.
enum Greeting {
    Secure(Box<ServerTlsStream<TcpStream>>),
    Plain(TcpStream),
}

impl<H: Handler> Port<H> {
    /// `open` counts its connections.
    pub fn new(
        handler: Arc<H>,
        limits: ServerLimits,
        capacity: PortCapacity,
        certificates: Option<Arc<Certificates>>,
        open: Option<IntGauge>,
    ) -> Arc<Self> {
        Arc::new(Self {
            handler,
            limits,
            capacity,
            room: ConnectionLimiter::new(capacity.connections, capacity.waiting),
            room_to_refuse: ConnectionLimiter::new(capacity.refused, 0),
            certificates,
            open,
        })
    }

    pub async fn serve(
        self: &Arc<Self>,
        socket: TcpStream,
        peer: IpAddr,
        shutdown: &ShutdownWatch,
    ) {
        let mut place = self.room.enter().await;
        let has_room = place.is_some();
        if !has_room {
            place = self.room_to_refuse.enter_now().await;
        }
        let Some(_place) = place else { return };
        let _counted = self.open.as_ref().filter(|_| has_room).map(Counted::new);
        let mut client = Client::new(peer);
        let mut refusal = (!has_room).then_some(BadHead::TooManyConnections);

        // What plain HTTP/1 does not need is boxed, to keep its connections small.
        let greeting = match &self.certificates {
            None => Some(Greeting::Plain(socket)),
            Some(certificates) => {
                Box::pin(self.greet(certificates, socket, &client, has_room, shutdown)).await
            }
        };
        let mut wire = match greeting {
            None => return,
            Some(Greeting::Plain(socket)) => {
                if self.certificates.is_some() {
                    refusal = Some(BadHead::NotTls);
                }
                BufferedSocket::new(socket)
            }
            Some(Greeting::Secure(stream)) => {
                let (_, session) = stream.get_ref();
                let certificate = session.peer_certificates().and_then(<[_]>::first);
                client.certificate = certificate.map(|der| Arc::new(ClientCertificate::new(der)));
                client.is_secure = true;
                if session.alpn_protocol() == Some(Tls::HTTP2) {
                    return Box::pin(self.serve_http2(stream, client, has_room, shutdown)).await;
                }
                BufferedSocket::new(stream)
            }
        };
        match refusal {
            None => self.serve_http1(&mut wire, &client, shutdown).await,
            Some(why) => Box::pin(self.turn_away(why, &mut wire, &client, shutdown)).await,
        }
        if client.is_secure {
            // Without TLS's closing alert, a reply that ends with its connection looks cut short.
            without_waiting(wire.close());
        }
    }

    /// The room in which a connection has its place.
    pub fn room_of(&self, has_room: bool) -> &ConnectionLimiter {
        match has_room {
            true => &self.room,
            false => &self.room_to_refuse,
        }
    }

    /// `None` if the handshake fails, or takes too long.
    async fn greet(
        &self,
        certificates: &Certificates,
        socket: TcpStream,
        client: &Client,
        has_room: bool,
        shutdown: &ShutdownWatch,
    ) -> Option<Greeting> {
        let handshake = async {
            let mut first = [0];
            let mut shutdown = shutdown.clone();
            tokio::select! {
                biased;
                peeked = socket.peek(&mut first) => peeked.ok().filter(|&length| length > 0)?,
                _ = shutdown.wait_for(|is_due| *is_due) => return None,
            };
            if first != [HANDSHAKE_RECORD] {
                return Some(Greeting::Plain(socket));
            }
            match certificates.acceptor().accept(socket).into_fallible().await {
                Ok(stream) => Some(Greeting::Secure(Box::new(stream))),
                Err((error, mut socket)) => {
                    // Any other kind of error is a caller that left.
                    if error.kind() == io::ErrorKind::InvalidData {
                        METRICS.handshakes_failed.inc();
                        log::event("handshake_failed", &format!("{}: {error}", client.as_str()));
                        close_gently(&mut socket).await;
                    }
                    None
                }
            }
        };
        let greeting = self
            .room_of(has_room)
            .wait_for(self.limits.header_timeout, handshake);
        greeting.await.ok()?
    }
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
