//! Limits on size, time, content type, rate, quota and memory. Each guard returns a typed refusal.

mod allocator;
mod body;
mod budget;
mod connections;
mod descriptors;
mod job_memory;
pub mod min_rate;
mod quota;
mod rate;
mod streams;
mod threads;
mod timeout;
pub mod usage;
mod work;
mod yield_budget;

pub use timeout::{within, without_waiting};
pub use yield_budget::YieldBudget;

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use crate::formats::media_type::MediaRange;
pub use allocator::{release_free_memory, tune_allocator};
pub use body::{BodyDecoder, BodyError, READ_BUFFER};
pub use budget::{Budget, MemoryReservation, OverBudget};
pub use connections::{ConnectionLimiter, ConnectionPermit, IdleEnd};
pub use descriptors::{Descriptors, PortCapacity};
pub use job_memory::JobMemory;
pub use quota::{Quota, QuotaUsed, Window};
pub use rate::{RateLimit, RateLimited, RateLimiter};
pub use streams::{OpenStreams, StreamPermit, TooManyStreams};
pub use work::{Exhausted, Load, Shortage};

/// How much a writer may queue on a socket before it must wait for the queue to drain.
pub const HIGH_WATER: usize = 128 * 1024;

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;

/// The limits in force for one operation.
#[derive(Debug, Clone)]
pub struct Limits {
    pub request_body: u64,
    /// Applies to buffered replies; a streamed one has no limit.
    pub response_body: u64,
    pub timeout: Duration,
    /// The allowed request media types. Empty allows any.
    pub content_types: Vec<MediaRange>,
}

impl Limits {
    const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_body: 10 * MIB,
            response_body: 64 * MIB,
            timeout: Self::DEFAULT_TIMEOUT,
            content_types: Vec::new(),
        }
    }
}

/// The limits of the process as a whole.
#[derive(Debug, Clone, Copy)]
pub struct ServerLimits {
    pub request_headers: u64,
    pub header_timeout: Duration,
    /// How long a caller may stall, in sending its body or in reading the reply.
    pub body_idle: Duration,
    pub keep_alive: Duration,
    pub connect_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    /// What the policy asks for. [`Descriptors`] has the number that the process can afford.
    pub connections: usize,
    pub streams_per_caller: Option<usize>,
    pub buffered: u64,
    pub buffered_per_caller: u64,
    pub cached: u64,
    pub jobs_per_caller: u64,
    pub job_bytes: u64,
}

impl Default for ServerLimits {
    fn default() -> Self {
        Self {
            request_headers: 32 * KIB,
            header_timeout: Duration::from_secs(10),
            body_idle: Duration::from_secs(30),
            keep_alive: Duration::from_secs(75),
            connect_timeout: Duration::from_secs(5),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(30),
            connections: 10_000,
            streams_per_caller: None,
            buffered: 1024 * MIB,
            buffered_per_caller: 512 * MIB,
            cached: 64 * MIB,
            jobs_per_caller: 10_000,
            job_bytes: 10 * 1024 * MIB,
        }
    }
}

/// Whom a limit counts against.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Caller {
    Subject { issuer: Arc<str>, subject: Arc<str> },
    Address(IpAddr),
}

impl Caller {
    /// The caller under which jobs are counted, from its name in the job store. The empty issuer
    /// keeps it apart from any token's.
    pub fn of_jobs(name: &str) -> Self {
        Self::Subject {
            issuer: "".into(),
            subject: name.into(),
        }
    }

    /// A caller with no token. An IPv6 host can pick any address in its /64, so that is the caller.
    pub fn at(address: IpAddr) -> Self {
        Self::Address(match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv6_callers_are_grouped_by_network() {
        let at = |text: &str| Caller::at(text.parse().unwrap());
        assert_eq!(at("2001:db8::1"), at("2001:db8::ffff:2"));
        assert_ne!(at("2001:db8::1"), at("2001:db8:0:1::1"));
        assert_eq!(at("::ffff:192.0.2.1"), at("192.0.2.1"));
        assert_ne!(at("::ffff:192.0.2.1"), at("::ffff:192.0.2.2"));
    }
}
