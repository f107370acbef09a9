//! One of a backend's addresses, with its connector and its pool.

use std::sync::Arc;
use std::time::Duration;

use super::connector::Connector;
use super::pool::Pool;
use super::{Endpoint, Exchange, Failure, Request};
use crate::net::BufferedSocket;

/// How long a new connection waits for its reply before the pool's probe is closed.
const PROBE_GRACE: Duration = Duration::from_millis(200);

/// An endpoint, and the connections to it.
pub struct Address {
    pub endpoint: Endpoint,
    pub(super) connector: Connector,
    pub(super) pool: Pool,
}

impl Address {
    pub fn new(endpoint: Endpoint, connect_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            connector: Connector::new(&endpoint, connect_timeout),
            pool: Pool::default(),
            endpoint,
        })
    }

    /// Starts an exchange, on an idle connection if `may_reuse` and there is one. Nothing is sent yet.
    pub async fn open(
        self: &Arc<Self>,
        request: &Request,
        may_reuse: bool,
    ) -> Result<Exchange, Failure> {
        let may_reuse = may_reuse && !self.is_upgrade_by_proxy(request);
        if let Some(login) = request.connection_login() {
            return Box::pin(login.open(self, request, may_reuse)).await;
        }
        let (socket, idle) = match may_reuse.then(|| self.pool.take(0)).flatten() {
            Some((socket, idle, _)) => (socket, Some(idle)),
            // Boxed, to keep the future of every call small.
            None => (Box::pin(self.connect(request)).await?, None),
        };
        Ok(Exchange::start(self.clone(), socket, idle, request))
    }

    /// Opens a new connection, and makes sure that the pool's probe does not hold it up.
    pub(super) async fn connect(
        self: &Arc<Self>,
        request: &Request,
    ) -> Result<BufferedSocket, Failure> {
        if self.pool.note_connect() {
            let address = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(PROBE_GRACE).await;
                address.pool.close_probe_if_blocking();
            });
        }
        self.connector
            .connect(self.is_upgrade_by_proxy(request))
            .await
    }

    /// Whether a request needs a tunnel, which a pooled connection to a proxy may not be.
    fn is_upgrade_by_proxy(&self, request: &Request) -> bool {
        self.endpoint.proxy().is_some() && request.head().header("upgrade").is_some()
    }

    /// The certificate that its server last showed.
    pub fn certificate(&self) -> Option<openssl::x509::X509> {
        self.connector.certificate.lock().clone()
    }

    /// Closes this thread's connections that have been idle too long.
    pub fn close_idle(&self) {
        self.pool.close_idle();
    }
}

impl std::fmt::Debug for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.endpoint.host().fmt(f)
    }
}
