//! Opens connections to a backend: DNS, TCP, a proxy's tunnel and TLS, all within the connect timeout.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use openssl::x509::X509;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::proxy::{self, ProxyError};
use super::resolver::{Resolver, host_and_port};
use super::{Endpoint, Failure, FailureKind};
use crate::formats::proxy::Proxy;
use crate::net::BufferedSocket;
use crate::problem::Outcome;
use crate::storage::Trust;
use crate::storage::tls::{Socket, TlsError};

static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Makes every later connection of this process fail, so that a mock gateway can reach no real server.
pub fn forbid_connections() {
    IS_FORBIDDEN.store(true, Ordering::Relaxed);
}

/// Opens connections to one endpoint.
pub(super) struct Connector {
    endpoint: Endpoint,
    /// For the endpoint's proxy, if it has one. The proxy then resolves the endpoint's name.
    resolver: Resolver,
    timeout: Duration,
    /// The server's certificate in the last handshake that succeeded.
    pub certificate: Mutex<Option<X509>>,
}

/// A step that has succeeded.
pub(super) enum Step<'a> {
    Resolved(&'a [SocketAddr]),
    Connected(SocketAddr),
    Tunnelled(&'a Proxy),
}

/// The step that failed or ran out of time, and why.
#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    #[error(transparent)]
    Dns(io::Error),
    #[error(transparent)]
    Tcp(io::Error),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl Connector {
    pub fn new(endpoint: &Endpoint, timeout: Duration) -> Self {
        Self {
            endpoint: endpoint.clone(),
            resolver: Resolver::new(endpoint.proxy().map_or(endpoint.url(), |proxy| &proxy.url)),
            timeout,
            certificate: Mutex::default(),
        }
    }

    /// Opens a connection. A failure's kind names the step that failed or ran out of time. `is_upgrade` says
    /// that its request may switch protocols, which a proxy allows only in a tunnel.
    pub async fn connect(&self, is_upgrade: bool) -> Result<BufferedSocket, Failure> {
        if IS_FORBIDDEN.load(Ordering::Relaxed) {
            return Err(Failure::not_sent(FailureKind::Connect)
                .because("a mock gateway opens no connection"));
        }
        self.open(is_upgrade, |_| {}).await.map_err(|error| {
            let kind = match (&error, self.endpoint.proxy()) {
                (ConnectError::Tls(_), _) => FailureKind::Tls,
                (_, Some(proxy)) => return proxy::failure(proxy, error, Outcome::NotSent),
                (ConnectError::Dns(_), None) => FailureKind::Dns,
                (_, None) => FailureKind::Connect,
            };
            Failure::not_sent(kind).because(error)
        })
    }

    /// The same, with a typed error. It reports each step before TLS.
    pub async fn open(
        &self,
        is_upgrade: bool,
        mut report: impl FnMut(Step<'_>),
    ) -> Result<BufferedSocket, ConnectError> {
        let deadline = Instant::now() + self.timeout;
        let addresses = self.resolver.addresses(deadline).await;
        let addresses = addresses.map_err(ConnectError::Dns)?;
        report(Step::Resolved(&addresses));
        let connected = self.connect_to_any(&addresses, deadline).await;
        let (tcp, address) = connected.map_err(ConnectError::Tcp)?;
        report(Step::Connected(address));

        let Some(proxy) = self.endpoint.proxy() else {
            return match self.endpoint.is_https() {
                true => self.secure(tcp, deadline).await,
                false => Ok(BufferedSocket::new(tcp)),
            };
        };
        let is_relayed = !self.endpoint.is_https() && !is_upgrade;
        let through_proxy = async {
            let mut socket: Box<dyn Socket> = match proxy.url.scheme() {
                "https" => {
                    let (host, port) = (&self.resolver.host, self.resolver.port);
                    Box::new(Trust::system().connect(host, port, tcp).await?)
                }
                _ => Box::new(tcp),
            };
            if !is_relayed {
                proxy::tunnel(&mut socket, proxy, self.endpoint.url()).await?;
            }
            Ok::<_, ProxyError>(socket)
        };
        let socket = timeout_at(deadline, through_proxy).await;
        let socket = socket.unwrap_or_else(|late| Err(io::Error::from(late).into()))?;
        if is_relayed {
            return Ok(BufferedSocket::relayed(socket));
        }
        report(Step::Tunnelled(proxy));
        match self.endpoint.is_https() {
            true => self.secure(socket, deadline).await,
            false => Ok(BufferedSocket::new(socket)),
        }
    }

    async fn secure(
        &self,
        socket: impl Socket,
        deadline: Instant,
    ) -> Result<BufferedSocket, ConnectError> {
        let (host, port) = host_and_port(self.endpoint.url());
        let handshake = self.endpoint.trust().connect(&host, port, socket);
        let secured = timeout_at(deadline, handshake).await;
        let secured = secured.unwrap_or(Err(TlsError::TimedOut))?;
        *self.certificate.lock() = secured.session().peer_certificate();
        Ok(BufferedSocket::new(secured))
    }

    /// A TCP connection to the first of the addresses that accepts one.
    async fn connect_to_any(
        &self,
        addresses: &[SocketAddr],
        deadline: Instant,
    ) -> io::Result<(TcpStream, SocketAddr)> {
        let mut last = io::Error::other("the name has no address");
        for (tried, &address) in addresses.iter().enumerate() {
            // An address that drops packets must leave time for those after it.
            let now = Instant::now();
            let deadline = now + (deadline - now) / (addresses.len() - tried) as u32;
            match timeout_at(deadline, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    self.resolver.prefer(address);
                    return stream.set_nodelay(true).map(|()| (stream, address));
                }
                Ok(Err(error)) => last = error,
                Err(late) => last = late.into(),
            }
        }
        Err(last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::http_client::resolver::{REFRESH, Resolved};
    use tokio::net::{TcpListener, TcpSocket};

    #[tokio::test]
    async fn every_address_is_tried_and_stale_ones_are_resolved_again() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let open = listener.local_addr().unwrap();
        let not_listening = TcpSocket::new_v4().unwrap();
        not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let closed = not_listening.local_addr().unwrap();

        let url = format!("http://localhost:{}", open.port());
        let endpoint = Endpoint::parse(&url, Trust::system()).unwrap();
        let connector = Connector::new(&endpoint, Duration::from_secs(5));
        let know = async |addresses, stale_at| {
            *connector.resolver.resolved.lock().await = Resolved {
                addresses,
                stale_at,
            };
        };

        know(vec![closed, open], Instant::now() + REFRESH).await;
        connector.connect(false).await.unwrap();
        assert_eq!(
            connector.resolver.resolved.lock().await.addresses,
            [open, closed]
        );

        know(vec![closed], Instant::now() + REFRESH).await;
        assert_eq!(
            connector.connect(false).await.unwrap_err().kind,
            FailureKind::Connect
        );

        know(vec![closed], Instant::now()).await;
        connector.connect(false).await.unwrap();
    }

    #[tokio::test]
    async fn a_handshake_that_runs_out_of_time_is_a_tls_failure() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", silent.local_addr().unwrap());
        let endpoint = Endpoint::parse(&url, Trust::system()).unwrap();
        let connector = Connector::new(&endpoint, Duration::from_millis(500));
        let failure = connector.connect(false).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Tls);
    }
}
