//! One place where a backend listens, with the connections to it.

use std::sync::Arc;
use std::time::Duration;

use super::dial::Dialer;
use super::pool::Pool;
use super::{Endpoint, Exchange, Failure, Request};

pub struct Address {
    pub endpoint: Endpoint,
    pub(super) dialer: Dialer,
    pub(super) pool: Pool,
}

impl Address {
    pub fn new(endpoint: Endpoint, connect_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            dialer: Dialer::new(&endpoint, connect_timeout),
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
        let wire = match may_reuse.then(|| self.pool.take()).flatten() {
            Some(wire) => wire,
            // Boxed, to keep the future of every call small.
            None => Box::pin(self.dialer.connect()).await?,
        };
        Exchange::start(self.clone(), wire, request).await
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
