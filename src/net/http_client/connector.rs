//! Opens connections to a backend in three steps: DNS, TCP and TLS, all within the connect timeout.
//!
//! Pingora does the last two, in separate calls. Its connector can do both in one, but then rebuilds
//! a backend's TLS configuration for every connection, so that no session is resumed, and verifies
//! a host such as `a_b.example.com` as `a-b.example.com`.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use pingora::connectors::{ConnectorOptions, TransportConnector};
use pingora::protocols::tls::client::handshake;
use pingora::protocols::{Stream, l4};
use pingora::tls::TlsConnector;
use pingora::upstreams::peer::HttpPeer;
use tokio::time::{Instant, timeout_at};
use url::Host;

use super::resolver::Resolver;
use super::{Endpoint, Failure, FailureKind};
use crate::net::BufferedSocket;

/// Pingora's connector, for TCP alone.
static TCP: LazyLock<TransportConnector> = LazyLock::new(|| {
    let mut options = ConnectorOptions::new(1);
    // It needs no authorities. By default it loads the system's, and panics if one is unusable.
    options.ca_file = Some("/dev/null".to_owned());
    TransportConnector::new(Some(options))
});

/// Opens connections to one endpoint.
pub(super) struct Connector {
    resolver: Resolver,
    /// For HTTPS: the endpoint's TLS configuration, and the name that the certificate must have.
    tls: Option<(TlsConnector, String)>,
    timeout: Duration,
}

impl Connector {
    pub fn new(endpoint: &Endpoint, timeout: Duration) -> Self {
        let url = endpoint.url();
        let host = match url.host().expect("an HTTP URL has a host") {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let port = url.port_or_known_default().expect("HTTP has default ports");
        let tls = || (endpoint.trust().client_config().into(), host.clone());
        Self {
            tls: endpoint.is_https().then(tls),
            resolver: Resolver::new(host, port),
            timeout,
        }
    }

    /// Opens a connection. A failure's kind names the step that failed or ran out of time.
    pub async fn connect(&self) -> Result<BufferedSocket, Failure> {
        let deadline = Instant::now() + self.timeout;
        let addresses = self.resolver.addresses(deadline).await;
        let addresses =
            addresses.map_err(|error| Failure::not_sent(FailureKind::Dns).because(error))?;
        let stream = self.connect_to_any(&addresses, deadline).await?;
        let Some((tls, name)) = &self.tls else {
            return Ok(BufferedSocket::new(stream));
        };
        let tcp: l4::stream::Stream = *stream.into_any().downcast().expect("the peer has no TLS");
        let stream = within(deadline, FailureKind::Tls, handshake(tls, name, tcp)).await?;
        Ok(BufferedSocket::new(Box::new(stream)))
    }

    /// A TCP connection to the first of the addresses that accepts one.
    async fn connect_to_any(
        &self,
        addresses: &[SocketAddr],
        deadline: Instant,
    ) -> Result<Stream, Failure> {
        let mut last = Failure::not_sent(FailureKind::Connect).because("the name has no address");
        for (tried, &address) in addresses.iter().enumerate() {
            // An address that drops packets must leave time for those after it.
            let now = Instant::now();
            let deadline = now + (deadline - now) / (addresses.len() - tried) as u32;
            let peer = HttpPeer::new(address, false, String::new());
            match within(deadline, FailureKind::Connect, TCP.new_stream(&peer)).await {
                Ok(stream) => {
                    self.resolver.prefer(address);
                    return Ok(stream);
                }
                Err(failure) => last = failure,
            }
        }
        Err(last)
    }
}

/// Runs one of Pingora's steps until the deadline. Its error or its timeout is a failure of this kind.
async fn within<T>(
    deadline: Instant,
    kind: FailureKind,
    step: impl Future<Output = pingora::Result<T>>,
) -> Result<T, Failure> {
    let cause = match timeout_at(deadline, step).await {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => error.root_cause().to_string(),
        Err(late) => std::io::Error::from(late).to_string(),
    };
    Err(Failure::not_sent(kind).because(cause.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::http_client::resolver::{REFRESH, Resolved};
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
        let connector = Connector::new(&endpoint, Duration::from_secs(5));
        let know = async |addresses, stale_at| {
            *connector.resolver.resolved.lock().await = Resolved {
                addresses,
                stale_at,
            };
        };

        know(vec![closed, open], Instant::now() + REFRESH).await;
        connector.connect().await.unwrap();
        assert_eq!(
            connector.resolver.resolved.lock().await.addresses,
            [open, closed]
        );

        know(vec![closed], Instant::now() + REFRESH).await;
        assert_eq!(
            connector.connect().await.unwrap_err().kind,
            FailureKind::Connect
        );

        know(vec![closed], Instant::now()).await;
        connector.connect().await.unwrap();
    }

    #[tokio::test]
    async fn a_handshake_that_runs_out_of_time_is_a_tls_failure() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", silent.local_addr().unwrap());
        let endpoint = Endpoint::parse(&url, Trust::system()).unwrap();
        let connector = Connector::new(&endpoint, Duration::from_millis(500));
        let failure = connector.connect().await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Tls);
    }
}
