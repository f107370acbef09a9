//! Connections to backends: finding them, sharing them out, and one HTTP exchange on each.
//!
//! Pingora supplies the streams, the TLS handshake and the HTTP sessions. The pool is ours, and
//! belongs to a thread: Pingora's spawns a task and makes a system call for each reuse, and hands
//! sockets to threads whose reactors do not poll them.

mod dial;
mod endpoint;
mod exchange;
mod failure;
mod fetch;
mod gate;
mod pool;
mod trust;

use std::time::Duration;

use tokio::sync::SemaphorePermit;

pub use endpoint::{BadUrl, Endpoint};
pub use exchange::{Exchange, Framing, Piece, Reply, Request};
pub use failure::{Failure, FailureKind};
pub use fetch::{Fetch, FetchError};
pub use trust::{BadCa, Trust};

use dial::Dialer;
use gate::Gate;
use pool::Pool;

/// A backend as its policy describes it.
#[derive(Debug, Clone)]
pub struct Settings {
    pub endpoint: Endpoint,
    pub concurrency: usize,
    pub queue: usize,
}

impl Settings {
    pub const DEFAULT_CONCURRENCY: usize = 256;
    pub const DEFAULT_QUEUE: usize = 1024;
}

/// A backend at run time.
pub struct Backend {
    dialer: Dialer,
    gate: Gate,
    pool: Pool,
}

impl Backend {
    pub fn new(api: &str, settings: &Settings, connect_timeout: Duration) -> Self {
        Self {
            dialer: Dialer::new(&settings.endpoint, connect_timeout),
            gate: Gate::new(api, settings.concurrency, settings.queue),
            pool: Pool::default(),
        }
    }

    /// Waits for a turn to call the backend, unless the queue is full.
    pub async fn admit(&self) -> Result<Slot<'_>, Failure> {
        Ok(Slot {
            backend: self,
            _permit: self.gate.enter().await?,
        })
    }

    /// Waits for a job's turn to start, however many are waiting.
    pub async fn admit_job(&self) -> Slot<'_> {
        Slot {
            backend: self,
            _permit: self.gate.enter_as_job().await,
        }
    }

    /// Waits for a turn for a job that has started, ahead of those that have not.
    pub async fn admit_next(&self) -> Slot<'_> {
        Slot {
            backend: self,
            _permit: self.gate.enter_next().await,
        }
    }

    /// Closes this thread's connections that have been idle too long.
    pub fn close_idle(&self) {
        self.pool.close_idle();
    }
}

/// The right to have one call in flight.
pub struct Slot<'a> {
    backend: &'a Backend,
    _permit: SemaphorePermit<'a>,
}

impl Slot<'_> {
    /// Starts an exchange on an idle connection, if there is one. Nothing is sent yet.
    pub async fn open(&self, request: &Request) -> Result<Exchange, Failure> {
        match self.backend.pool.take() {
            Some(wire) => Exchange::start(wire, request).await,
            None => self.open_fresh(request).await,
        }
    }

    /// Starts an exchange on a new connection. Nothing is sent yet.
    pub async fn open_fresh(&self, request: &Request) -> Result<Exchange, Failure> {
        // Boxed, so that the state of a TLS handshake is not part of every request's future.
        let wire = Box::pin(self.backend.dialer.connect()).await?;
        Exchange::start(wire, request).await
    }

    /// Ends an exchange, and keeps its connection if that is fit for another.
    pub async fn release(&self, exchange: Exchange) {
        if let Some(wire) = exchange.into_reusable().await {
            self.backend.pool.put(wire);
        }
    }
}
