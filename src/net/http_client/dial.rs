//! New connections: name resolution, TCP and TLS, all within the connect timeout.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pingora::protocols::l4::stream::Stream as TcpWire;
use pingora::protocols::tls::client::handshake;
use pingora::tls::TlsConnector;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use url::Host;

use super::{Endpoint, Failure, FailureKind};
use crate::net::BufferedSocket;

/// How long a name's addresses are used before it is resolved again.
const REFRESH: Duration = Duration::from_secs(10);

pub(super) struct Dialer {
    /// A name, or an IP address with no brackets.
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    timeout: Duration,
    /// Locked during a look-up, so that there is only one at a time.
    resolved: Mutex<Resolved>,
}

struct Resolved {
    /// The one that last accepted a connection comes first.
    addresses: Vec<SocketAddr>,
    stale_at: Instant,
}

impl Dialer {
    pub fn new(endpoint: &Endpoint, timeout: Duration) -> Self {
        let url = endpoint.url();
        let host = match url.host().expect("an HTTP URL has a host") {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let tls = || TlsConnector::from(endpoint.trust().client_config());
        Self {
            host,
            port: url.port_or_known_default().expect("HTTP has default ports"),
            tls: endpoint.is_https().then(tls),
            timeout,
            resolved: Mutex::new(Resolved {
                addresses: Vec::new(),
                stale_at: Instant::now(),
            }),
        }
    }

    pub async fn connect(&self) -> Result<BufferedSocket, Failure> {
        let deadline = Instant::now() + self.timeout;
        let addresses = within(deadline, self.addresses(deadline))
            .await
            .map_err(|error| Failure::not_sent(FailureKind::Dns).because(error))?;
        let socket = self
            .connect_to_any(&addresses, deadline)
            .await
            .map_err(|error| Failure::not_sent(FailureKind::Connect).because(error))?;
        let Some(tls) = &self.tls else {
            return Ok(BufferedSocket::new(Box::new(TcpWire::from(socket))));
        };
        let secured = async {
            let stream = handshake(tls, &self.host, TcpWire::from(socket)).await;
            stream.map_err(|error| io::Error::other(error.to_string().trim()))
        };
        let stream = within(deadline, secured)
            .await
            .map_err(|error| Failure::not_sent(FailureKind::Tls).because(error))?;
        Ok(BufferedSocket::new(Box::new(stream)))
    }

    async fn addresses(&self, deadline: Instant) -> io::Result<Vec<SocketAddr>> {
        let mut resolved = self.resolved.lock().await;
        let known = !resolved.addresses.is_empty();
        if known && Instant::now() < resolved.stale_at {
            return Ok(resolved.addresses.clone());
        }
        // With addresses to fall back on, a slow resolver must leave time to connect to them.
        let deadline = if known { share(deadline, 2) } else { deadline };
        match within(deadline, lookup_host((self.host.as_str(), self.port))).await {
            Ok(found) => {
                let preferred = resolved.addresses.first().copied();
                resolved.addresses = found.collect();
                prefer(&mut resolved.addresses, preferred);
            }
            Err(_) if known => {}
            Err(error) => return Err(error),
        }
        resolved.stale_at = Instant::now() + REFRESH;
        Ok(resolved.addresses.clone())
    }

    async fn connect_to_any(
        &self,
        addresses: &[SocketAddr],
        deadline: Instant,
    ) -> io::Result<TcpStream> {
        let mut last_error = io::Error::other("the name has no address");
        for (tried, &address) in addresses.iter().enumerate() {
            // An address that drops packets must leave time for those after it.
            let deadline = share(deadline, addresses.len() - tried);
            match within(deadline, TcpStream::connect(address)).await {
                Ok(socket) => {
                    socket.set_nodelay(true)?;
                    if let Ok(mut resolved) = self.resolved.try_lock() {
                        prefer(&mut resolved.addresses, Some(address));
                    }
                    return Ok(socket);
                }
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}

fn prefer(addresses: &mut [SocketAddr], preferred: Option<SocketAddr>) {
    addresses.sort_by_key(|&address| Some(address) != preferred);
}

/// The end of the first of `parts` equal parts of the time that is left.
fn share(deadline: Instant, parts: usize) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now) / parts as u32
}

async fn within<T>(deadline: Instant, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout_at(deadline, step).await?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::Trust;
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
        let dialer = Dialer::new(&endpoint, Duration::from_secs(5));
        let know = async |addresses, stale_at| {
            *dialer.resolved.lock().await = Resolved {
                addresses,
                stale_at,
            };
        };

        know(vec![closed, open], Instant::now() + REFRESH).await;
        dialer.connect().await.unwrap();
        assert_eq!(dialer.resolved.lock().await.addresses, [open, closed]);

        know(vec![closed], Instant::now() + REFRESH).await;
        assert_eq!(
            dialer.connect().await.unwrap_err().kind,
            FailureKind::Connect
        );

        know(vec![closed], Instant::now()).await;
        dialer.connect().await.unwrap();
    }
}
