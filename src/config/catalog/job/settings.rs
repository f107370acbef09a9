//! An operation's `job` and `cache` settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;

use super::poll::Poll;
use crate::formats::expr::Expr;
use crate::net::http_client::Endpoint;
use crate::rest::mapping::{Reads, Reshape};

/// An operation's `job`.
#[derive(Debug)]
pub struct JobSettings {
    pub wait: Duration,
    pub timeout: Duration,
    pub keep: Duration,
    /// The largest output. It is not held in memory, so `response_body` bounds it only where a policy says so.
    pub max_output: Option<u64>,
    pub poll: Option<Arc<Poll>>,
    pub notify: Option<Notify>,
    pub is_async: Option<Expr>,
    pub pending: Option<Reshape>,
    /// The parts of the request that are stored with the job, for `job.request`.
    pub remembered: Reads,
    /// Those parts, and the ones that `async` and `pending` read.
    pub compat_reads: Reads,
}

impl JobSettings {
    pub const DEFAULT_KEEP: Duration = Duration::from_secs(24 * 3600);
}

/// The webhook that is called when a job ends, and the key that signs the call.
#[derive(Clone)]
pub struct Notify {
    pub endpoint: Endpoint,
    pub key: hmac::Key,
}

impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notify(..)")
    }
}

/// An operation's `cache`.
#[derive(Debug, Clone, Copy)]
pub struct CacheSettings {
    pub ttl: Duration,
    pub shared: bool,
    /// Whether the operation has a `cache` key, and does not only inherit its API's.
    pub is_own: bool,
}
