//! The HTTP/1.1 client for backends: load balancing, concurrency limits, connections, and one exchange
//! on each.
//!
//! Pingora supplies the balancer.

mod address;
mod balancer;
mod breaker;
mod challenge;
mod concurrency;
mod connection_login;
mod connector;
mod endpoint;
mod exchange;
mod failure;
mod fetch;
mod keep_alive;
mod pool;
mod probe;
mod proxy;
mod redact;
mod reply;
mod request;
mod resolver;
mod secrets;
mod truncation;

use std::sync::Arc;
use std::time::Duration;

use pingora::protocols::Stream;

pub use address::Address;
pub use balancer::{HealthSettings, Tried};
pub use breaker::{Breaker, BreakerSettings};
pub use challenge::OfferedSchemes;
pub use concurrency::{ConcurrencyLimiter, Permit, QueueKey};
pub use connection_login::{
    ConnectionLogin, KerberosAccount, KerberosKey, Leg, NtlmAccount, PERSISTENT_AUTH,
    persistent_auth,
};
pub use connector::forbid_connections;
pub use endpoint::{BadUrl, Endpoint};
pub use exchange::{Exchange, Piece, Reply};
pub use failure::{Failure, FailureKind};
pub use fetch::{Fetch, FetchError};
pub use probe::{Finding, probe};
pub use reply::{Field, ReplyHead};
pub use request::{Framing, Request, Signed};
pub use secrets::{Masked, Secrets, names_a_credential, without_secrets};

use super::BufferedSocket;
use balancer::Balancer;

/// A backend as its policy describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// The first address. Requests are built for it.
    pub endpoint: Endpoint,
    /// The other addresses, which differ from the first in their origins alone.
    pub others: Vec<Endpoint>,
    /// Whether the first healthy address takes every call.
    pub prefers_first: bool,
    pub health: Option<HealthSettings>,
    pub breaker: Option<BreakerSettings>,
    pub concurrency: usize,
    pub queue: usize,
    /// The credentials that mappings send to it, which are masked in its replies.
    pub secrets: Option<Arc<Secrets>>,
}

impl Settings {
    /// The defaults, for a backend with one address.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            others: Vec::new(),
            prefers_first: false,
            health: None,
            breaker: None,
            concurrency: 256,
            queue: 1024,
            secrets: None,
        }
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        std::iter::once(&self.endpoint).chain(&self.others)
    }
}

/// A backend at run time.
pub struct Backend {
    pub api: String,
    pub settings: Settings,
    pub connect_timeout: Duration,
    pub limiter: Arc<ConcurrencyLimiter>,
    pub breaker: Option<Breaker>,
    addresses: Vec<Arc<Address>>,
    balancer: Option<Balancer>,
}

impl Backend {
    /// Creates the backend, or returns `earlier`, the API's backend before a reload, if nothing has
    /// changed. Otherwise the calls in flight to `earlier` still count against the concurrency limit.
    pub fn new(
        api: &str,
        settings: &Settings,
        connect_timeout: Duration,
        earlier: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        if let Some(same) = earlier.filter(|earlier| {
            earlier.settings == *settings && earlier.connect_timeout == connect_timeout
        }) {
            return same.clone();
        }
        let limiter = earlier.map_or_else(
            || Arc::new(ConcurrencyLimiter::new(api)),
            |earlier| earlier.limiter.clone(),
        );
        limiter.resize(settings.concurrency, settings.queue);
        let addresses: Vec<_> = settings
            .endpoints()
            .map(|endpoint| Address::new(endpoint.clone(), connect_timeout))
            .collect();
        Arc::new(Self {
            api: api.to_owned(),
            settings: settings.clone(),
            connect_timeout,
            breaker: settings.breaker.map(|breaker| Breaker::new(api, breaker)),
            balancer: settings
                .health
                .as_ref()
                .map(|health| Balancer::start(api, &addresses, &limiter, settings, health)),
            limiter,
            addresses,
        })
    }

    /// Each address, and whether it is up if it has a health check.
    pub fn addresses(&self) -> impl Iterator<Item = (&Address, Option<bool>)> {
        self.addresses.iter().enumerate().map(|(index, address)| {
            let is_up = self.balancer.as_ref().map(|own| own.is_up(index));
            (&**address, is_up)
        })
    }

    /// Whether one of its addresses has this endpoint's origin.
    pub fn is_at(&self, endpoint: &Endpoint) -> bool {
        self.settings
            .endpoints()
            .any(|own| own.url().origin() == endpoint.url().origin())
    }

    /// Starts an exchange with an address that accepts the connection, preferring one not yet `tried`.
    pub async fn open(
        &self,
        request: &Request,
        may_reuse: bool,
        tried: &mut Tried,
    ) -> Result<Exchange, Failure> {
        if let Some(address) = request
            .signed
            .as_ref()
            .and_then(|signed| signed.address.as_ref())
        {
            return address.open(request, may_reuse).await;
        }
        let Some(balancer) = &self.balancer else {
            return self.addresses[0].open(request, may_reuse).await;
        };
        let mut index = balancer
            .choose(*tried)
            .or_else(|| balancer.choose(Tried::default()))
            .expect("there is an address");
        loop {
            tried.add(index);
            match self.addresses[index].open(request, may_reuse).await {
                Err(failure) if failure.kind != FailureKind::Unwritable => {
                    balancer.suspend(index);
                    index = balancer.choose(*tried).ok_or(failure)?;
                }
                opened => return opened,
            }
        }
    }

    /// Starts an exchange on a connection in memory, to a mock.
    pub async fn open_on(&self, stream: Stream, request: &Request) -> Result<Exchange, Failure> {
        let (address, socket) = (self.addresses[0].clone(), BufferedSocket::new(stream));
        Ok(Exchange::start(address, socket, None, request))
    }

    /// Closes this thread's connections that have been idle too long.
    pub fn close_idle(&self) {
        self.addresses
            .iter()
            .for_each(|address| address.close_idle());
    }
}
